"""Which columns of a table hold the sequence, its name and its label."""

import csv
import logging
import re
from dataclasses import dataclass

from idnascan.errors import IdnascanError

logger = logging.getLogger(__name__)

_SEPARATORS = "\t;,| "
_SEQUENCE_HEADINGS = ("sequence", "seq", "text", "sequences", "window", "dna", "rna", "kmer")
_NAME_HEADINGS = ("id", "name", "seqid", "sequenceid", "seqname", "sequencename", "identifier", "index")
_LABEL_HEADINGS = ("label", "labels", "class", "y", "target", "level", "methylated", "ismethylated", "methylation",
                   "methylationlevel", "beta", "status")  # fmt: skip
_CLASS_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "pos", "positive", "methylated"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "neg", "negative", "unmethylated"), 0.0),
}
_SURELY_SEQUENCE = 9
"""Shorter runs of bases may be words or gene names."""


@dataclass(frozen=True)
class Layout:
    """A table's separator, the lines above its first row, its number of columns, and which is which, from 0."""

    separator: str
    skipped_lines: int
    width: int
    sequence: int
    name: int | None
    label: int | None
    label_is_named: bool


def parse_label(cell: str) -> float | None:
    """A class or a level from 0 to 1, or -1 as written for a negative. None if the cell is neither."""
    text = cell.strip().lower()
    if text in _CLASS_WORDS:
        return _CLASS_WORDS[text]
    try:
        value = float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return None
    return value if 0 <= value <= 1 or value == -1 else None


def is_filler(cells: list[str]) -> bool:
    """Whether a row is blank or a comment."""
    return "".join(cells).strip()[:1] in ("", "#")


def find_layout(head: list[str], source: str) -> Layout:
    """Work out a table's layout from its first lines."""
    separator, column, width = _find_sequence_column(head, source)
    rows = [_split(line, separator) for line in head]
    first = next(i for i, row in enumerate(rows) if not is_filler(row) and _is_bases(_cell(row, column)))
    headings, skipped = _find_header(rows[:first], column, width)
    if not headings and (titles := [i for i in range(first) if not is_filler(rows[i])]):
        logger.warning(f"{source}: reading from line {first + 1}, as line {titles[-1] + 1} holds no sequence.")
    body = [row for row in rows[skipped:] if not is_filler(row)]

    sequence = _named(headings, _SEQUENCE_HEADINGS)
    if sequence is None or not any(_is_bases(_cell(row, sequence)) for row in body):
        if sum(_is_bases(cell, _SURELY_SEQUENCE) for cell in rows[first]) > 1:
            raise IdnascanError(
                f"{source}, line {first + 1}: several columns hold bases. Write each sequence without spaces, "
                "or add a header that calls one column 'sequence'."
            )
        sequence = column
    name, label = _named(headings, _NAME_HEADINGS), _named(headings, _LABEL_HEADINGS)
    others = {i: [_cell(row, i) for row in body] for i in range(width) if i not in (sequence, name, label)}
    if not (label_is_named := label is not None):
        label = _guess_label(others)
    if name is None:
        distinct = (i for i, cells in others.items() if all(cells) and len(set(cells)) == len(cells))
        name = next((i for i in distinct if i < sequence or i != label), None)
    return Layout(separator, skipped, max(width, len(headings)), sequence, name, label, label_is_named)


def _split(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line.rstrip()], delimiter=separator, skipinitialspace=True))]


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _is_bases(cell: str, shortest: int = 1) -> bool:
    """Loose on purpose: a sequence with a stray mark must be reported as one, not passed over as a title."""
    bases = sum(map(cell.upper().count, "ACGTUN"))
    return len(cell) >= shortest and bases >= 0.8 * len(cell) and not any(mark in cell for mark in _SEPARATORS)


def _find_sequence_column(head: list[str], source: str) -> tuple[str, int, int]:
    """The separator, the sequence's column and the number of columns, from the first row with a sequence."""
    for shortest in (_SURELY_SEQUENCE, 3):
        for line in head:
            for separator in _SEPARATORS:
                row = _split(line, separator)
                columns = [i for i, cell in enumerate(row) if _is_bases(cell, shortest)]
                if columns and not is_filler(row):
                    return separator, max(columns, key=lambda i: len(row[i])), len(row)
    raise IdnascanError(
        f"{source}: found no DNA or RNA sequence in the first {len(head)} line(s). Give FASTA, a TSV or CSV table "
        "with a column of sequences, or one sequence a line."
    )


def _find_header(above: list[list[str]], column: int, width: int) -> tuple[list[str], int]:
    """The column headings, if any, and the number of lines before the first row."""
    known = {*_SEQUENCE_HEADINGS, *_NAME_HEADINGS, *_LABEL_HEADINGS}
    for index in reversed(range(len(above))):
        headings = [re.sub("[^a-z]", "", cell.lower()) for cell in above[index]]
        if known.intersection(headings):
            # R writes no heading over its row names.
            shifted = len(headings) == width - 1 and _named(headings, _SEQUENCE_HEADINGS) == column - 1
            return [""] * shifted + headings, index + 1
    return [], len(above)


def _named(headings: list[str], wanted: tuple[str, ...]) -> int | None:
    return next((headings.index(word) for word in wanted if word in headings), None)


def _guess_label(columns: dict[int, list[str]]) -> int | None:
    """The one column of classes; or, beside the sequence alone, of levels."""
    values = {i: set(map(parse_label, cells)) for i, cells in columns.items()}
    fitting = [i for i, seen in values.items() if seen <= {-1, 0, 1} or (len(values) == 1 and None not in seen)]
    return fitting[0] if len(fitting) == 1 else None
