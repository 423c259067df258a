"""Writing the same rows to several tracks in one pass."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from idnascan.errors import IdnascanError
from idnascan.io.output import atomic_file
from idnascan.io.tracks.bigwig import bigwig_sink
from idnascan.io.tracks.formats import TrackFormat, track_format
from idnascan.io.tracks.rows import Rows
from idnascan.io.tracks.text import Sink, bgzip_sink, index_suffix, plain_sink, write_stdout

_BATCH_ROWS = 2**15
"""Small contigs are gathered and long ones cut to about this, so that a batch's columns stay in the CPU's cache."""


class TrackWriter:
    """Takes rows in genome order. `rows_written` counts them."""

    def __init__(self, sinks: list[Sink], lengths: dict[str, int]) -> None:
        self.rows_written = 0
        self._sinks = sinks
        self._lengths = lengths
        self._ranks = {contig: rank for rank, contig in enumerate(lengths)}
        self._reached = (0, 0)
        self._batch: list[Rows] = []
        self._batch_rows = 0

    def write(self, rows: Rows) -> None:
        """Add rows that lie after all earlier ones."""
        if not len(rows):
            return
        rank = self._ranks[rows.contig]
        if (rank, rows.starts[0]) < self._reached or rows.ends[-1] > self._lengths[rows.contig]:
            raise ValueError(f"Rows on {rows.contig} are out of genome order, or past the contig's end.")
        self._reached = (rank, int(rows.ends[-1]))
        self.rows_written += len(rows)
        for first in range(0, len(rows), _BATCH_ROWS):
            part = rows if len(rows) <= _BATCH_ROWS else rows.select(slice(first, first + _BATCH_ROWS))
            self._batch.append(part)
            self._batch_rows += len(part)
            if self._batch_rows >= _BATCH_ROWS:
                self.flush()

    def flush(self) -> None:
        """Hand the rows gathered so far to every output."""
        batch, self._batch, self._batch_rows = self._batch, [], 0
        if not batch:
            return
        if not np.isfinite(np.concatenate([rows.values for rows in batch])).all():
            raise IdnascanError(f"A track cannot hold NaN or infinity, found on or after {batch[0].contig}.")
        for sink in self._sinks:
            sink(batch)


@contextmanager
def open_tracks(paths: Sequence[Path], lengths: dict[str, int]) -> Iterator[TrackWriter]:
    """A writer to every path, in the format of its extension; with no path, bedGraph on stdout.

    `lengths` holds the genome's contigs in order. No file takes its name until all of them are whole.
    """
    kinds = [track_format(path) for path in paths]
    # The inner stack finishes the files; only then does the outer one rename them.
    with ExitStack() as renames, ExitStack() as files:
        sinks: list[Sink] = [] if paths else [write_stdout]
        for path, kind in zip(paths, kinds, strict=True):
            if kind.bgzipped:
                index = renames.enter_context(_atomic_index(path, index_suffix(lengths)))
                sink = bgzip_sink(renames.enter_context(atomic_file(path)), kind, index, shown_as=path)
            elif kind is TrackFormat.BIGWIG:
                sink = bigwig_sink(renames.enter_context(atomic_file(path)), lengths, shown_as=path)
            else:
                sink = plain_sink(renames.enter_context(atomic_file(path)), kind)
            sinks.append(files.enter_context(sink))
        writer = TrackWriter(sinks, lengths)
        yield writer
        writer.flush()


@contextmanager
def _atomic_index(track: Path, suffix: str) -> Iterator[Path]:
    with atomic_file(Path(f"{track}{suffix}")) as index:
        yield index
    # An older index of the other kind would now point at the wrong bytes.
    Path(f"{track}{'.tbi' if suffix == '.csi' else '.csi'}").unlink(missing_ok=True)
