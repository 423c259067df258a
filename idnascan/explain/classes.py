"""Telling methylated sites from unmethylated ones, for the analyses that compare them."""

import logging

import numpy as np
from numpy.typing import NDArray

from idnascan.errors import IdnascanError

CLASS_NAMES = ("unmethylated", "methylated")
MIN_CLASS_SITES = 10


def split_classes(levels: NDArray[np.float32] | None, scores: NDArray[np.float32] | None = None) -> NDArray[np.bool_]:
    """Which sites are methylated: those with a level above 0.5, or without levels, a score above it."""
    if levels is None:
        logging.getLogger(__name__).info(
            "The sites have no labels, so the model's scores above and below 0.5 make the classes. "
            "The result describes the model, and is no evidence that the model is right."
        )
    values = scores if levels is None else levels
    assert values is not None
    methylated = values > 0.5
    counts = np.bincount(methylated, minlength=2)
    if counts.min() < MIN_CLASS_SITES:
        raise IdnascanError(
            f"There are {counts[1]:,} methylated and {counts[0]:,} unmethylated sites with distinct windows, and a "
            f"comparison needs {MIN_CLASS_SITES} of each. Give more sites, of both kinds."
        )
    return methylated
