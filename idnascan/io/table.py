"""The one reader of genomic tables (contig, position, ...): text however it was saved, a pipe, a frame or a bigWig.

A regular block of lines goes straight to polars' parser. Any other is split line by line, which forgives blank
lines, comments and padding, and names the first line at fault. So is a small table, which spares importing polars.
"""

import os
import re
import string
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from idnascan.core.loci import Region
from idnascan.core.resources import map_ahead, thread_count
from idnascan.core.track import Track
from idnascan.errors import IdnascanError
from idnascan.io import cells as grammar
from idnascan.io.bigwig import bigbed_blocks, bigwig_batches, is_bigbed, is_bigwig, open_bigwig
from idnascan.io.cells import MISSING, SPACES, Batch, Words, find_column, parse_number, parse_whole, split_line
from idnascan.io.contigs import ContigNames
from idnascan.io.text import fetch_blocks, find_index, open_blocks, warn_of_cut_line

if TYPE_CHECKING:
    import polars as pl

Source = Any
"""A path, `-` for stdin, a pandas or polars frame, a PyRanges or a `Track`."""
ColumnTypes = Mapping[int, Any]
"""`str`, `int`, `float` or a polars type, for each column wanted."""

BLOCK_BYTES = 8 << 20
_SMALL_BYTES = 1 << 20
_FIRST_ROWS = 500
_FRAME_ROWS = 1 << 20
_ROW_STARTS = frozenset(string.ascii_letters + string.digits) - {"t", "b"}  # Not `track` or `browser`.


class EmptyTableError(IdnascanError):
    """A table with no rows, which some readers allow."""


class Places(NamedTuple):
    """The columns that say where a row lies, and the number that `start` gives to a contig's first base."""

    contig: int
    start: int
    end: int | None
    strand: int | None
    base: int


class Table(ABC):
    """A table whose top has been read. Columns count from 1, past any row numbers of R or pandas."""

    path: Path
    """What messages call the table. `is_file` says whether there is a file of this name."""
    is_file = False
    header: Sequence[str] = ()
    """The lines above the first row."""
    names: list[str] | None = None
    """Each column's name as it was written, if the table has a header."""
    first_rows: list[list[str]]
    """The cells of the first few hundred rows."""
    width: int
    separator = ""
    lengths: dict[str, int] | None = None
    """The contigs that a bigWig or bigBed lists."""
    ragged = False
    """Set it to allow rows of different widths."""
    tail: int | None = None
    """Set it to a last column whose text may hold the spaces that separate the others."""

    def column(self, *wanted: str) -> int | None:
        """The column that bears the earliest of these names, whatever its case and punctuation."""
        found = find_column(self.names or (), wanted)
        return None if found is None else found + 1

    def cells(self, column: int) -> list[str]:
        """That column of the first rows."""
        return [row[column - 1] for row in self.first_rows if len(row) >= column]

    @cached_property
    def places(self) -> Places | None:
        """What the header says of where rows lie; None if it names no position."""
        end, start = self.column(*grammar.END_NAMES), self.column(*grammar.START_NAMES)
        # Bioconductor, BioMart, HOMER and featureCounts count from 1, as all do who give a position and no end.
        keys = " ".join(map(grammar.heading_key, self.names or ()))
        is_from_one = re.search(r"seqnames|genestartbp|^(geneid|peakid(cmd\w*)?) chr start end strand", keys)
        base = int((start is None and end is None) or bool(is_from_one))
        start = start or self.column(*grammar.POSITION_NAMES)
        if start is None:
            return None
        contig = self.column(*grammar.CONTIG_NAMES) or (start - 1 if start > 1 and end != start - 1 else None)
        if contig is None:
            raise IdnascanError(f"{self.path}: no column of its header names the contig. Call that one 'chrom'.")
        if end and (size := self.column("width", "length")):
            # Widths show how a table counts: MACS, for one, counts from 1.
            columns = (map(parse_whole, self.cells(column)) for column in (start, end, size))
            spans = [row for row in zip(*columns, strict=False) if None not in row]
            base = int(bool(spans) and all(last - first + 1 == width for first, last, width in spans))  # type: ignore[operator]
        return Places(contig, start, end, self.column("strand"), base)

    def where(self, line: int | None) -> str:
        """The file and line, to open a message."""
        return f"{self.path}, line {line}" if line else str(self.path)

    def index_for(self, regions: Sequence[Region] | None) -> Path | None:
        """The index that spares reading the rows outside the regions, if there is one."""
        return None

    @abstractmethod
    def batches(
        self, columns: ColumnTypes, optional: Collection[int] = (), regions: Sequence[Region] | None = None
    ) -> Iterator["pl.DataFrame"]:
        """Every row, once: the chosen columns as c1, c2, ..., and `line`.

        A missing value is null in a float or an `optional` column, and an error in any other. With an index, only the
        rows that touch `regions` come, once for each, and their `line` is null.
        """

    def arrays(
        self, columns: ColumnTypes, optional: Collection[int] = (), regions: Sequence[Region] | None = None
    ) -> Iterator[Batch]:
        """The same for numpy. A missing value is NaN or empty text."""
        for rows in self.batches(columns, optional, regions):
            arrays = {column: _to_array(rows[f"c{column}"]) for column in columns}
            yield Batch(arrays, rows["line"].fill_null(0).to_numpy(), self.where)

    def _typed(self, texts: "pl.DataFrame", columns: ColumnTypes, optional: Collection[int]) -> "pl.DataFrame":
        """Cells of text, or of another type than was asked for, as their types."""
        import polars as pl

        for column, kind in sorted(columns.items()):
            cells, kind = texts[f"c{column}"], _polars_type(kind)
            if cells.dtype == kind and kind.is_integer() and not cells.null_count():
                continue
            values = cells.cast(kind, strict=False)
            if kind == pl.String:
                doubtful = (values == "").fill_null(True)
            else:
                doubtful = values.is_null()
                if cells.dtype.is_float() and kind.is_integer():
                    doubtful |= (values != cells).fill_null(True)
                    cells = cells.fill_nan(None)
            if doubtful.any():
                odd = cells.filter(doubtful).cast(pl.String).fill_null("")
                points = cells.dtype == pl.String and kind.is_float() and cells.str.contains(r"\d\.").any()
                parsed = self._parsed(odd.to_list(), texts["line"].filter(doubtful), column, kind, optional, points)
                values = values.scatter(doubtful.arg_true(), pl.Series(parsed, dtype=kind))
            texts = texts.with_columns(values.fill_nan(None) if kind.is_float() else values)
        return texts

    def _parsed(
        self, cells: Sequence[str], lines: Any, column: int, kind: Any, optional: Collection[int], points: bool
    ) -> list[Any]:
        """Cells through the grammar, each distinct one once."""
        name = getattr(kind, "__name__", str(kind)).lower()
        is_text, is_float, is_unsigned = name.startswith("str"), name.startswith("float"), name.startswith("uint")
        if kind is int and all(cells) and "".join(cells).isdecimal() and max(map(len, cells)) < 19:
            return list(map(int, cells))
        distinct = dict.fromkeys(cells)
        values: dict[str, Any]
        if is_text:
            values, expected = {cell: cell or None for cell in distinct}, "a name"
        elif is_float:
            values, expected = {cell: parse_number(cell, points) for cell in distinct}, "a number"
        else:
            values, expected = {cell: parse_whole(cell) for cell in distinct}, "a whole number"
        if is_unsigned:
            values = {
                cell: value if value is not None and 0 <= value < 2**32 else None for cell, value in values.items()
            }
            expected += f" from 0 to {2**32 - 1:,}"
        for cell, value in values.items():
            if value is None and not (cell in MISSING and (is_float or column in optional)):
                heading = f" ({self.names[column - 1]})" if self.names and column <= len(self.names) else ""
                where = self.where(lines[cells.index(cell)])
                raise IdnascanError(f"{where}: column {column}{heading} {grammar.explain_cell(cell, expected)}.")
        return [values[cell] for cell in cells]


class _TextTable(Table):
    def __init__(self, path: Path, blocks: Iterator[bytes], contigs: ContigNames | None) -> None:
        self.path, self.is_file, self._contigs = path, is_file(path), contigs
        self.header = header = []
        self._blocks = self._ended(grammar.split_sites(blocks, contigs.match) if contigs else blocks)
        self._cut_short = False
        for block in self._blocks:
            while lines := [line.decode(errors="replace") for line in block.split(b"\n", _FIRST_ROWS)[:-1]]:
                comments = list(map(self._is_comment, lines))
                # The rows may begin just below these lines, so the last few are read again with what follows.
                many_above = len(lines) == _FIRST_ROWS and all(comments[: _FIRST_ROWS // 2])
                layout = None if many_above else grammar.find_layout(lines, comments)
                above = layout.above if layout else _FIRST_ROWS // 3 if many_above else len(lines)
                header += lines[:above]
                block = block.split(b"\n", above)[-1]
                if layout:
                    self.separator, _, self.names, self.first_rows, self.width, self._skipped = layout
                    self._first_block = block
                    return
                texts = [line for line, comment in zip(lines[:above], comments, strict=False) if not comment]
                if texts and find_column(re.split(r"\W+", texts[-1]), grammar.START_NAMES) is None:
                    raise IdnascanError(
                        f"{path}: found no rows with a contig and a position. Check that it is the right file: it "
                        f"begins {texts[0][:60]!r}."
                    )
        raise EmptyTableError(f"{path} holds no rows. Check the step that wrote it.")

    def index_for(self, regions: Sequence[Region] | None) -> Path | None:
        if regions is None or not (self.is_file and self._contigs):
            return None
        return find_index(self.path, regions, self._contigs.lengths)

    def batches(
        self, columns: ColumnTypes, optional: Collection[int] = (), regions: Sequence[Region] | None = None
    ) -> Iterator["pl.DataFrame"]:
        if self._contigs and (index := self.index_for(regions)):
            blocks = fetch_blocks(self.path, index, partial(self._contigs.renamed, regions or ()))
            return (self._parse(block, _count_lines(block), None, columns, optional) for block in blocks)
        # polars parses the next block while the caller works on this one.
        ahead = int(thread_count() > 1)
        return map_ahead(lambda block: self._parse(*block, columns, optional), self._numbered_blocks(), ahead)

    def arrays(
        self, columns: ColumnTypes, optional: Collection[int] = (), regions: Sequence[Region] | None = None
    ) -> Iterator[Batch]:
        if len(self._first_block) > min(_SMALL_BYTES, BLOCK_BYTES // 8) or self.index_for(regions):
            yield from super().arrays(columns, optional, regions)
            return
        for block, _, line in self._numbered_blocks():
            lines, texts = self._split(block, columns, line, optional)
            arrays: dict[int, Any] = {}
            for column, cells in texts.items():
                kind = columns[column]
                points = kind is float and re.search(r"\d\.", " ".join(cells)) is not None
                values = self._parsed(cells, lines, column, kind, optional, points)
                dtype = np.float32 if kind is float else np.float64 if None in values else np.int64
                arrays[column] = Words.of(cells) if kind is str else np.array(values, dtype=dtype)
            yield Batch(arrays, np.array(lines, dtype=np.int64), self.where)

    def _parse(
        self, block: bytes, count: int, first_line: int | None, columns: ColumnTypes, optional: Collection[int]
    ) -> "pl.DataFrame":
        import polars as pl

        line = pl.int_range(first_line, first_line + count) if first_line else pl.lit(None, pl.Int64)
        for kinds in (columns, dict.fromkeys(columns, str)):
            if (rows := self._parse_regular(block, count, kinds)) is not None:
                # Missing values that polars has recognised need no second look.
                floats = [n for n, kind in kinds.items() if _polars_type(kind).is_float()]
                rows = rows.with_columns(*(pl.col(f"c{n}").fill_nan(None) for n in floats), line=line)
                pending = {n: kind for n, kind in columns.items() if n not in floats}
                with suppress(IdnascanError):
                    return self._typed(rows, pending, optional)
                break
        lines, texts = self._split(block, columns, first_line, optional)
        series = [pl.Series(f"c{column}", cells, dtype=pl.String) for column, cells in texts.items()]
        rows = pl.DataFrame([*series, pl.Series("line", [number or None for number in lines], dtype=pl.Int64)])
        return self._typed(rows, columns, optional)

    def _ended(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        for block in blocks:
            self._cut_short = not block.endswith(b"\n")
            yield block + b"\n" if self._cut_short else block

    def _numbered_blocks(self) -> Iterator[tuple[bytes, int, int]]:
        """Each block, its count of lines, and the number of the first."""
        line = len(self.header) + 1
        for block in chain([self._first_block], self._blocks):
            first, line = line, line + _count_lines(block)
            if self._cut_short and not self._is_comment(last := block.rsplit(b"\n", 2)[-2].decode(errors="replace")):
                warn_of_cut_line(self.where(line - 1), last)
            yield block, line - first, first

    def _is_comment(self, line: str) -> bool:
        if not grammar.is_comment(line):
            return False
        first = re.split(r"[\s,;]", line.lstrip(' "'), maxsplit=1)[0].rstrip('"')
        return not (self._contigs and first in self._contigs.lengths and first.startswith("#"))

    def _parse_regular(self, block: bytes, count: int, columns: ColumnTypes) -> "pl.DataFrame | None":
        import polars as pl

        separator, width = self.separator, self.width + self._skipped
        if separator == SPACES and not self.tail:
            block, separator = block.replace(b" ", b"\t"), "\t"
        has_comment = b"#" in block and (block.startswith(b"#") or b"\n#" in block or b'"#' in block)
        if has_comment or separator == SPACES or max(columns) > self.width:
            return None
        kinds = {f"c{column}": _polars_type(kind) for column, kind in columns.items()}
        marks = {f"c{n}": "." if "." in self.cells(n) else "NA" for n in columns if kinds[f"c{n}"].is_float()}
        marks = {name: mark for name, mark in marks.items() if mark[0].encode() in block}  # Each slows the parser.
        names = [f"c{column}" for column in range(1 - self._skipped, self.width + 1)]
        try:
            rows = pl.read_csv(
                block, has_header=False, separator=separator, null_values=marks or None, quote_char=None,
                schema={name: kinds.get(name, pl.String) for name in names},
                columns=sorted(column - 1 + self._skipped for column in columns),
            )  # fmt: skip
        except pl.exceptions.PolarsError:
            return None
        # polars pads a short row with nulls, and notices a long one only when it reads every column.
        is_checked = len(columns) == width or (self.ragged and self.separator == "\t" and self.width in columns)
        if len(rows) != count or (b"\xef" in block and b"\xef\xbb\xbf" in block):
            return None
        if (not is_checked or rows[f"c{self.width}"].has_nulls()) and not _has_width(block, separator, width):
            return None
        for cells in rows.select(pl.col(pl.String)) if b" " in block or b'"' in block else ():
            if (cells.str.starts_with('"') | cells.str.starts_with(" ") | cells.str.ends_with(" ")).any():
                rows = rows.with_columns(_unquoted(cells))
        return rows

    def _split(
        self, block: bytes, columns: ColumnTypes, first_line: int | None, optional: Collection[int]
    ) -> tuple[list[int], dict[int, list[str]]]:
        """The number of each row's line, and the wanted cells."""
        separator, width, skipped = self.separator, self.width + self._skipped, self._skipped
        least = max(n for n in columns if n not in optional) + skipped if self.ragged else width
        padding = [""] * (max(columns) + skipped)
        has_tail = self.tail and separator == SPACES
        repeated = set(self.header)  # Files joined end to end repeat their headers.
        lines, rows = [], []
        for offset, line in enumerate(block.decode(errors="replace").replace("\ufeff", "").split("\n")[:-1]):
            if line in repeated or (line[:1] not in _ROW_STARTS and self._is_comment(line)):
                continue
            number = first_line + offset if first_line else 0
            cells = line.split(None, (self.tail or 0) - 1) if has_tail else split_line(line, separator)
            if len(cells) != width:
                if separator == "\t" and (len(cells) < least or " " in cells[0]):
                    spaced = split_line(line, SPACES)
                    cells = spaced if len(spaced) == width or (self.ragged and len(cells) < least) else cells
                may_be_wider = self.ragged and not _is_split_number(cells, separator)
                if len(cells) < least or (any(cells[width:]) and not may_be_wider):
                    raise IdnascanError(
                        f"{self.where(number)}: {line[:80]!r} has {len(cells)} columns where the other rows have "
                        f"{width}. Mend or remove that row."
                    )
            lines.append(number)
            rows.append(cells if len(cells) >= len(padding) else cells + padding)
        return lines, {column: [row[column - 1 + skipped] for row in rows] for column in sorted(columns)}


class _FrameTable(Table):
    def __init__(self, source: Source, contigs: ContigNames | None) -> None:
        import polars as pl

        self.path = Path(source_name(source))
        frame = _to_polars(source)
        if frame.is_empty():
            raise EmptyTableError(f"{self.path} holds no rows.")
        site = re.fullmatch(grammar.SITE, str(frame[0, 0]))
        if site and contigs and not (contigs.match(site[0]) or grammar.names_places(frame.columns)):
            places = frame.to_series().cast(pl.String).str.extract_groups(r"^(?<chrom>.+)[:_.](?<pos>\d+)$")
            frame = places.struct.unnest().hstack(frame[:, 1:]) if contigs.match(site[1]) else frame
        self._frame, self.width, self.header = frame, frame.width, ["\t".join(frame.columns)]
        self.names = None if all(re.fullmatch(r"(column_)?\d+", name) for name in frame.columns) else frame.columns
        self.first_rows = list(map(list, frame.head(_FIRST_ROWS).cast(pl.String).fill_null("NA").iter_rows()))

    def where(self, line: int | None) -> str:
        return f"{self.path}, row {line}"

    def batches(
        self, columns: ColumnTypes, optional: Collection[int] = (), regions: Sequence[Region] | None = None
    ) -> Iterator["pl.DataFrame"]:
        import polars as pl

        chosen = {f"c{n}": pl.nth(n - 1) if n <= self.width else pl.lit(None, pl.String) for n in sorted(columns)}
        for first in range(0, len(self._frame), _FRAME_ROWS):
            rows = self._frame.slice(first, _FRAME_ROWS).select(**chosen, line=pl.int_range(pl.len()) + first + 1)
            yield self._typed(rows.cast({pl.Categorical: pl.String, pl.Enum: pl.String}), columns, optional)


class _BigWigTable(Table):
    """As a bedGraph with no header."""

    is_file, width = True, 4

    def __init__(self, path: Path, contigs: ContigNames | None) -> None:
        with open_bigwig(path) as file:
            self.path, self.lengths = path, file.chroms()
        self._contigs = contigs or ContigNames(self.lengths)

    @cached_property
    def first_rows(self) -> list[list[str]]:  # type: ignore[override]
        top = next(bigwig_batches(self.path, self._contigs), None)
        return [] if top is None else [list(map(str, row[:4])) for row in top.head(_FIRST_ROWS).iter_rows()]

    def index_for(self, regions: Sequence[Region] | None) -> Path | None:
        return self.path

    def batches(
        self, columns: ColumnTypes, optional: Collection[int] = (), regions: Sequence[Region] | None = None
    ) -> Iterator["pl.DataFrame"]:
        kinds: Any = {f"c{column}": _polars_type(kind) for column, kind in columns.items()}
        return (rows.cast(kinds) for rows in bigwig_batches(self.path, self._contigs, regions))


@contextmanager
def open_table(source: Source, contigs: ContigNames | None = None, until: bytes | None = None) -> Iterator[Table]:
    """Text may be gzipped, and separated by tabs, spaces, commas or semicolons. It ends at a line that starts `until`.

    `contigs` is the genome's: it lets an index be used, and tells a contig called `#1` or `scaffold_1` from a
    comment or a site.
    """
    if not isinstance(source, str | os.PathLike):
        yield _FrameTable(source, contigs)
    elif is_bigwig(path := Path(source)):
        yield _BigWigTable(path, contigs)
    elif is_bigbed(path):
        with open_bigwig(path) as file:
            table = _TextTable(path, bigbed_blocks(file), contigs)
            table.lengths = file.chroms()
            yield table
    else:
        with open_blocks(path, BLOCK_BYTES, until) as blocks:
            yield _TextTable(path, blocks, contigs)


def source_name(source: Source) -> str:
    """What messages and records call a source."""
    return str(source) if isinstance(source, str | os.PathLike) else f"<{type(source).__name__}>"


def is_file(source: Source) -> bool:
    """Whether a source is a file on disk, which can be read twice."""
    return isinstance(source, str | os.PathLike) and str(source) != "-" and Path(source).is_file()


def _is_split_number(cells: list[str], separator: str) -> bool:
    """Whether a row may owe its extra cells to a thousands separator."""
    return separator in (",", SPACES) and len("".join(cells[1:2])) <= 3 and "".join(cells[1:4]).isdecimal()


def _count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, dtype=np.uint8) == ord("\n")))


def _has_width(block: bytes, separator: str, width: int) -> bool:
    """Whether every line has this many cells. Separators are counted in one byte, which is several times faster."""
    data = np.frombuffer(block, dtype=np.uint8)
    starts = np.append(0, np.flatnonzero(data[:-1] == ord("\n")) + 1)
    counts = np.add.reduceat((data == ord(separator)).view(np.uint8), starts, dtype=np.uint8)
    return bool((counts == (width - 1) % 256).all())


def _unquoted(cells: "pl.Series") -> "pl.Series":
    cells = cells.str.strip_chars(" ")
    inner = cells.str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True).str.strip_chars(" ")
    return inner.zip_with(cells.str.contains('^".*"$'), cells)


def _polars_type(kind: Any) -> Any:
    import polars as pl

    return {str: pl.String, int: pl.Int64, float: pl.Float32}.get(kind, kind)


def _to_array(cells: "pl.Series") -> Any:
    return cells.to_numpy() if cells.dtype.is_numeric() else Words.of_series(cells)


def _to_polars(source: Source) -> "pl.DataFrame":
    import polars as pl

    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.lazy().collect()
    import pandas as pd

    source = source.to_frame() if isinstance(source, Track) else source
    frame = source if isinstance(source, pd.DataFrame) else getattr(source, "df", None)  # A PyRanges holds one.
    if not isinstance(frame, pd.DataFrame):
        raise IdnascanError(f"{source_name(source)} is not a table. Give a path, a data frame or a PyRanges.")
    has_sites = len(frame) and re.fullmatch(grammar.SITE, str(frame.index[0])) and isinstance(frame.columns[0], str)
    frame = frame.reset_index() if has_sites or any(frame.index.names) else frame
    if frame.columns.has_duplicates:
        raise IdnascanError(f"{source_name(source)} has two columns of one name. Rename or drop one.")
    # polars' own conversion needs pyarrow.
    columns = {}
    for name, cells in frame.items():
        if pd.api.types.is_numeric_dtype(cells):
            values = cells.to_numpy(float, na_value=np.nan) if cells.hasnans else cells.to_numpy()
            columns[str(name)] = pl.Series(values, nan_to_null=True)
        else:
            picks, distinct = pd.factorize(cells)
            columns[str(name)] = pl.Series([*map(str, distinct), None], dtype=pl.String).gather(picks)
    return pl.DataFrame(columns)
