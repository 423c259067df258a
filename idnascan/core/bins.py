"""Means over the sites in bins of fixed width, aligned to each contig's start."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from idnascan.core.loci import Intervals, Loci, positions_of, run_starts
from idnascan.core.track import Track

_COUNT = ""  # No track can have this name.


class Bins:
    """The bins that hold some of the sorted loci, cut to the intervals in which those lie."""

    def __init__(self, loci: Loci, size: int, within: Intervals) -> None:
        starts = loci - positions_of(loci) % size
        spans = np.searchsorted(within.starts, loci, side="right") - 1
        self.firsts = run_starts(np.maximum(starts, within.starts[spans]))
        """Each bin's first site."""
        self.counts = np.diff(self.firsts, append=len(loci))
        starts, spans = starts[self.firsts], spans[self.firsts]
        loci = np.maximum(starts, within.starts[spans])
        self.rows = Track(within.contigs, loci, np.minimum(starts + size, within.ends[spans]) - loci)

    def sums(self, values: NDArray) -> NDArray[np.float64]:
        return np.add.reduceat(values, self.firsts, dtype=np.float64)


def bin_means(tracks: Iterable[Track], size: int, within: Intervals) -> Iterator[Track]:
    """Sites in the genome's order as bins. A bin is given out once it is known to have all of its sites."""
    held: Track | None = None
    for track in filter(len, tracks):
        bins = Bins(track.loci, size, within)
        sums = {name: bins.sums(column) for name, column in track.columns.items()}
        totals = bins.rows.with_columns({**sums, _COUNT: bins.counts})
        if held is not None and held.loci[0] == totals.loci[0]:
            for name, column in totals.columns.items():
                column[0] += held.columns[name][0]
        elif held is not None:
            yield _means(held)
        held = totals.select(slice(-1, None))
        yield _means(totals.select(slice(-1)))
    if held is not None:
        yield _means(held)


def _means(totals: Track) -> Track:
    counts = totals.columns[_COUNT]
    return totals.with_columns({name: sums / counts for name, sums in totals.columns.items() if name != _COUNT})
