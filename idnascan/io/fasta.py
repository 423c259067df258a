"""From any FASTA file to one with an index that is known to fit it, doing slow work only once."""

import fcntl
import hashlib
import logging
import os
import re
import threading
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from string import ascii_letters
from typing import Any, BinaryIO, NamedTuple, TextIO

import numpy as np

from idnascan.core.display import progress_bar
from idnascan.errors import IdnascanError
from idnascan.io.htslib import quiet_htslib
from idnascan.io.output import atomic_file, text_output
from idnascan.io.text import compression_of, damaged_gzip, open_bytes, open_text

_log = logging.getLogger(__name__)

BASE_LETTERS = f"{ascii_letters}-*.".encode()
"""What may stand in a sequence. All but A, C, G, T and U are read as N."""

_LONGEST_HEADER = 1 << 20
_PROBED_BASES = 128
_LARGE_FILE = 50_000_000
_MANY_CONTIGS = 10_000
_BLOCK = 1 << 16
_LOCK = "lock"
_BLANKS_AT_LINE_ENDS = re.compile(rb"^[ \t]+|[ \t]+$", re.MULTILINE)
_TWO_BIT = (b"\x43\x27\x41\x1a", b"\x1a\x41\x27\x43")


class Layout(NamedTuple):
    """Where a contig's bases lie in the file: the last four columns of a .fai."""

    length: int
    offset: int
    line_bases: int
    line_bytes: int

    def byte_of(self, position: int) -> int:
        line, column = divmod(position, self.line_bases)
        return self.offset + line * self.line_bytes + column

    @property
    def end(self) -> int:
        """The byte after the last base."""
        return self.byte_of(self.length - 1) + 1 if self.length else self.offset


class IndexedFasta:
    """An uncompressed FASTA and its index. Threads may read it at once."""

    def __init__(self, path: Path, fai: Path) -> None:
        self.layouts = _read_index(fai)
        self.lengths = {name: layout.length for name, layout in self.layouts.items()}
        self._path = path
        self._closing = ExitStack()
        self._faidx: Any = None

    def open(self, fai: Path) -> None:
        self._file = self._closing.enter_context(self._path.open("rb", buffering=0))
        self._size = os.fstat(self._file.fileno()).st_size
        # pyfaidx adds 40% to the time of opening 100,000 contigs, and it takes such a name for compression.
        if len(self.layouts) < _MANY_CONTIGS and self._path.suffix.lower() not in (".gz", ".bgz", ".bz2", ".zip"):
            import pyfaidx

            with warnings.catch_warnings(action="ignore"):  # Of an index's age, which says nothing of its fit.
                faidx = pyfaidx.Faidx(self._path, fai, key_function=_first_word, rebuild=False, build_index=False)
            self._faidx = self._closing.enter_context(faidx)

    def close(self) -> None:
        self._closing.close()

    def read_directly(self) -> None:
        """For jobs that do little but pass over the genome, of whose time pyfaidx's decoding would be over a tenth."""
        self._faidx = None

    def letters(self, contig: str, start: int, end: int) -> bytes:
        """Some bases of a contig; or another number of bytes, if its lines do not end where the index says."""
        layout = self.layouts[contig]
        first, last = layout.byte_of(start), layout.byte_of(end - 1) + 1
        if self._faidx is None:
            lines = self._read(first, last)
        else:
            try:
                text, _ = self._faidx.from_file(contig, start + 1, end, internals=True)  # With its line ends.
                lines = text.lstrip("\r\n")[: last - first].encode()
            except UnicodeDecodeError:
                return b""
        line_ends = lines[layout.line_bytes - 1 - start % layout.line_bases :: layout.line_bytes]
        if layout.length > layout.line_bases and line_ends.strip(b"\n"):
            return b""
        return lines.replace(b"\r", b"").replace(b"\n", b"")

    def fits(self) -> bool:
        """Whether the records tile the file, each after its own header and with lines of the stated width.

        Given a stale or cut index, pyfaidx and pysam both return wrong bases without a word.
        """
        position = 0
        for name, layout in self.layouts.items():
            length, offset, line_bases, line_bytes = layout
            has_lines = length == 0 or (length > 0 and 0 < line_bases <= line_bytes)
            if not (name and has_lines and 0 < offset - position < _LONGEST_HEADER):
                return False
            probed = min(length, line_bases, _PROBED_BASES)
            # From the last base of the record before, to the first bases of this one.
            before = max(position - 1, 0)
            seam = self._read(before, offset + probed)
            header, _, bases = seam[position - before :].lstrip().partition(b"\n")
            if header[:1] != b">" or _first_word(header[1:].decode(errors="replace")) != name or b"\r" in header[:-1]:
                return False
            if len(bases) != probed or (bases + seam[: position - before].strip(b"\n")).translate(None, BASE_LETTERS):
                return False
            if length > line_bases:
                edge = self._read(offset + line_bases - 1, offset + line_bytes)
                if edge[:1] not in BASE_LETTERS or edge[1:] not in (b"\n", b"\r\n"):
                    return False
            position = layout.end
        if not self.layouts or not 0 <= self._size - position < _LONGEST_HEADER:
            return False
        tail = self._read(position - 1, self._size)
        return tail[:1] in BASE_LETTERS + b"\n" and not tail[1:].strip()

    def _read(self, start: int, end: int) -> bytes:
        return os.pread(self._file.fileno(), end - start, start)


class _BgzipFasta(IndexedFasta):
    """Read by block: pysam's FastaFile passes over stray characters, and so would shift the bases after them."""

    def open(self, fai: Path) -> None:
        import pysam

        # A .gzi lists where each block after the first starts, packed and unpacked.
        blocks = np.fromfile(fai.with_suffix(".gzi"), dtype="<u8")[1:].reshape(-1, 2)
        self._packed, self._unpacked = ([0, *starts] for starts in blocks.T.tolist())
        self._bgzf = pysam.BGZFile(str(self._path.absolute()), "rb", None)
        self._lock = threading.Lock()
        self._block = lru_cache(maxsize=16)(self._unpack)
        self._size = self._unpacked[-1] + len(self._block(len(blocks)))

    def close(self) -> None:
        with suppress(OSError, AttributeError), quiet_htslib():  # After a failed read, or a failed opening.
            self._bgzf.close()

    def _read(self, start: int, end: int) -> bytes:
        first, last = bisect_right(self._unpacked, start) - 1, bisect_left(self._unpacked, end)
        origin = self._unpacked[first]
        return b"".join(map(self._block, range(first, last)))[start - origin : end - origin]

    def _unpack(self, block: int) -> bytes:
        start, *following = self._unpacked[block : block + 2]
        try:
            with self._lock, quiet_htslib():
                self._bgzf.seek(self._packed[block] << 16, os.SEEK_SET)
                return bytes(self._bgzf.read(following[0] - start if following else -1))
        except OSError as error:
            raise damaged_gzip(self._path) from error


def open_fasta(path: Path) -> IndexedFasta:
    """Open `path` through its own index if that fits, else through one made now, else through a tidy copy."""
    if not path.is_file():
        cause = "is not a regular file (a genome is read out of order, so no pipe)" if path.exists() else "is missing"
        raise IdnascanError(f"The genome {path} {cause}. Give the path of a FASTA file.")
    with path.open("rb") as file:
        compression = compression_of(file)
    bgzip = compression == "bgzip"
    own_index = path.with_name(f"{path.name}.fai")
    if compression != "gzip" and (fasta := _open_if_fitting(path, own_index, bgzip)):
        return fasta
    _check_beginning(path)
    may_index_beside = compression != "gzip" and not own_index.exists() and os.access(path.parent, os.W_OK)
    if may_index_beside and (fasta := _index(path, own_index, bgzip)):
        return fasta
    cache = _Cache(path, bgzip)
    if not (fasta := cache.open()):
        with cache.locked():
            fasta = cache.open() or cache.fill(indexable=compression != "gzip")
    if compression != "gzip" and own_index.exists():
        if not bgzip and _is_cut(path, fasta.lengths, own_index):
            fasta.close()
            raise IdnascanError(
                f"{path} is cut short: {own_index.name} lists bases past its end. Copy or download it again; or, if "
                "you shortened it on purpose, delete that index."
            )
        _log.info("%s does not fit the genome, and is not used.", own_index)
    return fasta


def _check_beginning(path: Path) -> None:
    with open_bytes(path) as stream:
        beginning = stream.read(4096)
    if beginning.startswith(_TWO_BIT):
        raise IdnascanError(f"{path} is a 2bit file. Convert it to FASTA first: twoBitToFa {path.name} genome.fa")
    if not beginning.lstrip().startswith(b">"):
        raise IdnascanError(f"{path} is not a FASTA file, which is UTF-8 text that begins with '>' and a name.")


def _is_cut(path: Path, lengths: dict[str, int], fai: Path) -> bool:
    """Whether the file holds only the beginning of what its index lists."""
    try:
        listed = [(name, layout) for name, layout in _read_index(fai).items() if layout.length]
        if not listed or listed[-1][1].end <= path.stat().st_size:
            return False
    except (OSError, ValueError, ZeroDivisionError):
        return False
    found = [(name, length) for name, length in lengths.items() if length]
    return len(found) <= len(listed) and all(
        name == listed_name and (length == layout.length or (length < layout.length and name == found[-1][0]))
        for (name, length), (listed_name, layout) in zip(found, listed, strict=False)
    )


def _first_word(header: str) -> str:
    """A contig's name. A no-break space ends it too, as it seems to on the screen."""
    return (header.split(None, 1) or [""])[0]


def _read_index(fai: Path) -> dict[str, Layout]:
    rows = [line.split("\t") for line in fai.read_text(encoding="utf-8").splitlines()]
    return {_first_word(name): Layout(int(a), int(b), int(c), int(d)) for name, a, b, c, d in rows}


def _open_if_fitting(path: Path, fai: Path, bgzip: bool = False) -> IndexedFasta | None:
    """None if the index is missing, damaged, cut short or made for another file."""
    with suppress(OSError, ValueError, OverflowError, IdnascanError), ExitStack() as unless_it_fits:
        fasta = (_BgzipFasta if bgzip else IndexedFasta)(path, fai)
        unless_it_fits.callback(fasta.close)
        fasta.open(fai)
        if fasta.fits():
            unless_it_fits.pop_all()
            return fasta
    return None


class _NotIndexable(Exception):
    """The file is not FASTA with unique names and even lines. The tidy copy mends or names each fault."""


def _index(path: Path, fai: Path, bgzip: bool) -> IndexedFasta | None:
    """Write `fai`, and a .gzi beside it for bgzip; or nothing, if no index can fit."""
    with suppress(_NotIndexable), atomic_file(fai) as draft, ExitStack() as cleanup:
        blocks = draft.with_suffix(".gzi")
        cleanup.callback(blocks.unlink, missing_ok=True)
        # htslib indexes eight times as fast as pyfaidx, and alone reads bgzip.
        if bgzip or path.stat().st_size > _LARGE_FILE:
            import pysam

            with suppress(pysam.SamtoolsError), quiet_htslib():
                pysam.faidx("--fai-idx", str(draft), "--gzi-idx", str(blocks), str(path.resolve()))
        else:
            import pyfaidx

            draft.unlink()  # pyfaidx would read the empty file as an index.
            with suppress(pyfaidx.FastaIndexingError, pyfaidx.UnsupportedCompressionFormat, ImportError, ValueError):
                pyfaidx.Faidx(path, draft).close()
        if not (fasta := _open_if_fitting(path, draft, bgzip)):
            raise _NotIndexable
        if bgzip:
            blocks.replace(fai.with_suffix(".gzi"))
        _log.info("Indexed %s as %s.", path, fai)
        return fasta
    return None


class _Cache:
    """A FASTA's folder in the user's cache, for an index that cannot lie beside it or for a tidy copy."""

    def __init__(self, path: Path, bgzip: bool) -> None:
        self._path = path
        self._bgzip = bgzip
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._folder = home / "idnascan" / "genomes" / hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
        # Unlike the time of writing, the time of change cannot be set back; and gzip ends with a checksum.
        status = path.stat()
        with path.open("rb") as file:
            ending = os.pread(file.fileno(), _BLOCK, max(status.st_size - _BLOCK, 0))
        version = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}-{hashlib.sha256(ending).hexdigest()[:8]}"
        self._fai = self._folder / f"{version}.fai"
        self._copy = self._folder / f"{version}.fa"
        self._copy_fai = self._folder / f"{version}.fa.fai"

    def open(self) -> IndexedFasta | None:
        return _open_if_fitting(self._path, self._fai, self._bgzip) or _open_if_fitting(self._copy, self._copy_fai)

    def fill(self, indexable: bool) -> IndexedFasta:
        for outdated in self._folder.iterdir():
            if outdated.name != _LOCK:
                outdated.unlink()
        if indexable and (fasta := _index(self._path, self._fai, self._bgzip)):
            return fasta
        cause = "has irregular lines" if indexable else "is plain gzip"
        _log.info("%s %s: making an indexed copy, once, in %s.", self._path, cause, self._folder)
        with atomic_file(self._copy) as draft, draft.open("wb") as out, open_text(self._path) as text:
            records = _copy_records(self._path, text, out)
        with text_output(self._copy_fai) as index:
            index.writelines(f"{name}\t{size}\t{at}\t{size}\t{size + 1}\n" for name, (at, size) in records.items())
        if fasta := self.open():
            return fasta
        raise IdnascanError(f"The copy of {self._path} in {self._folder} is damaged. Delete that folder and try again.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the shards of a job wait for one of them to do the work."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            lock = (self._folder / _LOCK).open("w")
        except OSError as error:
            raise IdnascanError(
                f"Cannot write to the cache {self._folder}: {error.strerror}. Set XDG_CACHE_HOME to a folder with room."
            ) from error
        with lock:
            with suppress(OSError):  # Some cluster file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            except IdnascanError as error:
                if getattr(error.__cause__, "errno", None):  # The disk's fault, not the FASTA's.
                    raise IdnascanError(f"{error} XDG_CACHE_HOME says where the cache lies.") from error
                raise


def _copy_records(path: Path, text: TextIO, out: BinaryIO) -> dict[str, list[int]]:
    """Write one line a contig, and return the offset and length of each. Faults are named by their line."""
    records: dict[str, list[int]] = {}
    name = ""
    line = 1
    for piece in _pieces(text):
        if piece.startswith(b">"):
            name = _first_word(piece[1:].decode())
            if not name:
                raise IdnascanError(f"{path}, line {line}: this header has no name. Write one after the '>'.")
            if name in records:
                raise IdnascanError(f"{path}, line {line}: duplicate contig name {name!r}. Rename or remove one.")
            out.write(b"%s>%s\n" % (b"\n" if records else b"", name.encode()))
            records[name] = [out.tell(), 0]
        elif records:
            records[name][1] += out.write(_bases(piece, path, line))
        line += piece.count(b"\n")
    out.write(b"\n")
    return records


def _pieces(text: TextIO) -> Iterator[bytes]:
    """The file in turn as header lines and runs of whole sequence lines."""
    with progress_bar(None, "B", "Copying the genome") as bar:
        while block := (text.read(_BLOCK) + text.readline()).encode():
            start = 0
            while (header := block.find(b">", start)) >= 0:
                if block[block.rfind(b"\n", 0, header) + 1 : header].strip():
                    break  # In the middle of a line: `_bases` reports it.
                yield block[start:header]
                start = block.find(b"\n", header) + 1 or len(block)
                yield block[header:start]
            yield block[start:]
            bar.update(len(block))


def _bases(lines: bytes, path: Path, first_line: int) -> bytes:
    bases = lines.replace(b"\n", b"")
    if not bases.translate(None, BASE_LETTERS):
        return bases
    lines = _BLANKS_AT_LINE_ENDS.sub(b"", lines)
    if strays := lines.translate(None, BASE_LETTERS + b"\n"):
        at = lines.index(strays[:1])
        line = first_line + lines.count(b"\n", 0, at)
        stray = lines[at:].decode()[0]
        shown = "a space" if stray.isspace() else repr(stray)
        raise IdnascanError(f"{path}, line {line}: the sequence holds {shown}. Leave only letters in FASTA sequences.")
    return lines.replace(b"\n", b"")
