"""A cnn for one task at a time, which begins with tables that all windows share.

After the first block a place has seen only itself and its neighbours, so its state is one of 64. The second block's
convolution is then a sum of three rows.
"""

import copy
from functools import lru_cache
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from idnascan.model.nets.convolution import Block, ResidualBlock, WindowConvolution
from idnascan.model.nets.linear import linear

TRIPLETS = 64


class _Tables(NamedTuple):
    states: Tensor
    """The second block's input, for each place and triplet."""
    taps: Tensor
    """What each of those adds to its convolution from the left, the middle and the right; last, a row of zeros."""
    biases: Tensor
    """Of each mix from the second on, with the next block's shift."""


class TabledConvolution(nn.Module):
    """Stands in for a `WindowConvolution` of several blocks on a CPU, where all windows of a batch have one task."""

    def __init__(self, plain: WindowConvolution) -> None:
        super().__init__()
        self.plain = plain
        self._tables = lru_cache(1)(self._make_tables)

    def forward(self, windows: Tensor, tasks: Tensor) -> Tensor:
        tables, rows = self._tables(int(tasks[0])), _rows(windows)
        _, second, *later = cast(list[ResidualBlock], self.plain.blocks)
        step, size = second.convolution.dilation[1], len(tables.states)
        taps = functional.pad(rows, (step, step), value=3 * size).unfold(1, 2 * step + 1, 1)[..., ::step]
        taps = (taps + size * torch.arange(3)).clamp_(max=3 * size).flatten(0, 1)
        hidden = functional.embedding_bag(taps, tables.taps, mode="sum").relu_().unflatten(0, rows.shape)
        states = functional.embedding(rows, tables.states).add_(linear(hidden, second.mix.weight, tables.biases[0]))
        for block, bias in zip(later, tables.biases[1:], strict=True):
            states += linear(block.convolve(Block.normalise(states)), block.mix.weight, bias)
        return self.plain.read(Block.normalise(states))

    def _make_tables(self, task: int) -> _Tables:
        exact, window = copy.deepcopy(self.plain).float(), len(self.plain.tokens) // 4
        first, *later = cast(list[ResidualBlock], exact.blocks)
        shifts = functional.pad(exact.task_shifts[task], (0, 0, 0, 1))
        # Each triplet repeated: between them, these windows show every triplet at every place.
        windows = torch.arange(TRIPLETS)[:, None] >> 2 * (torch.arange(window) % 3) & 3
        states = shifts.new_zeros(window * TRIPLETS, shifts.shape[1])
        states[_rows(windows)] = first(exact.embed(windows) + shifts[0]) + shifts[1]
        taps = Block.normalise(states) @ later[0].convolution.weight[:, :, 0].permute(2, 1, 0)
        taps[1] += cast(Tensor, later[0].convolution.bias)
        biases = torch.stack([block.mix.bias for block in later]) + shifts[2:]
        tables = states, functional.pad(taps.flatten(0, 1), (0, 0, 0, 1)), biases
        return _Tables(*(table.to(self.plain.tokens.dtype) for table in tables))


def _rows(windows: Tensor) -> Tensor:
    padded = functional.pad(windows, (1, 1))
    return 16 * padded[:, :-2] + 4 * windows + padded[:, 2:] + TRIPLETS * torch.arange(windows.shape[1])
