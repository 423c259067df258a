"""The one way from sites to scores. Nothing outside this package knows a model's flank or its pooling grid."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from idnascan.core.loci import Intervals, Loci
from idnascan.core.sequence import Codes
from idnascan.core.sites import IUPAC, SiteRule, Sites, has_whole_window
from idnascan.core.track import SCORE
from idnascan.core.walk import Chunk, plan_chunks
from idnascan.errors import IdnascanError
from idnascan.model.card import Card
from idnascan.model.catalog import choose_task, find_model

if TYPE_CHECKING:
    from idnascan.model.model import Model

Floats = NDArray[np.float32]
ALL_TRACKS = "all"

_log = logging.getLogger(__name__)


class Predictor:
    """A model with what to score: its sites, strands and tracks. Torch loads only when something is first scored."""

    def __init__(
        self,
        model: Model | str | Path | None = None,
        *,
        task: str | None = None,
        tracks: Sequence[str] = (),
        rule: SiteRule | None = None,
        both_strands: bool = True,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        """`model` is a loaded one, a name or a folder. With no `tracks` it gives its first; "all" gives every one.

        With `both_strands` a CpG gets the mean of its two strands, and without, the score of the strand given.
        """
        card = find_model(model)[1] if model is None or isinstance(model, str | Path) else model.card
        self.card = card if task is None else choose_task(card, task)
        self.name = self.card.task.name
        self.rule = rule or self.card.task.rule
        self.both_strands = both_strands and self.card.task.molecule == "DNA"  # A transcript has no other strand.
        self.tracks = _choose_tracks(self.card, tracks)
        self._source, self._device, self._precision = model, device, precision

    @classmethod
    def for_scan(
        cls,
        model: Model | str | Path | None = None,
        *,
        tracks: Sequence[str] = (),
        sites: str | None = None,
        both_strands: bool = True,
        device: str = "auto",
        precision: str = "auto",
    ) -> Self:
        """For sites along a genome: those of the rule `sites`, else those that the card says are worth scanning."""
        predictor = cls(model, tracks=tracks, both_strands=both_strands, device=device, precision=precision)
        check_may_scan(predictor.card)
        predictor.rule = _scan_rule(predictor.card, sites)
        return predictor

    @cached_property
    def model(self) -> Model:
        if self._source is None or isinstance(self._source, str | Path):
            from idnascan.model.model import load_model

            return load_model(self._source, self._device, self._precision)
        return self._source

    @property
    def columns(self) -> list[str]:
        """What a table calls the scores."""
        return self.tracks if len(self.tracks) > 1 else [SCORE]

    @property
    def pools_strands(self) -> bool:
        return self.both_strands and self.rule.paired

    @property
    def reach(self) -> int:
        """The bases on each side of a site that can change its score, or whether it is a site."""
        return max(self.card.flank + 1, len(self.rule.motif), 2)  # One for a CpG's G; two to tell CHG from CHH.

    @property
    def offsets(self) -> NDArray[np.int64]:
        """Where the bases that can change a site's score lie, from the site and along its strand."""
        return np.arange(-self.card.flank, self.card.flank + self.pools_strands + 1)

    def announce(self) -> None:
        """Say which model runs, and what its scores are."""
        task = self.card.task
        named = f"track{'s' * (len(self.tracks) > 1)} {', '.join(self.tracks)}"
        tracks = f", {named if len(self.tracks) <= 5 else f'{len(self.tracks)} tracks'}" if task.tracks else ""
        _log.info("Model %s%s: %s at %s sites.", self.name, tracks, task.modification, self.rule)
        if task.score == "rank":
            _log.warning(
                "Model %s gives ranks, not methylation levels: it learnt from balanced classes, so its scores order "
                "sites, and most sites above 0.5 may still be unmodified.", self.name,
            )  # fmt: skip

    def plan(self, wanted: Intervals, size: int | None = None) -> Iterator[Chunk]:
        """Chunks that hold all that the sites of `wanted` need, laid out so that `score` needs no coordinates."""
        return plan_chunks(wanted, self.reach, size or self.chunk_bases, self.card.stride)

    @property
    def chunk_bases(self) -> int:
        """Long enough to keep the device busy; short enough that memory stays flat even where sites are dense.

        A heavy model has small batches and gets short chunks, so that the progress bar moves and a kill loses little.
        """
        density = (1 if self.rule.paired else 2) * np.prod([len(IUPAC[letter]) / 4 for letter in self.rule.motif])
        most_sites = min(2**20 if self.model.on_gpu else 2**16, 64 * self.model.batch_size)
        return max(int(most_sites / max(density, 1 / 16)), 16 * self.card.flank)

    def scorable(self, codes: Codes, positions: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Whether each site's window lies in `codes` and holds only A, C, G and T."""
        return has_whole_window(codes, positions, self.card.window, 1 + self.pools_strands)

    def score(
        self,
        codes: Codes,
        sites: Sites,
        coordinates: NDArray[np.int64] | None = None,
        signal: Floats | None = None,
        near_copies: bool = False,
    ) -> Floats:
        """[sites, tracks], for ascending, scorable sites of `codes`. Beyond the ends of `codes` lies N.

        `codes` is a contig or a chunk of `plan`. Any other layout will do if it holds `reach` bases on each side of a
        site and `coordinates` gives each site's position or locus on its contig. `signal` is [sites, features].
        `near_copies` says that `codes` repeats one stretch with small edits, so that work can be shared among them.
        """
        if not len(sites.positions):
            return np.empty((0, len(self.tracks)), dtype=np.float32)
        if self.pools_strands:
            reverse = np.tile((False, True), len(sites.positions))
            sites = Sites(np.repeat(sites.positions, 2) + reverse, reverse)
            coordinates = None if coordinates is None else np.repeat(coordinates, 2) + reverse
            signal = None if signal is None else np.repeat(signal, 2, axis=0)
        outputs = [self.card.task.track_names.index(name) for name in self.tracks]
        scores = self.model.scores(codes, sites, coordinates, signal, self.card.task_index, outputs, near_copies)
        return (scores[::2] + scores[1::2]) / 2 if self.pools_strands else scores

    def score_haplotypes(self, codes: Codes, sites: Sites, loci: Loci, signal: Floats | None = None) -> Floats:
        """As `score`, for long near-copies that lie end to end. The sites of one part of the genome go together."""
        if not len(loci) or not self.card.has_context or self.model.on_gpu:
            return self.score(codes, sites, loci, signal)
        order, scores = np.argsort(loci, kind="stable"), np.empty((len(loci), len(self.tracks)), dtype=np.float32)
        # Work is shared only within what the model takes at once.
        most_sites = max(self.model.batch_size // (1 + self.pools_strands), 1)
        spans = np.cumsum(np.diff(loci[order], prepend=loci.min()).clip(max=2 * self.reach))
        first, groups = 0, []
        while first < len(order):
            stop = min(first + most_sites, np.searchsorted(spans, spans[first] + self.model.batch_bases // 2, "right"))
            groups.append(np.sort(order[first:stop]))
            first = int(stop)

        def score_group(rows: NDArray[np.intp]) -> Floats:
            own_signal = None if signal is None else signal[rows]
            return self.score(codes, sites.select(rows), loci[rows], own_signal, near_copies=True)

        for rows, found in zip(groups, self.model.map(score_group, groups), strict=True):
            scores[rows] = found
        return scores

    def score_centres(
        self, rows: Codes, coordinates: NDArray[np.int64] | None = None, signal: Floats | None = None
    ) -> Floats:
        """As `score`, for the centre of each row. Without `coordinates`, each row is a whole contig."""
        count, length = rows.shape
        if length % 2 == 0 or length // 2 < self.card.flank + self.pools_strands:
            raise ValueError(f"rows of {length} bases have no centre, or lack its flank")
        sites = Sites(np.arange(count) * length + length // 2, np.zeros(count, dtype=bool))
        return self.score(
            rows.ravel(), sites, np.full(count, length // 2) if coordinates is None else coordinates, signal
        )

    def embed(
        self, codes: Codes, sites: Sites, coordinates: NDArray[np.int64] | None = None, signal: Floats | None = None
    ) -> Floats:
        """As `score`, but the fused features of each site's own strand, [sites, features]."""
        return self.model.features(codes, sites, coordinates, signal, self.card.task_index)


def check_may_scan(card: Card) -> None:
    """Refuse a model whose card says that its scores mean nothing along a genome."""
    if card.task.scan_refusal:
        raise IdnascanError(
            f"Model {card.task.name} must not scan a genome: {card.task.scan_refusal.rstrip('.')}. "
            "`idnascan score` still takes it."
        )


def _choose_tracks(card: Card, wanted: Sequence[str]) -> list[str]:
    names = card.task.track_names
    known = {ALL_TRACKS: names} | {name.lower(): [name] for name in names} | {name: [name] for name in names}
    chosen = []
    for name in [wanted] if isinstance(wanted, str) else wanted:
        if not (found := known.get(name) or known.get(name.lower())):
            near = get_close_matches(name, names, n=3) if len(names) > 10 else []
            hint = f"Did you mean {' or '.join(near)}?" if near else f"Its tracks are: {', '.join(names)}."
            raise IdnascanError(f"Model {card.task.name} has no track {name!r}. {hint}")
        chosen += found
    return list(dict.fromkeys(chosen)) or names[:1]


def _scan_rule(card: Card, sites: str | None) -> SiteRule:
    task = card.task
    rule = SiteRule.parse(sites or task.scan_rule or task.site_rule)
    if task.scan_rule and not sites:
        _log.info(
            "Model %s scans %s sites only, not every %s. `idnascan predict --sites %s` takes them all.",
            task.name, rule, task.rule, task.rule,
        )  # fmt: skip
    if rule.base != task.rule.base:
        raise IdnascanError(
            f"--sites {rule} picks {rule.base} bases, but model {task.name} scores "
            f"{task.rule.base} ({task.rule}). Choose another rule, or a model from `idnascan models`."
        )
    if not rule.lies_within(task.rule):
        _log.warning(
            "Warning: model %s was trained on %s sites only, so its scores at other %s sites are untested.",
            task.name, task.rule, rule,
        )  # fmt: skip
    return rule
