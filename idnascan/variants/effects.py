"""What an edit does to the sites near it, in a few numbers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.int64]
Floats = NDArray[np.float32]


class Effect(NamedTuple):
    """One edit's effect on the nearby sites. A change is the edited score minus the reference's."""

    max_change: float | None
    """The change of greatest size, with its sign; None if no site is in both sequences."""
    max_position: int | None
    """Where that is, 0-based on the reference."""
    sum_change: float
    sites: int
    """Sites in both sequences, which are the ones that have a change."""
    gained: int
    lost: int
    gained_score: float
    """The sum of the gained sites' scores."""
    lost_score: float
    """The sum of the scores that the lost sites had."""


class Nearby(NamedTuple):
    """One entry for each nearby site of each edit, in order of edit and position."""

    edits: Indexes
    places: Indexes
    """Index in the reference chunk; -1 for a base that is not in the reference."""
    reverse: NDArray[np.bool_]


def summarise(before: Nearby, old: Floats, after: Nearby, new: Floats, shifts: Indexes) -> list[Effect]:
    """Pair each edit's sites before and after, given their scores. A place less its edit's shift is a position."""
    count = len(shifts)
    known = np.flatnonzero(after.places >= 0)
    keys = [(side.edits << 40) + (side.places << 1) + side.reverse for side in (before, after)]
    _, kept_before, kept_after = np.intersect1d(keys[0], keys[1][known], assume_unique=True, return_indices=True)
    kept_after = known[kept_after]
    owners = before.edits[kept_before]
    changes = new[kept_after] - old[kept_before]

    def unmatched(side: Nearby, scores: Floats, kept: Indexes) -> tuple[list[int], list[float]]:
        edits, scores = np.delete(side.edits, kept), np.delete(scores, kept)
        return np.bincount(edits, minlength=count).tolist(), np.bincount(edits, scores, count).astype(float).tolist()

    gained, gained_scores = unmatched(after, new, kept_after)
    lost, lost_scores = unmatched(before, old, kept_before)
    by_size = np.lexsort((-np.abs(changes), owners))
    largest = by_size[np.unique(owners[by_size], return_index=True)[1]]
    max_changes, max_positions = np.full((2, count), None)
    max_changes[owners[largest]] = changes[largest]
    max_positions[owners[largest]] = before.places[kept_before[largest]] - shifts[owners[largest]]
    sums, sites = np.bincount(owners, changes, count).astype(float), np.bincount(owners, minlength=count)
    columns = (max_changes, max_positions, sums.tolist(), sites.tolist(), gained, lost, gained_scores, lost_scores)
    return list(map(Effect._make, zip(*columns, strict=True)))
