"""Opening users' files, plain or gzipped."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal, TextIO, cast

from idnascan.errors import IdnascanError

Compression = Literal["plain", "gzip", "bgzip"]

GZIP_FAULTS = (EOFError, gzip.BadGzipFile, zlib.error)
ROUNDED_NUMBER = re.compile(r"^(?:\d(?:\.\d{1,5})?E\+\d+|\d\.\d{5}e\+0[6-9])$")
"""As a spreadsheet (1.23E+08) and printf's %g (1.23457e+08) shorten a long number. R's 1e+05 is exact."""
ROUNDED_ADVICE = "may have lost digits. Save the file again from its source, with whole numbers in full"
_BGZIP_LAST_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def compression_of(file: io.BufferedReader) -> Compression:
    """How a file that has just been opened is compressed, going by its content. Nothing is consumed."""
    head = file.peek(16)
    if not head.startswith(b"\x1f\x8b"):
        return "plain"
    if head[12:14] != b"BC" or not file.seekable():
        return "gzip"
    # A bgzip file cut between two blocks is still valid gzip; only its closing block tells.
    size = len(_BGZIP_LAST_BLOCK)
    if os.pread(file.fileno(), size, max(os.fstat(file.fileno()).st_size - size, 0)) != _BGZIP_LAST_BLOCK:
        raise damaged_gzip(file.name)
    return "bgzip"


def damaged_gzip(path: Path | str) -> IdnascanError:
    """The error for a compressed file that cannot be read to its end."""
    return IdnascanError(f"{path} is a gzip file that is cut short or damaged. Download or compress it again.")


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """The uncompressed bytes of a file or a pipe, past any UTF-8 byte-order mark."""
    try:
        with path.open("rb") as file:
            stream = file if compression_of(file) == "plain" else gzip.GzipFile(fileobj=file)
            if stream.peek(3).startswith(codecs.BOM_UTF8):
                stream.read(3)
            yield cast(BinaryIO, stream)
    except GZIP_FAULTS as error:
        raise damaged_gzip(path) from error
    except UnicodeDecodeError as error:
        raise IdnascanError(f"{path} is not UTF-8 text. Save it as UTF-8, plain or gzipped.") from error


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """The same as UTF-8 text, with every kind of line ending read as a newline."""
    with open_bytes(path) as stream, io.TextIOWrapper(stream, encoding="utf-8") as text:
        yield text
