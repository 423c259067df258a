"""What a dataset kept and dropped, as data for `dataset.json` and as text."""

from typing import Any

import numpy as np

from idnascan.datasets.examples import SiteTable
from idnascan.datasets.splits import SPLIT_NAMES


def describe_splits(sites: SiteTable, methods: dict[int, str]) -> dict[str, dict[str, Any]]:
    """The size and the labels of each split. None may be empty."""
    splits = {}
    for part, name in SPLIT_NAMES.items():
        levels = sites.levels[sites.splits == part]
        splits[name] = {
            "sites": len(levels),
            "methylated": int(np.count_nonzero(levels > 0.5)),
            "mean_level": round(float(levels.mean(dtype=np.float64)), 4),
            "chosen_by": methods.get(part, "the rest"),
        }
    return splits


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
        lines.append(f"{name:<12}{counts}{split['mean_level']:>12.3f}  {split['chosen_by']}")
    return "\n".join(lines)
