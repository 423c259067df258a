"""Train the network behind `idnascan impute`: fit_imputer.py DATA HG38 [OUT]

DATA holds human/ and arabidopsis/, as for bin/build-datasets. Each lesson is a shallow sample and a truth: real reads
against other reads of that sample, or simulated reads of real and invented methylomes. No test region is read.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import torch
from safetensors.torch import save_file
from scipy.special import expit

from idnascan.core.loci import Intervals, positions_of
from idnascan.core.sites import SiteRule
from idnascan.imputation.expectation import FLANKS, SCORE_PREFIX, Expectation, Terms
from idnascan.imputation.imputer import gather_sites, with_scores
from idnascan.imputation.neighbours import places_of
from idnascan.imputation.network import SAMPLE_FEATURES, SITE_FEATURES, WEIGHTS, ImputingNetwork, misfit, shapes
from idnascan.imputation.sample import LEVEL, READS, Evidence, draw_gaps
from idnascan.io.calls import read_calls
from idnascan.io.genome import Genome
from idnascan.io.regions import select_regions
from idnascan.scan.genome import Scanner

CPG = SiteRule("CG")
LESSON_SITES, LESSON_ROWS, TRUE_READS = 70_000, 14_000, 60
EPOCHS, BATCH = 8, 1024
random = np.random.default_rng(0)


def on_sites(sites, calls):
    """Methylated and total reads at every site. Calls with no coverage count as deep."""
    rows = calls.find(sites.loci)
    reads = (rows >= 0) * (TRUE_READS if calls.coverage is None else calls.coverage[rows])
    return np.rint(calls.levels[rows] * reads).astype(int), reads


def between(low, high):
    return np.exp(random.uniform(np.log(low), np.log(high)))


def thin(counts, depth):
    """Some of each site's reads, and the rest."""
    share = min(depth / counts[1][counts[1] > 0].mean(), 0.7)
    methylated, unmethylated = random.binomial(counts[0], share), random.binomial(counts[1] - counts[0], share)
    return (methylated, methylated + unmethylated), (counts[0] - methylated, counts[1] - methylated - unmethylated)


def sequence(sites, levels, depth, length, agreement):
    """Counts from reads of this length. At a share `agreement` of its sites, a read is high or low together."""
    places, methylated, reads = places_of(sites.loci), np.zeros(len(sites), int), np.zeros(len(sites), int)
    evenness = between(3, 100)
    for strand in (
        [np.arange(len(sites))] if sites.reverse is None else map(np.flatnonzero, (sites.reverse, ~sites.reverse))
    ):
        own = np.cumsum(np.diff(places[strand], prepend=0).clip(max=length + 1))
        starts = random.integers(-length, own[-1], int(depth * own[-1] / length))
        firsts = np.searchsorted(own, starts)
        sizes = np.searchsorted(own, starts + length) - firsts
        owners = np.repeat(np.arange(len(starts)), sizes)
        rows = np.arange(len(owners)) + (firsts - np.cumsum(sizes) + sizes)[owners]
        moods = random.random(1 << 20)[(owners * 1009 + (own[rows] - starts[owners]) // 250) % (1 << 20)]
        draws = np.where(random.random(len(rows)) < agreement, moods, random.random(len(rows)))
        seen = random.random(len(rows)) > 1 / evenness
        methylated += np.bincount(strand[rows[seen]], (draws < levels[strand[rows]])[seen], len(sites)).astype(int)
        reads += np.bincount(strand[rows[seen]], minlength=len(sites))
    return methylated, reads


def simulate(sites, levels):
    """A library of a methylome that is NaN where unknown, and its truth."""
    known, levels = ~np.isnan(levels), np.nan_to_num(levels)
    depth = between(0.3, 4) if random.random() < 0.65 else between(4, 35)
    length = int(random.choice([1, between(40, 300), between(2000, 10_000)], p=[0.3, 0.55, 0.15]))
    if length == 1:
        reads = random.poisson(depth, len(sites))
        counts = random.binomial(reads, levels), reads
    else:
        counts = sequence(sites, levels, depth, length, random.uniform(0.3, 0.9))
    seen = known & (stretches(sites, between(200, 3000), between(0.05, 0.4)) if random.random() < 0.1 else True)
    return (counts[0] * seen, counts[1] * seen), (random.binomial(TRUE_READS, levels) * known, TRUE_READS * known)


def runs(sites, length):
    """A number for each site's stretch, for stretches of about this length."""
    return np.cumsum(random.random(len(sites)) > np.exp(-np.diff(places_of(sites.loci), prepend=0) / length))


def stretches(sites, length, share):
    return (random.random(len(sites) + 1) < share)[runs(sites, length)]


def noise(sites, length):
    return sum(random.normal(size=len(sites) + 1)[runs(sites, length)] for _ in range(3)) / np.sqrt(3)


def plant(sites, levels):
    """With some short regions that sequence cannot foresee."""
    flipped = stretches(sites, between(300, 1200), between(0.001, 0.015))
    return np.where(flipped & ~np.isnan(levels), np.where(noise(sites, 5000) > -0.5, 0.05, 0.9), levels)


def invent(sites, low):
    """A methylome that is low at these sites, with variation of random size at every scale."""
    flanks = random.normal(size=(2, 4))[[0, 1], sites.columns[FLANKS][:, None] >> np.array([2, 6]) & 3].sum(1)
    wander = sum(between(0.1, 0.8) * noise(sites, length) for length in (1, between(20, 100), between(200, 2000)))
    high = random.uniform(0.5, 3.2) + between(0.05, 1.2) * noise(sites, 300_000) + between(0.03, 0.4) * flanks
    dips = stretches(sites, between(10, 300), between(0.005, 0.05)) * random.uniform(1, 3)
    return expit(np.where(low, random.uniform(-4.5, -2), high - dips) + wander)


def lesson(sites, counts, truth):
    """Features, own calls and true calls of some sites."""
    first = random.integers(max(len(sites) - LESSON_SITES, 0) + 1)
    part = slice(first, first + LESSON_SITES)
    sites, (methylated, reads), (true_methylated, true_reads) = (
        sites.select(part),
        *(np.array(c)[:, part] for c in (counts, truth)),
    )
    calls = np.float32(
        [methylated / reads.clip(1), reads, true_methylated / true_reads.clip(1), true_reads.clip(max=100)]
    )
    scores = [name for name in sites.columns if name.startswith(SCORE_PREFIX)]
    unused = scores[random.choice([0, 1, len(scores)], p=[0.2, 0.4, 0.4]) :]
    columns = {name: column for name, column in sites.columns.items() if name not in unused}
    sites = sites.with_columns(columns | {LEVEL: calls[0], READS: calls[1]})
    covered = np.sort(random.permutation(np.flatnonzero(reads))[:25_000])
    evidence = Evidence(sites, Expectation.fit(Terms.of(sites).select(covered), *calls[:2, covered]))
    rows = np.sort(random.permutation(np.flatnonzero(true_reads))[:LESSON_ROWS])
    gaps = draw_gaps(len(rows), random)
    calls[:2, rows] *= gaps == 0
    features = evidence.features(rows, evidence.describe(), gaps)
    # Blurred, or with so few kinds of sample the network would know each by its description.
    features[:, SITE_FEATURES + 3 : SITE_FEATURES + SAMPLE_FEATURES] += 0.04 * torch.randn(len(rows), 6)
    return torch.column_stack((features, torch.from_numpy(calls[:, rows].T)))


def human_lessons(data, genome):
    scanner = Scanner(genome, "human-cpg", tracks=["all"])
    allowed, test = (select_regions(genome, (), data / f"{name}.bed") for name in ("labelled", "test"))

    def sites_of(wanted):
        sites = with_scores(gather_sites(genome, wanted, CPG), scanner.scan_whole(wanted))
        return sites.select(allowed.contains(sites.loci) & ~test.contains(sites.loci))

    def counts(sites, name, **options):
        calls = read_calls(
            data / "calls" / name, genome, regions=Intervals.spanning(genome.contigs, sites.loci, 10**6), **options
        )
        if not options:
            return on_sites(sites, calls)
        return [
            on_sites(sites, replace(own := calls.select(calls.reverse == side), loci=own.loci - side))
            for side in (0, 1)
        ]

    sites = sites_of(select_regions(genome, ["chr22:23,300,000-28,000,000"], None))
    imr90 = counts(sites, "IMR90.cov.gz")
    for _ in range(16):
        yield lesson(sites, *thin(imr90, between(0.4, 2)))
        yield lesson(sites, *thin(imr90, between(1, 12)))
        yield lesson(
            sites, *simulate(sites, plant(sites, np.where(imr90[1] >= 8, (imr90[0] + 0.2) / (imr90[1] + 0.4), np.nan)))
        )

    sites = sites_of(select_regions(genome, ["chr22:38,300,000-47,000,000"], None))
    libraries = [np.array(counts(sites, f"ESC_nascent_{hours}h.cov.gz")) for hours in (1, 4, 16)]
    for _ in range(12):
        yield lesson(sites, libraries[1], libraries[0] + libraries[2])
    for _ in range(6):
        yield lesson(sites, libraries[0] + libraries[2], libraries[1])
        yield lesson(sites, *thin(libraries[2], between(0.5, 2)))
        yield lesson(sites, *thin(sum(libraries), between(0.5, 4)))
    region_sets = [select_regions(genome, (), path) for path in sorted((data / "hypomethylated").iterdir())]
    for index in range(42):
        yield lesson(sites, *simulate(sites, plant(sites, invent(sites, region_sets[index % 3].contains(sites.loci)))))

    sites = sites_of(select_regions(genome, ["chr1:2,200,000-3,900,000"], None))
    for name in ("ENCSR156JXJ.bedMethyl.gz", "ENCSR750CPN.gembs.txt.gz"):
        plus, minus = counts(sites, name, by_strand=True)
        for _ in range(2):
            yield from (lesson(sites, plus, minus), lesson(sites, minus, plus))
    sites = sites_of(select_regions(genome, ["chr1:2,200,000-10,000,000"], None))
    ziller = counts(sites, "ziller2013.bedGraph.gz")
    for _ in range(8):
        yield lesson(sites, *simulate(sites, plant(sites, np.where(ziller[1], ziller[0] / TRUE_READS, np.nan))))

    atlas = pl.read_csv(
        data / "calls" / "atlas.tsv.gz", separator="\t", null_values=["NA", ""], infer_schema_length=None
    )
    atlas = atlas.filter(pl.col("chrom").is_in(["chr16", "chr19"]))
    loci = np.array(list(map(genome.contigs.origin, atlas["chrom"]))) + atlas["start"].to_numpy()
    loci, order = np.sort(loci), np.argsort(loci)
    sites = sites_of(Intervals.spanning(genome.contigs, loci, 1000).widen(600, 600))
    rows = np.searchsorted(loci, sites.loci).clip(max=len(loci) - 1)
    for name in random.choice(atlas.columns[3:33], 20, replace=False):
        levels = atlas[name].to_numpy()[order][rows] + random.uniform(-0.05, 0.05, len(rows))
        yield lesson(sites, *simulate(sites, np.where(loci[rows] == sites.loci, levels.clip(0, 1), np.nan)))


def plant_lessons(data, genome):
    for context in ("CpG", "CHG", "CHH"):
        rule = SiteRule.parse(context)
        sites = gather_sites(genome, Intervals.whole(genome.contigs), rule)
        sites = sites.select(positions_of(sites.loci) % 100_000 < 85_000)  # The rest is for testing.
        counts = on_sites(sites, read_calls(data / "calls.CGmap.gz", genome, rule=rule))
        for _ in range(5):
            yield lesson(sites, *thin(counts, between(0.7, 4)))
        for _ in range(4):
            levels = invent(sites, ~stretches(sites, between(200, 4000), between(0.03, 0.4)))
            yield lesson(sites, *simulate(sites, levels * {"CpG": 1, "CHG": 0.7, "CHH": 0.25}[context]))


def motif_lessons(genome):
    """Levels that the nearest bases all but decide, as in bacteria and ciliates."""
    for index in range(18):
        rule = SiteRule.parse(("A", "C", "CpG")[index % 3])
        sites = gather_sites(genome, Intervals.whole(genome.contigs), rule)
        offsets = random.choice(5, random.integers(1, 4), replace=False)
        mask, flanks = sum(3 << 2 * offset for offset in offsets), sites.columns[FLANKS]
        is_motif = flanks & mask == random.choice(flanks) & mask
        is_open = stretches(sites, between(100, 5000), random.choice([0, between(0.02, 0.6)]))
        levels = invent(sites, ~is_motif | is_open)
        yield lesson(sites, *simulate(sites, np.where(is_motif, levels, levels * random.random())))


def train(table):
    torch.manual_seed(0)
    network, steps = ImputingNetwork(), EPOCHS * (len(table) // BATCH)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, steps, pct_start=0.05)
    for epoch in range(EPOCHS):
        total = 0.0
        for rows in torch.randperm(len(table)).split(BATCH)[: steps // EPOCHS]:
            batch = table[rows]
            features, (levels, reads, *truth) = batch[:, :-4], batch[:, -4:].T
            belief = network.before(features)
            fixed = belief.detach()
            loss = misfit(*shapes(belief), *truth) + misfit(*network.after(features, fixed, levels, reads), *truth)
            loss += misfit(*shapes(fixed + network.excess(features, fixed, reads)), levels, reads)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"Epoch {epoch + 1}: loss {total * EPOCHS / steps:.4f}", flush=True)
    return network


def lessons(data, hg38):
    with Genome(hg38) as human, Genome(data / "arabidopsis" / "chr1_start.fa.gz") as arabidopsis:
        plants = plant_lessons(data / "arabidopsis", arabidopsis)
        return torch.cat([*human_lessons(data / "human", human), *plants, *motif_lessons(arabidopsis)])


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    save_file(train(lessons(Path(sys.argv[1]), sys.argv[2])).state_dict(), [*sys.argv, WEIGHTS][3])
