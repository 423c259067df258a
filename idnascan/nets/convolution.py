"""Residual convolutions: the long-range context branch, and a network for windows made of the same blocks."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from idnascan.nets.architecture import Architecture
from idnascan.nets.tokens import kmer_numbers
from idnascan.sequence import N

STEM_CHANNELS = 64


class ResidualBlock(nn.Module):
    """[n, length, width] in and out. Unpadded, it drops `dilation` places at each end and so never invents a border."""

    def __init__(self, width: int, dilation: int, dropout: float, padded: bool) -> None:
        super().__init__()
        self.trim = 0 if padded else dilation
        # Two-dimensional, since only Conv2d has kernels for channels stored last.
        self.convolution = nn.Conv2d(width, width, (1, 3), dilation=(1, dilation), padding=(0, dilation - self.trim))
        self.mix = nn.Linear(width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor) -> Tensor:
        normed = functional.layer_norm(states, states.shape[-1:])
        hidden = self.convolution(normed[:, None].permute(0, 3, 1, 2)).relu_().permute(0, 2, 3, 1).squeeze(1)
        return states[:, self.trim : states.shape[1] - self.trim] + self.mix(self.dropout(hidden))


class Context(nn.Module):
    """Encodes a stretch once, in bins anchored to its first base, and reads the encoding at each site."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.k, self.stride, self.reach = shape.context_stem, shape.context_stride, sum(shape.context_dilations)
        self.stem = nn.Linear(4 * self.k, STEM_CHANNELS)
        self.unknown = nn.Parameter(torch.zeros(1, STEM_CHANNELS))
        self.widen = nn.Linear(STEM_CHANNELS, shape.context_width)
        self.blocks = nn.Sequential(
            *(
                ResidualBlock(shape.context_width, step, shape.context_dropout, False)
                for step in shape.context_dilations
            )
        )
        self.output = nn.Linear(shape.context_width, shape.width)
        nn.init.normal_(self.stem.weight, std=0.5)
        nn.init.constant_(self.stem.bias, -1.0)  # Filters start selective, as motif detectors.
        self._table: Tensor | None = None

    def train(self, mode: bool = True) -> Self:
        self._table = None
        return super().train(mode)

    def stem_table(self) -> Tensor:
        """The stem's output for every k-mer, then one row for all k-mers that hold an N."""
        filters = self.stem.weight.T.unflatten(0, (self.k, 4))
        sums = self.stem.bias[None]
        for base_weights in filters:
            sums = (sums[:, None] + base_weights).flatten(0, 1)
        return torch.cat((sums.relu(), self.unknown))

    def forward(self, codes: Tensor, positions: Tensor) -> Tensor:
        """[bases] codes and [n] positions to [n, width]."""
        return self.read(self.blocks(self.pool(codes)[None])[0], positions)

    def pool(self, codes: Tensor) -> Tensor:
        """[bins, channels]. Bin i is made of the k-mers that start in bases i * stride to (i + 1) * stride."""
        table = self.stem_table() if self._table is None else self._table
        self._table = None if self.training else table
        unknown = 4**self.k
        numbers = kmer_numbers(codes.int().masked_fill_(codes == N, unknown), self.k).clamp(max=unknown)
        bins = numbers[: len(numbers) // self.stride * self.stride].view(-1, self.stride)
        return self.widen(functional.embedding_bag(bins, table, mode="mean")).to(self.block_dtype)

    def read(self, states: Tensor, positions: Tensor) -> Tensor:
        """The blocks' output at each site. Blending the two nearest bins keeps scores from stepping at bin edges."""
        offsets = positions - self.stride // 2
        left = offsets // self.stride - self.reach
        share = (offsets % self.stride / self.stride)[:, None]
        blended = torch.lerp(states.index_select(0, left).float(), states.index_select(0, left + 1).float(), share)
        return self.output(functional.layer_norm(blended, blended.shape[-1:]))

    @property
    def block_dtype(self) -> torch.dtype:
        return next(self.blocks.parameters()).dtype


class WindowConvolution(nn.Module):
    """Windows of codes, [n, window], and each one's task to [n, width]. Its output layer sees every position."""

    SQUEEZED = 32

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.5 * torch.randn(shape.window * 4, shape.width))
        self.task_shifts = nn.Parameter(0.1 * torch.randn(shape.tasks, shape.layers, shape.width))
        self.blocks = nn.ModuleList(
            ResidualBlock(shape.width, 2 ** (layer % 4), shape.dropout, True) for layer in range(shape.layers)
        )
        self.bases = nn.Parameter(torch.randn(4, shape.width))
        self.squeeze = nn.Linear(shape.width, self.SQUEEZED)
        self.dropout = nn.Dropout(shape.dropout)
        self.output = nn.Linear(shape.window * self.SQUEEZED, shape.width)

    def forward(self, windows: Tensor, tasks: Tensor) -> Tensor:
        table = (self.tokens.unflatten(0, (-1, 4)) + self.bases).flatten(0, 1)
        states = functional.embedding(windows + torch.arange(0, len(table), 4, device=windows.device), table)
        for block, shift in zip(self.blocks, self.task_shifts.index_select(0, tasks).unbind(1), strict=True):
            states = block(states + shift[:, None])
        squeezed = self.squeeze(functional.layer_norm(states, states.shape[-1:])).relu()
        return self.output(self.dropout(squeezed.flatten(1)))
