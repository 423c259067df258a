"""From a genome and its methylation calls to a dataset."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from idnascan.core.display import align_columns
from idnascan.core.loci import Intervals
from idnascan.core.sites import SiteRule
from idnascan.core.track import PLACE_COLUMNS, Track
from idnascan.datasets import paper
from idnascan.datasets.examples import (
    SPLIT_NAMES,
    TEST,
    TRAIN,
    VALIDATION,
    Cells,
    Examples,
    Floats,
    Mask,
    Pages,
    SiteTable,
    lay_out,
    pack,
    strands,
    whole_windows,
)
from idnascan.datasets.labels import (
    REGION_READS,
    UNCOUNTED_READS,
    CallReader,
    RegionSets,
    Samples,
    pool,
    region_labels,
    weigh,
    with_labels,
)
from idnascan.datasets.recipe import DEFAULT_FLANK, POOLED_TRACK, Recipe, Selection, check_track_names
from idnascan.datasets.splits import Split, clear_of_gaps, gap_width, split_sites
from idnascan.datasets.store import DATASET_FOLDER, FILES, Dataset, save_dataset
from idnascan.errors import IdnascanError
from idnascan.io.calls import CallOptions
from idnascan.io.genome import Genome, GenomeSource
from idnascan.io.output import check_outputs
from idnascan.io.regions import select_regions
from idnascan.io.sample_table import SampleTable, read_sample_names
from idnascan.io.table import Source, is_file, source_name
from idnascan.model.card import Output, Task
from idnascan.model.predictor import ALL_TRACKS
from idnascan.model.signal import FEATURES_PER_MARK, SignalReader

_log = logging.getLogger(__name__)

MOST_LOST_TO_GAPS = 0.5
"""The default flank is given up if its gaps would take more than this share of a split."""
_USUAL_MODIFICATIONS = {"C": "5mC", "A": "6mA"}
_SITES_AT_ONCE = 1 << 16


def make_dataset(
    genome_path: GenomeSource, recipe: Recipe, folder: Path, options: CallOptions | None = None
) -> Dataset:
    """Label, filter and split the sites of a genome, and write them to `folder` for `train` and `evaluate`."""
    options = options or CallOptions()
    inputs = [path for path in (genome_path, options.aliases, *recipe.inputs) if isinstance(path, Path)]
    DATASET_FOLDER.check(folder)
    check_outputs([folder / name for name in FILES] if folder.is_dir() else [folder], inputs)
    with Genome(genome_path, options.aliases, in_bulk=True) as genome:
        dataset = _build(genome, recipe, options, folder.resolve().name)
    save_dataset(dataset, folder)
    return dataset


def _build(genome: Genome, recipe: Recipe, options: CallOptions, name: str) -> Dataset:
    rule, rng = SiteRule.parse(recipe.sites), np.random.default_rng(recipe.seed)
    if recipe.hypomethylated and not rule.paired:
        raise IdnascanError(f"Hypomethylated regions label CpGs, not {rule} sites. Leave out --hypomethylated.")
    # The small inputs first, so that a mistake in one is not found after minutes of reading calls.
    tracks, side_samples = _sample_names(recipe, genome)
    wanted = _regions(recipe.regions, genome)
    held_out = {TEST: _regions(recipe.test, genome), VALIDATION: _regions(recipe.validation, genome)}
    region_sets = [(source_name(path), _some_regions(path, genome)) for path in recipe.hypomethylated]
    peak_sets = [_some_regions(path, genome) for path in recipe.extra_targets.values()]
    genes = paper.gene_regions(recipe.genes, genome) if recipe.genes is not None else None
    signal = SignalReader(None, recipe.chip, genome)

    soft = region_labels(region_sets, genome, wanted) if region_sets else None
    reader = CallReader(genome, wanted, rule, options, _coverage(recipe))
    samples = _read_samples(recipe, reader, [*tracks, *side_samples], soft)
    sites, dropped = samples.sites, reader.dropped
    searched, soft_count = (None, 0) if soft is None else (soft.with_columns({}), len(soft))
    del soft

    def keep(which: Mask, reason: str) -> Track:
        dropped[reason] += len(which) - int(np.count_nonzero(which))
        if not which.any():
            raise IdnascanError(f"No labelled site is left. {_losses(dropped)}Loosen the filters or give more calls.")
        return sites if which.all() else sites.select(which)

    sites = keep(whole_windows(sites.loci, genome, recipe.window, rule.width), "window leaves the contig or holds an N")
    if uncovered := len(sites) - np.count_nonzero(covered := signal.covers(sites.loci)):
        _log.warning("Left out %s sites on contigs that a --chip file lacks.", f"{uncovered:,}")
        sites = keep(covered, "on a contig that a mark lacks")
    if genes is not None:
        sites = keep(genes.contains(sites.loci), "outside promoters and gene bodies")
    if recipe.preset == "paper":
        sites = keep((sites.levels == 0) | (sites.levels == 1), "neither 0% nor 100% methylated")
        paper.require_both_classes(sites.levels, "all")
        sites = keep(paper.dissimilar(sites, genome, recipe.window, rule.width, rng), "80% identical to a kept site")
    flank, split, clear = _split_with_gaps(sites, held_out, recipe, rule.width)
    sites, parts = keep(clear, "in a gap between splits"), split.parts[clear]
    if recipe.preset == "paper":
        even = paper.balanced(sites.levels, parts, rng)
        sites, parts = keep(even, "surplus of the larger class"), parts[even]

    weights = np.ones_like(sites.levels) if recipe.preset == "paper" else weigh(sites.columns["reads"])
    side_names = [*side_samples, *(f"methylated:{_stem(path)}" for path, _ in region_sets), *recipe.extra_targets]
    columns = chain(samples.take_others(sites), _region_targets(sites, weights, searched, region_sets, peak_sets))
    others = Pages.of(columns, len(sites), len(tracks) - 1 + len(side_names))
    del samples, searched
    codes, positions, layout = lay_out(sites.loci, genome, flank, rule.width)
    tasks, features = np.zeros(len(parts), dtype=np.uint8), _signal_features(sites, signal)
    examples = Examples(
        codes,
        SiteTable(positions, strands(sites), sites.levels, weights, parts, tasks, features, others),
        [_task(name, rule, recipe, tracks)],
        recipe.window,
        flank,
        from_genome=True,
        marks=signal.marks,
        extra_target_names=side_names,
        sources=list(
            dict.fromkeys(
                Path(source_name(path)).name for path in (genome.name, *recipe.label_files, *recipe.chip.values())
            )
        ),
        layouts=[layout],
    )
    summary = {
        **{"site_rule": str(rule), "window": recipe.window, "flank": flank},
        **{"preset": recipe.preset, "seed": recipe.seed},
        **{"calls": reader.files, "labelled_by_regions": soft_count, "dropped": dict(+dropped), "kept": len(sites)},
        "splits": _describe_splits(examples.sites, split.methods),
        "samples": _describe_samples(examples.sites, tracks, side_samples),
    }
    return Dataset(examples, split.held_out, summary)


def _sample_names(recipe: Recipe, genome: Genome) -> tuple[list[str], list[str]]:
    """The samples that become tracks, and those that serve as side targets."""
    named = list(
        dict.fromkeys(chain(recipe.samples, *(read_sample_names(path, genome) for path in recipe.sample_tables)))
    )
    pooled = [POOLED_TRACK] if recipe.wgbs or recipe.hypomethylated else []
    check_track_names([*pooled, *named], (*PLACE_COLUMNS, ALL_TRACKS))
    for pattern in recipe.side_samples:
        if not any(fnmatchcase(name, pattern) for name in named):
            raise IdnascanError(f"--side-sample {pattern} matches no sample. They are: {', '.join(named) or 'none'}.")
    side = [name for name in named if any(fnmatchcase(name, pattern) for pattern in recipe.side_samples)]
    if not (tracks := [*pooled, *(name for name in named if name not in side)]):
        raise IdnascanError("--side-sample takes every sample, so no track is left. Leave at least one out.")
    if clashes := recipe.extra_targets.keys() & named:
        raise IdnascanError(f"{min(clashes)} names both a sample and an --extra-target. Rename one.")
    return tracks, side


def _read_samples(recipe: Recipe, reader: CallReader, names: list[str], soft: Track | None) -> Samples:
    tables = [
        SampleTable(path, reader.genome, reader.wanted, reader.rule, reader.options) for path in recipe.sample_tables
    ]
    reader.files += [table.account for table in tables]

    files = {POOLED_TRACK: recipe.wgbs, **recipe.samples}
    sizes = {
        name: sum(Path(path).stat().st_size for path in paths if is_file(path))
        for name, paths in files.items()
        if paths
    }

    def read(name: str) -> Track:
        is_pooled = name == POOLED_TRACK and (recipe.wgbs or recipe.hypomethylated)
        uncounted = soft if is_pooled else None
        for table in tables:
            if name in table.names:
                column = table.take(name)
                uncounted = pool(uncounted, with_labels(column, column.levels, UNCOUNTED_READS))
        sample = reader.read(
            files.get(name, ()), uncounted, sum(2 * size >= sizes.get(name, 0) for size in sizes.values())
        )
        if sample is None or not len(sample):
            whose = "" if is_pooled else f" for the sample {name}"
            raise IdnascanError(
                f"No labelled site is left{whose}. {_losses(reader.dropped)}Loosen the filters or give more calls."
            )
        return sample

    samples = Samples(read(names[0]))
    for name in names[1:]:
        samples.add(read(name))
    return samples


def _regions(selection: Selection, genome: Genome) -> Intervals | None:
    if not selection.texts and selection.bed is None:
        return None
    if not (regions := select_regions(genome, selection.texts, selection.bed)):
        raise IdnascanError(f"{selection.bed} holds no regions. Give a BED file with at least one.")
    return regions


def _some_regions(path: Source, genome: Genome) -> Intervals:
    if not (regions := select_regions(genome, (), path)):
        raise IdnascanError(f"{source_name(path)} holds no regions, so it can label nothing. Leave it out.")
    return regions


def _coverage(recipe: Recipe) -> tuple[int, float]:
    lowest, highest = paper.COVERAGE if recipe.preset == "paper" else (1, math.inf)
    lowest, highest = recipe.min_coverage or lowest, recipe.max_coverage or highest
    if lowest > highest:
        raise IdnascanError(f"No coverage is from {lowest} to {highest}. Set --min-coverage below --max-coverage.")
    return lowest, highest


def _losses(dropped: Counter[str]) -> str:
    return "".join(f"Dropped {count:,}: {reason}. " for reason, count in dropped.items() if count)


def _split_with_gaps(
    sites: Track, wanted: dict[int, Intervals | None], recipe: Recipe, width: int
) -> tuple[int, Split, Mask]:
    """The flank, the split, and which sites lie clear of its gaps."""
    narrowest = recipe.window // 2
    flank = recipe.flank or (narrowest if recipe.preset == "paper" else DEFAULT_FLANK)
    counted = paper.in_rarer_class(sites.levels) if recipe.preset == "paper" else None
    while True:
        gap = gap_width(flank, width)
        split = split_sites(sites.loci, sites.contigs, wanted, gap, recipe.seed, counted)
        clear = clear_of_gaps(sites.loci, split.parts, gap)
        lost, name = max((1 - clear[split.parts == part].mean(), SPLIT_NAMES[part]) for part in (TRAIN, VALIDATION))
        if lost <= MOST_LOST_TO_GAPS:
            return flank, split, clear
        loss = f"Gaps of {gap:,} bases between the splits take {lost:.0%} of the {name} sites."
        if recipe.flank is None and flank > narrowest:
            _log.warning("%s The flank is therefore %d, which suits a model without context.", loss, narrowest)
            flank = narrowest
        elif lost < 1:
            _log.warning("%s A smaller --flank or longer held-out regions would keep more.", loss)
            return flank, split, clear
        else:
            raise IdnascanError(f"{loss} Give more labelled sequence, or a smaller --flank or --window.")


def _signal_features(sites: Track, signal: SignalReader) -> Floats:
    features = np.empty((len(sites), FEATURES_PER_MARK * len(signal.marks)), dtype=np.float32)
    for first in range(0, len(sites) if signal.marks else 0, _SITES_AT_ONCE):
        features[first : first + _SITES_AT_ONCE] = signal.features(sites.loci[first : first + _SITES_AT_ONCE])
    return features


def _region_targets(
    sites: Track, weights: Floats, searched: Track | None, region_sets: RegionSets, peaks: list[Intervals]
) -> Iterator[Cells]:
    """1 outside each set of hypomethylated regions, where they were looked for; then 1 inside each set of peaks."""
    weights = np.where(weights > 0, weights, weigh(REGION_READS))
    if searched is not None:
        is_searched = searched.find(sites.loci) >= 0
        for _, regions in region_sets:
            yield pack(~regions.contains(sites.loci), weights) * is_searched
    for regions in peaks:
        yield pack(regions.contains(sites.loci), weights)


def _stem(path: str) -> str:
    return Path(path.removesuffix(".gz")).stem


def _task(name: str, rule: SiteRule, recipe: Recipe, tracks: list[str]) -> Task:
    modification = recipe.modification_name or _USUAL_MODIFICATIONS.get(rule.base, f"modified {rule.base}")
    outputs = [] if tracks == [POOLED_TRACK] else list(map(Output, tracks))
    return Task(name, str(rule), modification, score="rank" if recipe.preset == "paper" else "level", tracks=outputs)


def _describe_splits(sites: SiteTable, methods: dict[int, str]) -> dict[str, dict[str, Any]]:
    """The size of each split, and the labels of the first track in it."""
    splits = {}
    for part, name in SPLIT_NAMES.items():
        levels = sites.levels[sites.splits == part]
        known = levels[~np.isnan(levels)]
        splits[name] = {
            "sites": len(levels),
            "methylated": int(np.count_nonzero(known > 0.5)),
            "mean_level": round(float(known.mean(dtype=np.float64)), 4) if len(known) else None,
            "chosen_by": methods.get(part, "the rest"),
        }
    return splits


def _describe_samples(sites: SiteTable, tracks: list[str], side: list[str]) -> dict[str, dict[str, Any]]:
    """Each sample's role, and its labelled sites in each split."""
    samples: dict[str, dict[str, Any]] = {}
    for output, name in enumerate([*tracks, *side]):
        parts = sites.splits[sites.known(output)]
        counts = {title: int(np.count_nonzero(parts == part)) for part, title in SPLIT_NAMES.items()}
        samples[name] = counts | {"role": "track" if name in tracks else "side target"}
    return samples


def format_summary(summary: dict[str, Any]) -> str:
    """The summary of a `Dataset` as lines for a person."""
    lines = [f"{summary['site_rule']} sites, window {summary['window']}, flank {summary['flank']}", ""]
    for calls in summary["calls"]:
        lines.append(f"{calls['sites']:>12,}  sites in {calls['file']} ({calls['format']})")
        lines += [f"{count:>12,}    left out: {reason}" for reason, count in calls["dropped"].items() if count]
    if summary["labelled_by_regions"]:
        lines.append(f"{summary['labelled_by_regions']:>12,}  sites labelled by hypomethylated regions")
    lines += [f"{count:>12,}  dropped: {reason}" for reason, count in summary["dropped"].items()]
    lines += [f"{summary['kept']:>12,}  kept", ""]
    lines.append(f"{'split':<12}{'sites':>12}{'above 0.5':>12}{'mean level':>12}  chosen by")
    for name, split in summary["splits"].items():
        counts = f"{split['sites']:>12,}{split['methylated']:>12,}"
        mean = "NA" if split["mean_level"] is None else f"{split['mean_level']:.3f}"
        lines.append(f"{name:<12}{counts}{mean:>12}  {split['chosen_by']}")
    if len(samples := summary["samples"]) > 1:
        rows = [[name, own["role"], *(f"{own[part]:,}" for part in summary["splits"])] for name, own in samples.items()]
        lines += ["", *align_columns([["sample", "role", *summary["splits"]], *rows], numbers_from=2)]
    return "\n".join(lines)
