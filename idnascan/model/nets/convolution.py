"""Residual convolutions: the long-range context branch, and a network for windows made of the same blocks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from idnascan.model.nets.architecture import Architecture
from idnascan.model.nets.encoder import Dropout
from idnascan.model.nets.linear import Linear, linear
from idnascan.model.nets.stem import pool_by_look_up

STEM_ROWS = {"cpu": 2**13, "cuda": 2**22}  # On a CPU the responses must stay in the cache.


class Block(nn.Module):
    """A layer whose cells each read three cells below, `trim` apart."""

    trim: int

    def at(self, states: Tensor, taps: Tensor) -> Tensor:
        """The output for cells whose three inputs are the rows `taps`, [cells, 3], of `states`. For inference."""
        raise NotImplementedError

    @staticmethod
    def normalise(states: Tensor) -> Tensor:
        with torch.autocast(states.device.type, enabled=False):  # It would widen the result only to narrow it again.
            return functional.layer_norm(states, states.shape[-1:])


class ResidualBlock(Block):
    """[n, length, width] in and out. Unpadded, it drops `dilation` places at each end and so never invents a border."""

    def __init__(self, width: int, dilation: int, dropout: float, padded: bool) -> None:
        super().__init__()
        self.trim = 0 if padded else dilation
        # Two-dimensional, since only Conv2d has kernels for channels stored last.
        self.convolution = nn.Conv2d(width, width, (1, 3), dilation=(1, dilation), padding=(0, dilation - self.trim))
        self.mix = Linear(width, width)
        self.dropout = Dropout(dropout)

    def forward(self, states: Tensor) -> Tensor:
        hidden = self.convolve(self.normalise(states))
        return states[:, self.trim : states.shape[1] - self.trim] + self.mix(self.dropout(hidden))

    def convolve(self, normed: Tensor) -> Tensor:
        return self.convolution(normed[:, None].permute(0, 3, 1, 2)).relu_().permute(0, 2, 3, 1).squeeze(1)

    def at(self, states: Tensor, taps: Tensor) -> Tensor:
        normed = self.normalise(states).index_select(0, taps.ravel()).view(len(taps), -1)
        weight = self.convolution.weight.permute(0, 2, 3, 1).flatten(1)
        hidden = linear(normed, weight, self.convolution.bias).relu_()
        return self.mix(hidden).add_(states.index_select(0, taps[:, 1]))


class Context(nn.Module):
    """Encodes a stretch once, in bins anchored to its first base, and reads the encoding at each site."""

    stem: nn.Module

    def __init__(self, stride: int, margins: tuple[int, int], blocks: list[Block]) -> None:
        super().__init__()
        self.stride, self.reach = stride, sum(block.trim for block in blocks)
        self.margins = margins
        """How many bases before and after its own a bin pools."""
        self.blocks = nn.Sequential(*blocks)

    def forward(self, codes: Tensor, positions: Tensor, reverse: Tensor | None = None) -> Tensor:
        """[bases] codes and [n] positions to [n, features]."""
        states, cells = self.blocks(self.pool(codes)[None])[0], self.cells(positions)
        return self.read(states.index_select(0, cells.ravel()).unflatten(0, cells.shape).float(), positions, reverse)

    def narrowed(self, states: Tensor) -> Tensor:
        return states if self.training else states.to(next(self.blocks.parameters()).dtype)

    def pool(self, codes: Tensor) -> Tensor:
        """[bins, channels]."""
        raise NotImplementedError

    def cells(self, positions: Tensor) -> Tensor:
        """[n, taps]: the rows of the blocks' output that each site reads."""
        raise NotImplementedError

    def read(self, states: Tensor, positions: Tensor, reverse: Tensor | None) -> Tensor:
        """Each site's features from its cells, [n, taps, channels]."""
        raise NotImplementedError


class OneStrandContext(Context):
    """The context of models whose card does not say `context_symmetric`. Each strand takes a pass of its own."""

    stem: nn.Linear

    def __init__(self, shape: Architecture) -> None:
        width, self.k = shape.context_width, shape.context_stem
        blocks: list[Block] = [ResidualBlock(width, d, shape.context_dropout, False) for d in shape.context_dilations]
        super().__init__(shape.context_stride, (0, self.k - 1), blocks)
        self.stem = Linear(4 * self.k, shape.context_filters)
        self.widen = Linear(2 * shape.context_filters, width)
        self.output = Linear(width, shape.width)
        # A stored optimiser state lists the parameters in this order.
        self._modules = {name: self._modules[name] for name in ("stem", "widen", "blocks", "output")}

    def pool(self, codes: Tensor) -> Tensor:
        """[bins, channels]. Bin i is made of the k-mers that start in bases i * stride to (i + 1) * stride.

        Each filter gives its mean response, which measures composition, and its best, which one motif can set.
        """
        if self.training:
            return self.widen(self._pool_by_product(codes))
        looks_up = not (codes.is_cuda or torch.is_grad_enabled())
        pooled = pool_by_look_up(self.stem, codes, self.stride) if looks_up else self._pool_by_product(codes)
        return self.narrowed(self.widen(pooled.float()))

    def _pool_by_product(self, codes: Tensor) -> Tensor:
        bins = (len(codes) - self.k + 1) // self.stride
        one_hot = (codes[:, None] == torch.arange(4, dtype=codes.dtype, device=codes.device)).to(self.stem.weight.dtype)
        kmers = one_hot.flatten().unfold(0, 4 * self.k, 4)[: bins * self.stride]
        pooled = []
        for part in kmers.split(STEM_ROWS[codes.device.type]):
            if torch.is_grad_enabled():
                responses = self.stem(part.contiguous()).relu_().unflatten(0, (-1, self.stride))
                best = responses.max(1).values
            else:  # Fewer passes forward; but the fused ReLU has no backward, and amax a slow one.
                responses = torch._addmm_activation(self.stem.bias, part.contiguous(), self.stem.weight.T)
                responses = responses.unflatten(0, (-1, self.stride))
                best = responses.amax(1)
            pooled.append(torch.cat((responses.mean(1), best), 1))
        return torch.cat(pooled)

    def cells(self, positions: Tensor) -> Tensor:
        left = (positions - self.stride // 2) // self.stride - self.reach
        return left[:, None] + torch.arange(2, device=positions.device)

    def read(self, states: Tensor, positions: Tensor, reverse: Tensor | None) -> Tensor:
        """Blending the two nearest bins keeps scores from stepping at bin edges."""
        share = ((positions - self.stride // 2) % self.stride / self.stride)[:, None]
        blended = torch.lerp(states[:, 0], states[:, 1], share)
        return self.output(functional.layer_norm(blended, blended.shape[-1:]))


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
        self.squeeze = Linear(shape.width, self.SQUEEZED)
        self.dropout = Dropout(shape.dropout)
        self.output = Linear(shape.window * self.SQUEEZED, shape.width)

    def forward(self, windows: Tensor, tasks: Tensor) -> Tensor:
        states, shifts, device = self.embed(windows), self.task_shifts.index_select(0, tasks), windows.device.type
        if torch.is_autocast_enabled(device):  # Else every sum and norm would run in fp32, and take longest.
            states, shifts = (part.to(torch.get_autocast_dtype(device)) for part in (states, shifts))
        for block, shift in zip(self.blocks, shifts.unbind(1), strict=True):
            states = block(states + shift[:, None])
        return self.read(Block.normalise(states))

    def embed(self, windows: Tensor) -> Tensor:
        table = (self.tokens.unflatten(0, (-1, 4)) + self.bases).flatten(0, 1)
        return functional.embedding(windows + torch.arange(0, len(table), 4, device=windows.device), table)

    def read(self, normed: Tensor) -> Tensor:
        return self.output(self.dropout(self.squeeze(normed).relu_().flatten(1)))
