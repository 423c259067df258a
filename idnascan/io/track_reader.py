"""The one reader of tracks: a bedGraph, a bigWig, or a table or frame whose header names its columns."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from idnascan.core.loci import Intervals
from idnascan.core.sites import SiteRule
from idnascan.core.track import SCORE, Track
from idnascan.core.walk import walk_sites
from idnascan.errors import IdnascanError, NoSitesError
from idnascan.io.cells import MISSING, heading_key, looks_numeric
from idnascan.io.contigs import ContigNames, Tally
from idnascan.io.genome import Genome
from idnascan.io.regions import place_rows
from idnascan.io.table import EmptyTableError, Source, Table, open_table, source_name

_log = logging.getLogger(__name__)

_CPG = SiteRule("CG")
_EITHER_BASE_OF_CPG = SiteRule("CG", 1)
_ONE_BASE_RULES = (_CPG, _EITHER_BASE_OF_CPG, SiteRule("CHG"), SiteRule("CHH"), SiteRule("C"), SiteRule("A"))
_SAMPLED_ROWS = 1000
_LEAST_FIT = 0.9
_CACHED_ROWS = 1 << 16


@dataclass(frozen=True, eq=False, kw_only=True)
class Prediction(Track):
    """Predicted levels at sites of one rule. `bin_size` is None unless the file's rows were bins."""

    rule: SiteRule
    bin_size: int | None


def value_columns(table: Table) -> dict[str, int]:
    """The columns of numbers beside a row's place, by name. A bedGraph's one is called `score`."""
    if table.places is None or table.names is None:
        return {(table.names or [SCORE])[-1] or SCORE: 4} if table.width == 4 else {}
    context, width = table.column("context"), table.places.end and table.column("width")
    # In idnascan's own tables every column after the context is a track, whatever its name.
    taken = {*table.places[:4], context, None if context and width and width > context else width}
    found: dict[str, int] = {}
    for column, name in enumerate(table.names, 1):
        cells = [cell for cell in table.cells(column) if cell not in MISSING]
        if column not in taken and name and 2 * sum(map(looks_numeric, cells)) >= len(cells):
            name = re.sub(r"^'(?=[-+=@])", "", name)  # As a name is written lest a spreadsheet run it.
            if name in found:
                raise IdnascanError(f"{table.path} has two columns called {name!r}. Rename or remove one.")
            found[name] = column
    # A header may name only a bedGraph's places.
    return found or ({SCORE: 4} if table.width == 4 and not table.names[3] else {})


def track_batches(source: Source, names: ContigNames) -> Iterator[Track]:
    """A track that is in the genome's order, a part at a time. It may be empty."""
    try:
        with open_table(source, names) as table:
            yield from _batches(table, names, _chosen(table, None), None)
    except EmptyTableError:
        return


def track_of(table: Table, genome: Genome, columns: dict[str, int], regions: Intervals | None = None) -> Track:
    """The rows that touch the regions, with NaN where a value is missing. They may be unsorted, but not overlap."""
    parts = list(_batches(table, genome.names, columns, regions))
    nothing = Track(genome.contigs, np.empty(0, np.int64), 1, {name: np.empty(0, np.float32) for name in columns})
    track = replace(Track.join(parts), contigs=genome.contigs) if parts else nothing
    parts.clear()
    if (track.loci[1:] < track.loci[:-1]).any():
        track = track.select(np.argsort(track.loci, kind="stable"))
    for row in islice(_overlapping_rows(track), 1):
        pair = track.select(slice(row, row + 2))
        first, second = (f"{start}-{end}" for start, end in zip(pair.starts, pair.ends, strict=True))
        raise IdnascanError(
            f"{table.path}: the rows {pair.contig_names()[0]} {first} and {second} overlap. "
            "Give a track with one value for each base."
        )
    return track


def _overlapping_rows(track: Track) -> Iterator[np.intp]:
    for first in range(0, len(track), _CACHED_ROWS):
        part = track.select(slice(first, first + _CACHED_ROWS + 1))
        yield from first + np.flatnonzero((part.loci + part.widths)[:-1] > part.loci[1:])


def read_prediction(
    source: Source,
    genome: Genome,
    regions: Intervals | None = None,
    rule: SiteRule | None = None,
    name: str | Sequence[str] | None = None,
) -> Prediction:
    """The column `name` of a predicted track, or its first, at each site in the regions, checked on the genome.

    Several names give several columns, and an empty list every one.
    Without `rule`, the kind of site is worked out from the bases under the rows. A bin gives its level to each site
    in it, and those are CpGs unless `rule` says otherwise.
    """
    path = source_name(source)
    with open_table(source, genome.names) as table:
        columns = _chosen(table, [name] if isinstance(name, str) else name or None)
        rows = track_of(table, genome, dict(list(columns.items())[: 1 if name is None else None]), regions)
    nothing = f"{path} has no predicted site{'' if regions is None else ' in the regions asked for'}. Scan them first."
    if not len(rows):
        raise NoSitesError(nothing)
    if rows.levels.min() < 0 or rows.levels.max() > 1:
        bad = rows.select(np.flatnonzero((rows.levels < 0) | (rows.levels > 1))[:1])
        raise IdnascanError(
            f"{path}: the row at {bad.contig_names()[0]} {bad.starts[0]} holds {bad.levels[0]:g}, but a predicted "
            "level runs from 0 to 1. Give a track from `idnascan predict`; `idnascan convert` makes one of percents."
        )
    sample = rows.select(slice(None, None, -(-len(rows) // _SAMPLED_ROWS)))
    width = int(np.quantile(sample.widths, 0.5, method="lower"))
    bin_size = int(np.max(sample.widths)) if width > _CPG.width else None
    rule = (rule or _CPG) if bin_size else _fitting_rule(path, genome, sample, width, rule)
    sites = _spread(genome, rows, rule) if np.max(rows.widths) > rule.width else rows
    if regions is not None and not (inside := regions.contains(sites.loci)).all():
        sites = sites.select(inside)
    if not len(sites):
        raise NoSitesError(nothing)
    if bin_size:
        _log.warning(
            "%s holds bins of %d bases, so each %s site takes its bin's level. For true figures per site, scan "
            "without --bin; for another kind of site, give --sites.", path, bin_size, rule,
        )  # fmt: skip
    _log.info("%s: predictions for %s %s sites.", path, f"{len(sites):,}", rule)
    return Prediction(
        genome.contigs, sites.loci, rule.width, sites.columns, sites.reverse, rule=rule, bin_size=bin_size
    )


def _chosen(table: Table, wanted: Sequence[str] | None) -> dict[str, int]:
    found = value_columns(table)
    if not found:
        raise IdnascanError(
            f"{table.path} has {table.width} columns, and is not a predicted track. Give a bedGraph, a bigWig, or a "
            "table whose header names chrom, start, end and its values. `idnascan convert` makes a track of calls."
        )
    if wanted is None:
        return found
    by_key = {heading_key(name): column for name, column in found.items()} | found
    for name in wanted:
        if name not in by_key and heading_key(name) not in by_key:
            raise IdnascanError(f"{table.path} has no column called {name!r}. It has {', '.join(found)}.")
    return {name: by_key.get(name) or by_key[heading_key(name)] for name in wanted}


def _batches(table: Table, names: ContigNames, columns: dict[str, int], regions: Intervals | None) -> Iterator[Track]:
    strand, context = table.column("strand"), table.column("context")
    # Rows that stand for both strands have a dot, and bins have one for their context too.
    strand = strand if strand and {"+", "-"} & {*table.cells(strand)} else None
    labels = {column: str for column in (strand, context) if column}
    tally = Tally(table.path, names)
    kinds = dict.fromkeys(columns.values(), float) | labels
    for starts, ends, cells in place_rows(table, names, tally, kinds, labels, regions):
        values = {name: cells[column] for name, column in columns.items()}
        for column in values.values():
            cells.refuse(np.isinf(column), lambda _: "the value is infinite")
        widths = (ends - starts).astype(np.uint32)
        track = Track(
            names.contigs, starts, int(widths[0]) if (widths == widths[0]).all() else widths, values,
            cells.strands(strand) < 0 if strand else None,
            cells[context].map(str.encode, np.bytes_) if context else None,
        )  # fmt: skip
        if (missing := np.logical_and.reduce([np.isnan(column) for column in values.values()])).any():
            tally.dropped["with no value"] += int(missing.sum())
            track = track.select(~missing)
        yield track
    tally.report()


def _fitting_rule(path: str, genome: Genome, sample: Track, width: int, given: SiteRule | None) -> SiteRule:
    rules = (given,) if given else _ONE_BASE_RULES if width == 1 else (_CPG,)
    flank = max(len(rule.motif) for rule in rules)
    places = zip(sample.contig_names(), sample.starts.tolist(), strict=True)
    codes = np.concatenate([genome.fetch(contig, start - flank, start + flank + 1) for contig, start in places])
    centres = np.arange(flank, len(codes), 2 * flank + 1)
    fits = {rule: float(np.isin(centres, rule.find(codes).positions).mean()) for rule in rules}
    found = next((rule for rule, fit in fits.items() if fit >= _LEAST_FIT), None)
    if found is None:
        raise IdnascanError(
            f"{path} does not fit {genome.name}: only {fits[rules[0]]:.0%} of its rows start on a {rules[0]} site. "
            "Give the genome that was scanned and a track with 0-based starts, and check --sites."
        )
    if found == _EITHER_BASE_OF_CPG != given:
        raise IdnascanError(
            f"{path} has rows on the G of CpGs, but a track gives each CpG one row that starts at its C. "
            "`idnascan convert` pools the strands into such a track."
        )
    return found


def _spread(genome: Genome, rows: Track, rule: SiteRule) -> Track:
    """Each of the genome's sites that lies in a row, with that row's level."""
    parts = []
    for sites in walk_sites(genome, Intervals(genome.contigs, rows.loci, rows.loci + rows.widths), rule):
        found = rows.find(sites.loci)
        parts.append(sites.with_columns({name: column[found] for name, column in rows.columns.items()}))
    return Track.join(parts)
