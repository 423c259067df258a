"""What each edit, made alone, does to the scores of the sites near it."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from idnascan.core.edits import Edits, Indexes, spread
from idnascan.core.loci import Intervals, Loci, positions_of, run_starts
from idnascan.core.sequence import Codes
from idnascan.errors import IdnascanError
from idnascan.model.predictor import Floats
from idnascan.scan.genome import Scanner

_GROUP_SHARE = 0.8
"""Of a chunk: with its padding, a group must still fit in one piece of the model's work."""


class Changes(NamedTuple):
    """A row for each site that either allele of an edit has, in order of edit. Scores are [rows, tracks]."""

    edits: Indexes
    loci: Loci
    before: Floats
    """NaN for a site that the edit makes."""
    after: Floats
    """NaN for a site that it destroys."""


Summary = Callable[[Changes, int], dict[str, NDArray[np.float64]]]
Progress = Callable[[int], object]


class EffectScorer:
    """Scores edits of a scanner's genome. With no `distance`, every site that an edit can change is nearby."""

    def __init__(self, scanner: Scanner, distance: int | None = None) -> None:
        if distance is not None and distance < 0:
            raise IdnascanError(f"The distance is {distance}. Give 0 or more.")
        self._scanner, reach = scanner, scanner.predictor.reach
        # A site whose motif is hit always counts.
        self.distance = reach if distance is None else max(min(distance, reach), len(scanner.predictor.rule.motif) - 1)

    def effects(self, edits: Edits, progress: Progress = int) -> dict[str, NDArray[np.float64]]:
        """Each measure of each edit's effect on the nearby sites, [edits, tracks]. Edits may come in any order."""
        opens, closes = self._scanner.genome.contigs.limits(edits.starts)
        firsts, lasts = np.maximum(edits.starts - self.distance, opens), np.minimum(edits.ends + self.distance, closes)
        return self._measure(edits, firsts, lasts, _effects, progress)

    def at_targets(
        self, edits: Edits, firsts: Loci, lasts: Loci, progress: Progress = int
    ) -> dict[str, NDArray[np.float64]]:
        """The same for each edit's own target, from its `first` locus up to its `last`, however far away."""
        reach = self._scanner.predictor.reach
        is_far = (edits.ends + reach <= firsts) | (edits.starts - reach >= lasts)
        starts, ends = (np.where(is_far, firsts, bounds) for bounds in (edits.starts, edits.ends))
        near = edits._replace(starts=starts, ends=ends, sizes=edits.sizes * ~is_far)
        return self._measure(near, firsts, lasts, _target_effects, progress)

    def _measure(
        self, edits: Edits, firsts: Loci, lasts: Loci, summarise: Summary, progress: Progress
    ) -> dict[str, NDArray[np.float64]]:
        """Neighbours share work, so edits are scored in groups, in the genome's order."""
        predictor, order = self._scanner.predictor, np.argsort(edits.starts, kind="stable")
        nothing = np.empty((0, len(predictor.tracks)), dtype=np.float32)
        parts = [summarise(Changes(order[:0], order[:0], nothing, nothing), 0)]
        if len(order):
            costs = np.maximum(lasts, edits.ends) - np.minimum(firsts, edits.starts) + edits.sizes + 2 * predictor.reach
            numbers = np.cumsum(costs[order]) // int(predictor.chunk_bases * _GROUP_SHARE)
            groups = np.split(order, run_starts(numbers)[1:])

            def score(group: Indexes) -> Changes:
                return _score_group(self._scanner, edits.select(group), firsts[group], lasts[group])

            for group, changes in zip(groups, predictor.model.map(score, groups), strict=True):
                parts.append(summarise(changes, len(group)))
                progress(len(group))
        places = np.argsort(order)
        return {name: np.concatenate([part[name] for part in parts])[places] for name in parts[0]}


def _score_group(scanner: Scanner, edits: Edits, firsts: Loci, lasts: Loci) -> Changes:
    """One call of the model: the reference, whose sites neighbouring edits share, then an edited copy for each."""
    predictor, reach = scanner.predictor, scanner.predictor.reach
    lows, highs = np.minimum(firsts, edits.starts), np.maximum(lasts, edits.ends)
    opens, closes = scanner.genome.contigs.limits(lows)
    # One base more, so that an insertion with no site near has a place too.
    wanted = Intervals(scanner.genome.contigs, np.maximum(lows - 1, opens), np.minimum(highs + 1, closes))
    (chunk,) = predictor.plan(wanted, sys.maxsize)
    shifts = chunk.indexes(lows) - lows
    codes, origins = _add_copies(chunk.read(scanner.genome), edits, shifts, lows - reach, highs + reach)
    found = predictor.rule.find(codes, predictor.both_strands)

    # Each edit's sites on the reference, and then those on its copy.
    count = len(firsts)
    bounds = np.searchsorted(
        found.positions,
        [
            np.append(firsts + shifts, origins + lows - edits.starts),
            np.append(lasts + shifts, origins + edits.sizes + highs - edits.ends),
        ],
    )
    ranges, steps = spread(bounds[1] - bounds[0])
    picks, owners, is_alt = bounds[0][ranges] + steps, ranges % count, ranges >= count
    past_start = found.positions[picks] - np.where(is_alt, origins[owners], (edits.starts + shifts)[owners])
    growths, past_new = edits.growths[owners] * is_alt, past_start >= edits.sizes[owners]
    coordinates = edits.starts[owners] + past_start - growths * past_new
    is_new = (growths != 0) & (past_start >= 0) & ~past_new
    loci = np.where(is_new, edits.starts[owners], coordinates)
    inside = (loci >= firsts[owners]) & (loci < lasts[owners] + is_new)
    picks, owners, is_alt, coordinates, is_new, loci = (
        column[inside] for column in (picks, owners, is_alt, coordinates, is_new, loci)
    )

    # A site in new bases has no partner. One that an allele has but cannot score is neither gained nor lost.
    spans = highs - lows + edits.sizes + 1
    places = np.where(is_new, (highs - edits.starts)[owners] + coordinates, coordinates) - lows[owners]
    keys = 2 * ((np.cumsum(spans) - spans)[owners] + places) + found.reverse[picks]
    _, heads, rows = np.unique(keys, return_index=True, return_inverse=True)
    scorable = predictor.scorable(codes, found.positions[picks])
    if scanner.signal:
        scorable &= scanner.signal.covers(loci)
    whole = np.bincount(rows[~scorable], minlength=len(heads)) == 0
    used = np.flatnonzero(whole[rows])
    distinct, sources, targets = np.unique(picks[used], return_index=True, return_inverse=True)
    signal = _signal(scanner, loci[used[sources]])
    scores = predictor.score(codes, found.select(distinct), coordinates[used[sources]], signal, near_copies=True)
    table = np.full((2, len(heads), scores.shape[1]), np.nan, dtype=np.float32)
    table[is_alt[used].view(np.int8), rows[used]] = scores[targets]
    return Changes(owners[heads[whole]], loci[heads[whole]], *table[:, whole])


def _add_copies(reference: Codes, edits: Edits, shifts: Indexes, opens: Loci, closes: Loci) -> tuple[Codes, Indexes]:
    """The reference, then each span of it with its edit made; and where each edit's new bases start."""
    parts = [reference]
    bounds = np.array([opens, edits.starts, edits.ends, closes]) + shifts
    for (low, start, end, high), first, size in zip(bounds.T.tolist(), edits.firsts, edits.sizes, strict=True):
        parts += (reference[low:start], edits.bases[first : first + size], reference[end:high])
    return np.concatenate(parts), np.cumsum([len(part) for part in parts])[1::3]


def _signal(scanner: Scanner, loci: Loci) -> Floats | None:
    """Both alleles get the ChIP-seq of the reference."""
    if not scanner.signal:
        return None
    distinct, rows = np.unique(loci, return_inverse=True)
    return scanner.signal.features(distinct)[rows]


def _sum_by_edit(changes: Changes, values: NDArray, count: int) -> NDArray[np.float64]:
    """[count, tracks] sums of [rows, tracks] values, with NaN as 0."""
    sums, heads = np.zeros((count, values.shape[1])), run_starts(changes.edits)
    sums[changes.edits[heads]] = np.add.reduceat(np.nan_to_num(values), heads, dtype=np.float64)
    return sums


def _effects(changes: Changes, count: int) -> dict[str, NDArray[np.float64]]:
    """Each measure of the edits' effects, [count, tracks]. A change is the edited score minus the reference's."""
    gained, lost = np.isnan(changes.before), np.isnan(changes.after)
    shifts, heads = changes.after - changes.before, run_starts(changes.edits)
    sizes = np.nan_to_num(np.abs(shifts), nan=-1)
    # Of equal changes, the first.
    peaks = np.maximum.reduceat(sizes, heads).repeat(np.diff(heads, append=len(sizes)), axis=0)
    largest = np.minimum.reduceat(np.where(sizes == peaks, np.arange(len(sizes))[:, None], len(sizes)), heads)
    max_change, max_pos = np.full((2, count, shifts.shape[1]), np.nan)
    max_change[changes.edits[heads]] = np.take_along_axis(shifts, largest, 0)
    max_pos[changes.edits[heads]] = positions_of(changes.loci[largest]) + 1
    summed = {
        "sum_change": shifts,
        **_kinds(changes),
        "gained_score": changes.after * gained,
        "lost_score": changes.before * lost,
        "impact": np.abs(np.nan_to_num(changes.after) - np.nan_to_num(changes.before)),
    }
    sums = {name: _sum_by_edit(changes, values, count) for name, values in summed.items()}
    return {"max_change": max_change, "max_pos": np.where(np.isnan(max_change), np.nan, max_pos), **sums}


def _target_effects(changes: Changes, count: int) -> dict[str, NDArray[np.float64]]:
    """Means over the sites that both alleles have; NaN if there are none."""
    counts = {name: _sum_by_edit(changes, values, count) for name, values in _kinds(changes).items()}
    sites, shifts = np.where(counts["sites"], counts["sites"], np.nan), changes.after - changes.before
    summed = {"change": shifts, "ref_score": changes.after - shifts, "alt_score": changes.before + shifts}
    return {name: _sum_by_edit(changes, values, count) / sites for name, values in summed.items()} | counts


def _kinds(changes: Changes) -> dict[str, NDArray[np.bool_]]:
    gained, lost = np.isnan(changes.before[:, :1]), np.isnan(changes.after[:, :1])
    return {"sites": ~(gained | lost), "gained": gained, "lost": lost}
