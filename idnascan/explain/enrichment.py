"""Whether a feature is commoner in one class of sites than in the other."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


def log10_fisher(holding: ArrayLike, total: int, others_holding: ArrayLike, others: int) -> NDArray[np.float64]:
    """Fisher's exact one-sided p-value, as a logarithm because large sets underflow a float."""
    from scipy.stats import hypergeom

    holding = np.asarray(holding)
    return hypergeom.logsf(holding - 1, total + others, holding + np.asarray(others_holding), total) / math.log(10)


def bonferroni(log10_p: ArrayLike, tests: int) -> NDArray[np.float64]:
    """The logarithm of a p-value corrected for this many tests."""
    return np.minimum(np.asarray(log10_p) + math.log10(tests), 0.0)


def z_scores(holding: NDArray, total: int, others_holding: NDArray, others: int) -> NDArray[np.float64]:
    """The two-proportion statistic: a cheap way to rank many features before the exact test."""
    pooled = (holding + others_holding) / (total + others)
    variance = np.maximum(pooled * (1 - pooled), 1e-12) * (1 / total + 1 / others)
    return (holding / total - others_holding / others) / np.sqrt(variance)


def format_log10(log10_value: float) -> str:
    """Scientific notation for a number of any smallness, such as 3.1e-412."""
    exponent = math.floor(log10_value)
    mantissa, carry = f"{10 ** (log10_value - exponent):.2e}".split("e")
    return f"{mantissa}e{exponent + int(carry):+03d}"
