"""The symmetric context in half the arithmetic, for fp32 on a CPU, where products take most of the time.

A cell is kept as the sum and the difference of its two strands' channels. A mirrored matrix never mixes the two,
so each product becomes two of a quarter the size. Cells are also kept centred, which leaves a norm only their scale.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from idnascan.model.nets.convolution import Block, Context
from idnascan.model.nets.linear import linear
from idnascan.model.nets.symmetric import MirroredBlock, SymmetricContext, mirrored

NORM_EPSILON = 1e-5
ROWS_PER_THREAD = 1024


def fold(channels: Tensor) -> Tensor:
    """Along the last axis. It is a rotation."""
    own, other = channels.chunk(2, -1)
    other = other.flip(-1)
    return torch.cat((own + other, own - other), -1) * 0.5**0.5


def _fold_outputs(weight: Tensor) -> Tensor:
    """[outputs, ...] to [..., outputs], for a layer that writes to the cells."""
    weight = weight.movedim(0, -1)
    return fold(weight - weight.mean(-1, keepdim=True))


def _in_cache(*tables: Tensor) -> Iterator[tuple[Tensor, ...]]:
    return zip(*(table.split(ROWS_PER_THREAD * torch.get_num_threads()) for table in tables), strict=True)


class FoldedBlock(Block):
    def __init__(self, block: MirroredBlock) -> None:
        super().__init__()
        self.trim, half = block.trim, len(block.bias)
        # [tap, input half, inputs, output half, outputs]
        taps = fold(fold(mirrored(block.convolution)).movedim(0, -1)).view(3, 2, half, 2, half)
        self.convolution = [
            torch.cat((taps[1, own, :, own], taps[2, own, :, own], taps[2, 1 - own, :, own])).T.contiguous()
            for own in (0, 1)
        ]
        self.bias = fold(mirrored(block.bias)).view(2, half)
        mix = _fold_outputs(fold(mirrored(block.mix))).T / 2
        self.mix = mix[:half, :half].contiguous(), mix[half:, half:].contiguous()

    @staticmethod
    def normalise(states: Tensor) -> Tensor:
        variances = torch.linalg.vector_norm(states, dim=-1, keepdim=True).square_().div_(states.shape[-1])
        return states * variances.add_(NORM_EPSILON).rsqrt_()

    def forward(self, states: Tensor) -> Tensor:
        step, output = self.trim, states[0, self.trim : -self.trim].clone()
        normed = self.normalise(states[0])
        for parts in _in_cache(output, normed[: -2 * step], normed[step:-step], normed[2 * step :]):
            self._add_to(*parts)
        return output[None]

    def at(self, states: Tensor, taps: Tensor) -> Tensor:
        normed, output = self.normalise(states), states.index_select(0, taps[:, 1])
        for part, rows in _in_cache(output, taps):
            self._add_to(part, *normed.index_select(0, rows.ravel()).view(len(rows), 3, -1).unbind(1))
        return output

    def _add_to(self, states: Tensor, *taps: Tensor) -> None:
        left, middle, right = (tap.unflatten(1, (2, -1)).transpose(0, 1) for tap in taps)
        inputs = states.new_empty((2, len(states), 3, middle.shape[-1]))
        inputs[:, :, 0] = middle
        torch.add(right, left, out=inputs[:, :, 1])
        for own in (0, 1):  # What changes sign with the strand's direction crosses to the other half.
            torch.sub(right[1 - own], left[1 - own], out=inputs[own, :, 2])
        sums, differences = map(linear, inputs.flatten(2), self.convolution, self.bias)
        first, second = (sums + differences).relu_(), sums.sub_(differences).relu_()
        for half, hidden, mix in zip(states.chunk(2, 1), (first + second, first.sub_(second)), self.mix, strict=True):
            half += linear(hidden, mix)


class FoldedContext(Context):
    def __init__(self, plain: SymmetricContext) -> None:
        blocks = [FoldedBlock(block) if isinstance(block, MirroredBlock) else block for block in plain.blocks]
        super().__init__(plain.stride, plain.margins, blocks)  # type: ignore[arg-type]
        self.plain = plain
        self.by_match, self.by_word = (_fold_outputs(weight).T.contiguous() for weight in plain.input_weights())
        self.bias = _fold_outputs(mirrored(plain.bias))

    def pool(self, codes: Tensor) -> Tensor:
        matches, words = self.plain.stem(codes)
        return linear(matches, self.by_match, self.bias).add_(linear(words, self.by_word))

    def cells(self, positions: Tensor) -> Tensor:
        return self.plain.cells(positions)

    def read(self, states: Tensor, positions: Tensor, reverse: Tensor | None) -> Tensor:
        sums, differences = (self.plain.blend(states, positions) * 0.5**0.5).chunk(2, 1)
        return self.plain.features(torch.cat((sums + differences, (sums - differences).flip(1)), 1), reverse)
