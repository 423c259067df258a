"""Agreement between scores and the truth. Inputs are finite; a metric that is undefined is None, never 0."""

# Not scikit-learn and SciPy, which the tests compare with: importing them doubles a small `compare`, and on millions
# of sites they take 3 to 17 times as long.

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

THRESHOLD = 0.5
"""A level or a score counts as methylated when it is above this."""
CLASS_METRICS = ("acc", "sn", "sp", "mcc", "auroc", "average_precision")
_BLOCK = 1 << 16  # Sums run in float64, a cache-sized block at a time, so no whole array is ever widened.
_CELLS = 1 << 21  # Enough to keep levels with six decimals apart.
_FEWEST_FOR_A_TABLE = 1 << 16


class Tally(NamedTuple):
    """The positives and the negatives in each band of scores, highest first, along the last axis."""

    hits: NDArray
    misses: NDArray
    called: int
    """How many of the bands lie above the threshold."""

    def metrics(self) -> dict[str, NDArray[np.float64]]:
        """The `CLASS_METRICS`; NaN where undefined."""
        hits, misses = self.hits.astype(np.float64, copy=False), self.misses.astype(np.float64, copy=False)
        positives, negatives = hits.sum(axis=-1), misses.sum(axis=-1)
        tp, fp = hits[..., : self.called].sum(axis=-1), misses[..., : self.called].sum(axis=-1)
        tn, fn = negatives - fp, positives - tp
        hits_above = hits.cumsum(axis=-1)
        precision = hits_above / np.maximum(hits_above + misses.cumsum(axis=-1), 1)
        with np.errstate(invalid="ignore"):
            return {
                "acc": (tp + tn) / (positives + negatives),
                "sn": tp / positives,
                "sp": tn / negatives,
                "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tn + fn) * positives * negatives),
                "auroc": (misses * (hits_above - hits / 2)).sum(axis=-1) / (positives * negatives),
                "average_precision": (hits * precision).sum(axis=-1) / np.where(negatives > 0, positives, np.nan),
            }


class _Grades(NamedTuple):
    """The distinct values, ascending; each value's index among them; and how often each occurs."""

    distinct: NDArray
    indices: NDArray[np.integer]
    counts: NDArray[np.int64]

    def doubled_ranks(self) -> NDArray[np.uint32]:
        return (2 * np.cumsum(self.counts) - self.counts).astype(np.uint32)[self.indices]

    def tally(self, labels: NDArray) -> Tally:
        hits = _count(self.indices[labels > THRESHOLD], len(self.counts))
        return Tally(hits[::-1], (self.counts - hits)[::-1], int(np.count_nonzero(self.distinct > THRESHOLD)))

    def class_metrics(self, labels: NDArray) -> dict[str, Any]:
        found = self.tally(labels).metrics()
        return {"n": len(labels)} | {name: None if np.isnan(value) else float(value) for name, value in found.items()}


def _paired(first: ArrayLike, second: ArrayLike) -> tuple[NDArray, NDArray]:
    x, y = np.asarray(first), np.asarray(second)
    if x.ndim != 1 or x.shape != y.shape:
        raise ValueError(f"expected two vectors of one length, got shapes {x.shape} and {y.shape}")
    return x, y


def _blocks(x: NDArray, y: NDArray) -> Iterator[tuple[NDArray[np.float64], NDArray[np.float64]]]:
    for start in range(0, len(x), _BLOCK):
        yield x[start : start + _BLOCK].astype(np.float64), y[start : start + _BLOCK].astype(np.float64)


def _grade(values: NDArray) -> _Grades:
    """Levels and scores mostly repeat a few values, so a table of cells finds them many times quicker than a sort."""
    if len(values) >= _FEWEST_FOR_A_TABLE and values.dtype in (np.float32, np.float64) and (span := np.ptp(values)):
        least, grades = values.min(), np.empty(len(values), dtype=np.uint32)
        parts = [slice(start, start + _BLOCK) for start in range(0, len(values), _BLOCK)]
        table = np.full(_CELLS + 1, np.inf, dtype=values.dtype)
        for part in parts:
            grades[part] = cells = ((values[part] - least) / span * _CELLS).astype(np.intp)
            table[cells] = values[part]
        crowded_out = np.flatnonzero(np.concatenate([table.take(grades[part]) != values[part] for part in parts]))
        if len(crowded_out) < len(values) / 4:
            used = np.flatnonzero(table != np.inf)
            distinct = np.union1d(table[used], values[crowded_out])
            cell_grades = np.zeros(len(table), dtype=np.uint32)
            cell_grades[used] = np.searchsorted(distinct, table[used])
            for part in parts:
                grades[part] = cell_grades.take(grades[part])
            grades[crowded_out] = np.searchsorted(distinct, values[crowded_out])
            return _Grades(distinct, grades, _count(grades, len(distinct)))
    return _Grades(*np.unique(values, return_inverse=True, return_counts=True))


def _count(grades: NDArray, distinct: int) -> NDArray[np.int64]:
    counts = np.zeros(distinct, dtype=np.int64)
    np.add.at(counts, grades, 1)  # Unlike bincount, it makes no 64-bit copy.
    return counts


def pearson(x: ArrayLike, y: ArrayLike) -> float | None:
    """Pearson's r; None for fewer than two values or a constant side."""
    x, y = _paired(x, y)
    if len(x) < 2 or x.min() == x.max() or y.min() == y.max():
        return None
    x_mean, y_mean = x.mean(dtype=np.float64), y.mean(dtype=np.float64)
    xx = xy = yy = 0.0
    for a, b in _blocks(x, y):
        a -= x_mean
        b -= y_mean
        # einsum, since BLAS would wake its threads for every small block.
        xx, xy, yy = xx + np.einsum("i,i", a, a), xy + np.einsum("i,i", a, b), yy + np.einsum("i,i", b, b)
    return float(np.clip(xy / (math.sqrt(xx) * math.sqrt(yy)), -1, 1))


def spearman(x: ArrayLike, y: ArrayLike) -> float | None:
    """Spearman's rho, with tied values sharing their mean rank."""
    x, y = _paired(x, y)
    return pearson(_grade(x).doubled_ranks(), _grade(y).doubled_ranks())


def mean_absolute_error(x: ArrayLike, y: ArrayLike) -> float | None:
    """The mean of |x - y|."""
    x, y = _paired(x, y)
    return float(sum(np.abs(a - b).sum() for a, b in _blocks(x, y)) / len(x)) if len(x) else None


def classification_metrics(labels: ArrayLike, scores: ArrayLike) -> dict[str, Any]:
    """`n` and the `CLASS_METRICS`. Labels are booleans, 0 and 1, or levels; a score above 0.5 calls a positive."""
    labels, scores = _paired(labels, scores)
    return _grade(scores).class_metrics(labels)


def auroc(labels: ArrayLike, scores: ArrayLike) -> float | None:
    """Area under the ROC curve; None unless both classes occur."""
    return classification_metrics(labels, scores)["auroc"]


class Curves(NamedTuple):
    """Rates with each distinct score as the threshold, highest first."""

    false_positive_rate: NDArray[np.float64]
    recall: NDArray[np.float64]
    precision: NDArray[np.float64]
    auroc: float
    average_precision: float


def curves(labels: ArrayLike, scores: ArrayLike) -> Curves | None:
    """The ROC and precision-recall curves; None unless both classes occur."""
    labels, scores = _paired(labels, scores)
    tally = _grade(scores).tally(labels)
    if not (tally.hits.any() and tally.misses.any()):
        return None
    hits, misses, found = tally.hits.cumsum(), tally.misses.cumsum(), tally.metrics()
    areas = float(found["auroc"]), float(found["average_precision"])
    return Curves(misses / misses[-1], hits / hits[-1], hits / (hits + misses), *areas)


def level_metrics(levels: ArrayLike, scores: ArrayLike) -> dict[str, Any]:
    """`pearson`, `spearman` and `mae` against measured levels, and the classification metrics of levels above 0.5."""
    levels, scores = _paired(levels, scores)
    level_ranks, graded = _grade(levels).doubled_ranks(), _grade(scores)
    return {
        "n": len(levels),
        "pearson": pearson(levels, scores),
        "spearman": pearson(level_ranks, graded.doubled_ranks()),
        "mae": mean_absolute_error(levels, scores),
        **graded.class_metrics(levels),
    }


def calibration(levels: ArrayLike, scores: ArrayLike, bins: int = 10) -> dict[str, Any]:
    """How the mean level follows the mean score, in equal bins of scores from 0 to 1.

    `bins` lists `n`, `predicted` and `measured` for each bin that holds anything; a bin includes its upper edge.
    `error` is the mean distance between the two, weighted by `n`.
    """
    levels, scores = _paired(levels, scores)
    counts, predicted, measured = np.zeros((3, bins))
    for level, score in _blocks(levels, scores):
        # The margin keeps float32(0.3), which is a shade over 0.3, in the bin that ends there.
        which = np.clip((score * bins - 1e-6).astype(np.intp), 0, bins - 1)
        counts += np.bincount(which, minlength=bins)
        predicted += np.bincount(which, score, bins)
        measured += np.bincount(which, level, bins)
    return {
        "error": float(np.abs(predicted - measured).sum() / len(levels)) if len(levels) else None,
        "bins": [
            {"n": int(n), "predicted": float(score_sum / n), "measured": float(level_sum / n)}
            for n, score_sum, level_sum in zip(counts, predicted, measured, strict=True)
            if n
        ],
    }
