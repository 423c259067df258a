"""Reading back a track that idnascan wrote. Other tools' files go through `idnascan.io.calls`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from idnascan.io.bigwig import bigwig_intervals, open_bigwig
from idnascan.io.text import open_bytes
from idnascan.io.tracks.formats import TrackFormat, track_format
from idnascan.io.tracks.rows import Rows

_BLOCK_BYTES = 2**23


def read_track(path: Path, lengths: dict[str, int]) -> Iterator[Rows]:
    """The rows on the contigs of `lengths`, the genome's, in its order; text is read a block at a time."""
    kind = track_format(path)
    return _read_bigwig(path, lengths) if kind is TrackFormat.BIGWIG else _read_text(path, kind.has_strands)


def _read_text(path: Path, has_strands: bool) -> Iterator[Rows]:
    import polars as pl

    strand_columns = {"strand": pl.String, "context": pl.String} if has_strands else {}
    schema = {"chrom": pl.String, "start": pl.Int64, "end": pl.Int64, **strand_columns, "score": pl.Float32}
    with open_bytes(path) as file:
        if has_strands:
            file.readline()
        while block := file.read(_BLOCK_BYTES) + file.readline():
            table = pl.read_csv(block, has_header=False, separator="\t", quote_char=None, schema=pl.Schema(schema))
            reverse = contexts = None
            if has_strands:
                reverse = None if table["strand"][0] == "." else (table["strand"] == "-").to_numpy()
                labels = table["context"].unique().to_list()
                picks = table["context"].cast(pl.Enum(labels)).to_physical().to_numpy()
                contexts = np.array(labels, dtype=np.bytes_)[picks]
            starts, ends, values = (table[name].to_numpy() for name in ("start", "end", "score"))
            whole = Rows("", starts, ends, values, reverse, contexts)
            runs = table["chrom"].rle().struct.unnest()
            edges = pairwise([0, *runs["len"].cum_sum()])
            for contig, (first, last) in zip(runs["value"], edges, strict=True):
                yield replace(whole.select(slice(first, last)), contig=contig)


def _read_bigwig(path: Path, lengths: dict[str, int]) -> Iterator[Rows]:
    with open_bigwig(path) as file:
        for contig, length in lengths.items():
            starts, ends, values = bigwig_intervals(file, contig, 0, length)
            if len(starts):
                yield Rows(contig, starts.astype(np.int64), ends.astype(np.int64), values)
