"""The context branch that reads both strands in one pass.

Reversing the order of a cell's channels gives that cell as the other strand sees it. Each layer stores the weights of
half its outputs and mirrors them, which keeps this so from the stem to the top.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from idnascan.model.nets.architecture import Architecture
from idnascan.model.nets.convolution import Block, Context
from idnascan.model.nets.encoder import Dropout
from idnascan.model.nets.linear import linear
from idnascan.model.nets.stem import WORD, WORDS, MotifStem, spline_shares

INPUT_GAIN = 2.0


def mirrored(half: Tensor) -> Tensor:
    return torch.cat((half, half.flip(tuple(range(half.ndim)))))


class MirroredBlock(Block):
    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.trim, self.dropout = dilation, Dropout(dropout)
        self.convolution = nn.Parameter(torch.randn(width // 2, 3, width) / (3 * width) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(width // 2))
        self.mix = nn.Parameter(0.3 * torch.randn(width // 2, width) / width**0.5)

    def forward(self, states: Tensor) -> Tensor:
        weight = mirrored(self.convolution)[:, None].permute(0, 3, 1, 2)
        normed = self.normalise(states)[:, None].permute(0, 3, 1, 2)
        hidden = functional.conv2d(normed, weight, mirrored(self.bias), dilation=(1, self.trim))
        hidden = self.dropout(hidden.relu_().permute(0, 2, 3, 1).squeeze(1))
        return states[:, self.trim : -self.trim] + linear(hidden, mirrored(self.mix))

    def at(self, states: Tensor, taps: Tensor) -> Tensor:
        normed = self.normalise(states).index_select(0, taps.ravel()).view(len(taps), -1)
        hidden = linear(normed, mirrored(self.convolution).flatten(1), mirrored(self.bias)).relu_()
        return states.index_select(0, taps[:, 1]).addmm_(hidden, mirrored(self.mix).T)


class Smoothing(Block):
    """Removes what alternates from bin to bin: that is what changes when the same sequence lies at another offset."""

    trim = 1

    def forward(self, states: Tensor) -> Tensor:
        return torch.lerp(torch.lerp(states[:, :-2], states[:, 2:], 0.5), states[:, 1:-1], 0.5)

    def at(self, states: Tensor, taps: Tensor) -> Tensor:
        return self(states.index_select(0, taps.ravel()).view(len(taps), 3, -1))[:, 0]


class SymmetricContext(Context):
    def __init__(self, shape: Architecture) -> None:
        width, filters, stride = shape.context_width, shape.context_filters, shape.context_stride
        blocks = [MirroredBlock(width, step, shape.context_dropout) for step in shape.context_dilations]
        margin = stride + shape.context_stem // 2
        super().__init__(stride, (margin, margin), [Smoothing(), *blocks, Smoothing()])
        self.stem = MotifStem(shape.context_stem, filters, stride)
        self.matches = nn.Parameter(0.5 * torch.randn(width // 2, filters // 2).repeat_interleave(2, 1) / filters**0.5)
        letters = torch.cartesian_prod(*[torch.arange(4)] * WORD)
        cpgs = ((letters[:, :-1] == 1) & (letters[:, 1:] == 2)).sum(1)
        # CpG density is the strongest single cue, so every channel starts with some of it.
        self.words = nn.Parameter(0.5 * torch.randn(width // 2, WORDS) / WORDS**0.5)
        self.words.data += 0.1 * torch.randn(width // 2, 1) * cpgs
        self.bias = nn.Parameter(torch.zeros(width // 2))

    def input_weights(self) -> tuple[Tensor, Tensor]:
        """What each match and each word adds to each channel. On the other strand, so do their reverse complements."""
        other_matches = self.matches.unflatten(1, (-1, 2)).flip(0, 2).flatten(1)
        by_letter = self.words.unflatten(1, (4,) * WORD)
        other_words = by_letter.flip(tuple(range(by_letter.ndim))).permute(0, *range(WORD, 0, -1)).flatten(1)
        return INPUT_GAIN * torch.cat((self.matches, other_matches)), INPUT_GAIN * torch.cat((self.words, other_words))

    def pool(self, codes: Tensor) -> Tensor:
        (matches, words), (by_match, by_word) = self.stem(codes), self.input_weights()
        states = linear(matches, by_match, mirrored(self.bias)).add_(linear(words, by_word))
        return self.narrowed(states)

    def cells(self, positions: Tensor) -> Tensor:
        return (positions // self.stride - self.reach - 1)[:, None] + torch.arange(3, device=positions.device)

    def read(self, states: Tensor, positions: Tensor, reverse: Tensor | None) -> Tensor:
        return self.features(self.blend(states, positions), reverse)

    def blend(self, states: Tensor, positions: Tensor) -> Tensor:
        shares = spline_shares(positions % self.stride + 0.5, self.stride)[..., None]
        return (states[:, 0] * shares[:, 0]).addcmul_(states[:, 1], shares[:, 1]).addcmul_(states[:, 2], shares[:, 2])

    def features(self, blended: Tensor, reverse: Tensor | None) -> Tensor:
        normed = functional.layer_norm(blended, blended.shape[-1:])
        return normed if reverse is None else torch.where(reverse[:, None], normed.flip(1), normed)
