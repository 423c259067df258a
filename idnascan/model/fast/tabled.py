"""A cnn for one task at a time, whose first block is a table: there, a place sees only itself and its neighbours."""

from functools import lru_cache
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from idnascan.model.nets.convolution import ResidualBlock, WindowConvolution
from idnascan.model.nets.linear import linear

TRIPLETS = 64
NORM_EPSILON = 1e-5


class TabledConvolution(nn.Module):
    """Stands in for a `WindowConvolution` on a CPU, where all windows of a batch have one task.

    Only layer norms read the states, so all that is added to them can be centred beforehand. The norm is then a
    division by their length, which takes a third of the time.
    """

    def __init__(self, plain: WindowConvolution) -> None:
        super().__init__()
        self.plain = plain
        self._prepared = lru_cache(1)(self._prepare)

    def forward(self, windows: Tensor, tasks: Tensor) -> Tensor:
        table, mixes = self._prepared(int(tasks[0]))
        states = functional.embedding(_rows(windows), table)
        for block, mix in zip(cast(list[ResidualBlock], self.plain.blocks)[1:], mixes, strict=True):
            states += linear(block.convolve(_scaled(states)), *mix)
        return self.plain.read(_scaled(states))

    def _prepare(self, task: int) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """The second block's input for each place and triplet, and each later mix with the next block's shift."""
        plain, window = self.plain, len(self.plain.tokens) // 4
        first, *later = cast(list[ResidualBlock], plain.blocks)
        shifts = functional.pad(plain.task_shifts[task], (0, 0, 0, 1))
        # Each triplet repeated: between them, these windows show every triplet at every place.
        windows = torch.arange(TRIPLETS)[:, None] >> 2 * (torch.arange(window) % 3) & 3
        states = first(plain.embed(windows) + shifts[0]) + shifts[1]
        table = states.new_zeros(window * TRIPLETS, states.shape[-1])
        table[_rows(windows)] = _centred(states, -1)
        mixes = zip((block.mix for block in later), shifts[2:], strict=True)
        return table, [(_centred(mix.weight, 0), _centred(mix.bias + shift, 0)) for mix, shift in mixes]


def _centred(values: Tensor, axis: int) -> Tensor:
    return values - values.mean(axis, keepdim=True)


def _scaled(centred: Tensor) -> Tensor:
    variances = torch.linalg.vector_norm(centred, dim=-1, keepdim=True).float().square_() / centred.shape[-1]
    return centred * variances.add_(NORM_EPSILON).rsqrt_().to(centred.dtype)


def _rows(windows: Tensor) -> Tensor:
    padded = functional.pad(windows, (1, 1))
    return 16 * padded[:, :-2] + 4 * windows + padded[:, 2:] + TRIPLETS * torch.arange(windows.shape[1])
