"""Judging a network during and after training."""

import copy
import logging
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from idnascan.datasets.examples import Examples
from idnascan.datasets.predict import predict_examples
from idnascan.errors import IdnascanError
from idnascan.metrics import classification_metrics, level_metrics
from idnascan.models.card import Card
from idnascan.models.model import Model
from idnascan.models.precision import has_native_bf16
from idnascan.nets.network import Network
from idnascan.training.objectives import masked_kmer_loss
from idnascan.training.sampler import Sampler

logger = logging.getLogger(__name__)

Floats = NDArray[np.float32]
RUN_SITES = 256
LARGE_MODEL_DRIFT_SITES = 256
MIN_RELATIVE_RANGE = 2e-3
MIN_SITES_TO_JUDGE = 20


def thin(examples: Examples, limit: int) -> Examples:
    """About `limit` sites at most, in evenly spaced runs, since neighbours share the cost of their context."""
    index = np.arange(len(examples.sites))
    run = min(RUN_SITES, max(limit // 64, 1)) if examples.from_genome else 1
    return examples.select(index // run % max(-(-len(index) // limit), 1) == 0)


def score_copy(network: Network, card: Card, examples: Examples, precision: str = "auto") -> Floats:
    """Scores as a scan would give them, from a copy of the network."""
    device = next(network.parameters()).device
    return predict_examples(Model(copy.deepcopy(network), card, device, precision), examples)


def task_metrics(examples: Examples, scores: Floats) -> list[dict[str, Any]]:
    """Metrics for each task, in order."""
    sites, metrics = examples.sites, []
    for index, task in enumerate(examples.tasks):
        own = sites.tasks == index
        measure = level_metrics if task.score == "level" else classification_metrics
        metrics.append(measure(sites.levels[own], scores[own]))
    return metrics


def validate_labels(network: Network, card: Card, examples: Examples) -> dict[str, Any]:
    """The loss is the weighted squared error: cross-entropy rises with overconfidence while accuracy still improves.

    Tasks count by the square root of their size, so that neither the largest nor the noisiest decides.
    """
    sites, scores = examples.sites, score_copy(network, card, examples)
    shares = sites.weights / np.sqrt(np.bincount(sites.tasks))[sites.tasks]
    figures = {"validation_loss": float(np.average((scores - sites.levels) ** 2, weights=shares))}
    by_task = task_metrics(examples, scores)
    for name in ("acc", "auroc"):
        values = [metrics[name] for metrics in by_task if metrics[name] is not None]
        figures[f"validation_{name}"] = float(np.mean(values)) if values else None  # type: ignore[assignment]
    return figures


@torch.no_grad()
def validate_masking(network: Network, sampler: Sampler) -> dict[str, Any]:
    """The masked k-mer loss, with the same masks every time."""
    torch.manual_seed(0)
    network = copy.deepcopy(network).eval()
    batches = sampler.epoch_anchors(np.random.default_rng(0))
    losses = [masked_kmer_loss(network, *sampler.draw(anchors), sampler.settings) for anchors in batches]
    return {"validation_loss": torch.stack(losses).mean().item()}


@torch.no_grad()
def centre_scores(network: Network, card: Card, training: Examples) -> None:
    """Shift each task's output until its mean score is its mean label; dropout and mutation leave it a little off."""
    sites, scores = training.sites, score_copy(network, card, training).astype(np.float64).clip(1e-6, 1 - 1e-6)
    odds, shifts = scores / (1 - scores), np.zeros(len(training.tasks))
    for _ in range(20):
        shifted = 1 - 1 / (1 + odds * np.exp(shifts[sites.tasks]))
        excess, slope = (
            np.bincount(sites.tasks, sites.weights * values, len(shifts))
            for values in (shifted - sites.levels, shifted * (1 - shifted))
        )
        # The prior keeps a task that is fitted almost perfectly, and so has no slope, where it is.
        shifts -= ((excess + shifts) / (slope + 1)).clip(-1, 1)
    for name, bias in network.named_parameters():
        if name.endswith("classifier.3.bias"):
            bias[: len(shifts)] += torch.tensor(shifts, dtype=bias.dtype, device=bias.device)


def refuse_collapse(examples: Examples, scores: Floats) -> None:
    """Stop at a model that gives all sites one score, or one class though both are common."""
    for index, task in enumerate(examples.tasks):
        own = examples.sites.tasks == index
        if own.sum() < MIN_SITES_TO_JUDGE:
            continue
        called, measured = (scores[own] > 0.5).mean(), (examples.sites.levels[own] > 0.5).mean()
        is_flat = np.ptp(scores[own]) <= MIN_RELATIVE_RANGE * min(scores[own].mean(), 1 - scores[own].mean())
        if is_flat or (task.score == "rank" and called in (0, 1) and 0.3 < measured < 0.7):
            raise IdnascanError(
                f"The model collapsed to one class on {task.name}: its scores run from {scores[own].min():.3f} to "
                f"{scores[own].max():.3f}. Check the labels, lower --learning-rate or raise --epochs."
            )


def bf16_drift(network: Network, card: Card, examples: Examples) -> float | None:
    """The largest gap between bf16 and fp32 scores; None on a device that would only emulate bf16."""
    if not has_native_bf16(next(network.parameters()).device):
        return None
    sample = thin(examples, LARGE_MODEL_DRIFT_SITES) if network.shape.is_large else examples
    exact, narrow = (score_copy(network, card, sample, precision) for precision in ("fp32", "bf16"))
    return float(np.abs(exact - narrow).max())
