"""Learning curves."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from idnascan.plots.style import BLUE, GREY, VERMILION, new_figure

TITLES = {
    "training_loss": "Training loss",
    "validation_loss": "Validation loss",
    "validation_acc": "Validation ACC",
    "validation_auroc": "Validation AUROC",
}


def plot_learning_curves(history: list[dict[str, Any]], chosen_epoch: int) -> Figure:
    """One panel for each figure recorded, with the saved epoch marked."""
    names = [name for name in TITLES if history[0].get(name) is not None]
    figure = new_figure(2.2 * len(names), 2.2)
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        colour = BLUE if name == "training_loss" else VERMILION
        axes.plot([row["epoch"] for row in history], [row[name] for row in history], ".-", color=colour, markersize=3)
        axes.axvline(chosen_epoch, color=GREY, linestyle=":", linewidth=0.8)
        axes.set(title=TITLES[name], xlabel="Epoch (dotted: saved)")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure
