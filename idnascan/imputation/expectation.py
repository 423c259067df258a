"""The level that a site's sequence leads one to expect in this sample, before any read near it is seen.

No neighbour's reads come into it, so reads that two sites share cannot mislead the fit.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from idnascan.core.loci import Loci, positions_of, run_starts
from idnascan.core.sequence import Codes, N, T
from idnascan.core.sites import Sites
from idnascan.core.track import Track
from idnascan.imputation.neighbours import Floats, places_of

FLANK_OFFSETS = (-2, -1, 1, 2, 3)
FLANKS = "flanks"
"""The column that holds the bases at `FLANK_OFFSETS`, two bits each."""
SCORE_PREFIX = "score "
"""Begins the name of each column of a sequence model's scores."""
DENSITY_RADII = (10, 35, 150, 600)

_BASE_PAIRS = ((0, 1), (2, 3), (3, 4), (1, 2), (1, 3))
_KNOTS = 9
_WIDEST_LOGIT = 4
_RIDGE = 50.0
"""Firm, so that scores which the sample never covers keep the model's level."""
_STRETCH_BASES, _STRETCH_VARIANCE = 1000, 0.7
_NEWTON_STEPS = 8
_SATURATING_READS = 4


def flank_numbers(codes: Codes, sites: Sites) -> NDArray[np.int16]:
    """The `FLANKS` of each site, read on its own strand."""
    numbers = np.zeros(len(sites.positions), dtype=np.int16)
    step = np.where(sites.reverse, -1, 1)
    for index, offset in enumerate(FLANK_OFFSETS):
        bases = codes[sites.positions + offset * step] % N
        numbers |= np.where(sites.reverse, T - bases, bases).astype(np.int16) << 2 * index
    return numbers


@dataclass(frozen=True)
class Terms:
    """What is known of some sites from their sequence alone."""

    loci: Loci
    flanks: NDArray[np.int16]
    densities: Floats
    """[radii, sites]: the logarithm of the number of sites nearby, from 0 to about 1."""
    logits: Floats
    """[tracks, sites], of the sequence model's scores; it has no rows without one."""

    @classmethod
    def of(cls, sites: Track) -> Self:
        places = places_of(sites.loci)
        counts = [np.searchsorted(places, places + r + 1) - np.searchsorted(places, places - r) for r in DENSITY_RADII]
        densities = np.log(np.array(counts, dtype=np.float32)) / np.log(DENSITY_RADII, dtype=np.float32)[:, None]
        scores = np.array([column for name, column in sites.columns.items() if name.startswith(SCORE_PREFIX)])
        logits = special.logit(scores.reshape(len(scores), len(sites)).astype(np.float32))
        logits = logits.clip(-_WIDEST_LOGIT, _WIDEST_LOGIT)
        return cls(sites.loci, sites.columns[FLANKS], np.asarray(densities, np.float32), logits)

    def select(self, which: NDArray | slice) -> "Terms":
        return Terms(self.loci[which], self.flanks[which], self.densities[:, which], self.logits[:, which])

    @property
    def curves(self) -> Floats:
        """The terms whose effect is a free curve, each from 0 to 1."""
        return np.vstack((self.densities, self.logits[:1] / (2 * _WIDEST_LOGIT) + 0.5)).clip(0, 1)

    @property
    def departures(self) -> Floats:
        """Each further track less the first."""
        return self.logits[1:] - self.logits[:1]


@dataclass(frozen=True)
class Expectation:
    """An additive model of the level's logit."""

    intercept: float
    mean_logit: float
    """Stands in for the score of a site that the model skips."""
    flank_effects: Floats
    """For every value of `FLANKS`."""
    curves: Floats
    """[curves, knots]."""
    track_weights: Floats

    @classmethod
    def fit(cls, terms: Terms, levels: Floats, reads: Floats) -> Self:
        """By logistic regression on ascending covered sites, in which each stretch may stray as a whole.

        What a stretch shares then counts once, and does not drown what tells a site from its neighbours.
        """
        weights = reads / (1 + reads / _SATURATING_READS)
        mean_logit = float(special.logit((weights @ levels + 0.5) / (weights.sum() + 1)))
        terms = _filled(terms, mean_logit)
        pairs = _pair_design()
        knots = np.maximum(1 - np.abs(terms.curves[:, :, None] * (_KNOTS - 1) - np.arange(_KNOTS, dtype=np.float32)), 0)
        design = np.hstack([pairs[terms.flanks], *knots, terms.departures.T, np.ones_like(levels)[:, None]])
        offset = terms.logits[0] if len(terms.logits) else mean_logit
        fitted = np.zeros(design.shape[1], dtype=np.float32)
        firsts = run_starts(terms.loci - positions_of(terms.loci) % _STRETCH_BASES)
        stretches = sparse.csr_array(
            (np.ones_like(levels), np.arange(len(levels)), np.append(firsts, len(levels))),
            shape=(len(firsts), len(levels)),
        )
        for _ in range(_NEWTON_STEPS):
            means = special.expit(design @ fitted + offset)
            slopes, errors = weights * means * (1 - means), weights * (levels - means)
            scaled, shared = design * np.sqrt(slopes)[:, None], (stretches * slopes).tocsr() @ design
            absorbed = shared.T / (stretches @ slopes + 1 / _STRETCH_VARIANCE)
            curvature = scaled.T @ scaled - absorbed @ shared + _RIDGE * np.eye(len(fitted))
            gradient = errors @ design - absorbed @ (stretches @ errors) - _RIDGE * fitted
            step = np.linalg.solve(curvature, gradient).astype(np.float32)
            fitted += step / max(np.abs(design @ step).max(initial=0) / 2, 1)
        edges = np.cumsum([pairs.shape[1], len(knots) * _KNOTS, len(terms.departures)])
        by_pair, by_knot, by_track, rest = np.split(fitted, edges)
        effects = pairs @ by_pair
        centre = effects[terms.flanks].mean() if len(levels) else 0
        return cls(
            float(rest[0] + centre + (0 if len(terms.logits) else mean_logit)),
            mean_logit,
            effects - centre,
            by_knot.reshape(-1, _KNOTS),
            by_track,
        )

    def features(self, terms: Terms) -> Floats:
        """[features, sites]: the expected level's logit, first; its part from the flanks; the score; the densities."""
        terms = _filled(terms, self.mean_logit)
        from_flanks = self.flank_effects[terms.flanks]
        score = terms.logits[0] if len(terms.logits) else np.zeros_like(from_flanks)
        logits = self.intercept + score + from_flanks
        # Not a product of matrices, whose rounding varies with the chunk; nor einsum, which over an empty axis
        # multiplies by memory that was never set.
        for weight, track in zip(self.track_weights, terms.logits[1:], strict=True):
            logits += weight * (track - score)
        for values, curve in zip(terms.curves, self.curves, strict=True):
            logits += np.interp(values, np.linspace(0, 1, _KNOTS), curve)
        return np.vstack((logits, 3 * from_flanks, score / 2, 2 * terms.densities))


def _filled(terms: Terms, logit: float) -> Terms:
    return replace(terms, logits=np.nan_to_num(terms.logits, nan=logit))


def _pair_design() -> Floats:
    """For every value of `FLANKS`, which bases stand at each pair of offsets."""
    bases = np.arange(4 ** len(FLANK_OFFSETS))[:, None] >> 2 * np.arange(len(FLANK_OFFSETS)) & 3
    return np.hstack([np.eye(16, dtype=np.float32)[4 * bases[:, i] + bases[:, j]] for i, j in _BASE_PAIRS])
