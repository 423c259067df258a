"""What `predict` and `merge` share."""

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


def command_line() -> str:
    """The command as it was typed, for a track's record."""
    return shlex.join(["idnascan", *sys.argv[1:]])
