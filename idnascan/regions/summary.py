"""The mean level in each of many regions, and the mean profile across them."""

import logging
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from idnascan.core.loci import Loci
from idnascan.core.track import Track
from idnascan.errors import IdnascanError, NoSitesError
from idnascan.io.columns import Columns, place_columns
from idnascan.io.genes import PROMOTER_BASES, read_genes
from idnascan.io.genome import Genome
from idnascan.io.regions import Features, read_features
from idnascan.io.table import Source, source_name
from idnascan.regions.inputs import Inputs
from idnascan.regions.runs import Levels, Totals

_log = logging.getLogger(__name__)

FLANK = 2000
_LONGEST_FLANK = 10_000_000
_FLANK_STEPS, _BODY_STEPS = 20, 40
_MARGIN = 50_000  # Enough sites to check an input on the genome, however small the regions.
_REGIONS_AT_ONCE = 1 << 12


class Profile(NamedTuple):
    """Each input's mean level at steps along the regions, from 5' to 3'."""

    around: str
    flank: int
    regions: int
    offsets: NDArray[np.float64]
    """The middle of each step, in bases from the anchor. A body is scaled to run from 0 to twice the flank."""
    levels: Columns


class Summary(NamedTuple):
    table: Columns
    profile: Profile | None


class Targets(NamedTuple):
    """The regions that get a row each; and those that a profile follows, with its usual anchor."""

    rows: Features
    anchors: Features
    around: str


def read_targets(
    genome: Genome, bed: Source | None, genes: Source | None, part: str = "promoter", upstream: int = PROMOTER_BASES
) -> Targets:
    """The rows of a BED file, or the `promoter` or the `body` of each gene."""
    if (bed is None) == (genes is None):
        raise IdnascanError("Give the regions with either --regions or --genes.")
    if part not in ("promoter", "body") or upstream < 1:
        raise IdnascanError("A gene's part is its body, or its promoter of at least one base.")
    if genes is not None:
        bodies = read_genes(genes, genome)
        if part == "body":
            return Targets(bodies, bodies, "body")
        return Targets(bodies.promoters(upstream), bodies, "start")
    if not len(rows := read_features(bed, genome)):
        raise IdnascanError(f"{source_name(bed)} holds no regions to summarize.")
    return Targets(rows, rows, "centre")


def summarize_regions(inputs: Inputs, targets: Targets, around: str | None = None, flank: int = FLANK) -> Summary:
    """Each input's level and count of sites in each region. With `around` (start, centre or body), also a profile."""
    rows, anchors, _ = targets
    around = "centre" if around == "center" else around
    if around not in (None, "start", "centre", "body"):
        raise IdnascanError(f"A profile lies around the regions' start, centre or body, not {around!r}.")
    if not _FLANK_STEPS <= flank <= _LONGEST_FLANK:
        raise IdnascanError(f"A profile's flank is from {_FLANK_STEPS} to {_LONGEST_FLANK:,} bases, not {flank:,}.")
    table = place_columns(rows.contigs, rows.starts, rows.ends) | {"name": np.where(rows.names == "", ".", rows.names)}
    profiles = {}
    # For a few regions an index may spare most of a file. For many, sifting its rows costs more than keeping them.
    near = (rows.merged() | anchors.merged()).widen(flank + _MARGIN, flank + _MARGIN)
    wanted = near if near.bases < rows.contigs.sizes.sum() / 4 else None
    for name in inputs.names:
        try:
            sites, values, _ = inputs.read(name, wanted)
        except NoSitesError as error:
            if wanted is None:
                raise
            _log.warning("%s", error)
            sites, values = Track(rows.contigs, np.empty(0, np.int64), 1), Levels(np.empty(0))
        totals = Totals(values)
        del values
        firsts, stops = np.searchsorted(sites.loci, rows.starts), np.searchsorted(sites.loci, rows.ends)
        table |= {name: totals.means(firsts, stops), f"{name}_sites": stops - firsts}
        if around:
            profiles[name] = _mean_profile(sites.loci, totals, anchors, around, flank)
        del sites, totals
    if len(inputs.names) == 2:
        table["difference"] = table[inputs.names[0]] - table[inputs.names[1]]
    if around is None:
        return Summary(table, None)
    steps = len(profiles[inputs.names[0]])
    offsets = (np.arange(steps) + 0.5 - _FLANK_STEPS) * flank / _FLANK_STEPS
    return Summary(table, Profile(around, flank, len(anchors), offsets, profiles))


def _mean_profile(loci: Loci, totals: Totals, regions: Features, around: str, flank: int) -> NDArray[np.float64]:
    """At each step, the mean over the regions that have a site there. So each region counts once, as in deepTools."""
    outward = np.linspace(0, flank, _FLANK_STEPS + 1).round().astype(np.int64)
    shares = np.arange(_BODY_STEPS if around == "body" else 0)
    sums, counts = np.zeros((2, 2 * _FLANK_STEPS + len(shares)))
    order = np.argsort(regions.starts)  # Neighbours search the same part of memory.
    for part in np.split(order, range(_REGIONS_AT_ONCE, len(order), _REGIONS_AT_ONCE)):
        starts, ends, reverse = (column[part, None] for column in (regions.starts, regions.ends, regions.reverse))
        widths = ends - starts
        first = widths // 2 if around == "centre" else 0 * widths
        last = widths if around == "body" else first
        offsets = np.hstack((first - outward[:0:-1], widths * shares // _BODY_STEPS, last + outward))
        edges = np.searchsorted(loci, np.where(reverse, ends - offsets, starts + offsets))
        means = totals.means(np.minimum(edges[:, :-1], edges[:, 1:]), np.maximum(edges[:, :-1], edges[:, 1:]))
        sums += np.nansum(means, axis=0)
        counts += (~np.isnan(means)).sum(axis=0)
    return sums / np.where(counts, counts, np.nan)
