"""Whether a file's values are fractions or percents: settled once, on all of them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from idnascan.errors import IdnascanError
from idnascan.io.calls.formats import Format

_ENOUGH_FOR_DEPTH = 200


class ScaleEvidence:
    """Takes every batch of values, then names the scale. `where` turns a row's index into its file and line."""

    def __init__(self, layout: Format, chosen: str | None) -> None:
        self._layout = layout
        self.fixed = "fraction" if layout.scale == "counts" else chosen
        if self.fixed is None and layout.scale == "fraction":
            self.fixed = "fraction"
        self._count = self._positive = self._above_one = 0
        self._sum = 0.0
        self._has_decimals = self._has_hundred = False
        self._first_above_one = ""

    @property
    def ceiling(self) -> int:
        """The highest value that a row may hold."""
        return 1 if self.fixed == "fraction" else 100

    def add(self, levels: NDArray[np.float32], where: Callable[[int], str]) -> None:
        if self.fixed:
            return
        values = np.abs(levels)
        above = values > 1
        if not self._first_above_one and above.any():
            first = int(above.argmax())
            self._first_above_one = f"{where(first)}: the level is {levels[first]:g}"
        self._count += int(np.count_nonzero(values >= 0))
        self._positive += int(np.count_nonzero(values > 0))
        self._above_one += int(np.count_nonzero(above))
        self._has_decimals = self._has_decimals or bool((values > np.floor(values)).any())
        self._has_hundred = self._has_hundred or bool((values == 100).any())
        if not self._has_decimals:
            self._sum += float(np.nansum(values))

    def decide(self, path: object) -> str:
        """`fraction` or `percent`."""
        if self.fixed:
            return self.fixed
        unknown = self._layout.scale == "unknown"
        if not self._above_one:
            if self._has_decimals or not self._positive or (unknown and self._layout.coverage is not None):
                return "fraction"
            if not unknown:
                return "percent"
            raise IdnascanError(
                f"{path}: every value is 0 or 1, which may be fractions, percents or read counts. "
                "Say which with --scale fraction or --scale percent."
            )
        # In a file of percents, few of the values above 0 are as low as 1.
        if unknown and self._has_decimals and self._above_one <= max(self._positive / 4, 1) < self._positive:
            raise IdnascanError(
                f"{self._first_above_one}, though most values are fractions of at most 1. Mend that row, or pass "
                "--scale percent if all are percents."
            )
        whole_and_low = not (self._has_decimals or self._has_hundred) and self._sum < 50 * self._count
        if unknown and whole_and_low and self._positive == self._count >= _ENOUGH_FOR_DEPTH:
            raise IdnascanError(
                f"{path}: the values are whole numbers and never 0 or 100, like read depths. Give the track of "
                "levels, or pass --scale percent if these are percents."
            )
        return "percent"
