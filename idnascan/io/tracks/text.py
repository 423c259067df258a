"""bedGraph and TSV outputs, plain or bgzipped with a tabix index."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from idnascan.io.htslib import bgzip_output, explaining_failure
from idnascan.io.tracks.formats import TrackFormat
from idnascan.io.tracks.lines import TSV_COLUMNS, format_lines
from idnascan.io.tracks.rows import Rows

Sink = Callable[[Sequence[Rows]], None]

_LONGEST_TBI_CONTIG = 2**29


def index_suffix(lengths: dict[str, int]) -> str:
    """`.tbi`, or `.csi` when a contig is too long for it."""
    return ".csi" if max(lengths.values(), default=0) > _LONGEST_TBI_CONTIG else ".tbi"


def write_stdout(batch: Sequence[Rows]) -> None:
    sys.stdout.buffer.write(format_lines(batch, with_strands=False))
    sys.stdout.buffer.flush()


@contextmanager
def plain_sink(path: Path, kind: TrackFormat) -> Iterator[Sink]:
    with path.open("wb") as file:
        yield _line_sink(file.write, kind)


@contextmanager
def bgzip_sink(path: Path, kind: TrackFormat, index: Path, shown_as: Path) -> Iterator[Sink]:
    import pysam

    with bgzip_output(path, shown_as) as write:
        yield _line_sink(write, kind)
    with explaining_failure(shown_as):
        pysam.tabix_index(
            str(path), force=True, seq_col=0, start_col=1, end_col=2, zerobased=True, line_skip=int(kind.has_strands),
            index=str(index), csi=index.suffix == ".csi",
        )  # fmt: skip


def _line_sink(write: Callable[[bytes], object], kind: TrackFormat) -> Sink:
    if kind.has_strands:
        write("\t".join(TSV_COLUMNS).encode() + b"\n")

    def sink(batch: Sequence[Rows]) -> None:
        write(format_lines(batch, kind.has_strands))

    return sink
