"""Fitting the imputing network to one sample, checking it on calls held back, and applying it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage, special
from torch.optim.adam import adam

from idnascan.core.loci import positions_of, ranks_of
from idnascan.core.metrics import pearson
from idnascan.core.resources import map_ahead, thread_count
from idnascan.core.track import Track
from idnascan.errors import IdnascanError
from idnascan.imputation.expectation import Expectation, Terms
from idnascan.imputation.neighbours import REACH, Floats, Neighbours, places_of
from idnascan.imputation.network import ImputingNetwork, misfit, shapes
from idnascan.model.device import torch_threads

LEVEL, READS = "level", "reads"
"""The columns of calls in a track of every site. A site without a call has 0 reads."""
INTERVAL = 0.9
TYPICAL_SHARING = (0.8, 0.4, 0.05)
"""Of short reads, for calls whose coverage cannot show it."""
_SHARING_DISTANCES = (1, 40, 200)
_FRAGMENT_LENGTHS = (150, 300, 600, 1000)
_NEGLIGIBLE_SHARING = 0.1
_FEWEST_PAIRS = 30

_HELD_BACK_BASES, _HELD_BACK_EVERY = 2000, 8
_FEWEST_HELD_BACK = 200
_MOST_FITTED_SITES = 200_000
_BATCH_SITES, _EPOCHS, _LEARNING_RATE = 1024, 3, 6e-4
_GAP_SHARE = 0.1
_BLOCK_SITES = 1 << 13
_TUNING_SITES = 20_000
_TABLE_SHAPES = np.linspace(-8, 12, 161)


class Evidence:
    """Every site of some stretches, with its sequence and its calls, ready to give the network's inputs."""

    def __init__(self, sites: Track, expectation: Expectation) -> None:
        self.places, self.reverse = places_of(sites.loci), sites.reverse
        self.levels, self.reads = sites.columns[LEVEL], sites.columns[READS]
        self.site_features = expectation.features(Terms.of(sites))
        self.expected = special.expit(self.site_features[0])
        self.neighbours = Neighbours(self.places, self.levels, self.reads, self.expected)

    def features(self, rows: NDArray, description: Floats, hidden: NDArray[np.int64] | int = 0) -> torch.Tensor:
        """[rows, features], with no read of the site itself or within `hidden` bases of it."""
        around = self.neighbours.features(self.places[rows], self.expected[rows], hidden)
        sample = np.broadcast_to(description[:, None], (len(description), len(rows)))
        return torch.from_numpy(np.vstack((self.site_features[:, rows], sample, around)).T)

    def describe(self) -> Floats:
        """How the sample's reads overlap, how deep and how methylated it is, and how far its levels stray together."""
        levels, reads, covered = self.levels, self.reads, self.reads > 0
        residuals = np.where(covered, levels - self.expected, 0)
        variance = float(np.mean((self.expected * (1 - self.expected))[covered]))
        twice = reads >= 2  # Two reads of one site are independent, so they show its true spread.
        spreads = [residuals[twice] ** 2 - (levels * (1 - levels))[twice] / (reads[twice] - 1)]
        for distance in (1, 400, 4000):
            first, second = self._pairs(distance)
            spreads.append((residuals[first] * residuals[second])[covered[first] & covered[second]])
        shares = [(values.sum() / variance + 20) / (len(values) + 200) for values in spreads]
        sharing = map(self.sharing, _SHARING_DISTANCES, TYPICAL_SHARING)
        overall = [levels[covered].mean(), np.log(reads[covered]).mean() / 3]
        return np.array([*sharing, *overall, *np.sqrt(np.clip(shares, 0, 1))], dtype=np.float32)

    def sharing(self, distance: int, otherwise: float) -> float:
        """About the share of reads common to two sites this far apart: their depths then differ less than by chance."""
        first, second = (self.reads[rows] for rows in self._pairs(distance))
        seen = first + second > 0
        if np.count_nonzero(seen) < _FEWEST_PAIRS or not np.ptp(self.reads[self.reads > 0]):
            return otherwise
        return max(1 - float(np.mean((first - second)[seen] ** 2 / (first + second)[seen])), 0)

    def _pairs(self, distance: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Sites of one strand that lie at least `distance` apart, and not much more."""
        second = np.searchsorted(self.places, self.places + distance).clip(max=len(self.places) - 1)
        gaps = self.places[second] - self.places
        near = (gaps >= distance) & (gaps <= 1.5 * distance + 15)
        first = np.flatnonzero(near if self.reverse is None else near & (self.reverse == self.reverse[second]))
        return first, second[first]


@dataclass(frozen=True)
class SampleModel:
    """All that is learnt from a sample. `check` is None if it has too few calls to hold any back."""

    expectation: Expectation
    description: Floats
    network: ImputingNetwork
    check: dict[str, Any] | None

    @classmethod
    def fit(cls, sites: Track, rows: NDArray[np.intp]) -> Self:
        """Learn from some covered `rows` of `sites`, whose neighbours are all there."""
        random = np.random.default_rng(0)
        rows = np.sort(random.permutation(rows)[:_MOST_FITTED_SITES])
        ranks, blocks = ranks_of(sites.loci[rows]), positions_of(sites.loci[rows]) // _HELD_BACK_BASES
        # A short contig has no turn of its own, so such contigs take turns with each other.
        blocks = np.where(sites.contigs.sizes[ranks] < _HELD_BACK_BASES * _HELD_BACK_EVERY, blocks + ranks, blocks)
        is_held = blocks % _HELD_BACK_EVERY == _HELD_BACK_EVERY // 2
        is_held &= _FEWEST_HELD_BACK <= np.count_nonzero(is_held) <= len(rows) / 2
        fitted, held = rows[~is_held], rows[is_held]
        calls = (sites.columns[name][fitted] for name in (LEVEL, READS))
        expectation = Expectation.fit(Terms.of(sites).select(fitted), *calls)
        evidence = Evidence(sites, expectation)
        description, network = evidence.describe(), ImputingNetwork.load()
        with torch_threads(1):  # The network is too small for more, which would mostly wait for each other.
            _adapt(network, evidence, description, fitted, random)
            check = _check(network, evidence, description, fitted, held) if len(held) else None
        return cls(expectation, description, network, check)

    def impute(self, sites: Track, rows: NDArray[np.intp], with_interval: bool) -> Floats:
        """The level of some `rows` of `sites`, [1, rows]; with the ends of its interval, [3, rows]."""
        evidence = Evidence(sites, self.expectation)

        @torch.no_grad()
        def impute_block(block: NDArray[np.intp]) -> Floats:
            features = evidence.features(block, self.description)
            own = torch.from_numpy(evidence.levels[block]), torch.from_numpy(evidence.reads[block])
            first, second = (part.numpy() for part in self.network.after(features, self.network.before(features), *own))
            means = first / (first + second)
            if not np.isfinite(means).all():
                raise IdnascanError(
                    "The fit to this sample gave levels that are not numbers. Please report this fault."
                )
            return np.vstack((means, *_interval(first, second, means))) if with_interval else means[None]

        with torch_threads(1):
            return np.hstack(list(map_ahead(impute_block, _blocks(rows), thread_count())))


def draw_gaps(count: int, random: np.random.Generator) -> NDArray[np.int64]:
    """Distances to hide round some sites, so that the network keeps in mind what to do where there are no reads."""
    return np.where(random.random(count) < _GAP_SHARE, (4 * REACH) ** random.random(count) ** 0.5, 0).astype(np.int64)


def _blocks(rows: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    return (rows[first : first + _BLOCK_SITES] for first in range(0, len(rows), _BLOCK_SITES))


def _adapt(
    network: ImputingNetwork,
    evidence: Evidence,
    description: Floats,
    rows: NDArray[np.intp],
    random: np.random.Generator,
) -> None:
    """Teach `prior` to foresee each site's reads. A small sample takes few steps, and so changes it little."""
    steps = _EPOCHS * len(rows) // _BATCH_SITES
    if not steps:
        return
    features = evidence.features(rows, description, draw_gaps(len(rows), random)).contiguous()
    levels, reads = torch.from_numpy(evidence.levels[rows]), torch.from_numpy(evidence.reads[rows]).clamp(max=100)
    with torch.no_grad():
        excess = network.excess(features, network.before(features), reads)
    # How much the sites of one read agree differs among samples, and must not be taken for a trait of their levels.
    strength = torch.ones(2, requires_grad=True)
    learners = _Adam(list(network.prior.parameters()), _LEARNING_RATE), _Adam([strength], 0.03)
    order = np.concatenate([random.permutation(len(rows)) for _ in range(_EPOCHS)])
    for step, batch in enumerate(torch.from_numpy(order).split(_BATCH_SITES)[:steps]):
        belief = network.before(features[batch]) + strength * excess[batch]
        misfit(*shapes(belief), levels[batch], reads[batch]).backward()
        for learner in learners:
            learner.step(min((step + 1) / 20, 1) * (1 - step / steps))


class _Adam:
    """torch's optimiser classes import its compiler, which takes longer than a small sample's whole fit."""

    def __init__(self, parameters: list[torch.Tensor], rate: float) -> None:
        self._parameters, self._rate = parameters, rate
        self._moments = [[torch.zeros_like(parameter) for parameter in parameters] for _ in range(2)]
        self._steps = [torch.zeros(()) for _ in parameters]

    @torch.no_grad()
    def step(self, share_of_rate: float) -> None:
        """Use up the gradients."""
        gradients: list[Any] = [parameter.grad for parameter in self._parameters]
        adam(
            self._parameters, gradients, self._moments[0], self._moments[1], [], self._steps, fused=True,
            lr=self._rate * share_of_rate, beta1=0.9, beta2=0.999, eps=1e-4, weight_decay=0, amsgrad=False,
            maximize=False,
        )  # fmt: skip
        for parameter in self._parameters:
            parameter.grad = None


@torch.no_grad()
def _check(
    network: ImputingNetwork, evidence: Evidence, description: Floats, fitted: NDArray[np.intp], held: NDArray[np.intp]
) -> dict[str, Any]:
    """Foresee calls that were not fitted, from reads too far off to have covered them, beside a plain smoother."""
    hidden = 0
    if description[0] > _NEGLIGIBLE_SHARING:
        apart = (length for length in _FRAGMENT_LENGTHS if evidence.sharing(length, length < 300) < _NEGLIGIBLE_SHARING)
        hidden = next(apart, _FRAGMENT_LENGTHS[-1])

    def smoothed(rows: NDArray[np.intp]) -> Floats:
        sums = [sides.sum(0) for sides in evidence.neighbours.sums(evidence.places[rows], hidden)]
        mean = evidence.levels[fitted].mean()
        return np.array([(level + prior * mean) / (weight + prior) for weight, level, *_ in sums for prior in (1, 4)])

    tuning = fitted[:: len(fitted) // _TUNING_SITES + 1]
    best = np.square(smoothed(tuning) - evidence.levels[tuning]).mean(1).argmin()
    imputed = network.before(evidence.features(held, description, hidden))[:, 0].sigmoid().numpy()
    measured = evidence.levels[held]
    figures = {
        name: {"pearson": pearson(measured, levels), "rmse": float(np.sqrt(np.mean((levels - measured) ** 2)))}
        for name, levels in (("imputed", imputed), ("smoother", smoothed(held)[best]))
    }
    return {"sites": len(held), "hidden_bases": hidden, **figures}


def _interval(first: Floats, second: Floats, means: Floats) -> tuple[Floats, Floats]:
    """Read from a table, since SciPy's quantiles would take longer than all the rest. It always holds the mean."""
    cells = (np.log([first, second]) - _TABLE_SHAPES[0]) / (_TABLE_SHAPES[1] - _TABLE_SHAPES[0])
    below, above = (
        ndimage.map_coordinates(_lower_logits(), at, order=1, mode="nearest") for at in (cells, cells[::-1])
    )
    return np.minimum(special.expit(below), means), np.maximum(special.expit(-above), means)


@cache
def _lower_logits() -> Floats:
    first, second = np.meshgrid(np.exp(_TABLE_SHAPES), np.exp(_TABLE_SHAPES), indexing="ij")
    return special.logit(special.betaincinv(first, second, (1 - INTERVAL) / 2)).clip(-14, 14).astype(np.float32)
