"""Cutting a job into pieces that a device can hold, each with the sequence that its sites need."""

import numpy as np
from numpy.typing import NDArray

from idnascan.nets.architecture import Architecture
from idnascan.sequence import Codes, N


def values_per_site(shape: Architecture) -> int:
    """Roughly the widest intermediate result for one site."""
    tokens = shape.window * shape.repeats + 2
    if shape.kind == "cnn":
        return tokens * shape.width * 2
    if shape.layers == 1:
        return tokens * shape.width // 4
    return tokens * max(shape.feed_forward, 3 * shape.heads * shape.head_size, shape.width)


def cut_stretch(codes: Codes, positions: NDArray[np.int64], flank: int, stride: int) -> tuple[Codes, NDArray[np.int64]]:
    """The part of `codes` that ascending `positions` need, on the same pooling grid, and their places in it."""
    if stride == 1:
        start = int(positions[0]) - flank
        return codes[start : int(positions[-1]) + flank + 1], positions - start
    # The context costs by the base, so stretches with no site in reach are left out.
    breaks = np.flatnonzero(np.diff(positions) > 2 * (flank + stride)) + 1
    firsts, stops = np.append(0, breaks), np.append(breaks, len(positions))
    starts = (positions[firsts] - flank) // stride * stride
    ends = (positions[stops - 1] + flank) // stride * stride + stride
    offsets = np.append(0, np.cumsum(ends - starts))
    stretch = np.full(_round_up(int(offsets[-1]), stride), N, dtype=np.uint8)
    for start, end, offset in zip(starts.tolist(), ends.tolist(), offsets.tolist(), strict=False):
        part = codes[start:end]
        stretch[offset : offset + len(part)] = part
    return stretch, positions + np.repeat(offsets[:-1] - starts, stops - firsts)


def _round_up(length: int, stride: int) -> int:
    """Convolution libraries plan anew for each length, so allow only 16 lengths for each doubling."""
    step = max(stride, 1 << max(length.bit_length() - 5, 0))
    return -(-length // step) * step
