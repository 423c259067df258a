"""The one walk over a genome: chunks of bounded size, each made of stretches laid end to end."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from idnascan.core.loci import Contigs, Intervals, Loci, Region
from idnascan.core.sequence import C, Codes, G, N
from idnascan.core.sites import SiteRule, Sites
from idnascan.core.track import Track

CHUNK_BASES = 1 << 20
LEAP = 1 << 15
"""Two reads cost less than one across this many unwanted bases."""
_NEAR = 1 << 10  # Intervals this close share a read.
_LONG_CONTIG, _SAMPLE_BASES = 20_000, 4000
_FEWEST_SAMPLES, _MOST_SAMPLES = 25, 128


class Reference(Protocol):
    """Anything that gives the bases of some contigs."""

    @property
    def contigs(self) -> Contigs: ...

    def fetch(self, contig: str, start: int, end: int) -> Codes: ...


class Placed(NamedTuple):
    """A span of a contig. Its position p lies at index `p + shift` of the chunk."""

    contig: str
    start: int
    end: int
    shift: int


@dataclass
class Chunk:
    """Where the bases of a chunk come from. Whatever no stretch covers is N, as it is past a contig's end."""

    contigs: Contigs
    size: int = 0
    stretches: list[Placed] = field(default_factory=list)
    """Sequence to read: the pieces and their margins."""
    pieces: list[Placed] = field(default_factory=list)
    """The spans that were asked for."""

    @property
    def bases(self) -> int:
        return sum(piece.end - piece.start for piece in self.pieces)

    @property
    def intervals(self) -> Intervals:
        """The pieces."""
        return Intervals(self.contigs, *self._spans[:2])

    def read(self, reference: Reference) -> Codes:
        codes = np.full(self.size, N, dtype=np.uint8)
        for contig, start, end, shift in self.stretches:
            if start < end:
                codes[start + shift : end + shift] = reference.fetch(contig, start, end)
        return codes

    def find(self, codes: Codes, rule: SiteRule, both_strands: bool = True) -> Sites:
        """The rule's sites in the pieces, as indexes of `codes`. The margin must hold the rule's motif."""
        sites = rule.find(codes, both_strands)
        starts, ends, shifts = self._spans
        edges = np.column_stack((starts + shifts, ends + shifts)).ravel()
        return sites.select(np.searchsorted(edges, sites.positions, side="right") & 1 == 1)

    def rows(self, loci: Loci) -> slice:
        """Which of some sorted loci lie from the first piece to the last."""
        starts, ends, _ = self._spans
        return slice(*np.searchsorted(loci, (starts[0], ends[-1])).tolist())

    def indexes(self, loci: Loci) -> NDArray[np.int64]:
        """Where loci of the pieces lie in the chunk."""
        starts, _, shifts = self._spans
        return loci + shifts[np.searchsorted(starts, loci, side="right") - 1 if len(starts) > 1 else 0]

    def loci(self, indexes: NDArray[np.int64]) -> Loci:
        """The reverse of `indexes`."""
        starts, _, shifts = self._spans
        return indexes - shifts[np.searchsorted(starts + shifts, indexes, side="right") - 1 if len(starts) > 1 else 0]

    @cached_property
    def _spans(self) -> NDArray[np.int64]:
        """Three rows: each piece's first locus, its end, and what turns a locus of it into an index."""
        origins = np.array([self.contigs.origin(piece.contig) for piece in self.pieces])
        return np.array([piece[1:] for piece in self.pieces]).T + np.outer((1, 1, -1), origins)

    def _append(self, piece: Region, margin: int, grid: int) -> None:
        contig, start, end = piece
        first, last = max(start - margin, 0), min(end + margin, self.contigs.lengths[contig])
        previous = self.stretches[-1] if self.stretches else None
        if previous and previous.contig == contig and first <= previous.end:
            shift = previous.shift
            self.stretches[-1] = previous._replace(end=last)
        else:
            # The Ns that follow one contig's end also serve as the Ns before the next one's start.
            filled = previous.end + previous.shift if previous else 0
            shift = round_up(max(filled + first - (start - margin), self.size) - first, grid)
            self.stretches.append(Placed(contig, first, last, shift))
        self.pieces.append(Placed(contig, start, end, shift))
        self.size = round_up(end + margin + shift, grid)


def plan_chunks(wanted: Intervals, margin: int, size: int = CHUNK_BASES, grid: int = 1) -> Iterator[Chunk]:
    """Chunks of about `size` bases that cover the intervals in order, with `margin` more bases on each side.

    An index and its position on the contig are equal modulo `grid`. A stored scan resumes only on the same chunks.
    """
    chunk = Chunk(wanted.contigs)
    for contig, first, last in wanted:
        for start in range(first, last, size):
            end = min(start + size, last)
            if chunk.pieces and chunk.size + end - start > size:
                yield chunk
                chunk = Chunk(wanted.contigs)
            chunk._append(Region(contig, start, end), margin, grid)
    if chunk.pieces:
        yield chunk


def around(
    reference: Reference, loci: Loci, margin: int, grid: int = 1
) -> Iterator[tuple[slice, Codes, NDArray[np.int64]]]:
    """Sorted loci in groups: each group's slice, bases that hold `margin` on each side of it, and its indexes there."""
    for chunk in plan_chunks(Intervals.spanning(reference.contigs, loci, LEAP), margin, grid=grid):
        rows = chunk.rows(loci)
        if rows.start < rows.stop:
            yield rows, chunk.read(reference), chunk.indexes(loci[rows])


def walk_sites(reference: Reference, wanted: Intervals, rule: SiteRule, both_strands: bool = True) -> Iterator[Track]:
    """Every site of the rule in the intervals, a chunk at a time, with no columns."""
    for chunk in plan_chunks(wanted.widen(0, _NEAR), len(rule.motif)):
        sites = chunk.find(chunk.read(reference), rule, both_strands)
        reverse = None if rule.paired and both_strands else sites.reverse
        found = Track(wanted.contigs, chunk.loci(sites.positions), rule.width, reverse=reverse)
        starts, ends, _ = chunk._spans
        yield found.select(wanted.between(starts[0], ends[-1]).contains(found.loci))


def find_sites(reference: Reference, wanted: Intervals, rule: SiteRule, both_strands: bool = True) -> Track:
    """All that `walk_sites` gives, as one track."""
    strands = None if rule.paired and both_strands else np.empty(0, dtype=bool)
    nothing = Track(wanted.contigs, np.empty(0, dtype=np.int64), rule.width, reverse=strands)
    return Track.join([nothing, *walk_sites(reference, wanted, rule, both_strands)])


def cpg_ratio(reference: Reference) -> float | None:
    """CpGs observed over those expected by chance: the median of evenly spaced samples of the long contigs.

    None if those are too few to tell a genome from a handful of islands.
    """
    contigs = reference.contigs
    sizes = np.where(contigs.sizes >= _LONG_CONTIG, contigs.sizes // _SAMPLE_BASES, 0)
    ends = np.cumsum(sizes)
    ratios = []
    for tile in np.linspace(0, ends[-1] - 1, min(ends[-1], _MOST_SAMPLES), dtype=np.int64):
        rank = np.searchsorted(ends, tile, side="right")
        start = int(tile - ends[rank] + sizes[rank]) * _SAMPLE_BASES
        codes = reference.fetch(contigs.names[rank], start, start + _SAMPLE_BASES)
        counts = np.bincount(codes, minlength=N + 1)
        if counts[N] < _SAMPLE_BASES / 2 and counts[C] and counts[G]:
            cpgs = np.count_nonzero((codes[:-1] == C) & (codes[1:] == G))
            ratios.append(cpgs * counts[:N].sum() / (counts[C] * counts[G]))
    return float(np.median(ratios)) if len(ratios) >= _FEWEST_SAMPLES else None


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
