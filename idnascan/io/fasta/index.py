"""The .fai index: building one, and checking one against the file, which no library does."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from idnascan.errors import IdnascanError
from idnascan.io.fasta.sources import BgzipSource, PlainSource
from idnascan.io.htslib import quiet_htslib
from idnascan.io.output import atomic_file

BASE_LETTERS = bytes(range(ord("A"), ord("Z") + 1)) + bytes(range(ord("a"), ord("z") + 1)) + b"-*."
"""What may stand in a sequence. All but A, C, G, T and U are read as N."""

_LONGEST_HEADER = 1 << 20
_PROBED_BASES = 128
_LARGE_FILE = 50_000_000


class Layout(NamedTuple):
    """Where a contig's bases lie in the file: the last four columns of a .fai."""

    length: int
    offset: int
    line_bases: int
    line_bytes: int

    def byte_of(self, position: int) -> int:
        line, column = divmod(position, self.line_bases)
        return self.offset + line * self.line_bytes + column


class Indexed(NamedTuple):
    """An open FASTA, and an index known to describe it."""

    source: PlainSource
    layouts: dict[str, Layout]


def open_indexed(fasta: Path, fai: Path, bgzip: bool = False) -> Indexed | None:
    """None if the index is missing, damaged, cut short or made for another file."""
    try:
        rows = [line.split("\t") for line in fai.read_text(encoding="utf-8").splitlines()]
        layouts = {name: Layout(int(a), int(b), int(c), int(d)) for name, a, b, c, d in rows}
        with ExitStack() as unless_it_fits:
            source = BgzipSource(fasta, fai.with_suffix(".gzi")) if bgzip else PlainSource(fasta)
            unless_it_fits.callback(source.close)
            if _describes(layouts, source):
                unless_it_fits.pop_all()
                return Indexed(source, layouts)
    except (OSError, ValueError, OverflowError, IdnascanError):
        pass
    return None


def _describes(layouts: Mapping[str, Layout], source: PlainSource) -> bool:
    """Whether the records tile the whole file, each after its own header and with lines of the stated width."""
    position = 0
    for name, layout in layouts.items():
        length, offset, line_bases, line_bytes = layout
        if length < 0 or not 0 < offset - position < _LONGEST_HEADER or (length and not 0 < line_bases <= line_bytes):
            return False
        probed = min(length, line_bases, _PROBED_BASES)
        # From the last base of the record before, to the first bases of this one.
        before = max(position - 1, 0)
        seam = source.read(before, offset + probed)
        header, _, bases = seam[position - before :].lstrip().partition(b"\n")
        if header[:1] != b">" or header[1:].split()[:1] != [name.encode()] or b"\r" in header.rstrip():
            return False
        if len(bases) != probed or (bases + seam[: position - before].strip(b"\n")).translate(None, BASE_LETTERS):
            return False
        if length > line_bases:
            edge = source.read(offset + line_bases - 1, offset + line_bytes)
            if edge[:1] not in BASE_LETTERS or edge[1:] not in (b"\n", b"\r\n"):
                return False
        position = layout.byte_of(length - 1) + 1 if length else offset
    if not layouts or not 0 <= source.size - position < _LONGEST_HEADER:
        return False
    tail = source.read(position - 1, source.size)
    return tail[:1] in BASE_LETTERS + b"\n" and not tail[1:].strip()


def build_index(fasta: Path, fai: Path, bgzip: bool) -> Indexed:
    """Write `fai`, and a .gzi beside it for bgzip; or write nothing and raise `NotIndexable`."""
    with ExitStack() as outputs:
        draft = outputs.enter_context(atomic_file(fai))
        blocks = draft.with_suffix(".gzi")
        outputs.callback(blocks.unlink, missing_ok=True)
        # htslib is eight times as fast as pyfaidx, and alone reads bgzip.
        if bgzip or fasta.stat().st_size > _LARGE_FILE:
            _index_with_htslib(fasta, draft, blocks)
        else:
            _index_with_pyfaidx(fasta, draft)
        indexed = open_indexed(fasta, draft, bgzip)
        if indexed is None:
            raise NotIndexable
        if bgzip:
            blocks.replace(fai.with_suffix(".gzi"))
        return indexed


class NotIndexable(Exception):
    """The file is not FASTA with unique names and even lines."""


def _index_with_pyfaidx(fasta: Path, fai: Path) -> None:
    import pyfaidx

    fai.unlink()  # pyfaidx would read the empty file as an index.
    try:
        pyfaidx.Faidx(str(fasta), indexname=str(fai)).close()
    except (pyfaidx.FastaIndexingError, pyfaidx.UnsupportedCompressionFormat, ImportError, ValueError) as error:
        raise NotIndexable from error


def _index_with_htslib(fasta: Path, fai: Path, gzi: Path) -> None:
    import pysam

    try:
        with quiet_htslib():  # The tidy copy mends or names each fault.
            pysam.faidx("--fai-idx", str(fai), "--gzi-idx", str(gzi), str(fasta.resolve()))
    except pysam.SamtoolsError as error:
        raise NotIndexable from error
