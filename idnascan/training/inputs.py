"""The examples that a run learns from: labelled ones, a teacher's scores, or bare sequence."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from idnascan.core.display import progress_bar
from idnascan.core.footprint import Footprint
from idnascan.core.loci import Intervals, Loci
from idnascan.core.sites import SiteRule
from idnascan.core.walk import find_sites
from idnascan.datasets.examples import (
    TEST,
    TRAIN,
    VALIDATION,
    Examples,
    Mask,
    Pages,
    SiteTable,
    lay_out,
    pack,
    strands,
    whole_windows,
)
from idnascan.datasets.load import load_examples, predict_examples
from idnascan.datasets.splits import BLOCKS_PER_ROUND, clear_of_gaps, gap_width, split_sites
from idnascan.errors import IdnascanError
from idnascan.io.genome import Genome
from idnascan.model.card import Output, Task
from idnascan.model.catalog import choose_task, find_model
from idnascan.model.model import load_model
from idnascan.training.plan import PAPER_WINDOW
from idnascan.training.settings import TrainingOptions
from idnascan.training.variations import with_variations

logger = logging.getLogger(__name__)

MIN_TRAINING_SITES = 10
MAX_DRAWN_SITES = 1_000_000
TEACHER_BATCH = 20_000
STRETCH = 1 << 16


class Inputs(NamedTuple):
    examples: Examples
    """Training and validation sites. Test sites are dropped here, so nothing later can read them."""
    inherited: Footprint
    """Where the starting model and the teacher trained."""
    own: Footprint
    """Where this run will."""


def load_inputs(paths: Sequence[Path], negatives: Path | None, options: TrainingOptions) -> Inputs:
    draws_sites = options.pretrain or (options.teacher and not all(path.is_dir() for path in paths))
    if not draws_sites and (options.site_rule or (options.max_sites and not options.teacher)):
        raise IdnascanError("--sites and --max-sites draw from a FASTA, for --teacher or --pretrain. Leave them out.")
    if draws_sites and negatives:
        raise IdnascanError("--teacher and --pretrain use no labels, so they take no --negatives.")
    if options.pretrain:
        window = options.choices.get("window", PAPER_WINDOW)
        examples = _sample(paths, SiteRule.parse(options.site_rule or "C"), window, window // 2, options)
    elif draws_sites:
        examples = _sample_for_teacher(paths, options)
    else:
        examples = load_examples(paths, negatives, options.seed)
    inherited = Footprint()
    for name in filter(None, (options.init, options.teacher)):
        inherited |= Footprint.from_fields(find_model(name)[1].trained_on)
    splits = examples.sites.splits
    learnt = splits != TEST if options.final_fit else splits == TRAIN
    own = Footprint() if options.pretrain else examples.footprint(learnt)  # Pretraining has no labels.
    examples = examples.select(splits != TEST)
    if options.max_sites and not draws_sites:
        if examples.from_genome:
            raise IdnascanError("A dataset's sites are fixed. Leave --max-sites out, or give its genome as DATA.")
        wanted = max(options.max_sites - len(examples.sites), 0)
        examples = with_variations(examples, learnt[splits != TEST], wanted, options.seed)
    if options.teacher:
        examples = _taught(examples, options)
    _check_labels(examples, options)
    return Inputs(examples, inherited, own)


def _check_labels(examples: Examples, options: TrainingOptions) -> None:
    sites = examples.sites
    for index, task in enumerate(examples.tasks):
        training = (sites.tasks == index) & (sites.splits == TRAIN)
        for output, name in enumerate(task.track_names):
            if (count := np.count_nonzero(training & sites.known(output))) < MIN_TRAINING_SITES:
                remedy = " Leave that sample out, or make it a --side-sample." if task.tracks else ""
                raise IdnascanError(
                    f"{name} has {count} training sites; it needs {MIN_TRAINING_SITES} or more.{remedy}"
                )
        levels = sites.levels[training & sites.known(0)]
        if np.ptp(levels) == 0 and not options.pretrain:
            raise IdnascanError(
                f"Every training label of {task.track_names[0]} is {levels[0]:g}. Training needs both classes."
            )


def _sample(paths: Sequence[Path], rule: SiteRule, window: int, flank: int, options: TrainingOptions) -> Examples:
    if len(paths) != 1 or paths[0].is_dir():
        raise IdnascanError("Give one FASTA file to draw sequence from.")
    return sample_genome(paths[0], rule, window, flank, options.max_sites or MAX_DRAWN_SITES, options.seed)


def _sample_for_teacher(paths: Sequence[Path], options: TrainingOptions) -> Examples:
    card = find_model(options.teacher)[1]
    rule = SiteRule.parse(options.site_rule) if options.site_rule else card.task.rule
    examples = _sample(paths, rule, card.window, card.flank, options)
    # What the teacher's card says of its own accuracy is not true of the student.
    scan_rule = "" if options.site_rule else card.task.scan_rule
    task = replace(card.task, site_rule=str(rule), scan_rule=scan_rule, description="", metrics={}, notes=[], tracks=[])
    return replace(examples, tasks=[task])


def _taught(examples: Examples, options: TrainingOptions) -> Examples:
    """The sites with the teacher's tracks in place of their own. Several sets each learn its task of their name."""
    teacher, sites = load_model(options.teacher, options.device), examples.sites
    card = teacher.card
    lessons = [(choose_task(card, task.name) if len(examples.tasks) > 1 else card).task for task in examples.tasks]
    for task, lesson in zip(examples.tasks, lessons, strict=True):
        if task.rule.base != lesson.rule.base:
            raise IdnascanError(f"The teacher scores {lesson.rule} sites, so it cannot label {task.rule} sites.")
    tracks = [Output(track.name, track.description) for track in card.task.tracks if len(examples.tasks) == 1]
    names = [track.name for track in tracks]
    logger.info(f"Scoring {len(sites):,} sites with the teacher.")
    levels, weights = np.empty_like(sites.levels), np.where(sites.known(0), sites.weights, np.float32(0.5))
    cells = np.empty((len(names[1:]), len(sites)), dtype=np.int16)
    with progress_bar(len(sites), "site", "Teacher") as bar:
        for start in range(0, len(sites), TEACHER_BATCH):
            part = slice(start, start + TEACHER_BATCH)
            scores = predict_examples(teacher, examples.select(part), names).T
            levels[part], cells[:, part] = scores[0], pack(scores[1:], weights[part])
            bar.update(scores.shape[1])
    side = range(len(examples.track_names) - 1, sites.others.outputs)
    others = Pages.of(chain(cells, map(sites.others.column, side)), len(sites), len(cells) + len(side))
    teacher_name = card.task.name if len(lessons) == 1 else f"a network of {len(card.tasks)} tasks"
    credit = f"Model-labelled by {teacher_name} (checksum {card.checksum[:12]}); metrics are agreement with it"
    return replace(
        examples,
        sites=replace(sites, levels=levels, weights=weights, others=others),
        tasks=[replace(own, score=its.score, tracks=tracks) for own, its in zip(examples.tasks, lessons, strict=True)],
        sources=list(dict.fromkeys([credit, *examples.sources, *card.training_data])),
    )


def sample_genome(genome_path: Path, rule: SiteRule, window: int, flank: int, max_sites: int, seed: int) -> Examples:
    """Up to `max_sites` sites of randomly drawn stretches, in a training and a validation split, all at level 0.

    Sites come in whole stretches so that neighbours share their context.
    """
    with Genome(genome_path) as genome:
        loci, reverse = _draw_sites(genome, rule, window, max_sites, seed)
        if len(loci) < BLOCKS_PER_ROUND:
            raise IdnascanError(f"{genome_path} gave only {len(loci)} {rule} sites. Give more sequence.")
        gap = gap_width(flank, rule.width)
        parts = split_sites(loci, genome.contigs, {VALIDATION: None}, gap, seed).parts
        clear = clear_of_gaps(loci, parts, gap)
        if (parts[clear] == VALIDATION).all():
            raise IdnascanError(f"{genome_path} is too short for gaps of {gap:,} bases. Give more sequence.")
        codes, positions, layout = lay_out(loci[clear], genome, flank, rule.width)

    sites = SiteTable.plain(positions, reverse[clear], np.zeros(len(positions), dtype=np.float32), parts[clear])
    tasks, sources = [Task("unlabelled", str(rule))], [Path(genome_path).name]
    return Examples(codes, sites, tasks, window, flank, from_genome=True, sources=sources, layouts=[layout])


def _draw_sites(genome: Genome, rule: SiteRule, window: int, max_sites: int, seed: int) -> tuple[Loci, Mask]:
    """The first `max_sites` usable sites of the shuffled stretches, in the genome's order."""
    whole = Intervals.whole(genome.contigs)
    starts = np.concatenate([np.arange(*span, STRETCH) for span in zip(whole.starts, whole.ends, strict=True)])
    ends = np.minimum(starts + STRETCH, genome.contigs.limits(starts)[1])
    turns = np.random.default_rng(seed).permutation(len(starts))
    loci, reverse, drawn = np.empty(0, dtype=np.int64), np.empty(0, dtype=bool), 0
    # In growing batches, since a FASTA of short records has a stretch for each.
    while len(loci) < max_sites and drawn < len(starts):
        batch = np.flatnonzero((turns >= drawn) & (turns <= drawn * 1.5))
        drawn += len(batch)
        found = find_sites(genome, Intervals(genome.contigs, starts[batch], ends[batch]), rule)
        found = found.select(whole_windows(found.loci, genome, window, rule.width))
        loci, reverse = np.append(loci, found.loci), np.append(reverse, strands(found))
    chosen = np.argsort(turns[np.searchsorted(starts, loci, side="right") - 1], kind="stable")[:max_sites]
    chosen = chosen[np.argsort(loci[chosen])]
    return loci[chosen], reverse[chosen]
