"""Where one methylome is low, and where two differ."""

import logging
from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from idnascan.core.bins import Bins
from idnascan.core.loci import Intervals
from idnascan.core.track import Track
from idnascan.core.walk import Reference, walk_sites
from idnascan.errors import IdnascanError
from idnascan.io.columns import Columns, place_columns
from idnascan.regions.inputs import CPG, Inputs
from idnascan.regions.runs import Levels, Rows, Totals, best_runs

_log = logging.getLogger(__name__)

MAX_LEVEL, MIN_DIFFERENCE, MIN_SITES = 0.5, 0.25, 4
UMR_CPGS = 30
"""As in MethylSeekR, a low region with this many CpGs is a UMR, and one with fewer an LMR."""

_LEAP = 2000  # No region crosses a longer stretch without a site.
_LOW_COST, _DIFFERENCE_COST = 0.6, 1.0  # The evidence that a region needs, in levels times weights.
_FULL_SCORE = 100  # The evidence at which BED's score reaches 1,000.
_HALF_READS = 3  # A call with this many reads weighs half as much as a certain level.

_ISLAND_LEVEL, _ISLAND_LEAP = 0.2, 250
_DOMAIN_BIN, _DOMAIN_LEAP, _SHORTEST_DOMAIN = 1000, 100_000, 50_000
_DOMAIN_COST, _MOST_FROM_A_BIN, _SITES_IN_A_FULL_BIN = 2.0, 0.2, 3
_DOMAIN_DROP, _DOMAIN_CEILINGS, _DOMAIN_FLOOR = 0.14, (0.6, 0.75), 0.1


def segment_inputs(
    inputs: Inputs,
    regions: Intervals,
    max_level: float = MAX_LEVEL,
    min_difference: float = MIN_DIFFERENCE,
    min_sites: int = MIN_SITES,
) -> Columns:
    """`low_regions` for one input, and `differing_regions` for two."""
    if len(inputs.names) > 2:
        raise IdnascanError(f"`segment` takes one input or two, not {len(inputs.names)}. Use `summarize` for more.")
    if not (0 < max_level < 1 and 0 < min_difference < 1):
        raise IdnascanError("A level, and a difference between levels, lie between 0 and 1.")
    wanted = None if regions.bases == regions.contigs.sizes.sum() else regions
    sites, values, rule = inputs.read(inputs.names[0], wanted)
    if len(inputs.names) == 1:
        if rule != CPG:
            raise IdnascanError(f"Hypomethylated regions are defined for CpGs. For {rule} sites, give two inputs.")
        table = low_regions(inputs.genome, sites, values, max_level, min_sites)
    else:
        others, other_values, _ = inputs.read(inputs.names[1], wanted)
        own, theirs = sites.shared_rows(others)
        if not own.any():
            raise IdnascanError(f"{' and '.join(inputs.names)} share no site. Give two inputs of the same regions.")
        if alone := len(sites) + len(others) - 2 * np.count_nonzero(own):
            _log.warning("Left out %s sites that only one input has.", f"{alone:,}")
        sites, sides = sites.select(own), (values.select(own), other_values.select(theirs))
        del others, values, other_values
        table = differing_regions(sites, dict(zip(inputs.names, sides, strict=True)), min_difference, min_sites)
    kinds = ", ".join(f"{count:,} {name}" for name, count in Counter(table["name"].tolist()).most_common())
    _log.info("Regions among %s sites: %s.", f"{len(sites):,}", kinds or "none")
    return table


def low_regions(
    genome: Reference, cpgs: Track, values: Levels, max_level: float = MAX_LEVEL, min_sites: int = MIN_SITES
) -> Columns:
    """UMRs, LMRs and PMDs, in order and apart: BED's six columns, then `level`, `cpgs` and `sites`."""
    loci, count = cpgs.loci, len(cpgs)
    weights = 1 / (1 + values.noise(_HALF_READS))
    island_gains = weights * (min(_ISLAND_LEVEL, max_level) - values.levels)
    in_island = best_runs(loci, island_gains, _LOW_COST, _ISLAND_LEAP).at_least(UMR_CPGS).mask(count)
    del island_gains
    in_domain = _in_domains(cpgs, values.levels, weights * ~in_island)
    gains = weights * (max_level - values.levels)
    # Inside a domain, only the unmethylated islands stand apart.
    gains[in_domain] = np.where(in_island[in_domain], _LOW_COST, -2 * _LOW_COST)
    low = best_runs(loci, gains, _LOW_COST, _LEAP).at_least(min_sites)
    gains[:] = -2
    gains[in_domain & ~low.mask(count)] = 2
    domains = best_runs(loci, gains, 1, _DOMAIN_LEAP).at_least(min_sites)
    del gains, weights

    order = np.argsort(np.append(low.firsts, domains.firsts))
    firsts, stops = (np.append(*both)[order] for both in zip(low, domains, strict=True))
    spans = _spans(cpgs, firsts, stops)
    in_sequence = _count_cpgs(genome, spans)
    names = np.where(order >= len(low.firsts), "PMD", np.where(in_sequence >= UMR_CPGS, "UMR", "LMR"))
    levels = Totals(values).means(firsts, stops)
    return _bed(spans, names, 1 - levels) | {"level": levels, "cpgs": in_sequence, "sites": stops - firsts}


def _in_domains(cpgs: Track, levels: NDArray, weights: NDArray) -> NDArray[np.bool_]:
    """Whether each site lies in a long stretch that is well below the sample's fully methylated ones.

    Bins vote, so that a cluster of CpGs counts no more than the sparse ones around it.
    """
    bins = Bins(cpgs.loci, _DOMAIN_BIN, Intervals.whole(cpgs.contigs))
    loci, totals = bins.rows.loci, bins.sums(weights)
    means = bins.sums(weights * levels) / np.maximum(totals, 1e-9)
    trust = np.minimum(totals / _SITES_IN_A_FULL_BIN, 1)
    broad = Totals(Levels(means, trust + 1e-6))
    starts = np.arange(0, len(loci), _SHORTEST_DOMAIN // _DOMAIN_BIN)
    top = np.quantile(broad.means(starts, np.append(starts[1:], len(loci))), 0.9)
    gains = trust * (np.clip(top - _DOMAIN_DROP, *_DOMAIN_CEILINGS) - means).clip(-_MOST_FROM_A_BIN, _MOST_FROM_A_BIN)
    runs = best_runs(loci, gains, _DOMAIN_COST, _DOMAIN_LEAP)
    is_long = loci[runs.stops - 1] - loci[runs.firsts] >= _SHORTEST_DOMAIN
    return np.repeat(runs.where(is_long & (broad.means(*runs) > _DOMAIN_FLOOR)).mask(len(loci)), bins.counts)


def _count_cpgs(genome: Reference, spans: Track) -> NDArray[np.int64]:
    """In the sequence, so that a region's class does not depend on how many of them have a call."""
    counts = np.zeros(len(spans), dtype=np.int64)
    for found in walk_sites(genome, Intervals(spans.contigs, spans.loci, spans.loci + spans.widths), CPG):
        np.add.at(counts, spans.find(found.loci), 1)
    return counts


def differing_regions(
    sites: Track, sides: Mapping[str, Levels], min_difference: float = MIN_DIFFERENCE, min_sites: int = MIN_SITES
) -> Columns:
    """Where two sets of levels at the same sites differ: BED's six columns, then `sites` and each side's level.

    The name is `over` or `under`, as the first side is. Rows are ranked by the sum of their weighted differences.
    """
    first, second = sides.values()
    weights = 1 / (1 + first.noise(_HALF_READS) + second.noise(_HALF_READS))
    differences = weights * (first.levels - second.levels)

    over = best_runs(sites.loci, differences - weights * min_difference, _DIFFERENCE_COST, _LEAP).at_least(min_sites)
    gains = -differences - weights * min_difference
    gains[over.mask(len(sites))] = -2 * _DIFFERENCE_COST  # No site lies in two regions.
    under = best_runs(sites.loci, gains, _DIFFERENCE_COST, _LEAP).at_least(min_sites)
    del gains, weights
    firsts, stops = (np.sort(np.append(*both)) for both in zip(over, under, strict=True))
    evidence = Totals(Levels(differences)).means(firsts, stops) * (stops - firsts)
    del differences
    table = _bed(_spans(sites, firsts, stops), np.where(evidence > 0, "over", "under"), np.abs(evidence) / _FULL_SCORE)
    table |= {"sites": stops - firsts} | {name: Totals(side).means(firsts, stops) for name, side in sides.items()}
    order = np.argsort(-np.abs(evidence), kind="stable")
    return {name: column[order] for name, column in table.items()}


def _spans(sites: Track, firsts: Rows, stops: Rows) -> Track:
    starts, lasts = sites.loci[firsts], sites.with_columns({}).select(stops - 1)
    return Track(sites.contigs, starts, lasts.loci + lasts.widths - starts)


def _bed(spans: Track, names: NDArray, shades: NDArray) -> Columns:
    scores = np.rint(1000 * shades.clip(0, 1)).astype(np.int64)
    places = place_columns(spans.contigs, spans.loci, spans.loci + spans.widths)
    return places | {"name": names, "score": scores, "strand": np.full(len(spans), ".")}
