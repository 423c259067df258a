"""The tables of regions that `summarize` and `segment` give."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from idnascan.core.loci import Contigs, Loci, positions_of, ranks_of
from idnascan.io.output import Outputs, text_output, tsv_cell

_PLAIN = re.compile(r"[\w.:]*")

Columns = dict[str, NDArray]
"""A table, as `pandas.DataFrame` takes it. Commands do without pandas, which is slow to import."""


def place_columns(contigs: Contigs, starts: Loci, ends: Loci) -> Columns:
    names, positions = np.array(contigs.names, dtype=object)[ranks_of(starts)], positions_of(starts)
    return {"chrom": names, "start": positions, "end": positions + ends - starts}


def write_table(table: Mapping[str, NDArray], path: Path | None, group: Outputs, is_bed: bool = False) -> None:
    """As a TSV, on stdout for None. A BED file's header is a comment."""
    first, *others = table
    header = map(tsv_cell, [f"#{first}" if is_bed else first, *others])
    with text_output(path, group) as stream:
        stream.write("\t".join(header) + "\n")
        stream.writelines("\t".join(row) + "\n" for row in zip(*map(_cells, table.values()), strict=True))


def _cells(column: NDArray) -> Iterable[str]:
    """A column at a time, which is several times faster than `table_output`."""
    values = column.tolist()
    if column.dtype.kind == "f":
        return (f"{value:.4f}" if value == value else "NA" for value in values)
    if column.dtype.kind in "iu":
        return map(str, values)
    # Where all is letters and digits, nothing needs escaping.
    return values if _PLAIN.fullmatch("".join(values)) else map(cache(tsv_cell), values)
