"""ChIP-seq marks from peak calls, bedGraph, bigWig or BAM, all asked one way: the mean over stretches of a contig."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from idnascan.errors import IdnascanError
from idnascan.io.bigwig import is_bigwig, open_bigwig
from idnascan.io.genome import Genome
from idnascan.io.htslib import quiet_htslib
from idnascan.io.strays import no_shared_contig
from idnascan.io.text import open_bytes

if TYPE_CHECKING:
    from idnascan.io.table import Table

_log = logging.getLogger(__name__)

Kind = Literal["peaks", "fold change", "depth"]

_WINDOW = 1 << 21  # Bases of a bigWig or BAM held at once.
_SKIPPED_READS = 0x704  # Unmapped, secondary, failed or duplicate, as in samtools depth.
_SAMPLED_READS = 100_000
_PEAK_NAME = re.compile(r"(\.bed|peaks?)(\.b?gz)?$", re.IGNORECASE)


class _Area(NamedTuple):
    """The area under a mark, summed from the left, at each place where its height changes."""

    places: NDArray[np.float64]
    sums: NDArray[np.float64]

    @classmethod
    def of_steps(cls, places: NDArray, heights: NDArray) -> "_Area":
        """`heights[i]` holds from `places[i]` to the next place."""
        places = places.astype(np.float64)
        return cls(places, np.append(0, np.cumsum(np.diff(places) * heights[: len(places) - 1])))

    @classmethod
    def of_pileup(cls, starts: NDArray, ends: NDArray, most: float = np.inf) -> "_Area":
        """The height is the number of intervals over a base, up to `most`."""
        places = np.concatenate((starts, ends))
        order = np.argsort(places, kind="stable")
        return cls.of_steps(places[order], np.minimum(np.cumsum(np.where(order < len(starts), 1, -1)), most))

    def between(self, starts: NDArray, ends: NDArray) -> NDArray[np.float64]:
        if not len(self.places):
            return np.zeros(len(starts))
        return np.interp(ends, self.places, self.sums) - np.interp(starts, self.places, self.sums)


class Mark(ABC):
    """One ChIP-seq file. Threads may share it, and it holds nothing open."""

    kind: Kind

    def mean(self, contig: str, starts: ArrayLike, ends: ArrayLike) -> NDArray[np.float32]:
        """The mean over each stretch, 0-based and half-open, in any order. A base with no data counts as 0.

        For peaks that is the share of bases inside one; for a BAM, the reads over a base.
        """
        first, last = np.asarray(starts, dtype=np.int64), np.asarray(ends, dtype=np.int64)
        sums = self._sums(contig, first, last) if len(first) and self.has_contig(contig) else np.zeros(len(first))
        return (sums / np.maximum(last - first, 1)).astype(np.float32)

    @property
    @abstractmethod
    def overall_mean(self) -> float:
        """The mean over all bases of the contigs that have any data; an estimate for an indexed BAM."""

    @abstractmethod
    def has_contig(self, contig: str) -> bool:
        """Whether the file knows this contig of the genome at all."""

    @abstractmethod
    def _sums(self, contig: str, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> NDArray[np.float64]: ...


class _LoadedMark(Mark):
    def __init__(self, kind: Kind, areas: dict[str, _Area], genome: Genome) -> None:
        self.kind, self._areas, self._lengths = kind, areas, genome.lengths

    @cached_property
    def overall_mean(self) -> float:
        sums = {contig: area.sums[-1] for contig, area in self._areas.items() if len(area.places)}
        return float(sum(sums.values()) / max(sum(self._lengths[contig] for contig in sums), 1))

    def has_contig(self, contig: str) -> bool:
        return contig in self._areas

    def _sums(self, contig: str, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> NDArray[np.float64]:
        return self._areas[contig].between(starts, ends)


class _IndexedMark(Mark):
    """Read a window at a time, and only where it is asked about."""

    def __init__(self, path: Path, lengths: Mapping[str, int], genome: Genome) -> None:
        self._path, self._lengths, self._names = path, lengths, shared_contigs(path, lengths, genome)

    def has_contig(self, contig: str) -> bool:
        return contig in self._names

    def _sums(self, contig: str, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> NDArray[np.float64]:
        name = self._names[contig]
        sums = np.zeros(len(starts))
        order = np.argsort(starts, kind="stable")
        edges = np.flatnonzero(np.diff(starts[order] // _WINDOW)) + 1
        for first, last in pairwise([0, *edges, len(order)]):
            rows = order[first:last]
            start, end = max(int(starts[rows[0]]), 0), min(int(ends[rows].max()), self._lengths[name])
            if start < end:
                sums[rows] = self._area(name, start, end).between(starts[rows], ends[rows])
        return sums

    @abstractmethod
    def _area(self, name: str, start: int, end: int) -> _Area: ...


class _BigWigMark(_IndexedMark):
    kind = "fold change"

    @cached_property
    def overall_mean(self) -> float:
        with open_bigwig(self._path) as file:
            bases = sum(length for name, length in self._lengths.items() if file.stats(name, type="coverage")[0])
            return float(file.header()["sumData"] / max(bases, 1))

    def _area(self, name: str, start: int, end: int) -> _Area:
        with open_bigwig(self._path) as file:
            values = np.asarray(file.values(name, start, end, numpy=True))
        if np.isinf(values).any():
            raise IdnascanError(f"{self._path} has infinite values in {name}:{start + 1}-{end}. Give finite ones.")
        values[np.isnan(values)] = 0
        changes = np.append(0, np.flatnonzero(values[1:] != values[:-1]) + 1)
        return _Area.of_steps(np.append(start + changes, end), values[changes])


class _BamMark(_IndexedMark):
    kind = "depth"

    @cached_property
    def overall_mean(self) -> float:
        with _open_bam(self._path) as file:
            counts = {row.contig: row.total for row in file.get_index_statistics() if row.mapped}
            sample = list(islice(file.fetch(), _SAMPLED_READS))
        _, starts, ends = _aligned_spans(sample)
        bases_per_read = (ends - starts).sum() / max(len(sample), 1)
        return float(bases_per_read * sum(counts.values()) / max(sum(self._lengths[name] for name in counts), 1))

    def _area(self, name: str, start: int, end: int) -> _Area:
        with _open_bam(self._path) as file:
            _, starts, ends = _aligned_spans(file.fetch(name, start, end))
        return _Area.of_pileup(starts, ends)


def read_mark(path: Path, genome: Genome) -> Mark:
    """Open narrowPeak, broadPeak or BED (peaks); bedGraph or bigWig (fold change); or BAM (depth)."""
    mark: Mark
    magic = b""
    if path.is_file():  # A pipe can be read only once, and so only as text.
        with open_bytes(path) as stream:
            magic = stream.read(4)
    if magic == b"CRAM":
        raise IdnascanError(f"{path} is a CRAM file. Turn it into a BAM with `samtools view -b`.")
    if magic == b"BAM\1":
        mark = _read_bam(path, genome)
    elif is_bigwig(path):
        with open_bigwig(path) as file:
            mark = _BigWigMark(path, file.chroms(), genome)
    else:
        mark = _read_text(path, genome)
    _log.info("%s: read as ChIP-seq %s.", path, mark.kind)
    return mark


def shared_contigs(path: Path, lengths: Mapping[str, int], genome: Genome) -> dict[str, str]:
    """The file's name for each contig of the genome that its header lists. Another assembly is refused."""
    names = {contig: name for name in lengths if (contig := genome.names.match(name))}
    if not names:
        raise no_shared_contig(path, next(iter(lengths), ""), genome)
    # The longest decides: chrM and small scaffolds differ between releases of one assembly.
    contig = max(names, key=genome.lengths.__getitem__)
    ours, theirs = genome.lengths[contig], lengths[names[contig]]
    if ours != theirs:
        clash = f"{path} gives {names[contig]} {theirs:,} bases, and the genome {ours:,}."
        if ours > theirs / 2:
            raise IdnascanError(f"{clash} Use files made on one assembly.")
        _log.warning("%s Taking the genome as the first part of that assembly.", clash)
    return names


def _read_text(path: Path, genome: Genome) -> Mark:
    from idnascan.io.spans import read_spans, refuse_overlaps
    from idnascan.io.table import open_table

    with open_table(path) as table:
        if any("fold_enrichment" in line for line in table.header):
            raise IdnascanError(f"{path} is MACS's 1-based table. Give the narrowPeak or broadPeak file beside it.")
        is_signal = _holds_signal(table)
        by_contig = read_spans(table, genome, 4 if is_signal else None)
    if not is_signal:
        areas = {contig: _Area.of_pileup(spans.starts, spans.ends, most=1) for contig, spans in by_contig.items()}
        return _LoadedMark("peaks", areas, genome)
    refuse_overlaps(path, by_contig)
    areas = {}
    for contig in list(by_contig):
        starts, ends, values = by_contig.pop(contig)
        gaps = np.flatnonzero(np.append(starts[1:] > ends[:-1], True))
        areas[contig] = _Area.of_steps(np.insert(starts, gaps + 1, ends[gaps]), np.insert(values, gaps + 1, 0))
    return _LoadedMark("fold change", areas, genome)


def _holds_signal(table: "Table") -> bool:
    """Four columns ending in a number are a bedGraph, unless the name says peaks and the rows stand apart."""
    from idnascan.io.table import MISSING, NUMBER

    rows = [row for row in table.first_rows if len(row) == 4 and row[3] not in MISSING]
    if table.width != 4 or sum(bool(re.fullmatch(f"{NUMBER}|-?inf", row[3])) for row in rows) <= len(rows) / 2:
        return False
    touching = sum(row[2] == following[1] for row, following in pairwise(rows))
    return touching > len(rows) / 4 or not _PEAK_NAME.search(table.path.name)


def _read_bam(path: Path, genome: Genome) -> Mark:
    with _open_bam(path) as file:
        lengths = dict(zip(file.references, file.lengths, strict=True))
        if file.has_index():
            return _BamMark(path, lengths, genome)
        names = shared_contigs(path, lengths, genome)
        _log.info("%s has no index, so all of it is read. `samtools index` makes regions quicker.", path)
        references, starts, ends = _aligned_spans(file.fetch(until_eof=True))
        order = np.argsort(references, kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(references, minlength=len(lengths)))[:-1])
        rows = {contig: groups[file.get_tid(name)] for contig, name in names.items()}
    areas = {contig: _Area.of_pileup(starts[own], ends[own]) for contig, own in rows.items()}
    return _LoadedMark("depth", areas, genome)


def _aligned_spans(reads: Iterable[Any]) -> NDArray:
    """Three rows: each read's reference number, start and end."""
    spans = (
        (read.reference_id, read.reference_start, read.reference_end or read.reference_start)
        for read in reads
        if not read.flag & _SKIPPED_READS
    )
    return np.fromiter(spans, dtype=np.dtype((np.int32, 3))).T


@contextmanager
def _open_bam(path: Path) -> Iterator[Any]:
    import pysam

    try:
        with quiet_htslib(), pysam.AlignmentFile(str(path.absolute()), "rb") as file:
            yield file
    except (OSError, ValueError) as error:
        raise IdnascanError(f"{path} cannot be read as aligned reads ({error}). Check it with samtools.") from error
