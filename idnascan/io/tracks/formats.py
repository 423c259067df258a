"""Which format a file name asks for."""

from enum import Enum
from pathlib import Path

from idnascan.errors import IdnascanError
from idnascan.io.output import is_stream


class TrackFormat(Enum):
    """Each format with the endings that choose it, in any case."""

    BEDGRAPH = (".bedgraph", ".bdg", ".bg")
    BEDGRAPH_GZ = (".bedgraph.gz", ".bdg.gz", ".bg.gz")
    BIGWIG = (".bw", ".bigwig")
    TSV = (".tsv",)
    TSV_GZ = (".tsv.gz",)

    @property
    def has_strands(self) -> bool:
        """Whether the format has strand and context columns, under a header."""
        return self in (TrackFormat.TSV, TrackFormat.TSV_GZ)

    @property
    def bgzipped(self) -> bool:
        return self in (TrackFormat.BEDGRAPH_GZ, TrackFormat.TSV_GZ)


def track_format(path: Path) -> TrackFormat:
    """The format that a path's extension picks. A pipe or a device, such as /dev/stdout, needs none."""
    kind = next((kind for kind in TrackFormat if path.name.lower().endswith(kind.value)), None)
    if is_stream(path):
        if kind not in (None, TrackFormat.BEDGRAPH, TrackFormat.TSV):
            raise IdnascanError(f"{path} is a pipe or a device, which cannot be indexed. Write this format to a file.")
        return kind or TrackFormat.BEDGRAPH
    if kind is None:
        raise IdnascanError(
            f"{path}: the extension names no track format. Use .bedGraph, .bedGraph.gz, .bw, .tsv or .tsv.gz."
        )
    return kind
