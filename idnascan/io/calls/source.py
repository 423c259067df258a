"""A table, a frame or a .beta of calls as a stream of checked records."""

import gzip
import logging
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from idnascan.core.loci import SPACING, Intervals, Loci, Region
from idnascan.core.sites import SiteRule
from idnascan.core.walk import walk_sites
from idnascan.errors import IdnascanError
from idnascan.io.bigwig import is_bigwig, open_bigwig
from idnascan.io.calls.evidence import NO_READS, ROUNDING, Sample, ScaleEvidence, from_counts
from idnascan.io.calls.formats import BETA, BIGWIG, COUNTS, LBETA, LEVELS, CallOptions, Format, canonical_code
from idnascan.io.calls.recognise import recognise
from idnascan.io.cells import Batch
from idnascan.io.contigs import UNKNOWN_CONTIG, ContigNames, Tally, some
from idnascan.io.genome import Genome
from idnascan.io.table import ColumnTypes, Source, Table, open_table
from idnascan.io.text import GZIP_FAULTS, compression_of, damaged_gzip

if TYPE_CHECKING:
    import polars as pl

_log = logging.getLogger(__name__)

_WIDEST = {"site": 3, "run": 1_000, "group": 100_000}
_MOST_READS = 500_000_000  # Four such rows still add up in 32 bits.
_UNWANTED = 255
_SAMPLE_BYTES = 4 << 20
_CHROMOSOME = re.compile(r"(?:chr)?(?:(\d+)|(X)|(Y)|MT?)", re.IGNORECASE)
_ASSEMBLIES = {28_217_448: "hg19", 29_401_795: "hg38", 13_120_864: "mm9"}


class Records(NamedTuple):
    """Positions and levels as the file gives them."""

    loci: Loci
    widths: NDArray[np.uint32]
    strands: NDArray[np.int8]
    """1 or -1, or 0 where the genome must tell."""
    levels: NDArray[np.float32]
    """NaN where missing."""
    coverage: NDArray[np.int32]
    """1 where the file gives none."""
    codes: NDArray[np.uint8]

    def select(self, which: NDArray | slice) -> "Records":
        return Records(*(column[which] for column in self))  # type: ignore[arg-type]

    @staticmethod
    def join(parts: Sequence["Records"]) -> "Records":
        return Records(*map(np.concatenate, zip(*parts, strict=True)))


class CallFile:
    """An open table whose layout is known. What it learns on the way is kept for the reader's report."""

    def __init__(self, table: Table, layout: Format, names: ContigNames, options: CallOptions, base: str) -> None:
        self.table, self.path, self.layout = table, table.path, layout
        self.scale = ScaleEvidence(layout, options.scale)
        self.tally = Tally(self.path, names)
        self.codes: dict[str, int] = {}
        """Each modification code met, with its index among the wanted ones."""
        self.has_coverage = False
        self._doubts: dict[str, list[Any]] = {}
        self._wanted_codes = options.codes(base)
        self._variant = layout.variant if options.drop_variants else None
        self._samples: set[str] = set()
        # `Total` already holds the haplotypes' reads.
        labels = table.cells(layout.columns["haplotype"]) if "haplotype" in layout.columns else [""]
        self.haplotype = next((label for label in labels if label.lower() == "total"), labels[0])
        if options.columns and layout in (BIGWIG, BETA, LBETA):
            raise IdnascanError(f"{self.path} ({layout.title}) has no columns to choose from. Leave out that option.")
        if options.modification and "code" not in layout.columns:
            raise IdnascanError(f"{self.path} ({layout.title}) names no modifications. Leave out --modification.")
        if options.drop_variants and layout.variant is None:
            raise IdnascanError(f"{self.path} ({layout.title}) marks no variants. Leave out --drop-variants.")

    @property
    def codes_used(self) -> list[str]:
        return sorted({canonical_code(code) for code, index in self.codes.items() if index != _UNWANTED})

    def estimate_rows(self) -> float:
        """The rows of a file, if the rest is like its top; 0 where that cannot be known."""
        if isinstance(self.table, _BetaTable):
            return len(self.table.counts)
        if not self.table.is_file:
            return 0
        if self.table.lengths:
            with open_bigwig(self.path) as track:
                return track.header()["nBasesCovered"]
        with self.path.open("rb") as file:
            stream = file if compression_of(file) == "plain" else gzip.GzipFile(fileobj=file)
            return stream.read(_SAMPLE_BYTES).count(b"\n") * self.path.stat().st_size / file.tell()

    def records(self, inside: Intervals | None) -> Iterator[Records]:
        """Every row; or the rows near `inside`, and the top of the file as evidence for the base and the scale."""
        columns, optional = self._columns()
        whole = self.table.arrays(columns, optional)
        if inside is None:
            yield from map(self._records, whole)
            return
        # A row that starts before a region may reach into it, and the base is not known yet.
        widened = inside.widen(_WIDEST[self.layout.spans] + 2, 0)
        near = Intervals(inside.contigs, widened.starts, widened.ends + 3)
        indexed = self.table.index_for(regions := list(near)) is not None
        first = last = -1
        if (top := next(whole, None)) is not None:
            records = self._records(top, inside, count=not indexed)
            yield records.select(~near.contains(records.loci)) if indexed else records
            if len(records.loci) and not indexed:
                # A file may list one strand before the other, so later rows in the top's first tenth are evidence too.
                first, last = np.quantile(records.loci, (0, 0.1), method="lower")
        for batch in self.table.arrays(columns, optional, regions) if indexed else whole:
            records = self._records(batch, inside)
            yield records.select(near.contains(records.loci) | ((records.loci >= first) & (records.loci <= last)))

    def report_doubts(self) -> None:
        """Warn of the rows that were used, but not quite as they stand."""
        for doubt, (count, first) in self._doubts.items():
            if self.has_coverage:
                _log.warning("%s: this row and %s more %s.", first, f"{count - 1:,}", doubt)

    def _columns(self) -> tuple[dict[int, Any], list[int]]:
        """The type of each column to read, and those where a cell may be missing."""
        import polars as pl

        layout, sample = self.layout, Sample(self.table) if self.layout.name != BIGWIG.name else None
        kinds: dict[int, Any] = dict.fromkeys(self._variant[0] if self._variant else (), str)
        is_loose = layout.twin == "table" or layout.name == "idnascan" or bool(self.table.names)
        for role, column in layout.columns.items():
            is_count = role in COUNTS and not (is_loose and sample and not sample.is_whole(column))
            is_whole = is_count or role in ("start", "end", "group")
            kinds[column] = pl.UInt32 if is_whole else float if role in (*LEVELS, *COUNTS) else str
        return kinds, [column for role, column in layout.columns.items() if is_loose and role in (*COUNTS, "strand")]

    def _records(self, batch: Batch, inside: Intervals | None = None, count: bool = True) -> Records:
        """The batch's wanted rows. Of the others, only those `inside` are counted as dropped."""
        cells = {role: batch[column] for role, column in self.layout.columns.items()}
        loci = cells["chrom"].map(lambda name: self.tally.rank(name) * SPACING, np.int64)
        loci += cells["start"]
        levels, coverage = self._levels(batch, cells)
        codes = np.zeros(len(loci), dtype=np.uint8)
        unwanted = {UNKNOWN_CONTIG: loci < 0}
        if "code" in cells:
            codes = cells["code"].map(self._code_index, np.uint8)
            unwanted["of another modification"] = codes == _UNWANTED
        if "haplotype" in cells:
            unwanted["of single haplotypes"] = cells["haplotype"].map(self.haplotype.__ne__, bool)
        if self._variant:
            columns, test = self._variant
            unwanted["marked as variants"] = np.asarray(test(*(batch[column].map() for column in columns)), bool)
        if "sample" in cells:
            self._samples |= {*cells["sample"].distinct}
            if len(self._samples) > 1:
                raise IdnascanError(
                    f"{self.path} holds the rows of several samples: {some(sorted(self._samples), 3)}. "
                    "Give the rows of one; or, to pool them, leave out the column that names them."
                )
        records = Records(loci, self._widths(batch, cells), self._strands(batch, cells), levels, coverage, codes)
        keep = np.ones(len(loci), dtype=bool)
        for reason, rows in unwanted.items():
            if count and rows.any():
                lost = loci[rows & keep]
                self.tally.dropped[reason] += len(lost) if inside is None else int(inside.contains(lost).sum())
            keep &= ~rows
        return records if keep.all() else records.select(keep)

    def _code_index(self, text: str) -> int:
        code = canonical_code(text)
        self.codes[text] = self._wanted_codes.index(code) if code in self._wanted_codes else _UNWANTED
        return self.codes[text]

    def _levels(self, batch: Batch, cells: dict[str, Any]) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        layout = self.layout
        stated: Any = cells.get(layout.level or "")
        reads: Any
        if "ratio" in cells:
            counts = cells["ratio"].map(lambda cell: (re.findall(r"^'?(\d+)/(\d+)'?$", cell) or [(-1, -1)])[0], float)
            cells = {"methylated": counts[:, 0], "coverage": counts[:, 1]}
            batch.refuse(counts[:, 0] < 0, lambda _: "its reads are not written as in '3/10'")
        if layout.scale == "counts":
            levels, reads = from_counts(cells, "code" in cells)
            if stated is not None:
                self._check_stated(stated, levels, batch)
            batch.refuse((levels > 1) | (levels < 0), lambda _: "it has more methylated reads than reads")
        else:
            levels, reads = self.scale.checked(batch, layout.columns[layout.scale]), cells.get("coverage")
        if "group" in cells:
            reads = reads / np.maximum(cells["group"], 1)
        if reads is None:
            return levels, np.ones(len(levels), dtype=np.int32)
        if reads.dtype.kind == "f":
            uncounted = np.isnan(reads)
            self._doubt(uncounted & (levels >= 0), batch, "have a level but no coverage, and count as one read each")
            self.has_coverage |= not uncounted.all()
            reads = np.ceil(np.where(uncounted, 1, reads))
        else:
            self.has_coverage = True
        batch.refuse((reads > _MOST_READS) | (reads < 0), lambda _: f"its coverage is not from 0 to {_MOST_READS:,}")
        return levels, reads.astype(np.int32)

    def _check_stated(self, stated: NDArray[np.float32], levels: NDArray[np.float32], batch: Batch) -> None:
        """A level beside the counts is only checked."""
        if self.layout.level == "percent":
            impossible = (stated > 100) | ((stated < 0) & (stated != NO_READS))
            batch.refuse(impossible, lambda row: f"{stated[row]:g} is not a percent from 0 to 100")
        if "code" not in self.layout.columns:
            differs = abs(stated / 100 - levels) > ROUNDING
            for top in (1, 1000) if differs.any() else ():
                differs &= abs(stated / top - levels) > ROUNDING
            self._doubt(differs, batch, "state another level than their counts give. The counts are used")

    def _doubt(self, rows: NDArray[np.bool_], batch: Batch, doubt: str) -> None:
        if rows.any():
            self._doubts.setdefault(doubt, [0, batch.where(int(rows.argmax()))])[0] += int(np.count_nonzero(rows))

    def _widths(self, batch: Batch, cells: dict[str, Any]) -> NDArray[np.uint32]:
        spans, starts, ends = self.layout.spans, cells["start"], cells.get("end")
        if ends is None:
            return np.ones(len(starts), dtype=np.uint32)
        batch.refuse(ends < starts, lambda row: f"its end, {ends[row]}, is before its start, {starts[row]}")
        widths = (ends - starts).astype(np.uint32, copy=False)
        wide = widths > _WIDEST[spans]
        if spans == "run" and np.count_nonzero(widths > 8) > max(len(widths) / 4, 1):
            wide = widths > 8
        remedy = "Give one row for each site. Bins, as from `predict --bin`, go to `compare` or `summarize` as they are"
        batch.refuse(wide, lambda row: f"it spans {widths[row]:,} bases, like a bin or a region", remedy)
        return widths + np.uint32(spans == "group")

    def _strands(self, batch: Batch, cells: dict[str, Any]) -> NDArray[np.int8]:
        if "strand" in cells:
            return batch.strands(self.layout.columns["strand"])
        if letters := cells.get("letter"):
            return letters.map(lambda letter: {"C": 1, "G": -1}.get(letter.upper(), 0), np.int8)
        return np.full(len(cells["start"]), "group" in cells, dtype=np.int8)


@contextmanager
def open_calls(source: Source, genome: Genome, options: CallOptions, base: str) -> Iterator[CallFile]:
    """Open calls on the nucleotide `base`, and recognise their layout."""
    names = ContigNames(genome.lengths, options.aliases) if options.aliases else genome.names
    if beta := _open_beta(source, genome, options.format):
        yield CallFile(beta, beta.layout, names, options, base)
        return
    with open_table(source, names) as table:
        if not (table.is_file and is_bigwig(table.path)):
            yield CallFile(table, recognise(table, options), names, options, base)
        elif options.format in (None, BIGWIG.name):
            yield CallFile(table, BIGWIG, names, options, base)
        else:
            raise IdnascanError(f"{table.path} is a bigWig, not in the {options.format} format. Leave out --format.")


class _BetaTable(Table):
    """wgbs_tools' .beta or .lbeta: methylated reads and all reads for each CpG of the genome in turn."""

    width = 5

    def __init__(self, path: Path, layout: Format, data: bytes, genome: Genome) -> None:
        self.path, self.layout, self.first_rows, self._genome = path, layout, [], genome
        kind = np.dtype("<u2" if layout is LBETA else "u1")
        self.counts = np.frombuffer(data, kind, len(data) // (2 * kind.itemsize) * 2).reshape(-1, 2)
        if not data or len(data) % (2 * kind.itemsize) or (self.counts[:, 0] > self.counts[:, 1]).any():
            raise IdnascanError(
                f"{path} does not hold a {layout.title}'s pairs of methylated reads and all reads. Check that it is "
                "whole, and that its extension is the one that wgbs_tools gave it."
            )

    def batches(
        self, columns: ColumnTypes, optional: Collection[int] = (), regions: Sequence[Region] | None = None
    ) -> Iterator["pl.DataFrame"]:
        import polars as pl

        genome, done = self._genome, 0
        contigs = _chromosomes(genome)
        for contig in contigs:
            whole = Intervals.of(genome.contigs, [Region(contig, 0, genome.lengths[contig])])
            for sites in walk_sites(genome, whole, SiteRule("CG")):
                counts = self.counts[done : (done := done + len(sites))]
                if len(sites) and done <= len(self.counts):
                    rows = pl.DataFrame({"c2": sites.starts, "c3": sites.ends, "c4": counts[:, 0], "c5": counts[:, 1]})
                    yield rows.with_columns(c1=pl.lit(contig), line=pl.lit(None, pl.Int64))
        if done != len(self.counts):
            assembly = f", as {_ASSEMBLIES[len(self.counts)]} has" if len(self.counts) in _ASSEMBLIES else ""
            raise IdnascanError(
                f"{self.path} holds {len(self.counts):,} CpGs{assembly}, and the {len(contigs)} numbered, X, Y and M "
                f"chromosomes of {genome.name} have {done:,}. It has no positions, so it needs the whole genome that "
                "`wgbstools init_genome` was given, with no more and no less masked. Or turn it into text with "
                "`wgbstools beta2bed`."
            )


def _open_beta(source: Source, genome: Genome, format_name: str | None) -> _BetaTable | None:
    """None unless the format or the extension says so. Tables of beta values as text also get that extension."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source)
    name = format_name or Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    layout = {BETA.name: BETA, LBETA.name: LBETA}.get(name)
    if layout is None or not (format_name or path.is_file()):
        return None
    # By its name, since 31 reads of 139 begin as gzip does.
    with sys.stdin.buffer if str(path) == "-" else (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        try:
            top = file.read(4096)
            if not format_name and re.fullmatch(rb"(?s)(?=.*\d[\t ,;]\"?\d.*[\n\r])[^\0-\x08]*", top):
                return None
            return _BetaTable(path, layout, top + file.read(), genome)
        except GZIP_FAULTS as error:
            raise damaged_gzip(path) from error


def _chromosomes(genome: Genome) -> list[str]:
    """The contigs that wgbs_tools indexes, in its order: by number, then X, Y and M."""
    ranks = {name: match for name in genome.lengths if (match := _CHROMOSOME.fullmatch(name))}
    if not ranks:  # The genome may go by accessions.
        labels = (f"chr{label}" for label in (*range(1, 100), "X", "Y", "M"))
        return [name for name in map(genome.names.match, labels) if name]
    return sorted(ranks, key=lambda name: (ranks[name].lastindex or 4, int(ranks[name][1] or 0)))
