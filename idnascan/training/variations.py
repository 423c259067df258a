"""New windows like those of labelled sets. A teacher's scores for them show a student far more than the sets alone."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from idnascan.core.sequence import Codes
from idnascan.datasets.examples import TRAIN, Examples, Mask, SiteTable

BORROWED_SHARE = 0.25
"""This share start from a row of any set with the same modification and site rule."""
MAX_MUTATION_RATE = 0.08
ROWS_AT_ONCE = 1 << 16


def with_variations(examples: Examples, sources: Mask, count: int, seed: int) -> Examples:
    """The windows, then `count` training windows made from the rows `sources`. These have no label yet."""
    random, sites = np.random.default_rng(seed), examples.sites
    rows = examples.windows(examples.window)
    kinds = np.unique([f"{task.modification} {task.site_rule}" for task in examples.tasks], return_inverse=True)[1]
    # A small set is as much a model as a large one, but has fewer rows worth varying.
    shares = np.sqrt(np.bincount(sites.tasks[sources], minlength=len(kinds)))
    tasks = np.sort(random.choice(len(kinds), count, p=shares / shares.sum())).astype(np.uint8)
    parts = [rows]
    for index, task in enumerate(examples.tasks):
        own, akin = rows[sources & (sites.tasks == index)], rows[sources & (kinds[sites.tasks] == kinds[index])]
        fixed = np.arange(len(task.rule.motif)) + examples.window // 2 - task.rule.offset
        wanted = np.count_nonzero(tasks == index)
        parts += [_vary(own, akin, min(left, ROWS_AT_ONCE), fixed, random) for left in range(wanted, 0, -ROWS_AT_ONCE)]

    total = len(rows) + count
    table = SiteTable.plain(
        np.arange(total) * examples.window + examples.window // 2,
        np.zeros(total, dtype=bool),
        np.append(sites.levels, np.full(count, np.nan, dtype=np.float32)),
        np.append(sites.splits, np.full(count, TRAIN, dtype=np.uint8)),
    )
    table = replace(table, tasks=np.append(sites.tasks, tasks))
    return replace(examples, codes=np.concatenate(parts).ravel(), sites=table)


def _vary(own: Codes, akin: Codes, count: int, fixed: NDArray[np.int64], random: np.random.Generator) -> Codes:
    """The middle of one row between the ends of two others, lightly mutated except at the places `fixed`."""
    window = own.shape[1]
    places, centre = np.arange(window), window // 2
    left, middle, right = (random.choice(own, count) for _ in range(3))
    middle = np.where(random.random((count, 1)) < BORROWED_SHARE, random.choice(akin, count), middle)
    # The lesser of two draws, so that most keep a long true stretch.
    lost_left, lost_right = random.integers(centre + 1, size=(2, 2, count, 1)).min(0)
    varied = np.where(places < lost_left, left, np.where(places >= window - lost_right, right, middle))
    redrawn = random.random(varied.shape, dtype=np.float32) < MAX_MUTATION_RATE * random.random((count, 1))
    redrawn[:, fixed] = False
    return np.where(redrawn, random.integers(4, size=varied.shape, dtype=np.uint8), varied)
