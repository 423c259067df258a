"""Means over the sites in bins of fixed width, aligned to each contig's start."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from idnascan.io.tracks import Rows


class _Totals(NamedTuple):
    contig: str
    bins: NDArray[np.int64]
    sums: NDArray[np.float64]
    counts: NDArray[np.int64]


class Binner:
    """Takes sites in genome order. The last bin is held back until it is known to have all of its sites."""

    def __init__(self, width: int, lengths: dict[str, int], context: str) -> None:
        self._width = width
        self._lengths = lengths
        self._context = context.encode()
        self._held: _Totals | None = None

    def add(self, sites: Rows) -> Iterator[Rows]:
        """The bins that these sites show to be complete."""
        bins = sites.starts // self._width
        firsts = np.flatnonzero(np.concatenate(([True], bins[1:] != bins[:-1])))
        sums = np.add.reduceat(sites.values, firsts, dtype=np.float64)
        totals = _Totals(sites.contig, bins[firsts], sums, np.concatenate((firsts[1:], [len(bins)])) - firsts)
        held, self._held = self._held, totals
        if held is None:
            return
        if held.contig == totals.contig and held.bins[-1] == totals.bins[0]:
            totals.sums[0] += held.sums[-1]
            totals.counts[0] += held.counts[-1]
            yield self._means(held).select(slice(-1))
        else:
            yield self._means(held)

    def finish(self) -> Iterator[Rows]:
        """The bins still held."""
        if self._held is not None:
            yield self._means(self._held)

    def _means(self, totals: _Totals) -> Rows:
        starts = totals.bins * self._width
        ends = np.minimum(starts + self._width, self._lengths[totals.contig])
        return Rows(totals.contig, starts, ends, totals.sums / totals.counts, None, np.full(len(ends), self._context))
