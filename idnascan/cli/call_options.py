"""The options of every command that reads calls. Nothing here imports a numeric library until the command runs."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from idnascan.cli.options import INPUT_FILE

_OPTIONS = (
    click.option(
        "--format",
        "call_format",
        metavar="NAME",
        help="The format of the calls, such as bedmethyl, modkit, bismark-cov or bedgraph.  [default: recognised]",
    ),
    click.option(
        "--base",
        "call_base",
        type=click.Choice(["0", "1"]),
        help="Whether the calls' positions are 0-based or 1-based.  [default: checked on the genome]",
    ),
    click.option(
        "--scale",
        "call_scale",
        type=click.Choice(["fraction", "percent"], case_sensitive=False),
        help="Whether levels run to 1 or to 100.  [default: recognised]",
    ),
    click.option(
        "--modification",
        "call_modification",
        metavar="CODES",
        help="modkit codes to add up, such as m, h or 21839.  [default: m+h; a for adenines]",
    ),
    click.option("--drop-variants", is_flag=True, help="Leave out rows that gemBS or DNMTools marks as variants."),
    click.option(
        "--aliases",
        "call_aliases",
        type=INPUT_FILE,
        help="Other contig names used by the calls: each line lists the names of one contig.",
    ),
)


def call_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and hand them to the command as one keyword, `call_options`."""

    @wraps(command)
    def with_options(
        call_format: str | None,
        call_base: str | None,
        call_scale: str | None,
        call_modification: str | None,
        drop_variants: bool,
        call_aliases: Path | None,
        **others: Any,
    ) -> None:
        from idnascan.io.calls import CallOptions

        base = None if call_base is None else int(call_base)
        name = call_format and call_format.lower()
        options = CallOptions(name, base, call_scale, call_modification, drop_variants, call_aliases)
        command(call_options=options, **others)

    for option in reversed(_OPTIONS):
        with_options = option(with_options)
    return with_options
