"""The `idnascan` command: loads only the subcommand asked for, and turns faults into one message."""

import atexit
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from idnascan import __version__
from idnascan.core.resources import keep_freed_pages
from idnascan.errors import IdnascanError

COMMANDS = ("predict", "impute", "merge", "score", "variants", "convert", "compare", "summarize", "segment",
            "dataset", "train", "evaluate", "explain", "models", "serve")  # fmt: skip
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""Torch makes a million lasting objects. Searching them for cycles, also at exit, takes a fifth of a small job."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"idnascan.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _termination_as_interrupt():
                return super().invoke(ctx)
        except BrokenPipeError:
            # The reader left (`| head`). Python flushes stdout again on exit, so point it at nothing.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except KeyboardInterrupt as interrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(128 + (interrupt.args[0] if isinstance(interrupt, _Terminated) else signal.SIGINT))
        except (IdnascanError, OSError) as error:
            if ctx.params["debug"]:
                raise
            raise click.ClickException(_describe(error)) from error


class _Terminated(KeyboardInterrupt):
    """Holds the signal's number."""


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Clean up after a scheduler's SIGTERM or a closed terminal as after Ctrl-C. `nohup` still holds."""

    def interrupt(number: int, frame: object) -> None:
        raise _Terminated(number)

    may_handle = threading.current_thread() is threading.main_thread()
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if may_handle and signal.getsignal(n) is signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)


def _import_pyfaidx_for_local_files() -> None:
    """For URLs it would import fsspec and asyncio, which take a tenth of a small job's time."""
    if "fsspec" not in sys.modules:
        sys.modules["fsspec"] = None  # type: ignore[assignment]
        try:
            import_module("pyfaidx")
        finally:
            del sys.modules["fsspec"]


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(self.format(record), err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="idnascan")
@click.option("--quiet", is_flag=True, help="Print only warnings and errors on stderr.")
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
def main(quiet: bool, debug: bool) -> None:
    """Predict DNA methylation from sequence.

    \b
    For example:
      idnascan predict --genome hg38.fa --region chr21 -o chr21.bw

    --quiet and --debug go before the command.
    """
    keep_freed_pages()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    _import_pyfaidx_for_local_files()
    logger = logging.getLogger("idnascan")
    logger.handlers = [_Notices()]
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
