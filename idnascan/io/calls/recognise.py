"""Telling a table's format from its first rows, and which of its rows are wanted."""

import re
from collections import Counter

import polars as pl

from idnascan.errors import IdnascanError
from idnascan.io.calls.formats import FORMAT_NAMES, FORMATS, KINDS, Format
from idnascan.io.table import Table

_CODE_ALIASES = {"5mc": "m", "27551": "m", "5hmc": "h", "76792": "h", "6ma": "a", "28871": "a", "4mc": "21839",
                 "modc": "C", "moda": "A"}  # fmt: skip
_DEFAULT_CODES = {"C": ("C", "h", "m"), "A": ("A", "a"), "G": ("G", "o"), "T": ("T", "b", "e", "g")}
MOST_CODES = 8

# A pattern in the name, the header or the first row; what the file is; the remedy.
_RELATIVES = (
    (r"logit transformed|[._]logit\.bedGraph", "MethylDackel's logits", "Run MethylDackel without --logit"),
    (r"methylation counts|[._]counts\.bedGraph", "MethylDackel's read depths", "Run MethylDackel without --counts"),
    (r"\n[^\t\n]+\t\d+\t\d+\t[-\w]+,[-\w]+,[ACGT]\t", "a modkit pileup-hemi table", "Use `modkit pileup` instead"),
    (r"\n[^\t\n]+\t[ACGTN]\t\d+(\t[^\t\n]+){13}$", "an ATCGmap", "Give the CGmap that was written beside it"),
    (r"\n#DNMTOOLS(?s:.*)\n\d+\t\d+\t\d+$", "delta-coded DNMTools counts", "Run `dnmtools unxcounts` on it first"),
    (r"\n@(HD|SQ)\t", "a SAM file", "Call its methylation first, with `modkit pileup` or MethylDackel"),
    (r"\n##fileformat=VCF", "a VCF", "Turn it into a table first, with `biscuit vcf2bed`"),
)


def recognise(table: Table, name: str | None) -> Format:
    """The first format that most of the first rows fit; with `name`, the layout of that format which fits."""
    rows = ["\t".join(row + [""] * (table.width - len(row))) for row in table.first_rows]
    signs = "\n".join([table.path.name, *table.header])
    for pattern, what, remedy in _RELATIVES:
        if re.search(pattern, f"{signs}\n{rows[0]}"):
            raise IdnascanError(f"{table.path} holds {what}, not methylation levels that idnascan reads. {remedy}.")
    named = [layout for layout in FORMATS if name in (None, layout.name)]
    # Where most rows are broken but not the first, reading it so names the first line at fault.
    for judged in rows, rows[:1]:
        if layouts := [layout for layout in named if _fits_shape(layout, judged, table.width)]:
            break
    width = _usual_width(table)
    as_wide = [layout for layout in layouts if layout.width in (None, width)]
    likely = [layout for layout in as_wide if re.search(layout.sign, signs)]
    if name and layouts:
        return (likely or as_wide or layouts)[0]
    if likely:
        _check_percent_column(table, likely[0])
        return likely[0]
    shown = rows[0].replace("\t", " ")[:100]
    if name:
        raise IdnascanError(
            f"{table.path} is not in the {name} format: its first row is {shown!r}. Leave out --format, or correct it."
        )
    raise IdnascanError(
        f"{table.path}: no format of methylation calls has {table.width} columns like these: {shown!r}. Give the "
        f"caller's own output ({', '.join(FORMAT_NAMES)}), or four columns: contig, start, end and level."
    )


def _fits_shape(layout: Format, rows: list[str], columns: int) -> bool:
    if columns < len(layout.kinds) or (columns > len(layout.kinds) and not layout.more):
        return False
    shape = "\t".join(f"(?:{KINDS[kind][0]})" for kind in layout.kinds) + (r"(?:\t.*)?" if layout.more else "")
    pattern = re.compile(shape)
    # Half is enough, so that a broken row of a short file is named by its line.
    return 2 * sum(bool(pattern.fullmatch(row)) for row in rows) >= len(rows)


def _numbers(table: Table, *columns: int) -> list[list[float]]:
    """Those columns of the first rows, where all of them are numbers."""
    cells = [[row[n - 1].replace(",", ".") for n in columns] for row in table.first_rows if len(row) >= max(columns)]
    frame = pl.DataFrame(cells, schema=[str(n) for n in columns], orient="row").cast(pl.Float64, strict=False)
    return [list(row) for row in frame.drop_nulls().iter_rows()]


def _usual_width(table: Table) -> float | None:
    widths = Counter(end - start for start, end in _numbers(table, 2, 3))
    return widths.most_common(1)[0][0] if widths else None


def _check_percent_column(table: Table, layout: Format) -> None:
    """Six columns of numbers are also what people cut from other tables, with the counts in any order."""
    if layout.percent != 4:
        return
    rows = [(stated, m / (m + u)) for stated, m, u in _numbers(table, 4, 5, 6) if m + u > 0 and (m or stated)]
    agreeing = max(sum(abs(stated / top - level) < 0.011 for stated, level in rows) for top in (1, 100, 1000))
    if len(rows) - agreeing > max(len(rows) / 10, 1):
        raise IdnascanError(
            f"{table.path}: column 4 is not the level that columns 5 and 6 give as methylated and unmethylated reads. "
            f"Put the columns in that order, or pass --format {layout.name} to use the counts as they are."
        )


def canonical_code(text: str) -> str:
    """modkit's code for a modification, from `m`, `m,CG,0`, `5mC` or a ChEBI number."""
    code = text.partition(",")[0].strip()
    return _CODE_ALIASES.get(code.lower(), code)


def wanted_codes(modification: str | None, base: str) -> tuple[str, ...]:
    """The codes whose reads are added up. For C the default is what bisulfite sees: 5mC and 5hmC."""
    if modification is None:
        return _DEFAULT_CODES[base]
    codes = sorted({canonical_code(code) for code in re.split(r"[+,]", modification)})
    if len(codes) > MOST_CODES or "" in codes:
        raise IdnascanError(f"--modification takes 1 to {MOST_CODES} codes, such as m or m+h, not {modification!r}.")
    return tuple(codes)


def wanted_haplotype(table: Table, column: int) -> str:
    """`Total`, which already holds the haplotypes' reads, or else the first haplotype in the file."""
    labels = [row[column - 1] for row in table.first_rows if len(row) >= column]
    return next((label for label in labels if label.lower() == "total"), labels[0])
