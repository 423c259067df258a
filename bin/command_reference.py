"""Write docs/commands.md from the commands' own help. bin/update-command-reference runs this."""

from collections.abc import Iterator
from pathlib import Path

import click

from idnascan.cli.main import main
from idnascan.io.output import text_output

PAGE = Path(__file__).resolve().parent.parent / "docs" / "commands.md"
WIDTH = 110
OPENING = """\
# Command reference

Each section is what `--help` prints; `bin/update-command-reference` writes this page. `--quiet` and `--debug` go before
the command's name.
"""


def walk(command: click.Command, name: str, parent: click.Context | None = None) -> Iterator[click.Context]:
    """The context of `command`, then those of the commands under it."""
    context = click.Context(command, parent, name, terminal_width=WIDTH, **command.context_settings)
    yield context
    if isinstance(command, click.Group):
        for child_name in command.list_commands(context):
            if child := command.get_command(context, child_name):
                yield from walk(child, child_name, context)


def command_reference() -> str:
    helps = {context.command_path.removeprefix("idnascan "): context.get_help() for context in walk(main, "idnascan")}
    contents = ",\n".join(f"[{name}](#{name.replace(' ', '-')})" for name in list(helps)[1:])
    sections = [f"## {name}\n\n```text\n{text}\n```\n" for name, text in helps.items()]
    return "\n".join([OPENING, contents + "\n", *sections])


if __name__ == "__main__":
    with text_output(PAGE) as page:
        page.write(command_reference())
