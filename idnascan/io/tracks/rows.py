"""The unit in which tracks are read and written."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

DECIMALS = 4
"""Every format holds values rounded to this many places, so one can stand in for another."""


@dataclass(frozen=True, slots=True)
class Rows:
    """Ascending, non-overlapping, 0-based half-open intervals of one contig, each with a value."""

    contig: str
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    values: NDArray[np.floating]
    reverse: NDArray[np.bool_] | None = None
    """Whether each row lies on the minus strand; None when rows stand for both strands."""
    contexts: NDArray[np.bytes_] | None = None
    """Each row's sequence context, such as b"CHG"."""

    def __len__(self) -> int:
        return len(self.starts)

    def select(self, which: NDArray | slice) -> "Rows":
        """The rows that a mask, an index array or a slice picks."""
        return Rows(
            self.contig,
            self.starts[which],
            self.ends[which],
            self.values[which],
            None if self.reverse is None else self.reverse[which],
            None if self.contexts is None else self.contexts[which],
        )
