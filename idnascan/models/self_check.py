"""The check that a run in 8 bits makes on itself: a sample of its own windows, scored in both precisions."""

import logging

import numpy as np
from numpy.typing import NDArray

from idnascan.errors import IdnascanError

MAX_MEAN_GAP = 0.02
WIDE_GAP = 0.1
MAX_WIDE_SHARE = 0.01
SAMPLE_SIZES = {"cpu": 64, "cuda": 1024}
# The next sample is due after this many times its size, or this many times the windows so far, whichever is more.
SPACING, GROWTH = 128, 4

logger = logging.getLogger(__name__)


class SelfCheck:
    """Samples at the start of a run and ever more rarely after, and judges all the samples so far together."""

    def __init__(self, precision: str, reference: str, sample_size: int) -> None:
        self.precision, self.reference, self.sample_size = precision, reference, sample_size
        self.gaps = np.empty(0, dtype=np.float32)
        self._windows = self._next_sample = 0

    def choose(self, count: int) -> NDArray[np.int64]:
        """Which of the next `count` windows to score twice, in order; often none."""
        self._windows += count
        wanted = self.sample_size - len(self.gaps) % self.sample_size if self._windows >= self._next_sample else 0
        return np.sort(np.random.default_rng(self._windows).choice(count, min(wanted, count), replace=False))

    def judge(self, scores: NDArray[np.float32], reference_scores: NDArray[np.float32]) -> None:
        """Stop the run if it strays too far. Each bound forgives one wide gap, lest a tiny sample fail by chance."""
        self.gaps = np.append(self.gaps, np.abs(scores - reference_scores))
        count, wide = len(self.gaps), int((self.gaps > WIDE_GAP).sum())
        finding = (
            f"On {count:,} of this run's windows, {self.precision} differs from {self.reference} by "
            f"{self.gaps.mean():.4f} on average and {self.gaps.max():.4f} at most"
        )
        if self.gaps.sum() > MAX_MEAN_GAP * count + WIDE_GAP or wide > MAX_WIDE_SHARE * count + 1:
            raise IdnascanError(
                f"{finding}; {wide} differ by over {WIDE_GAP}. The bounds are {MAX_MEAN_GAP} on average and "
                f"{MAX_WIDE_SHARE:.0%} over {WIDE_GAP}. This model needs more bits: leave out --precision."
            )
        is_whole = count % self.sample_size == 0
        if is_whole:
            self._next_sample = max(self._windows + SPACING * self.sample_size, GROWTH * self._windows)
        if is_whole or count == len(scores):
            logger.info("%s.", finding)
