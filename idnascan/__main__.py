from idnascan.cli.main import main

main(prog_name="idnascan")
