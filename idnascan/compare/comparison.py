"""A predicted track against measured calls and ChIP-seq marks."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from idnascan import __version__
from idnascan.compare.composition import SHORE_BASES, Composition, describe_sites
from idnascan.compare.figures import Matched, agreement, bin_sites, measure_agreement, measure_mark
from idnascan.core.footprint import Footprint
from idnascan.core.loci import Intervals, Loci, Region
from idnascan.core.sites import SiteRule
from idnascan.core.track import Track
from idnascan.errors import IdnascanError
from idnascan.io.calls import CallOptions, Calls, read_calls
from idnascan.io.chip import Kind, Mark, read_mark
from idnascan.io.columns import Columns
from idnascan.io.genes import Gene, Genes, read_genes
from idnascan.io.genome import Genome, GenomeSource
from idnascan.io.regions import read_bed, select_regions
from idnascan.io.table import Source, open_table, source_name
from idnascan.io.track_reader import read_prediction, track_of, value_columns
from idnascan.io.tracks.record import origin_of
from idnascan.regions.runs import Levels
from idnascan.regions.segments import differing_regions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_log = logging.getLogger(__name__)

REPORT_VERSION = 1
UNKNOWN = "unknown"
LARGEST_BIN = 1_000_000_000
LONGEST_VIEW = 500_000
"""Past this many bases, single sites can no longer be made out."""
_VIEW_STEPS = 1500
_MOST_READS = np.iinfo(np.uint16).max
_RECOGNISE = CallOptions()


@dataclass(frozen=True)
class RegionView:
    """All that is known along one short region. `marks` holds each one's kind and its mean between the `edges`."""

    region: Region
    predicted: Track
    measured: Calls | None
    edges: NDArray[np.int64]
    marks: dict[str, tuple[Kind, NDArray[np.float32]]]
    genes: list[Gene] | None
    is_imputed: bool = False
    interval: Track | None = None
    """The `lower` and `upper` limits of an imputed track, if its table has them."""


@dataclass(frozen=True)
class Comparison:
    """`report` is what `compare --json` writes. `sites` and `bins` are the pairs behind it; None without calls."""

    report: dict[str, Any]
    sites: Matched | None
    bins: Matched | None
    view: RegionView | None

    def plot(self, path: Path | str | None = None) -> "Figure":
        """The figure of `compare --plot`. With a `path`, it is also saved."""
        from idnascan.plots.comparison import plot_comparison
        from idnascan.plots.style import save_figure

        figure = plot_comparison(self)
        if path is not None:
            save_figure(figure, Path(path))
        return figure

    def disagreements(self) -> Columns:
        """The regions where the prediction is `over` or `under` the calls, as `segment` finds and ranks them."""
        if self.sites is None:
            raise IdnascanError("Only a comparison with --wgbs has regions that disagree.")
        measured = Levels(self.sites.measured, self.sites.columns.get("coverage"))
        return differing_regions(self.sites, {"predicted": Levels(self.sites.predicted), "measured": measured})


def compare_track(
    track: Source,
    genome: GenomeSource,
    wgbs: Source | None = None,
    chip: Mapping[str, Source] | None = None,
    *,
    column: str | None = None,
    regions: Sequence[str] | str = (),
    bed: Source | None = None,
    genes: Source | None = None,
    islands: Source | None = None,
    min_coverage: int = 5,
    bin_size: int = 100,
    rule: SiteRule | None = None,
    options: CallOptions = _RECOGNISE,
) -> Comparison:
    """Set a track from `predict` against calls (`wgbs`), named ChIP-seq marks (`chip`), or both.

    `column` picks one of a table's several tracks. `regions` (1-based texts) and `bed` limit the comparison. `islands`
    replaces the islands found in the sequence. `min_coverage` applies after the strands of a CpG are pooled. `rule` is
    the kind of site, which is otherwise worked out from the track; `options` says how to read the calls.
    """
    if wgbs is None and not chip:
        raise IdnascanError("There is nothing to compare the track with. Give --wgbs, --chip or both.")
    if not 1 <= bin_size <= LARGEST_BIN:
        raise IdnascanError(f"A bin is from 1 to {LARGEST_BIN:,} bases wide, not {bin_size:,}.")
    regions = [regions] if isinstance(regions, str) else list(regions)
    with Genome(genome, options.aliases) as reference:
        wanted = select_regions(reference, regions, bed) if regions or bed is not None else None
        # The small files first, so that a slip in one of them does not cost a pass over the large ones.
        annotation = None if genes is None else read_genes(genes, reference)
        own_islands = None if islands is None else read_bed(islands, reference)
        marks = {name: read_mark(source, reference) for name, source in (chip or {}).items()}
        origin = origin_of(track)
        imputed_from, footprint = origin.get("imputed_from"), Footprint.from_fields(origin.get("trained_on"))
        # An imputed track has seen calls at its sites, and nothing here can tell whether these share their reads.
        trained_on = footprint.on(reference) if footprint.is_known_on(reference) and not imputed_from else None
        prediction = read_prediction(track, reference, wanted, rule, column)
        rule, track_bin = prediction.rule, prediction.bin_size
        if track_bin and bin_size % track_bin:
            _log.warning("Bins of %d bases cut across those of %s. Use --bin %d.", bin_size, _name(track), track_bin)
        calls = None if wgbs is None else read_calls(wgbs, reference, regions=wanted, rule=rule, options=options)
        raw, calls = calls if imputed_from else None, None if calls is None else calls.with_coverage(min_coverage)
        view = _view(wanted, prediction, raw or calls, marks, annotation)
        if view and imputed_from:
            view = replace(view, is_imputed=True, interval=_interval(track, reference, wanted))
        del raw
        settings = {
            "track": _name(track), "column": column, "imputed_from": imputed_from, "genome": reference.name,
            "wgbs": _name(wgbs), "wgbs_format": None if calls is None else calls.format_name,
            "chip": {name: _name(source) for name, source in (chip or {}).items()},
            "regions": regions, "bed": _name(bed), "genes": _name(genes), "islands": _name(islands),
            "site_rule": str(rule), "track_bin": track_bin,
            "min_coverage": min_coverage if calls is not None and calls.has_coverage else None, "bin": bin_size,
        }  # fmt: skip
        sites = None if calls is None else _match(prediction, calls, settings)
        counts = _counts(prediction, calls, sites)
        predicted = prediction.with_columns({"predicted": prediction.levels}) if marks else None
        del prediction, calls  # Room for what follows.
        if sites is not None:
            _classify(sites, reference, rule, own_islands, annotation, trained_on)

    bins = None if sites is None else bin_sites(sites, bin_size)
    under_marks = {}
    if predicted is not None:
        track_bins = bin_sites(predicted, bin_size)
        under_marks = {name: measure_mark(mark, predicted, track_bins, sites, bins) for name, mark in marks.items()}
        del predicted, track_bins
    report: dict[str, Any] = {
        "format_version": REPORT_VERSION, "idnascan_version": __version__, "settings": settings, "counts": counts,
        "sites": None, "bins": None, "held_out": None, "chip": under_marks,
    }  # fmt: skip
    if sites is not None and bins is not None:
        pairs = {"sites": sites, "bins": bins}
        report |= {unit: measure_agreement(rows) for unit, rows in pairs.items()}
        held_out = {unit: _held_out(rows, report[unit]) for unit, rows in pairs.items() if trained_on is not None}
        report["held_out"] = held_out or UNKNOWN
    return Comparison(report, sites, bins, view)


def _name(source: Source | None) -> str | None:
    return None if source is None else source_name(source)


def _match(prediction: Track, calls: Calls, settings: dict[str, Any]) -> Matched:
    if not len(calls):
        least = settings["min_coverage"]
        raise IdnascanError(f"{calls.source}: no site here has {least} reads or more. Lower --min-coverage.")
    predicted, measured = prediction.shared_rows(calls)
    if not measured.any():
        raise IdnascanError(
            f"None of the {len(calls):,} usable {calls.rule} sites of {calls.source} is in {settings['track']}. "
            "Scan the regions that the calls cover, or lower --min-coverage."
        )
    rows = slice(None) if measured.all() else measured
    columns = {} if calls.coverage is None else {"coverage": calls.coverage[rows].clip(0, _MOST_READS).astype("u2")}
    columns = {"predicted": prediction.levels[predicted], "measured": calls.levels[rows], **columns}
    reverse = None if calls.reverse is None else calls.reverse[rows]
    return Matched(calls.contigs, calls.loci[rows], calls.rule.width, columns, reverse)


def _counts(prediction: Track, calls: Calls | None, sites: Matched | None) -> dict[str, Any]:
    if calls is None or sites is None:
        return {"predicted": len(prediction), "measured": None, "matched": None, "dropped": None}
    sides = {
        "predicted": {"with no usable call": len(prediction) - len(sites)},
        "measured": calls.dropped | {"with no prediction": len(calls) - len(sites)},
    }
    dropped = {side: {reason: int(n) for reason, n in reasons.items() if n} for side, reasons in sides.items()}
    return {"predicted": len(prediction), "measured": len(calls), "matched": len(sites), "dropped": dropped}


def _classify(
    sites: Matched,
    genome: Genome,
    rule: SiteRule,
    islands: Intervals | None,
    genes: Genes | None,
    trained_on: Intervals | None,
) -> None:
    """Add the columns that come from where the sites lie."""
    wanted: dict[str, Any] = {"baseline": Composition.baseline} if rule.paired else {}
    if islands is None:
        wanted["island"] = Composition.island_classes
    else:
        sites.columns["island"] = _nested_classes(sites.loci, islands, islands.widen(SHORE_BASES, SHORE_BASES))
    sites.columns.update(describe_sites(genome, sites.loci, **wanted))
    if genes is not None:
        sites.columns["gene"] = _nested_classes(sites.loci, genes.promoters().merged(), genes.merged())
    if trained_on is not None:
        sites.columns["held_out"] = ~trained_on.contains(sites.loci)


def _nested_classes(loci: Loci, first: Intervals, second: Intervals) -> NDArray[np.uint8]:
    """0 inside the first, else 1 inside the second, else 2."""
    return (np.uint8(2) - second.contains(loci)) * ~first.contains(loci)


def _held_out(pairs: Matched, overall: dict[str, Any]) -> dict[str, Any]:
    if (rows := pairs.columns["held_out"]).all():
        return {name: value for name, value in overall.items() if not name.startswith("by_")}
    return agreement(pairs, rows)


def _view(
    regions: Intervals | None, prediction: Track, calls: Calls | None, marks: Mapping[str, Mark], genes: Genes | None
) -> RegionView | None:
    """None unless the inputs were read for a single region of at most `LONGEST_VIEW` bases."""
    if regions is None or len(regions) != 1 or regions.bases > LONGEST_VIEW:
        return None
    [region] = regions
    edges = np.unique(np.linspace(region.start, region.end, _VIEW_STEPS + 1).round().astype(np.int64))
    heights = {name: (mark.kind, mark.mean(region.contig, edges[:-1], edges[1:])) for name, mark in marks.items()}
    return RegionView(region, prediction, calls, edges, heights, None if genes is None else genes.overlapping(region))


def _interval(track: Source, genome: Genome, regions: Intervals | None) -> Track | None:
    with open_table(track, genome.names) as table:
        limits = {name: column for name, column in value_columns(table).items() if name in ("lower", "upper")}
        return track_of(table, genome, limits, regions) if len(limits) == 2 else None
