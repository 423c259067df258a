"""The figure of `compare --plot`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from idnascan.compare.comparison import Comparison
from idnascan.compare.pairs import Pairs
from idnascan.plots.curves import draw_calibration, draw_pr, draw_roc, square_axes
from idnascan.plots.region import plot_region
from idnascan.plots.style import BLUE, GREY, INK, PAGE_WIDTH, new_figure, shorten

_MOST_SINGLE_POINTS = 1500
_CELLS = 40
_COLUMNS = 3
_PANEL_INCHES = PAGE_WIDTH / _COLUMNS


def plot_comparison(comparison: Comparison) -> Figure:
    """Tracks along the region if there is a single short one; else `plot_summary`."""
    if comparison.view is None:
        return plot_summary(comparison)
    report, note = comparison.report, ""
    if report["sites"]:
        per_site, per_bin = (_correlation(report[unit]["pearson"]) for unit in ("sites", "bins"))
        note = f"{report['sites']['n']:,} sites: {per_site}; {report['settings']['bin']:,}-bp bins: {per_bin}"
    return plot_region(comparison.view, note)


def plot_summary(comparison: Comparison) -> Figure:
    """Scatter per site and per bin, calibration, ROC and precision-recall; then the levels under each mark."""
    sites, bins, report = comparison.sites, comparison.bins, comparison.report
    count = (5 if sites else 0) + len(report["chip"])
    rows, columns = -(-count // _COLUMNS), min(count, _COLUMNS)
    figure = new_figure(_PANEL_INCHES * columns * 1.15, _PANEL_INCHES * rows * 1.15)
    panels = (figure.add_subplot(rows, columns, index + 1) for index in range(count))
    if sites and bins:
        _draw_scatter(next(panels), "Sites", sites, report["sites"])
        _draw_scatter(next(panels), f"{report['settings']['bin']:,}-bp bins", bins, report["bins"])
        scores = {"Model": sites.predicted} | ({} if sites.baseline is None else {"Baseline": sites.baseline})
        for draw in (draw_calibration, draw_roc, draw_pr):
            draw(next(panels), sites.measured, scores)
    for name, mark in report["chip"].items():
        _draw_mark(next(panels), shorten(name, 28), mark)
    return figure


def _correlation(pearson: float | None) -> str:
    return "r undefined" if pearson is None else f"r = {pearson:.2f}".replace("-", "\N{MINUS SIGN}")


def _draw_scatter(axes: Axes, title: str, pairs: Pairs, figures: dict[str, Any]) -> None:
    square_axes(axes, title, "Predicted level", "Measured level")
    axes.set_title(f"n = {len(pairs):,}\n{_correlation(figures['pearson'])}", loc="right", fontsize=7, color=GREY)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.5)
    if len(pairs) <= _MOST_SINGLE_POINTS:
        axes.scatter(pairs.predicted, pairs.measured, s=5, color=BLUE, alpha=0.5, linewidths=0)
        return
    row, column = (
        np.minimum(side * _CELLS, _CELLS - 1).astype(np.uint16) for side in (pairs.measured, pairs.predicted)
    )
    counts = np.bincount(row * _CELLS + column, minlength=_CELLS**2).reshape(_CELLS, _CELLS)
    image = axes.imshow(
        counts, origin="lower", extent=(0, 1, 0, 1), cmap="Blues", interpolation="nearest",
        norm=LogNorm(0.5, max(counts.max(), 10)),  # From under 1, so that a single site is not white.
    )  # fmt: skip
    bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0.02, 0.035, 0.5)), ticks=LogLocator(numticks=5))
    bar.ax.set_ylim(bottom=1)
    bar.ax.set_title("Count", fontsize=6)
    bar.ax.tick_params(labelsize=6, pad=1)
    bar.ax.yaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter())
    bar.minorticks_off()


def _draw_mark(axes: Axes, name: str, mark: dict[str, Any]) -> None:
    sides = [(side, colour) for side, colour in (("predicted", BLUE), ("measured", INK)) if mark[side]]
    width = 0.7 / len(sides)
    for index, (side, colour) in enumerate(sides):
        levels = [mark[side][place]["level"] for place in ("inside", "outside")]
        places = np.arange(2) + (index - (len(sides) - 1) / 2) * width
        label = f"{side.capitalize()}, {_correlation(mark[side]['bins']['pearson'])} per bin"
        bars = axes.bar(places, [level or 0 for level in levels], width * 0.92, color=colour, label=label)
        axes.bar_label(bars, ["no sites" if level is None else f"{level:.2f}" for level in levels], fontsize=7)
    axes.set_xticks([0, 1], ["In peaks", "Outside"] if mark["kind"] == "peaks" else ["Enriched bins", "Other bins"])
    axes.set(title=name, ylabel="Mean level", ylim=(0, 1.3), yticks=np.linspace(0, 1, 6), box_aspect=1)
    axes.spines.left.set_bounds(0, 1)
    axes.legend(loc="upper left", handlelength=0.8, borderaxespad=0.2)
