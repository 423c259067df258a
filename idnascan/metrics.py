"""Agreement between scores and the truth. Inputs are finite; a metric that is undefined is None, never 0."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

THRESHOLD = 0.5
"""A level or a score counts as methylated when it is above this."""
_BLOCK = 1 << 16  # Sums run in float64, a cache-sized block at a time, so no whole array is ever widened.


class _Tally(NamedTuple):
    """Positives and negatives scoring at least each distinct score, highest score first, after a leading zero."""

    true_positives: NDArray[np.int64]
    false_positives: NDArray[np.int64]


def _paired(first: ArrayLike, second: ArrayLike) -> tuple[NDArray, NDArray]:
    x, y = np.asarray(first), np.asarray(second)
    if x.ndim != 1 or x.shape != y.shape:
        raise ValueError(f"expected two vectors of one length, got shapes {x.shape} and {y.shape}")
    return x, y


def _blocks(x: NDArray, y: NDArray) -> Iterator[tuple[NDArray[np.float64], NDArray[np.float64]]]:
    for start in range(0, len(x), _BLOCK):
        yield x[start : start + _BLOCK].astype(np.float64), y[start : start + _BLOCK].astype(np.float64)


def _run_edges(ascending: NDArray) -> NDArray[np.int64]:
    """Where each run of equal values starts, then the length."""
    changes = np.ones(len(ascending) + 1, dtype=bool)
    np.not_equal(ascending[1:], ascending[:-1], out=changes[1:-1])
    return np.flatnonzero(changes)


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


def _order_keys(values: NDArray) -> NDArray[np.uint32]:
    """32-bit integers with the order and the ties of `values`."""
    if values.dtype == np.float32 and not np.signbit(values).any():
        return values.view(np.uint32)  # Floats without a sign sort as their bits do.
    return np.unique(values, return_inverse=True)[1].astype(np.uint32)


def spearman(x: ArrayLike, y: ArrayLike) -> float | None:
    """Spearman's rho, with tied values sharing their mean rank."""
    x, y = _paired(x, y)
    if len(x) < 2:
        return None
    # Each pair rides in one 64-bit word and is sorted by either half in turn: far quicker than argsort and gather.
    words = np.empty(len(x), dtype="<u8")
    low, high = words.view("<u4")[0::2], words.view("<u4")[1::2]
    high[:], low[:] = _order_keys(x), _order_keys(y)
    words.sort()
    x_ranks = _doubled_ranks(high)
    np.left_shift(words, 32, out=words)
    low[:] = x_ranks
    del x_ranks
    words.sort()
    return pearson(low, _doubled_ranks(high))


def _doubled_ranks(ascending: NDArray) -> NDArray[np.uint32]:
    edges = _run_edges(ascending).astype(np.uint32)
    return np.repeat(edges[:-1] + edges[1:], np.diff(edges))


def mean_absolute_error(x: ArrayLike, y: ArrayLike) -> float | None:
    """The mean of |x - y|."""
    x, y = _paired(x, y)
    return float(sum(np.abs(a - b).sum() for a, b in _blocks(x, y)) / len(x)) if len(x) else None


def _tally(labels: ArrayLike, scores: ArrayLike) -> _Tally:
    labels, scores = _paired(labels, scores)
    ascending, positives = np.sort(scores), np.sort(np.compress(labels > THRESHOLD, scores))
    below = _run_edges(ascending)
    positives_below = np.append(np.searchsorted(positives, ascending[below[:-1]]), len(positives))
    true_positives = len(positives) - positives_below[::-1]
    return _Tally(true_positives, len(scores) - below[::-1] - true_positives)


def _auroc(tally: _Tally) -> float | None:
    hits, false_alarms = tally
    pairs = int(hits[-1]) * int(false_alarms[-1])
    return int(np.diff(false_alarms) @ (hits[1:] + hits[:-1])) / (2 * pairs) if pairs else None


def _precision(tally: _Tally) -> NDArray[np.float64]:
    return tally.true_positives[1:] / (tally.true_positives[1:] + tally.false_positives[1:])


def _average_precision(tally: _Tally) -> float | None:
    hits, false_alarms = tally
    return float((np.diff(hits) * _precision(tally)).sum() / hits[-1]) if hits[-1] and false_alarms[-1] else None


def auroc(labels: ArrayLike, scores: ArrayLike) -> float | None:
    """Area under the ROC curve; None unless both classes occur. Labels are booleans, 0 and 1, or levels."""
    return _auroc(_tally(labels, scores))


def average_precision(labels: ArrayLike, scores: ArrayLike) -> float | None:
    """Precision averaged over the positives, without interpolation; None unless both classes occur."""
    return _average_precision(_tally(labels, scores))


def roc_curve(labels: ArrayLike, scores: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
    """False and true positive rates at each distinct score, from (0, 0) to (1, 1)."""
    hits, false_alarms = _tally(labels, scores)
    return (false_alarms / false_alarms[-1], hits / hits[-1]) if hits[-1] and false_alarms[-1] else None


def pr_curve(labels: ArrayLike, scores: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
    """Recall, ascending, and precision at each distinct score."""
    tally = _tally(labels, scores)
    hits, false_alarms = tally
    return (hits[1:] / hits[-1], _precision(tally)) if hits[-1] and false_alarms[-1] else None


def classification_metrics(labels: ArrayLike, scores: ArrayLike) -> dict[str, Any]:
    """`n`, `acc`, `sn`, `sp`, `mcc`, `auroc` and `average_precision`. A score above 0.5 calls a positive."""
    labels, scores = _paired(labels, scores)
    labels, called = labels > THRESHOLD, scores > THRESHOLD
    n, positives, calls = len(labels), int(np.count_nonzero(labels)), int(np.count_nonzero(called))
    tp = int(np.count_nonzero(labels & called))
    fp, fn, tn = calls - tp, positives - tp, n - positives - calls + tp
    tally = _tally(labels, scores)
    return {
        "n": n,
        "acc": _ratio(tp + tn, n),
        "sn": _ratio(tp, positives),
        "sp": _ratio(tn, n - positives),
        "mcc": _ratio(tp * tn - fp * fn, math.sqrt(calls * (n - calls) * positives * (n - positives))),
        "auroc": _auroc(tally),
        "average_precision": _average_precision(tally),
    }


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def level_metrics(levels: ArrayLike, scores: ArrayLike) -> dict[str, Any]:
    """`pearson`, `spearman` and `mae` against measured levels, and the classification metrics of levels above 0.5."""
    levels, scores = _paired(levels, scores)
    return {
        "n": len(levels),
        "pearson": pearson(levels, scores),
        "spearman": spearman(levels, scores),
        "mae": mean_absolute_error(levels, scores),
        **classification_metrics(levels, scores),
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
        "error": _ratio(float(np.abs(predicted - measured).sum()), len(levels)),
        "bins": [
            {"n": int(n), "predicted": float(score_sum / n), "measured": float(level_sum / n)}
            for n, score_sum, level_sum in zip(counts, predicted, measured, strict=True)
            if n
        ],
    }
