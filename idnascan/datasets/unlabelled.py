"""A genome's sites without labels, for masked pretraining and distillation."""

from pathlib import Path

import numpy as np

from idnascan.datasets.examples import VALIDATION, Examples, SiteTable
from idnascan.datasets.layout import lay_out, whole_windows
from idnascan.datasets.loci import find_sites
from idnascan.datasets.splits import BLOCKS_PER_ROUND, clear_of_gaps, gap_width, split_sites
from idnascan.errors import IdnascanError
from idnascan.io.genome import Genome
from idnascan.io.regions import Region, merge_regions, select_regions
from idnascan.models.card import Task
from idnascan.sites import SiteRule

STRETCH = 1 << 16


def sample_genome(
    genome_path: Path,
    rule: SiteRule,
    window: int,
    flank: int,
    max_sites: int,
    seed: int,
    regions: list[Region] | None = None,
) -> Examples:
    """Up to `max_sites` sites of randomly drawn stretches, in a training and a validation split, all at level 0.

    Sites come in whole stretches so that neighbours share their context. `regions` limits where they are drawn.
    """
    with Genome(genome_path) as genome:
        allowed = select_regions(genome, (), None) if regions is None else merge_regions(regions, genome)
        stretches = [
            Region(contig, first, min(first + STRETCH, end))
            for contig, start, end in allowed
            for first in range(start, end, STRETCH)
        ]
        drawn, room = [], max_sites
        for index in np.random.default_rng(seed).permutation(len(stretches)).tolist():
            loci, reverse = find_sites([stretches[index]], genome, rule)
            usable = np.flatnonzero(whole_windows(loci, genome, window, rule.width))[:room]
            drawn.append((loci[usable], reverse[usable]))
            if not (room := room - len(usable)):
                break
        if max_sites - room < BLOCKS_PER_ROUND:
            raise IdnascanError(f"{genome_path} gave only {max_sites - room} {rule} sites. Give more sequence.")
        loci, reverse = map(np.concatenate, zip(*drawn, strict=True))
        order = np.argsort(loci)
        loci, reverse = loci[order], reverse[order]

        gap = gap_width(flank, rule.width)
        parts = split_sites(loci, genome, {VALIDATION: None}, gap, seed).parts
        clear = clear_of_gaps(loci, parts, gap)
        if (parts[clear] == VALIDATION).all():
            raise IdnascanError(f"{genome_path} is too short for gaps of {gap:,} bases. Give more sequence.")
        codes, positions, _ = lay_out(loci[clear], genome, flank, rule.width)

    count = len(positions)
    sites = SiteTable(
        positions=positions,
        reverse=reverse[clear],
        levels=np.zeros(count, dtype=np.float32),
        weights=np.ones(count, dtype=np.float32),
        splits=parts[clear],
        tasks=np.zeros(count, dtype=np.uint8),
        signal=np.empty((count, 0), dtype=np.float32),
        extra_targets=np.empty((count, 0), dtype=np.float16),
    )
    task = Task("unlabelled", str(rule))
    return Examples(codes, sites, [task], window, flank, from_genome=True, sources=[Path(genome_path).name])
