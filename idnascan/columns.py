"""Rows of text as aligned columns."""

from collections.abc import Sequence


def align_columns(rows: Sequence[Sequence[str]], numbers_from: int | None = None) -> list[str]:
    """One line a row. Cells lie to the left, but to the right from the 0-based column `numbers_from` on."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [str.ljust if numbers_from is None or index < numbers_from else str.rjust for index in range(len(widths))]
    return [
        "  ".join(side(cell, width) for side, cell, width in zip(sides, row, widths, strict=True)).rstrip()
        for row in rows
    ]
