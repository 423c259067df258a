"""The context branch for lone sites, and for near-copies such as a stretch of the reference and its variants.

The plain branch computes every cell of every layer. This one gives the same numbers from far fewer: it computes only
the cells that some site depends on, and a cell whose bases repeat those of an earlier cell is taken from there.
"""

import copy
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from idnascan.core.sequence import N
from idnascan.model.nets.convolution import Block, Context
from idnascan.model.nets.network import Network


def sharing_context(network: Network) -> Network:
    """A network for inference with the same weights, not copies of them, whose context shares cells."""
    leaves = (module for module in network.modules() if module not in (network, network.members, *network.members))
    twin = copy.deepcopy(network, {id(module): module for module in leaves})
    for member in twin.members:
        if isinstance(member.context, Context):
            member.context = _SharingContext(member.context)
            member.gated = partial(_once_each, member.gated)  # type: ignore[assignment, arg-type]
    return twin


def _once_each(compute: Callable[[Tensor], Tensor], windows: Tensor) -> Tensor:
    """Most windows of a near-copy are the original's."""
    distinct, rows = _distinct(torch.arange(len(windows), device=windows.device), _lags(windows))
    return compute(windows.index_select(0, distinct)).index_select(0, rows)


class _SharingContext(nn.Module):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.plain = context
        self.blocks = [block for block in context.blocks if isinstance(block, Block)]

    def forward(self, codes: Tensor, positions: Tensor, reverse: Tensor | None = None) -> Tensor:
        stride, (before, after) = self.plain.stride, self.plain.margins
        steps = torch.arange(3, device=codes.device)
        bins = functional.pad(codes, (before, after), value=N).unfold(0, before + stride + after, stride)
        lags, blank = [_lags(bins)], bins.amin(1) == N
        for block in self.blocks:
            places = len(blank) - 2 * block.trim
            first, middle, last = lags[-1].unfold(0, places, block.trim)
            # Cells that see only Ns, as round short contigs, all equal the first such cell.
            blank = blank[:places] & blank[block.trim : -block.trim] & blank[-places:]
            since_blank = torch.arange(places, device=codes.device) - blank.byte().argmax()
            lags.append(torch.where(blank, since_blank, first * ((first == middle) & (middle == last))))

        # From the top down: which cells each layer computes, and where the layer above finds them.
        cells, site_rows = _distinct(self.plain.cells(positions), lags.pop())
        tap_rows = []
        for block in reversed(self.blocks):
            cells, rows = _distinct(cells[:, None] + steps * block.trim, lags.pop())
            tap_rows.append(rows)

        states = self._pool(codes, cells)
        for block in self.blocks:
            states = block.at(states, tap_rows.pop())
        states = states.index_select(0, site_rows.ravel()).unflatten(0, site_rows.shape)
        return self.plain.read(states.float(), positions, reverse)

    def _pool(self, codes: Tensor, bins: Tensor) -> Tensor:
        """The pooled stem of some ascending bins, from their own bases and those of the neighbours that they read."""
        stride = self.plain.stride
        before, after = (-(-margin // stride) for margin in self.plain.margins)
        cells = functional.pad(codes, (before * stride, after * stride + -len(codes) % stride), value=N).view(
            -1, stride
        )
        is_read = torch.zeros(len(cells), dtype=torch.bool, device=codes.device)
        is_read[bins[:, None] + torch.arange(before + 1 + after, device=codes.device)] = True
        return self.plain.pool(cells[is_read].ravel()).index_select(0, is_read.cumsum(0).take(bins + before) - 1)


def _lags(bins: Tensor) -> Tensor:
    """For each row of bases, how far back the first equal row lies; 0 if it is the first."""
    index = torch.arange(len(bins), device=bins.device)
    words = functional.pad(bins, (0, -bins.shape[1] % 8)).contiguous().view(torch.int64)  # Eight bases at a time.
    weights = torch.randint(2**62, (words.shape[1],), generator=torch.Generator().manual_seed(0)) | 1
    _, groups = (words * weights.to(bins.device)).sum(1).unique(return_inverse=True)
    firsts = index.scatter_reduce(0, groups, index, "amin", include_self=False).index_select(0, groups)
    return (index - firsts) * (words == words.index_select(0, firsts)).all(1)  # The sums are only a hash.


def _distinct(wanted: Tensor, lags: Tensor) -> tuple[Tensor, Tensor]:
    """The ascending cells to compute, and for each wanted cell the row among them that equals it."""
    sources = wanted - lags.take(wanted)
    computed = torch.zeros_like(lags).index_fill_(0, sources.ravel(), 1)
    return computed.nonzero().ravel(), computed.cumsum(0).take(sources) - 1
