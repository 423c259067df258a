"""Imputing along a genome, a chunk at a time."""

import logging
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from idnascan.core.loci import Intervals, Loci, positions_of, run_starts
from idnascan.core.sites import SiteRule
from idnascan.core.track import Track
from idnascan.core.walk import Chunk, Reference, plan_chunks
from idnascan.imputation.expectation import DENSITY_RADII, FLANK_OFFSETS, FLANKS, SCORE_PREFIX, flank_numbers
from idnascan.imputation.neighbours import REACH, Floats
from idnascan.imputation.network import WEIGHTS
from idnascan.imputation.sample import LEVEL, READS, SampleModel
from idnascan.io.calls import Calls

Scores = Callable[[Intervals], Track]
"""A sequence model's scores in some intervals."""
MARGIN = REACH + max(DENSITY_RADII)
_FITTED_TILES = 96
_MOST_GUESSED_READS = 15

_log = logging.getLogger(__name__)


def gather_sites(genome: Reference, wanted: Intervals, rule: SiteRule) -> Track:
    """Every site of `wanted`, which is not empty, with its flanks."""
    parts = []
    for chunk in plan_chunks(wanted, max(len(rule.motif), *FLANK_OFFSETS)):
        codes = chunk.read(genome)
        sites = chunk.find(codes, rule)
        reverse, contexts = None if rule.paired else sites.reverse, rule.contexts(codes, sites)
        columns = {FLANKS: flank_numbers(codes, sites)}
        parts.append(Track(wanted.contigs, chunk.loci(sites.positions), rule.width, columns, reverse, contexts))
    return Track.join(parts)


def with_scores(sites: Track, scores: Track) -> Track:
    """The sites with a column for each track of a sequence model; NaN where it has no score."""
    rows = scores.find(sites.loci)
    return sites.with_columns(
        sites.columns | {SCORE_PREFIX + name: _at(column, rows, np.nan) for name, column in scores.columns.items()}
    )


def _at(column: NDArray, rows: NDArray[np.intp], missing: float) -> Floats:
    values = np.full(len(rows), missing, dtype=np.float32)
    values[rows >= 0] = column[rows[rows >= 0]]
    return values


class Imputer:
    """One sample. It is fitted on the same stretches whatever is asked for, so no value depends on the regions."""

    def __init__(self, calls: Calls, genome: Reference, scores: Scores | None) -> None:
        self._calls, self._genome, self._scores = calls, genome, scores
        self.unscored = 0
        """Imputed sites that had no score from the sequence."""
        self._tile_bases = 1 << (18 if calls.rule.paired else 14)
        self.chunk_bases = 1 << (22 if calls.rule.paired else 20)
        self._guessed_reads = 0 if calls.has_coverage else _typical_reads(calls.levels)
        if self._guessed_reads:
            _log.info(
                "%s has no coverage. By its levels, each call counts as %d reads.", calls.source, self._guessed_reads
            )

    @cached_property
    def fitted(self) -> SampleModel:
        _log.info("Fitting to the sample.")
        tiles = self._tiles()
        sites, rows = self.gather(tiles)
        return SampleModel.fit(self._scored(sites, tiles), rows[sites.columns[READS][rows] > 0])

    @property
    def checksum(self) -> int:
        return zlib.crc32(WEIGHTS.read_bytes())

    def plan(self, wanted: Intervals, chunk_bases: int) -> Iterator[Chunk]:
        return plan_chunks(wanted, MARGIN, chunk_bases)

    def gather(self, wanted: Intervals) -> tuple[Track, NDArray[np.intp]]:
        """Every site that bears on about one chunk, with its calls; and which of them are `wanted`."""
        calls = self._calls
        sites = gather_sites(self._genome, wanted.widen(MARGIN, MARGIN), calls.rule)
        rows = calls.find(sites.loci)
        reads = (
            (rows >= 0) * np.float32(self._guessed_reads) if calls.coverage is None else _at(calls.coverage, rows, 0)
        )
        sites.columns.update({LEVEL: _at(calls.levels, rows, 0), READS: reads})
        return sites, np.flatnonzero(wanted.contains(sites.loci))

    def coverage(self, sites: Track, rows: NDArray[np.intp]) -> NDArray:
        """The rows' own reads; NaN for a call from a file that gives none."""
        reads = sites.columns[READS][rows]
        return np.where(reads, np.nan, 0) if self._guessed_reads else reads.astype(np.int32)

    def impute(self, sites: Track, rows: NDArray[np.intp], wanted: Intervals, with_interval: bool) -> Floats:
        """For what `gather` gave: the level, [1, rows]; with the ends of its interval, [3, rows]."""
        if not len(rows):
            return np.empty((3 if with_interval else 1, 0), dtype=np.float32)
        sites = self._scored(sites, wanted)
        if self._scores:
            self.unscored += int(np.isnan(next(reversed(sites.columns.values()))[rows]).sum())
        return self.fitted.impute(sites, rows, with_interval)

    def _scored(self, sites: Track, wanted: Intervals) -> Track:
        return with_scores(sites, self._scores(wanted.widen(MARGIN, MARGIN))) if self._scores else sites

    def _tiles(self) -> Intervals:
        """Stretches round calls at even steps through the file: all of a small sample, and a fair part of a large."""
        loci, size, contigs = self._calls.loci, self._tile_bases, self._calls.contigs

        def around_calls(tiles: int) -> tuple[Loci, Loci]:
            picks = loci[:: max(len(loci) // (64 * tiles), 1)]
            starts = picks - positions_of(picks) % size
            return starts, np.minimum(starts + size, contigs.limits(starts)[1])

        starts, ends = around_calls(_FITTED_TILES)
        count = int(_FITTED_TILES * size / np.mean(ends - starts))  # A draft's contigs cut them short.
        starts, ends = around_calls(count)
        chosen = np.linspace(0, len(starts) - 1, count, dtype=np.int64) if len(run_starts(starts)) > count else ...
        return Intervals(contigs, starts[chosen], ends[chosen])


def _typical_reads(levels: Floats) -> int:
    """The median of the fewest reads that could give each level between 0 and 1, rounded as percents often are."""
    sample = levels[:: len(levels) // 100_000 + 1]
    between = sample[(sample > 0) & (sample < 1)]
    if len(between) < len(sample) / 10:  # Mostly lone reads.
        return 1
    reads = np.arange(1, _MOST_GUESSED_READS + 1)
    fits = np.abs(between[:, None] - np.rint(between[:, None] * reads) / reads) <= 0.0051
    return int(np.median(np.where(fits.any(1), fits.argmax(1) + 1, _MOST_GUESSED_READS)))
