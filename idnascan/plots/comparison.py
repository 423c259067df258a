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
from idnascan.plots.style import BLUE, GREY, INK, new_figure, shorten

_MOST_SINGLE_POINTS = 1500
_CELLS = 40
_COLUMNS = 3
_MARKS_PER_PANEL = 3
_PANEL_INCHES = 2.75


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
    marks = list(report["chip"].items())
    groups = [dict(marks[first : first + _MARKS_PER_PANEL]) for first in range(0, len(marks), _MARKS_PER_PANEL)]
    count = (5 if sites else 0) + len(groups)
    rows, columns = -(-count // _COLUMNS), min(count, _COLUMNS)
    figure = new_figure(_PANEL_INCHES * columns, _PANEL_INCHES * (rows if count > 1 else 0.7))
    panels = (figure.add_subplot(rows, columns, index + 1) for index in range(count))
    if sites and bins:
        _draw_scatter(next(panels), "Sites", sites, report["sites"])
        _draw_scatter(next(panels), f"{report['settings']['bin']:,}-bp bins", bins, report["bins"])
        scores = {"Model": sites.predicted} | ({} if sites.baseline is None else {"Baseline": sites.baseline})
        for draw in (draw_calibration, draw_roc, draw_pr):
            draw(next(panels), sites.measured, scores)
    for group in groups:
        _draw_marks(next(panels), group)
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


def _draw_marks(axes: Axes, marks: dict[str, Any]) -> None:
    """For each mark and side, a line from the mean level outside its peaks to that inside, over the same sites."""
    rows = []
    for name, mark in marks.items():
        rows.append((f"{shorten(name, 14)}, predicted", BLUE, mark["predicted_matched"] or mark["predicted"]))
        if mark["measured"]:
            rows.append((f"{shorten(name, 14)}, measured", INK, mark["measured"]))
    for row, (label, colour, figures) in enumerate(rows):
        levels = np.array([figures["outside"]["level"], figures["inside"]["level"]], dtype=float)
        axes.plot(levels, [row, row], color=colour)
        axes.scatter(levels, [row, row], s=22, facecolors=["white", colour], edgecolors=colour, zorder=3)
        note = f"{label}: {_correlation(figures['bins']['pearson'])}"
        axes.annotate(note, (0, row), (0, 5), textcoords="offset points", fontsize=7, color=colour)
    axes.set(title="Marks", xlim=(-0.02, 1.02), ylim=(len(rows) - 0.5, -0.7), yticks=[])
    axes.set_box_aspect(1 if len(axes.figure.axes) > 1 else 0.5)
    axes.set_title("r per bin", loc="right", fontsize=7, color=GREY)
    axes.set_xlabel("Mean level\n\N{BLACK CIRCLE} in peaks    \N{WHITE CIRCLE} outside")
    axes.spines.left.set_visible(False)
