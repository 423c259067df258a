"""Rows as lines of text, built a column at a time.

Each field is a fixed-width column of bytes, padded with NULs that are dropped at the end. Positions are sorted, so most
batches have one digit count throughout and nothing to drop.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from idnascan.io.tracks.rows import DECIMALS, Rows

TSV_COLUMNS = ("chrom", "start", "end", "strand", "context", "score")

_GROUP = 10_000
_GROUP_DIGITS = (
    (np.arange(_GROUP)[:, None] // [1000, 100, 10, 1] % 10 + ord("0")).astype(np.uint8).view(np.uint32)[:, 0]
)

Column = NDArray[np.bytes_] | bytes


def format_lines(batch: Sequence[Rows], with_strands: bool) -> bytes:
    """bedGraph lines, or with strands the lines of `TSV_COLUMNS`, for rows of any number of contigs."""
    names = np.array([rows.contig.encode() for rows in batch])
    columns: list[Column] = [
        np.repeat(names, [len(rows) for rows in batch]),
        b"\t",
        _integers(np.concatenate([rows.starts for rows in batch])),
        b"\t",
        _integers(np.concatenate([rows.ends for rows in batch])),
        b"\t",
    ]
    if with_strands:
        contexts = [np.full(len(rows), b".") if rows.contexts is None else rows.contexts for rows in batch]
        columns += [np.concatenate([_strands(rows) for rows in batch]), b"\t", np.concatenate(contexts), b"\t"]
    return _join([*columns, *_decimals(np.concatenate([rows.values for rows in batch])), b"\n"])


def _strands(rows: Rows) -> NDArray[np.bytes_]:
    return np.full(len(rows), b".") if rows.reverse is None else np.where(rows.reverse, b"-", b"+")


def _integers(numbers: NDArray[np.int64], width: int = 0) -> NDArray[np.bytes_]:
    """Non-negative numbers in decimal: filled with zeros to `width` if that is given, else with NULs."""
    fewest = width or len(str(numbers.min()))
    most = width or len(str(numbers.max()))
    groups = np.empty((len(numbers), -(-most // 4)), dtype=np.uint32)
    rest = numbers
    for index in reversed(range(groups.shape[1])):
        higher = rest // _GROUP
        groups[:, index] = _GROUP_DIGITS.take(rest - higher * _GROUP)
        rest = higher
    digits = groups.view(np.uint8)[:, -most:]
    for index in range(most - fewest):
        digits[:, index] *= numbers >= 10 ** (most - 1 - index)
    return digits.view(f"S{most}")[:, 0]


def _decimals(values: NDArray[np.floating]) -> list[Column]:
    units = np.rint(values.astype(np.float64) * 10**DECIMALS).astype(np.int64)
    sign: list[Column] = [np.where(units < 0, b"-", b"")] if units.min() < 0 else []
    whole = np.abs(units) // 10**DECIMALS
    return [*sign, _integers(whole), b".", _integers(np.abs(units) - whole * 10**DECIMALS, DECIMALS)]


def _join(columns: list[Column]) -> bytes:
    lines = np.empty(len(columns[0]), dtype=[("", np.asarray(column).dtype) for column in columns])
    for name, column in zip(lines.dtype.names or (), columns, strict=True):
        lines[name] = column
    text = lines.view(np.uint8)
    return (text if text.min() else text[text != 0]).tobytes()
