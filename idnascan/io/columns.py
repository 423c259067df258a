"""Tables of arrays. Writing one a column at a time is several times faster than `table_output`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from idnascan.core.loci import Contigs, Loci, positions_of, ranks_of
from idnascan.io.output import Outputs, text_output, tsv_cell

Columns = dict[str, NDArray]
"""A table, as `pandas.DataFrame` takes it. Commands do without pandas, which is slow to import."""

_NEEDS_NO_ESCAPE = re.compile(r"[\w.:]*")
_ROWS_AT_ONCE = 1 << 14


def place_columns(contigs: Contigs, starts: Loci, ends: Loci) -> Columns:
    names, positions = np.array(contigs.names, dtype=object)[ranks_of(starts)], positions_of(starts)
    return {"chrom": names, "start": positions, "end": positions + ends - starts}


def write_table(
    table: Mapping[str, NDArray | Sequence[str]],
    path: Path | None,
    group: Outputs | None = None,
    is_bed: bool = False,
    decimals: int = 4,
) -> None:
    """On stdout for None. Text stays text, NaN is NA, and a BED file's header is a comment."""
    first, *others = table
    columns = (_cells(column, f"%.{decimals}f") for column in table.values())
    with text_output(path, group) as stream:
        stream.write("\t".join(map(tsv_cell, [f"#{first}" if is_bed else first, *others])) + "\n")
        rows = map("\t".join, zip(*columns, strict=True))
        while lines := list(islice(rows, _ROWS_AT_ONCE)):
            stream.write("\n".join(lines) + "\n")


def _cells(column: NDArray | Sequence[str], pattern: str) -> Iterable[str]:
    if isinstance(column, np.ndarray):
        if column.dtype.kind == "f":
            return (pattern % value if value == value else "NA" for value in column.tolist())
        if column.dtype.kind in "iu":
            return map(str, column.tolist())
    return column if _NEEDS_NO_ESCAPE.fullmatch("".join(column)) else map(tsv_cell, column)
