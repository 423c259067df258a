"""What `predict` shares with `merge` and `variants`."""

import shlex
import sys
from pathlib import Path

import click

from idnascan.cli.options import OUTPUT_FILE

tracks_option = click.option(
    "-o",
    "--output",
    "outputs",
    type=OUTPUT_FILE,
    multiple=True,
    callback=lambda ctx, param, paths: () if paths == (Path("-"),) else paths,
    help="A .bedGraph, .bedGraph.gz, .bw, .tsv or .tsv.gz; may be repeated.  [default: bedGraph on stdout]",
)
sites_option = click.option(
    "--sites", metavar="RULE", help="CpG, CHG, CHH, C, A, or MOTIF:OFFSET such as GATC:1.  [default: the model's]"
)


def command_line() -> str:
    """The command as it was typed, for a track's record."""
    return shlex.join(["idnascan", *sys.argv[1:]])
