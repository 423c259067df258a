"""How tables are written: the one grammar for numbers, the columns' names, and a table's separator and header."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from idnascan.errors import IdnascanError

if TYPE_CHECKING:
    import polars as pl

SPACES = " "
"""As a separator: any run of spaces and tabs."""
MISSING = ("NA", ".", "", "na", "N/A", "n/a", "#N/A", "nan", "NaN", "NAN", "-nan", "<NA>", "None", "NULL", "null")
NUMBER = r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?"
STRANDS = {
    **dict.fromkeys(("+", "f", "1", "+1", "plus", "fwd", "forward"), 1),
    **dict.fromkeys(("-", "r", "-1", "minus", "rev", "reverse", "\N{MINUS SIGN}"), -1),
    **dict.fromkeys(("*", "?", "0", "+/-", "both", *map(str.lower, MISSING)), 0),
}

CONTIG_NAMES = ("chrom", "chr", "chromosome", "contig", "seqnames", "seqname", "seqid", "chrname", "chromname",
                "chromosomename", "chromosomescaffoldname", "scaffold", "refname", "genoname", "chrm", "chromosomes",
                "rname", "seq")  # fmt: skip
START_NAMES = ("start", "chromstart", "chrstart", "starts", "startpos", "startposition", "begin", "beg", "startbp",
               "genestartbp", "regionstart", "peakstart", "txstart", "genostart", "start0", "from")  # fmt: skip
POSITION_NAMES = ("pos", "position", "base", "coordinate", "coord", "mapinfo", "bp", "location", "loc")
END_NAMES = ("end", "chromend", "chrend", "ends", "endpos", "endposition", "stop", "endbp", "geneendbp", "regionend",
             "peakend", "txend", "genoend", "stoppos", "stopposition", "to")  # fmt: skip

_NUMBER = re.compile(rf"{NUMBER}|[-+]?(?i:inf|infinity)")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,.'\s\N{RIGHT SINGLE QUOTATION MARK}])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
# As a spreadsheet (1.23E+08) and printf's %g (1.23457e+08) shorten a long number. R's 1e+05 is exact.
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,5})?E\+\d+|\d\.\d{5}e\+0[6-9]")
_COMMENT = re.compile(
    r'\s*"?(?:#(?!N/A|NAME\?|[A-Z/0]+!)|track\s+\w+\s*=|browser\s+(?:position|hide|pack|dense|squish|full|pix)\s)'
    r'|[\s,;"|]*$'
)
_SEPARATORS = ("\t", ",", ";", SPACES)
_STARTS = (*START_NAMES, *POSITION_NAMES)
_REGION = re.compile(r"\S+:[\d,]+-\d")
SITE = r'(?!\d+\.)([^\s,;"]+)[:_.](\d+)'
"""A contig and a position in one cell, as R's packages name their rows."""
_SITE_ROW = rf'(?m)^("?\d+"?[\t,; ])?"?(?P<site>{SITE})"?([\t,; ])([^\s,;]*)'
_QUOTED = r'"(?:[^"]|"")*"'


@dataclass(frozen=True)
class Words:
    """A column of text, as its distinct cells and each row's number among them."""

    distinct: Sequence[str]
    picks: NDArray[np.integer]

    @classmethod
    def of(cls, cells: Iterable[str]) -> Self:
        numbers: dict[str, int] = {}
        picks = np.fromiter((numbers.setdefault(cell, len(numbers)) for cell in cells), np.intp)
        return cls(list(numbers), picks)

    @classmethod
    def of_series(cls, cells: "pl.Series") -> Self:
        import polars as pl

        if len(few := cells.head(500).unique(maintain_order=True).to_list()) <= 3 and not cells.has_nulls():
            if len(few) == 1 and (cells == few[0]).all():
                return cls(few, np.zeros(len(cells), dtype=np.uint8))
            # Strands alternate, and comparing with each is several times faster than finding runs.
            numbers: Any = sum((cells == w).to_numpy().view(np.uint8) * np.uint8(n) for n, w in enumerate(few, 1))
            if few and np.all(numbers):
                return cls(few, numbers - np.uint8(1))
        runs = cells.fill_null("").rle().struct.unnest()
        distinct = runs["value"].unique(maintain_order=True)
        recurs = len(distinct) < len(runs)  # Names seldom do, and an Enum of many is slow to make.
        picks = runs["value"].cast(pl.Enum(distinct)).to_physical().to_numpy() if recurs else np.arange(len(runs))
        return cls(distinct.to_list(), np.repeat(picks, runs["len"].to_numpy()))

    def __getitem__(self, which: Any) -> Any:
        """One row's cell, or the `Words` of several."""
        picks = self.picks[which]
        return Words(self.distinct, picks) if picks.ndim else self.distinct[picks]

    def map(self, convert: Callable[[str], Any] = str, dtype: DTypeLike = object) -> NDArray:
        """Each row's converted cell. `convert` is called once for each distinct one."""
        values = np.array([convert(cell) for cell in self.distinct], dtype=dtype)
        return values.repeat(len(self.picks), axis=0) if len(values) == 1 else values.take(self.picks, axis=0)


@dataclass(frozen=True)
class Batch:
    """Some rows of a table. Indexing gives a column: an array of numbers, or `Words`."""

    columns: dict[int, Any]
    lines: NDArray[np.integer]
    """0 where not known, as under an index."""
    name_line: Callable[[int], str]

    def __getitem__(self, column: int) -> Any:
        return self.columns[column]

    def select(self, rows: NDArray | slice) -> "Batch":
        return Batch({n: cells[rows] for n, cells in self.columns.items()}, self.lines[rows], self.name_line)

    def where(self, row: int) -> str:
        """The file and line, or else the row's first cells, to open a message."""
        opening = " ".join(str(self[column][row]) for column in sorted(self.columns)[:2])
        return self.name_line(int(self.lines[row])) + ("" if self.lines[row] else f", at {opening}")

    def refuse(self, bad: NDArray, cause: Callable[[int], str], remedy: str = "Mend or remove that row") -> None:
        """Stop at the first bad row, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            raise IdnascanError(f"{self.where(row)}: {cause(row)}. {remedy}.")

    def strands(self, column: int) -> NDArray[np.int8]:
        """1, -1, or 0 for both or neither."""
        cells = self[column]
        signs = cells.map(lambda cell: STRANDS.get(cell.lower(), 2), np.int8)
        remedy = "Write +, - or a dot"
        self.refuse(signs == 2, lambda row: f"column {column} holds {cells[row][:20]!r}, not a strand", remedy)
        return signs


def is_comment(line: str) -> bool:
    """Also a blank row, and a browser's directive. A spreadsheet's #N/A is a cell."""
    return _COMMENT.match(line) is not None


def split_line(line: str, separator: str) -> list[str]:
    """The cells, without their quotes and padding. A quote that does not enclose its cell is text."""
    if '"' not in line:
        if separator == SPACES:
            return line.split()
        return [cell.strip(" ") for cell in line.split(separator)] if " " in line else line.split(separator)
    if separator == "\t":
        cells = line.split("\t")
    elif separator == SPACES:
        cells = re.findall(rf"{_QUOTED}(?!\S)|\S+", line)
    else:
        cells = re.findall(f"( *{_QUOTED} *|[^{separator}]*)[{separator}]", line + separator)
    return [unquote(cell) for cell in cells]


def unquote(cell: str) -> str:
    cell = cell.strip(" ")
    return cell[1:-1].replace('""', '"').strip(" ") if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def heading_key(name: str) -> str:
    """A column's name without its case and punctuation: `#Chrom`, `chrom` and `CHROM` are one."""
    return re.sub(r"[\W_]", "", name.lower())


def find_column(names: Sequence[str], wanted: Iterable[str]) -> int | None:
    """The 0-based column that bears the earliest of the wanted names."""
    keys = [heading_key(name) for name in names]
    return next((keys.index(key) for key in map(heading_key, wanted) if key in keys), None)


def looks_numeric(cell: str) -> bool:
    """Whether a cell was meant as a number, even if it is refused as one."""
    return bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell))


def has_thousands(cell: str) -> bool:
    """Whether the digits may be in groups of three, as in 1,234 and 187.000."""
    return _GROUPED.fullmatch(cell) is not None


def parse_whole(cell: str) -> int | None:
    """A whole number, also as R (1e+05) and pandas (12.0) write one. None if it is not one, or not surely."""
    if cell.isdecimal() and len(cell) < 19:
        return int(cell)
    number = None if has_thousands(cell) or _ROUNDED.fullmatch(cell) else parse_number(cell)
    return int(number) if number is not None and number.is_integer() and abs(number) < 2**53 else None


def parse_number(cell: str, beside_points: bool = False) -> float | None:
    """A number with a decimal point or comma. `beside_points`: others have a point, so 1,234 has no decimals."""
    if not _NUMBER.fullmatch(cell) or (beside_points and "," in cell and has_thousands(cell)):
        return None
    return float(cell.replace(",", "."))


def explain_cell(cell: str, expected: str) -> str:
    """Why a cell was refused, and the remedy, to follow "column 2"."""
    if _ROUNDED.fullmatch(cell):
        return (
            f"holds {cell}, which may have lost digits. Save the file again from its source, with whole numbers in full"
        )
    if has_thousands(cell):
        return f"holds {cell!r}, which seems to have a thousands separator. Save the numbers without one"
    return f"holds {cell[:40]!r}, not {expected}. Mend or remove that row"


class Layout(NamedTuple):
    separator: str
    above: int
    """The lines before the first row."""
    names: list[str] | None
    rows: list[list[str]]
    width: int
    row_numbers: bool
    """Whether each line begins with R's or pandas' number for the row, which the other fields here leave out."""


def split_sites(blocks: Iterator[bytes], is_contig: Callable[[str], object]) -> Iterator[bytes]:
    """A table whose rows begin with a site's name, such as `chr1:123`, with that as the columns chrom and pos."""
    top = next(blocks, b"")
    lines = [line for line in top[:20_000].decode(errors="replace").split("\n")[:-1] if not is_comment(line)]
    rows = [row for line in lines if (row := re.match(_SITE_ROW, line))]
    above = lines[: len(lines) - len(rows)]
    blocks = chain([top] if top else [], blocks)
    if len(above) > 3 or len({row["site"] for row in rows}) <= len(rows) / 2:
        return blocks
    number, site, contig, _, separator, following = rows[-1].groups()
    names = split_line(above[-1], separator) if above else []
    # The name may be a scaffold's, or stand beside columns that say the same.
    if is_contig(site) or names_places(names) or unquote(following) == contig or not is_contig(contig):
        return blocks
    if names:
        names = [""] * (len(split_line(lines[-1], separator)) - len(names)) + names
        names[bool(number) : bool(number) + 1] = ["chrom", "pos"]
        header = separator.join(f'"{name}"' for name in names)
        blocks = chain([next(blocks).replace(f"{above[-1]}\n".encode(), f"{header}\n".encode(), 1)], blocks)
    return (re.sub(_SITE_ROW.encode(), rb"\1\3\5\4\5\6", block) for block in blocks)


def find_layout(lines: Sequence[str], comments: Sequence[bool]) -> Layout | None:
    """None if no line is a row. `comments` marks the lines that are blank or commented out."""
    texts = {index: line for index, line in enumerate(lines) if not comments[index]}
    separator, rows = _best_separator(texts)
    if not rows:
        return None
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    usual = [cells for cells in rows.values() if len(cells) == width]
    headings = (i for i in islice(texts, 50) if names_places(split_line(lines[i], separator)))
    heading = next((i for i in headings if not any(len(rows[j]) == width for j in rows if j < i)), -1)
    first = next((i for i in texts if i > heading and _is_first_row(lines[i], separator, usual)), min(rows))
    if _counts_columns(split_line(lines[first], separator)) and len(rows) > 1 and usual[-1][0] != "0":
        first, heading = next(i for i in rows if i > first), first
    kept = [split_line(lines[index], separator) for index in rows if index >= first]
    fewest = min((len(cells) for cells in kept if len(cells) >= width), default=0)
    kept = kept or usual
    names = _find_names(lines[:first], separator, kept, width)
    # A last column that is often empty still counts, if the header names it.
    width = max(width, min(len(names or ()), fewest))
    kept = [cells[:width] + _trimmed(cells[width:]) for cells in kept]
    numbered = bool(names and not names[0]) and all(cells[0].isdecimal() for cells in kept)
    numbered |= not any(cells[0] for cells in kept)  # Or a sheet's first column was left empty.
    names = names and (names + [""] * width)[numbered:width]
    if names and _counts_columns(names):
        names = None
    return Layout(separator, first, names, [cells[numbered:] for cells in kept], width - numbered, numbered)


def _best_separator(texts: dict[int, str]) -> tuple[str, dict[int, list[str]]]:
    """The separator under which most lines are rows, and those rows by index."""
    found = {"\t": _rows(texts, "\t")}
    # Older modkit puts tabs between its first ten columns and spaces between the rest.
    mixed = sum(len(row) == 10 and re.fullmatch(r"\d+( [\w.]+){8}", row[9]) is not None for row in found["\t"].values())
    if mixed > len(found["\t"]) / 2:
        return SPACES, _rows(texts, SPACES)
    if len(found["\t"]) < len(texts) / 2:
        # Semicolons first: the commas between them are decimal.
        found |= {separator: _rows(texts, separator) for separator in (";", ",", SPACES)}
    most = max(map(len, found.values()))
    return next((separator, rows) for separator, rows in found.items() if len(rows) >= most / 2)


def _rows(texts: dict[int, str], separator: str) -> dict[int, list[str]]:
    rows: dict[int, list[str]] = {}
    named = 0
    for index, line in texts.items():
        cells = split_line(line, separator)
        numbers = len(list(islice(filter(looks_numeric, cells[1:]), 2)))
        if (not rows or numbers < 2) and names_places(cells):
            named = len(cells)
        # A row that is cut short, or has a broken position, must not pass for a title.
        elif numbers == 2 or 0 < named <= len(cells) or (separator == "\t" and "".join(cells[1:2]).isdecimal()):
            rows[index] = _trimmed(cells)
    return {index: cells for index, cells in rows.items() if any(map(looks_numeric, cells))}


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells = cells[:-1]
    return cells


def names_places(cells: list[str]) -> bool:
    """Whether the cells are a header that names a position, and a contig or an end."""
    if len(cells) > 2 and looks_numeric(cells[1]) and looks_numeric(cells[2]):
        return False
    return find_column(cells, _STARTS) is not None and find_column(cells, (*CONTIG_NAMES, *END_NAMES)) is not None


def _counts_columns(cells: list[str]) -> bool:
    """pandas heads columns that have no names 0, 1, 2."""
    cells = cells[cells[0] == "" :]
    return len(cells) > 2 and cells == [str(number) for number in range(len(cells))]


def _is_first_row(line: str, separator: str, usual: list[list[str]]) -> bool:
    """Whether a line at the top is a row, even a broken one, and not a title."""
    cells = _trimmed(split_line(line, separator))
    if len(cells) < 2:
        cells = line.split()
    model = usual[len(usual) // 2]
    numeric = [column for column, cell in enumerate(cells) if column and looks_numeric(cell)]
    positions = [column for column, cell in enumerate(model) if column and looks_numeric(cell)][:2] or [0]
    is_as_wide, is_known = len(cells) == len(model), any(row[0] == cells[0] and row != cells for row in usual)
    return bool(
        (set(positions[: 1 if "\t" in line else 2]) <= set(numeric) and ("\t" in line or len(numeric) > 1))
        or (is_known and (numeric or is_as_wide))
        or (len(cells) >= len(model) and numeric and separator != SPACES and separator in line)
        or _REGION.match(line)
    )


def _find_names(above: Sequence[str], separator: str, rows: list[list[str]], width: int) -> list[str] | None:
    """The nearest line above the rows that names their places; or else the last line, if it has a cell for each."""
    lines = [line.lstrip("# ") if line.startswith("#") else line for line in above[-50:]]
    for line, written in zip(reversed(lines), reversed(above), strict=False):
        for other in dict.fromkeys((separator, *_SEPARATORS)):
            names = _trimmed(split_line(line, other))
            is_plain = other == separator and (line == written or other != SPACES)
            if names_places(names) and (is_plain or len(names) == width):
                return _past_row_names(names, rows, width)
    last = next((line for line in reversed(lines) if line.strip(' \t,;"')), "")
    names = _trimmed(split_line(last, separator))
    is_split = separator != SPACES or last.lstrip().startswith('"')  # Any title or track line has spaces.
    if len(names) > 1 and is_split:
        names = _past_row_names(names, rows, width)
    return names if len(names) == width and is_split else None


def _past_row_names(names: list[str], rows: list[list[str]], width: int) -> list[str]:
    """R writes no name above its row names."""
    rows = [row for row in rows if len(row) >= width]
    if len(names) != width - 1 or len({row[0] for row in rows}) < len(rows):
        return names
    places = [column for wanted in (_STARTS, END_NAMES) if (column := find_column(names, wanted)) is not None]

    def fits(shift: int) -> bool:
        return all(parse_whole(row[column + shift]) is not None for row in rows[:5] for column in places)

    is_shifted = fits(1) and (all(row[0].isdecimal() for row in rows) or not fits(0))
    return [""] * is_shifted + names
