"""Checking, before any work, every file that a scan or a merge will write."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from idnascan.io.output import check_outputs, is_stream
from idnascan.io.tracks import track_format
from idnascan.scan.record import record_path


def check_track_outputs(outputs: Sequence[Path], inputs: Iterable[Path | None]) -> list[Path]:
    """Refuse unfit outputs. Returns those that are files, not pipes or devices, and so get a record."""
    files = [path for path in outputs if not is_stream(path)]
    check_outputs([*outputs, *map(record_path, files)], inputs)
    for path in outputs:
        track_format(path)
    return files
