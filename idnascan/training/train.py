"""From data to a model folder."""

import csv
import json
import logging
import shutil
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from idnascan import __version__
from idnascan.core.footprint import Footprint
from idnascan.core.resources import thread_count
from idnascan.datasets.examples import TEST, TRAIN, VALIDATION, Examples
from idnascan.datasets.sources import find_sources
from idnascan.errors import IdnascanError
from idnascan.io.output import FolderKind, atomic_file, atomic_folder, check_outputs, naming_a_full_disk
from idnascan.model.card import CARD_FILE, Card
from idnascan.model.catalog import find_cards, find_model
from idnascan.model.device import choose_device, tune_memory
from idnascan.model.model import load_model
from idnascan.model.nets.architecture import Architecture
from idnascan.model.nets.network import Fusion, Network
from idnascan.model.weights import new_card, save_network
from idnascan.training import assessment, finishing
from idnascan.training.anchoring import anchored, can_anchor
from idnascan.training.assessment import make_folds
from idnascan.training.inputs import Inputs, load_inputs
from idnascan.training.loop import Progress, Validator, begin_job, fit, unfinished_job, work_folder
from idnascan.training.plan import (
    CREDIT,
    Start,
    default_window,
    load_start,
    plan_training,
    seed_motifs,
    transfer_weights,
)
from idnascan.training.sampler import Sampler
from idnascan.training.settings import Settings, TrainingOptions, check_options
from idnascan.training.step import Trainer, label_loss, masked_kmer_loss

logger = logging.getLogger(__name__)

MAX_PARAMETERS = 10**9
MAX_VALIDATION_SITES = 200_000
MIN_VALIDATION_SITES = 20
MIN_USEFUL_AUROC = 0.55
HISTORY_FILE = "learning_curves.tsv"
CURVES_FILE = "learning_curves.png"
EPOCHS_FOLDER = "epochs"
MODEL_FOLDER = FolderKind(
    "a model", {CARD_FILE: '"format_version"'}, (HISTORY_FILE, CURVES_FILE, f"{EPOCHS_FOLDER}/[0-9]*/{CARD_FILE}")
)


class Trained(NamedTuple):
    card: Card
    history: list[dict[str, Any]]


@dataclass(frozen=True)
class _Job:
    shape: Architecture
    settings: Settings
    options: TrainingOptions
    start: Start | None
    card: Card
    device: torch.device
    folder: Path
    inherited: Footprint


def train_model(
    data: Sequence[Path], output: Path, options: TrainingOptions | None = None, negatives: Path | None = None
) -> Trained:
    """Train on datasets or labelled windows, one task each, and write a model folder. No test label is read."""
    options = options or TrainingOptions()
    check_options(options)
    if options.teacher and len(cards := find_cards(options.teacher)) > 1 and all(map(Path.is_dir, data)):
        names = [source.name for source in find_sources(data)]
        if set(names) <= {card.task.name for card in cards}:
            options = replace(options, teacher=f"{options.teacher}:{names[0]}")
    models = [find_model(name)[0] for name in (options.init, options.teacher) if name]
    models += [folder.parent.parent for folder in models if folder.parent.name == EPOCHS_FOLDER]
    check_outputs([output], [*data, negatives, *models, *map(Path, options.dnabert)])
    MODEL_FOLDER.check(output)
    device = choose_device(options.device)
    torch.set_num_threads(thread_count())
    tune_memory()
    with work_folder(output) as folder:
        unfinished = unfinished_job(folder, options.resume)
        inputs = load_inputs(data, negatives, options)
        job, examples = _prepare(inputs, output.resolve().name, options, device, folder, unfinished), inputs.examples
        del inputs
        if not options.pretrain:
            examples = _without_seen_validation(job, examples)
        return _run(job, examples, output)


def _run(job: _Job, examples: Examples, output: Path) -> Trained:
    options = job.options
    try:
        folds = _cross_validate(job, examples) if options.folds else []
        if options.final_fit:
            examples = replace(examples, sites=replace(examples.sites, splits=np.zeros_like(examples.sites.splits)))
        network, progress = _fit_network(job, examples, "final", options.keep_epochs)
        card = _complete_card(job, network, examples, progress, folds)
    except IdnascanError as error:
        if error.__context__ is None:  # The run itself went wrong, so it is not worth resuming.
            shutil.rmtree(job.folder)
        raise
    except torch.OutOfMemoryError as error:
        raise IdnascanError(f"{job.device} ran out of memory. Lower --batch-size.") from error
    epochs = job.folder / EPOCHS_FOLDER if options.keep_epochs else None
    card = write_model_folder(network, card, output, progress.history, epochs)
    shutil.rmtree(job.folder)
    return Trained(card, progress.history)


def _prepare(
    inputs: Inputs,
    name: str,
    options: TrainingOptions,
    device: torch.device,
    folder: Path,
    unfinished: dict[str, Any] | None,
) -> _Job:
    examples, inherited = inputs.examples, inputs.inherited
    start = load_start(options, options.choices.get("window", default_window(examples)))
    older = unfinished if unfinished and unfinished["format_version"] == 1 else None
    if older:
        # Its defaults were others, and so may its bundled starting model have been, which kept no record.
        shape, settings = _stored_plan(older, options)
        inherited = Footprint(complete=not (options.init or options.teacher))
    else:
        shape, settings = plan_training(examples, options, start.network.shape if start else None)
    if options.pretrain and not shape.kmers:
        raise IdnascanError("--pretrain hides k-mers from a tower, so it needs --arch fusion or itlm.")
    _refuse_oversize(shape)
    tasks = [replace(examples.tasks[0], name=name)] if len(examples.tasks) == 1 else examples.tasks
    is_seeded = shape.is_symmetric and not (start and start.network.shape.is_symmetric)
    card = new_card(
        shape,
        tasks,
        marks=examples.marks if shape.signal_features else [],
        training_data=[*examples.sources, *(start.credit if start else []), *[CREDIT] * is_seeded],
        trained_on=(inherited | inputs.own).fields,
        pretrained_only=options.pretrain,
    )
    if older and not options.folds:  # The checkpoint holds every weight, so the starting model no longer matters.
        card = replace(card, training_data=older["options"][0])
    sites = examples.sites
    arrays = (examples.codes, sites.positions, sites.levels, sites.weights, sites.splits, sites.signal)
    fingerprint = {
        "data": [zlib.crc32(np.ascontiguousarray(array).ravel().data) for array in arrays],
        "architecture": asdict(shape),
        "settings": asdict(settings),
        "options": [card.training_data, options.folds, options.final_fit, options.keep_epochs, options.pretrain],
    }
    if not older:
        fingerprint["samples"] = [examples.output_names, zlib.crc32(sites.others.cells.ravel().data)]
    begin_job(folder, fingerprint, unfinished)
    return _Job(shape, settings, options, start, card, device, folder, inherited)


def _stored_plan(job: dict[str, Any], options: TrainingOptions) -> tuple[Architecture, Settings]:
    """The plan of a format-1 run, with any choice made now, so that one which differs is noticed."""
    shape, settings = (
        {name: options.choices.get(name, value) for name, value in job[part].items()}
        for part in ("architecture", "settings")
    )
    return Architecture(**shape), Settings(**settings)


def _without_seen_validation(job: _Job, examples: Examples) -> Examples:
    """Less the validation sites that the starting model or the teacher trained on."""
    if job.options.final_fit:
        return examples
    if not examples.can_place(job.inherited):
        logger.warning(
            "Whether the starting model or the teacher trained on the validation sites is unknown: its record of "
            "where it trained is missing, or is of another assembly or kind of data."
        )
    validation = examples.sites.splits == VALIDATION
    seen = np.zeros_like(validation)
    seen[validation] = examples.select(validation).inside(job.inherited)
    if not (count := np.count_nonzero(seen)):
        return examples
    logger.warning(
        f"Left {count:,} of the {validation.sum():,} validation sites out: the starting model or the teacher trained "
        "on them."
    )
    if validation.sum() - count < MIN_VALIDATION_SITES:
        logger.warning("Too few are left to judge by, so every epoch runs. Validate on regions that it held out.")
        seen = validation
    return examples.select(~seen)


def _refuse_oversize(shape: Architecture) -> None:
    with torch.device("meta"):
        size = shape.members * sum(parameter.numel() for parameter in Fusion(shape).parameters())
    if size > MAX_PARAMETERS:
        raise IdnascanError(
            f"That network has {size:,} parameters; the limit is {MAX_PARAMETERS:,}. Lower --width or --layers."
        )


def _fit_network(job: _Job, examples: Examples, name: str, keep_epochs: bool = False) -> tuple[Network, Progress]:
    torch.manual_seed(job.settings.seed)
    network = Network(job.shape)
    seed_motifs(network)
    if job.start:
        transfer_weights(
            job.start, network, [track.name for track in job.card.task.tracks], examples.extra_target_names
        )
    training, validation = examples.split(TRAIN), _sample_of(job, examples, VALIDATION)
    if not len(training.sites):
        raise IdnascanError(f"No training sites are left in {name}. Use more --folds or more data.")
    size = sum(parameter.numel() for parameter in network.parameters())
    logger.info(f"Training {size:,} parameters on {len(training.sites):,} sites, on {job.device}.")
    if job.options.init and job.settings.anchoring and can_anchor(find_model(job.options.init)[1], training):
        parent = load_model(job.options.init, job.options.device, "fp32")
        training = anchored(training, parent, job.settings.anchoring, job.settings.seed)
    objective = masked_kmer_loss if job.options.pretrain else label_loss
    trainer = Trainer(network, Sampler(training, job.shape, job.settings, job.device), job.settings, objective)
    after_epoch = partial(_save_epoch, job) if keep_epochs else None
    progress = fit(trainer, _validator(job, validation), job.folder / f"{name}.safetensors", after_epoch)
    if not job.options.pretrain:
        trainer.round_weights()
        finishing.centre_scores(trainer.averaged, job.card, _sample_of(job, training, TRAIN))
    return trainer.averaged, progress


def _sample_of(job: _Job, examples: Examples, part: int) -> Examples:
    """As many sites as can be scored in a small share of an epoch's time."""
    limit = min(MAX_VALIDATION_SITES, max(min(len(examples.sites), job.settings.epoch_sites) // 4, 2000))
    return assessment.thin(examples.split(part), limit)


def _validator(job: _Job, validation: Examples) -> Validator | None:
    if not any(validation.sites.known(track).any() for track in range(len(validation.track_names))):
        return None
    if job.options.pretrain:
        sampler = Sampler(assessment.thin(validation, 5000), job.shape, job.settings, job.device)
        return partial(assessment.validate_masking, sampler=sampler)
    return partial(assessment.validate_labels, card=job.card, examples=validation)


def _save_epoch(job: _Job, epoch: int, network: Network) -> None:
    tasks = job.card.tasks
    if epoch == 0 and job.options.init is None:
        tasks = [replace(task, scan_refusal="These are the weights from before training.") for task in tasks]
    folder = job.folder / EPOCHS_FOLDER / f"{epoch:03}"
    with naming_a_full_disk(folder):
        save_network(network, replace(job.card, tasks=tasks), folder)


def _cross_validate(job: _Job, examples: Examples) -> list[list[dict[str, Any]]]:
    """For each fold, the metrics of each task or track."""
    results = []
    for number, fold in enumerate(make_folds(examples, job.options.folds, job.shape.flank, job.settings.seed), 1):
        path = job.folder / f"fold-{number}.json"
        if not path.exists():
            logger.info(f"Fold {number} of {job.options.folds}.")
            network, _ = _fit_network(job, fold, path.stem)
            held = fold.split(TEST)
            if count := np.count_nonzero(seen := held.inside(job.inherited)):
                logger.warning(f"Left {count:,} sites out of the fold: a starting model or teacher trained on them.")
                held = held.select(~seen)
            with atomic_file(path) as temporary:
                scores = assessment.score_copy(network, job.card, held)
                temporary.write_text(json.dumps(assessment.track_metrics(held, scores)))
        results.append(json.loads(path.read_bytes()))
    return results


def _complete_card(
    job: _Job, network: Network, examples: Examples, progress: Progress, folds: list[list[dict[str, Any]]]
) -> Card:
    recipe = {
        "idnascan": __version__,
        **asdict(job.settings),
        "training_sites": int((examples.sites.splits == TRAIN).sum()),
        "extra_targets": examples.extra_target_names,
        "final_fit": job.options.final_fit,
        "chosen_epoch": progress.best_epoch,
    }
    if job.options.pretrain:
        return replace(job.card, recipe=recipe)
    has_validation = (examples.sites.splits == VALIDATION).any()
    judged = _sample_of(job, examples, VALIDATION if has_validation else TRAIN)
    scores = assessment.score_copy(network, job.card, judged)
    finishing.refuse_collapse(judged, scores)
    names, metrics = [name for task in job.card.tasks for name in task.track_names], []
    for index, (name, found) in enumerate(zip(names, assessment.track_metrics(judged, scores), strict=True)):
        own: dict[str, Any] = {"validation": found} if has_validation else {}
        metrics.append(own | {f"fold {number}": fold[index] for number, fold in enumerate(folds, 1)})
        if found["auroc"] is not None and found["auroc"] < MIN_USEFUL_AUROC:
            logger.warning(f"{name} is hardly better than chance: AUROC {found['auroc']:.3f}.")
    tracks = [replace(track, metrics=own) for track, own in zip(job.card.task.tracks, metrics, strict=False)]
    tasks = [replace(task, metrics=own, tracks=tracks) for task, own in zip(job.card.tasks, metrics, strict=False)]
    return replace(job.card, tasks=tasks, recipe=recipe, bf16_drift=finishing.bf16_drift(network, job.card, judged))


def write_model_folder(
    network: Network, card: Card, output: Path, history: list[dict[str, Any]], epochs: Path | None = None
) -> Card:
    """Write `output`, moving the folder `epochs` into it. An earlier run's files there go; the user's own stay."""
    with atomic_folder(output, MODEL_FOLDER) as temporary:
        card = save_network(network, card, temporary)
        if history:
            with (temporary / HISTORY_FILE).open("w", newline="") as file:
                writer = csv.DictWriter(file, list(history[0]), delimiter="\t", lineterminator="\n")
                writer.writeheader()
                writer.writerows(history)
        if epochs:
            shutil.move(epochs, temporary / EPOCHS_FOLDER)
    return card
