"""A reference genome, read in pieces of any size."""

import hashlib
import logging
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Self

import numpy as np

from idnascan.core.loci import Loci
from idnascan.core.sequence import Codes, N, encode
from idnascan.core.walk import around
from idnascan.errors import IdnascanError
from idnascan.io.contigs import Aliases, ContigNames
from idnascan.io.fasta import BASE_LETTERS, IndexedFasta, open_fasta

_log = logging.getLogger(__name__)

GenomeSource = Path | str | Mapping[str, str]
"""A FASTA file (plain, bgzip or gzip), or sequences by name."""

_PIECE = 1 << 16  # Bases decoded at once: few enough to stay in the processor's cache.
_SHORT = 1 << 13
_STRAY = N + 1
_CODES = np.full(256, _STRAY, dtype=np.uint8)
_CODES[list(BASE_LETTERS)] = encode(BASE_LETTERS)
_CODE_TABLE = _CODES.tobytes()
# Looking up two letters at once halves the work; and numpy, unlike `bytes.translate`, lets other threads run.
_PAIR_CODES = _CODES[np.arange(1 << 16, dtype=np.uint16).view(np.uint8)].view(np.uint16)


class Genome:
    """`lengths` lists its contigs in order, and `name` is what messages call it. Threads may read it at once."""

    def __init__(self, source: GenomeSource, aliases: Aliases | None = None, in_bulk: bool = False) -> None:
        self.path = None if isinstance(source, Mapping) else Path(source)
        self.name = str(self.path or "the given genome")
        self._source = _Sequences(source) if isinstance(source, Mapping) else open_fasta(Path(source))
        if in_bulk and isinstance(self._source, IndexedFasta):
            self._source.read_directly()
        self.lengths = {name: length for name, length in self._source.lengths.items() if length}
        if not self.lengths:
            self.close()
            raise IdnascanError(f"There are no bases in {self.name}. Give a genome with sequence.")
        self.names = ContigNames(self.lengths, aliases)
        self.contigs = self.names.contigs
        if empty := [name for name in self._source.lengths if name not in self.lengths]:
            _log.info("%s: skipped %d records with no bases, such as %s.", self.name, len(empty), empty[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._source.close()

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of the file, or of the sequences written as FASTA. It reads the whole genome."""
        if self.path:
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        digest = hashlib.sha256()
        for name, length in self.lengths.items():
            digest.update(b">%s\n%s\n" % (name.encode(), self._source.letters(name, 0, length)))
        return digest.hexdigest()

    def fetch(self, contig: str, start: int, end: int) -> Codes:
        """Bases `start` to `end`, 0-based and half-open, with N outside the contig."""
        contig = self.names.require(contig)
        start, end = int(start), int(end)
        length = self.lengths[contig]
        if 0 <= start < end <= min(start + _SHORT, length):
            # Here numpy's calls would take longer than the work.
            short = bytearray(self._source.letters(contig, start, end)).translate(_CODE_TABLE)
            if len(short) == end - start and _STRAY not in short:
                return np.frombuffer(short, dtype=np.uint8)
        codes = np.empty(max(end - start, 0), dtype=np.uint8)
        first = min(max(start, 0), end)
        last = max(min(end, length), first)
        codes[: first - start] = N
        codes[last - start :] = N
        for position in range(first, last, _PIECE):
            stop = min(position + _PIECE, last)
            if not _encode(self._source.letters(contig, position, stop), codes[position - start : stop - start]):
                raise self._mismatch(contig, position, stop)
        return codes

    def letters(self, contig: str, start: int, end: int) -> str:
        """The same bases in upper case, with IUPAC codes such as R as they are written."""
        contig = self.names.require(contig)
        first, last = max(int(start), 0), min(int(end), self.lengths[contig])
        if first >= last:
            return "N" * (end - start)
        letters = self._source.letters(contig, first, last)
        if len(letters) != last - first or letters.translate(None, BASE_LETTERS):
            raise self._mismatch(contig, first, last)
        return "N" * (first - start) + letters.decode().upper() + "N" * (end - last)

    def bases_around(self, loci: Loci, offsets: range) -> Codes:
        """[offsets, loci], for ascending loci. Only those bases are decoded, which is quicker where loci are sparse."""
        letters = np.empty((len(offsets), len(loci)), dtype=np.uint8)
        undecoded = SimpleNamespace(contigs=self.contigs, fetch=self._undecoded)
        for rows, stretch, indexes in around(undecoded, loci, max(map(abs, offsets))):
            firsts = indexes + offsets[0]
            for step, row in enumerate(letters):
                stretch[step:].take(firsts, out=row[rows], mode="clip")
        return encode(letters.tobytes()).reshape(letters.shape)

    def _undecoded(self, contig: str, start: int, end: int) -> Codes:
        letters = self._source.letters(contig, start, end)
        if len(letters) != end - start:
            raise self._mismatch(contig, start, end)
        return np.frombuffer(letters, dtype=np.uint8)

    def _mismatch(self, contig: str, start: int, end: int) -> IdnascanError:
        return IdnascanError(
            f"{self.name} does not match its index in {contig}:{start + 1}-{end}: the sequence holds a space or "
            "another stray character, or the file has changed. Leave only letters in the sequence, and delete the .fai."
        )


class _Sequences:
    """Sequences in memory, read as a FASTA file is."""

    def __init__(self, sequences: Mapping[str, str]) -> None:
        self._letters: dict[str, bytes] = {}
        for key, sequence in sequences.items():
            name = str(key)
            if name.split() != [name] or name in self._letters:
                raise IdnascanError(f"{name!r} cannot name a contig. Give each its own name, without spaces.")
            letters = sequence if isinstance(sequence, bytes) else str(sequence).encode()
            self._letters[name] = letters = b"".join(letters.split())
            if not hasattr(sequence, "__len__") or letters.translate(None, BASE_LETTERS):
                raise IdnascanError(f"The sequence of {name} is not a string of letters. Leave only its bases.")
        self.lengths = {name: len(letters) for name, letters in self._letters.items()}

    def letters(self, contig: str, start: int, end: int) -> bytes:
        return self._letters[contig][start:end]

    def close(self) -> None:
        self._letters.clear()


def _encode(letters: bytes, codes: Codes) -> bool:
    """Fill `codes`, and say whether `letters` were just as many bases."""
    if len(letters) != len(codes):
        return False
    pairs = len(codes) // 2
    _PAIR_CODES.take(np.frombuffer(letters, np.uint16, pairs), out=codes[: 2 * pairs].view(np.uint16), mode="wrap")
    codes[-1] = _CODES[letters[-1]]
    return bool(codes.max() < _STRAY)
