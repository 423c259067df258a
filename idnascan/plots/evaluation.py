"""Figures of evaluations: curves for each set, and the heat map of a cross table."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from idnascan.plots.curves import draw_pr, draw_roc
from idnascan.plots.style import GREY, INK, PAGE_WIDTH, new_figure, shorten
from idnascan.scoring.evaluate import Evaluation
from idnascan.scoring.report import CrossTable

_CELL_INCHES = 0.42
_METRIC_TITLES = {"average_precision": "Average precision", "pearson": "Pearson's r", "spearman": "Spearman's rho"}


def plot_evaluations(evaluations: Sequence[Evaluation]) -> Figure:
    """ROC and precision-recall panels for each set, with a curve for each model."""
    sets = list(dict.fromkeys(result.data for result in evaluations))
    across = 1 if len(sets) <= 3 else 2 if len(sets) <= 8 else 3
    down = -(-len(sets) // across)
    figure = new_figure(PAGE_WIDTH * across, PAGE_WIDTH / 2 * down)
    for index, data in enumerate(sets):
        for offset, draw in enumerate((draw_roc, draw_pr), 1):
            axes = figure.add_subplot(down, 2 * across, 2 * index + offset)
            # One call a model: with --split validation, models of different seeds have different rows.
            for result in evaluations:
                if result.data == data:
                    draw(axes, result.labels, {shorten(result.model): result.scores})
            axes.set_title(f"{axes.get_title(loc='left')}: {shorten(data)}")
    return figure


def plot_heat_map(table: CrossTable) -> Figure:
    """Models down, sets across, each cell coloured by and labelled with its value."""
    values = np.array(table.values, dtype=float)
    down, across = values.shape
    models, sets = ([shorten(name) for name in names] for names in (table.models, table.sets))
    figure = new_figure(
        1.6 + _CELL_INCHES * across + 0.07 * max(map(len, models)),
        1.0 + _CELL_INCHES * down + 0.05 * max(map(len, sets)),
    )
    axes = figure.subplots()
    image = axes.imshow(values, cmap="viridis", aspect="auto")
    figure.colorbar(image, ax=axes, label=_METRIC_TITLES.get(table.metric, table.metric.upper()))
    axes.set_xticks(range(across), sets, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(down), models)
    axes.set(xlabel="Tested on", ylabel="Model")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    is_pale = np.asarray(image.norm(values)) > 0.55
    for (row, column), value in np.ndenumerate(values):
        text, colour = ("NA", GREY) if np.isnan(value) else (f"{value:.3f}", INK if is_pale[row, column] else "white")
        axes.text(column, row, text, color=colour, ha="center", va="center", fontsize=7)
    return figure
