"""Model cards as text."""

import textwrap
from typing import Any

from idnascan.columns import align_columns
from idnascan.models.card import Card

LINE_WIDTH = 110
SCORE_MEANINGS = {
    "level": "a level: the expected share of methylated copies, from 0 to 1",
    "rank": "a rank, not a level: learnt from two chosen classes, it orders sites but is no share of modified copies",
}
METRIC_TITLES = {
    "n": "n", "acc": "ACC", "sn": "SN", "sp": "SP", "mcc": "MCC", "auroc": "AUROC", "average_precision": "AP",
    "pearson": "r", "mae": "MAE", "calibration_error": "ECE",
}  # fmt: skip


def list_models(cards: dict[str, Card]) -> list[str]:
    """A table with one row a model."""
    rows = [["Name", "Predicts", "Sites", "Reads", "Score", "Scans"]]
    for name, card in cards.items():
        task = card.task
        predicts, scans = (
            f"{task.modification} in {task.molecule}",
            "no" if task.scan_refusal else task.scan_rule or task.site_rule,
        )
        rows.append([name, predicts, task.site_rule, f"{2 * card.flank + 1:,} bases", task.score, scans])
    return align_columns(rows)


def describe_model(card: Card) -> list[str]:
    """Everything that a user should know before trusting the scores."""
    task = card.task
    context = f", in a context of {card.flank:,} on each side" if card.has_context else ""
    entries = {
        "About": [task.description],
        "Predicts": [f"{task.modification} in {task.molecule}, at {task.site_rule} sites"],
        "Score": [SCORE_MEANINGS[task.score]],
        "Reads": [f"a window of {card.window} bases{context}"],
        "ChIP-seq": [f"{mark['name']}, as {mark['kind']}" for mark in card.marks] or ["not an input"],
        "Network": [_describe_network(card.architecture)],
        "Scans": [f"{task.scan_rule} sites, unless --sites names others" if task.scan_rule else ""],
        "Cannot scan": ["It is only pretrained." if card.pretrained_only else task.scan_refusal],
        "Trained on": card.training_data,
        "Notes": task.notes,
        "Checksum": [card.checksum],
    }
    lines = [task.name]
    for title, texts in entries.items():
        for index, text in enumerate(filter(None, texts)):
            label = f"  {title if index == 0 else '':<13}"
            lines += textwrap.wrap(text, LINE_WIDTH, initial_indent=label, subsequent_indent=" " * len(label))
    return [*lines, "", *describe_metrics(task.metrics)] if task.metrics else lines


def describe_metrics(metrics: dict[str, dict[str, Any]]) -> list[str]:
    """A table with a row for each held-out set."""
    names = [name for name in METRIC_TITLES if any(name in figures for figures in metrics.values())]
    rows = [["Held-out data", *(METRIC_TITLES[name] for name in names)]]
    rows += [[title, *(_figure(figures.get(name, "")) for name in names)] for title, figures in metrics.items()]
    return [f"  {line}" for line in align_columns(rows)]


def _describe_network(shape: dict[str, Any]) -> str:
    towers = " + ".join(f"{k}-mer" for k in shape["kmers"])
    body = {"fusion": f"{towers or 'signal-only'} fusion", "itlm": "ITLM", "cnn": "convolutional network"}
    depth = f"{shape['layers']} layer{'s' * (shape['layers'] > 1)}"
    members = f"; the mean of {shape['members']}" if shape["members"] > 1 else ""
    shared = f"; shared by {shape['tasks']} tasks" if shape["tasks"] > 1 else ""
    return f"{body[shape['kind']]}, width {shape['width']}, {depth}{members}{shared}"


def _figure(value: float | int | str | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:.3f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else value
