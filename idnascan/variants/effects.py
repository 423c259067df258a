"""How edits change the scores of the sites round them.

A batch takes two calls of the model: one for the reference, in which neighbouring edits share their sites, and one
for every edited stretch laid end to end.
"""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from idnascan.errors import IdnascanError
from idnascan.io.genome import Genome
from idnascan.io.regions import Region, merge_regions
from idnascan.models.card import Card
from idnascan.scan.chunks import ReadChunk
from idnascan.scan.genome import genome_reader
from idnascan.scan.layout import plan_chunks
from idnascan.sequence import Codes, N, encode
from idnascan.sites import Sites, has_whole_window
from idnascan.variants import DEFAULT_DISTANCE
from idnascan.variants.edits import Edit

if TYPE_CHECKING:
    from idnascan.models.model import Model

Indexes = NDArray[np.int64]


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


class _Placed(NamedTuple):
    """Edits as indexes into the reference chunk, where contig position p lies at p + shift."""

    firsts: Indexes
    starts: Indexes
    ends: Indexes
    lasts: Indexes
    """Sites from `firsts` up to `lasts` are nearby."""
    shifts: Indexes


class _Scored(NamedTuple):
    """One entry for each nearby site of each edit, in order of edit and position."""

    edits: Indexes
    places: Indexes
    """Index in the reference chunk; -1 for a base that is not in the reference."""
    reverse: NDArray[np.bool_]
    scores: NDArray[np.float32]


class EffectScorer:
    """Scores edits of one genome, on the sites within `distance` bases of each."""

    def __init__(
        self, genome: Genome, card: Card, distance: int = DEFAULT_DISTANCE, chip: dict[str, Path] | None = None
    ) -> None:
        if distance < 0:
            raise IdnascanError(f"The distance is {distance}. Give 0 or more.")
        self._genome, self._card = genome, card
        self._reader = genome_reader(genome, card, True, chip or {})
        motif = len(card.task.rule.motif)
        self._margin = max(card.flank + 1, motif)
        # No score further off than the margin can change; and a site whose motif is hit always counts.
        self.distance = max(min(distance, self._margin), motif - 1)

    def cost(self, edit: Edit) -> int:
        """About how many bases scoring an edit takes, for sizing batches."""
        return 2 * (self.distance + self._margin) + edit.end - edit.start + len(edit.bases)

    def score(self, edits: Sequence[Edit], model: Model) -> list[Effect]:
        """The effect of each edit, made alone. They may come in any order."""
        if not edits:
            return []
        reference, placed = self._read_reference(edits)
        scores = model.predict_sites(reference.codes, reference.sites, reference.signal, self._reader.both_strands)
        owners, picks = _in_ranges(reference.sites.positions, placed.firsts, placed.lasts)
        before = _Scored(owners, *reference.sites.select(picks), scores[picks])
        return _compare(before, self._score_edited(edits, reference.codes, placed, model), placed.shifts)

    def _read_reference(self, edits: Sequence[Edit]) -> tuple[ReadChunk, _Placed]:
        lengths = self._genome.lengths
        nearby = [
            Region(contig, max(start - self.distance, 0), min(end + self.distance, lengths[contig]))
            for contig, start, end, _ in edits
        ]
        # One base more, so that an insertion at distance 0 has a place too.
        wanted = (Region(name, max(start - 1, 0), min(end + 1, lengths[name])) for name, start, end in nearby)
        (layout,) = plan_chunks(merge_regions(wanted, self._genome), lengths, self._card, sys.maxsize)
        pieces = sorted(layout.pieces)
        shifts = np.array([pieces[bisect_right(pieces, (name, at, sys.maxsize)) - 1].shift for name, at, _ in nearby])
        spans = np.array(
            [(near.start, edit.start, edit.end, near.end) for edit, near in zip(edits, nearby, strict=True)]
        )
        firsts, starts, ends, lasts = spans.T + shifts
        return self._reader.read(layout), _Placed(firsts, starts, ends, lasts, shifts)

    def _score_edited(self, edits: Sequence[Edit], reference: Codes, placed: _Placed, model: Model) -> _Scored:
        codes, (owners, origins, firsts, lasts) = self._lay_out(edits, reference, placed)
        rule, both_strands = self._card.task.rule, self._reader.both_strands
        found = rule.find(codes, both_strands)
        copies, picks = _in_ranges(found.positions, firsts, lasts)
        whole = has_whole_window(codes, found.positions[picks], self._card.window, rule.width if both_strands else 1)
        sites, copies = Sites(*found.select(picks[whole])), copies[whole]

        owners, past_start = owners[copies], sites.positions - origins[copies]
        starts, ends = placed.starts[owners], placed.ends[owners]
        inserted = np.array([len(edit.bases) for edit in edits])[owners]
        places = np.where(past_start < inserted, starts + past_start, ends + past_start - inserted)
        novel = (past_start >= 0) & (past_start < inserted) & (inserted != ends - starts)
        signal = self._signal(edits, owners, np.where(novel, starts, places) - placed.shifts[owners])
        scores = model.predict_sites(codes, sites, signal, both_strands)
        return _Scored(owners, np.where(novel, -1, places), sites.reverse, scores)

    def _lay_out(self, edits: Sequence[Edit], reference: Codes, placed: _Placed) -> tuple[Codes, Indexes]:
        """Edited stretches end to end. For each: its edit, the index of the edit's start, and the range to score.

        An indel moves the sites after it along the pooling grid, which alone would change their scores. So it gets
        two copies: one with the bases before it on their own grid, and one with the bases after it on theirs.
        """
        stride, margin = self._card.stride, self._margin
        padding = np.full(stride, N, dtype=np.uint8)
        parts: list[Codes] = []
        copies = []
        size = 0
        for index, (edit, (first, start, end, last, _)) in enumerate(
            zip(edits, np.array(placed).T.tolist(), strict=True)
        ):
            stretch = (reference[first - margin : start], encode(edit.bases), reference[end : last + margin])
            inserted = len(edit.bases)
            # Each as: where on the grid the edit's start must lie, and the range to score, counted from there.
            left, right = first - start, inserted + last - end
            phases = [(start, left, right)]
            if (end - inserted - start) % stride:
                phases = [(start, left, inserted), (end - inserted, inserted, right)]
            for phase, low, high in phases:
                pad = (phase - size - len(stretch[0])) % stride
                origin = size + pad + len(stretch[0])
                parts += (padding[:pad], *stretch)
                copies.append((index, origin, origin + low, origin + high))
                size = origin + right + margin
        return np.concatenate(parts), np.array(copies).T

    def _signal(self, edits: Sequence[Edit], owners: Indexes, positions: Indexes) -> NDArray[np.float32] | None:
        """ChIP-seq as measured on the reference, for the sites of the edited stretches."""
        features = self._reader.features
        if features is None or not len(positions):
            return None
        names, contigs = np.unique([edit.contig for edit in edits], return_inverse=True)
        order = np.argsort(contigs[owners], kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(contigs[owners][order])) + 1)
        grouped = np.concatenate([features(str(names[contigs[owners[at[0]]]]), positions[at]) for at in groups])
        return grouped[np.argsort(order)]


def _in_ranges(positions: Indexes, firsts: Indexes, lasts: Indexes) -> tuple[Indexes, Indexes]:
    """Every pair of a half-open range and an ascending position inside it, as their two indexes."""
    lows = np.searchsorted(positions, firsts)
    counts = np.searchsorted(positions, lasts) - lows
    ranges = np.repeat(np.arange(len(firsts)), counts)
    return ranges, np.arange(len(ranges)) + (lows - np.cumsum(counts) + counts)[ranges]


def _compare(before: _Scored, after: _Scored, shifts: Indexes) -> list[Effect]:
    count = len(shifts)
    known = np.flatnonzero(after.places >= 0)
    keys = [(side.edits << 40) + (side.places << 1) + side.reverse for side in (before, after)]
    _, kept_before, kept_after = np.intersect1d(keys[0], keys[1][known], assume_unique=True, return_indices=True)
    kept_after = known[kept_after]
    owners = before.edits[kept_before]
    changes = after.scores[kept_after] - before.scores[kept_before]

    def unmatched(side: _Scored, kept: Indexes) -> tuple[list[int], list[float]]:
        edits, scores = np.delete(side.edits, kept), np.delete(side.scores, kept)
        return np.bincount(edits, minlength=count).tolist(), np.bincount(edits, scores, count).astype(float).tolist()

    (gained, gained_scores), (lost, lost_scores) = unmatched(after, kept_after), unmatched(before, kept_before)
    by_size = np.lexsort((-np.abs(changes), owners))
    largest = by_size[np.unique(owners[by_size], return_index=True)[1]]
    max_changes, max_positions = np.full((2, count), None)
    max_changes[owners[largest]] = changes[largest]
    max_positions[owners[largest]] = before.places[kept_before[largest]] - shifts[owners[largest]]
    sums, sites = np.bincount(owners, changes, count).astype(float), np.bincount(owners, minlength=count)
    columns = (max_changes, max_positions, sums.tolist(), sites.tolist(), gained, lost, gained_scores, lost_scores)
    return list(map(Effect._make, zip(*columns, strict=True)))
