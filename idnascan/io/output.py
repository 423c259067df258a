"""Outputs that appear under their own name only when whole."""

import errno
import glob
import gzip
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from idnascan.errors import IdnascanError

_DESCRIPTOR_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_KEPT_NAME = 100  # The end of a name holds its extension; the whole might pass the file system's limit.


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that cannot be written, is named twice or is also an input."""
    sources = [path for path in inputs if path is not None and path.exists()]
    seen: set[Path] = set()
    for path in outputs:
        if path is None or is_stream(path):
            continue
        if path.exists() and any(path.samefile(source) for source in sources):
            raise IdnascanError(f"{path} is also an input. Choose another name for the output.")
        if path.resolve() in seen:
            raise IdnascanError(f"{path} is given twice as an output. Give each output its own name.")
        seen.add(path.resolve())
        _check_folder(path if path.is_dir() else path.resolve().parent, path)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """An empty hidden file beside `path`, with the same ending, that replaces it if the block succeeds.

    A pipe or a device cannot be replaced, so it is yielded as it is.
    """
    if is_stream(path):
        with naming_a_full_disk(path):
            yield path
        return
    if path.is_dir():
        raise IdnascanError(f"{path} is a folder. Give the name of a file.")
    target = path.resolve()  # Write through a symbolic link, not over it.
    _check_folder(target.parent, path)
    temporary = _hidden_name(target.parent, path.name)
    try:
        with naming_a_full_disk(path):
            temporary.touch(exist_ok=False)
            yield temporary
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """An empty hidden folder that becomes `path` if the block succeeds.

    Where `path` exists already, only the entries of the same names are replaced: it may hold the user's own files.
    """
    if path.exists() and not path.is_dir():
        raise IdnascanError(f"{path} is a file. Give the name of a folder.")
    target = path.resolve()
    home = target if target.exists() else target.parent
    _check_folder(home, path)
    remove_partials(target)
    temporary = _hidden_name(home, target.name)
    try:
        with naming_a_full_disk(path):
            temporary.mkdir()
            yield temporary
            if not target.exists():
                temporary.rename(target)
                return
            # A folder's JSON marks it as finished, so the old one leaves first and the new one arrives last.
            names = sorted((entry.name for entry in temporary.iterdir()), key=lambda name: name.endswith(".json"))
            for name in reversed(names):
                with suppress(FileNotFoundError):
                    (target / name).rename(_hidden_name(temporary, name))
            for name in names:
                (temporary / name).rename(target / name)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


@contextmanager
def text_output(path: Path | None) -> Iterator[TextIO]:
    """A UTF-8 stream to `path`, written atomically and gzipped if it ends in .gz; or to stdout for None."""
    if path is None:
        yield sys.stdout
        sys.stdout.flush()  # A closed pipe or a full disk must surface here, not while Python exits.
        return
    with atomic_file(path) as temporary:
        # A low level: the default takes several times as long as making the text, for little gain.
        opener: Callable[..., Any] = partial(gzip.open, compresslevel=2) if path.suffix.lower() == ".gz" else open
        with opener(temporary, "wt", encoding="utf-8", newline="\n") as stream:
            yield stream


def remove_partials(path: Path) -> None:
    """Delete what killed runs left for `path`. No other run may be writing it."""
    pattern = f".partial-{'?' * 8}.{glob.escape(path.name[-_KEPT_NAME:])}"
    for leftover in [*path.resolve().parent.glob(pattern), *path.glob(pattern)]:
        if leftover.is_dir():
            shutil.rmtree(leftover, ignore_errors=True)
        else:
            leftover.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor such as /dev/stdout."""
    return path.is_fifo() or path.is_char_device() or (path.parent in _DESCRIPTOR_FOLDERS and path.is_file())


def _hidden_name(folder: Path, name: str) -> Path:
    return folder / f".partial-{secrets.token_hex(4)}.{name[-_KEPT_NAME:]}"


def _check_folder(folder: Path, output: Path) -> None:
    if not folder.is_dir():
        raise IdnascanError(f"Cannot write {output}: the folder {folder} does not exist. Create it first.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise IdnascanError(f"Cannot write {output}: the folder {folder} is read-only. Choose another folder.")


@contextmanager
def naming_a_full_disk(path: Path) -> Iterator[None]:
    """Report a disk or a quota that runs out in the block as a fault of the output `path`."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise IdnascanError(f"Cannot write {path}: {error.strerror}. Free some space or use another disk.") from error
