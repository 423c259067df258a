"""A BERT over the k-mers of a window, whose ids are DNABERT's and are computed on the device."""

from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from idnascan.core.sequence import N
from idnascan.model.nets.architecture import Architecture
from idnascan.model.nets.encoder import NORM_EPSILON, Dropout, EncoderLayer

MAX_TABLE_VALUES = 2**25
MAX_LOGIT_SPREAD = 60.0  # exp(-60) is still a normal float32.
SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
CLS, SEP, MASK = 2, 3, 4
DIGIT_ORDER = "ATCG"


def vocabulary_size(k: int) -> int:
    return len(SPECIAL_TOKENS) + 4**k


def _kmer_numbers(digits: Tensor, k: int) -> Tensor:
    """Each run of k digits along the last axis, read as a number in base 4."""
    count = digits.shape[-1] - k + 1
    numbers = digits[..., :count]
    for start in range(1, k):
        numbers = torch.add(digits[..., start : start + count], numbers, alpha=4)
    return numbers


def token_ids(windows: Tensor, k: int) -> Tensor:
    """[n, bases] codes without N to [n, bases - k + 3] int32 ids: [CLS], the k-mers, [SEP]."""
    # Codes run A, C, G, T and DNABERT's digits A, T, C, G; doubling in GF(4) maps the one to the other.
    digits = ((windows << 1) ^ ((windows >> 1) * 3)) & 3
    ids = windows.new_empty((len(windows), windows.shape[1] - k + 3), dtype=torch.int32)
    ids[:, 0], ids[:, -1] = CLS, SEP
    ids[:, 1:-1] = _kmer_numbers(digits.short(), k) + len(SPECIAL_TOKENS)
    return ids


def reverse_complement(codes: Tensor) -> Tensor:
    """The other strand, along the last axis."""
    return torch.where(codes == N, codes, 3 - codes).flip(-1)


class Tower(nn.Module):
    """Windows of codes, [n, window], to the pooled [CLS] vector, [n, width]."""

    def __init__(self, shape: Architecture, k: int) -> None:
        super().__init__()
        self.k, self.repeats = k, shape.repeats
        self.tokens = nn.Parameter(0.1 * torch.randn(vocabulary_size(k), shape.width))
        self.positions = nn.Parameter(0.1 * torch.randn(shape.window * shape.repeats - k + 3, shape.width))
        self.norm = nn.LayerNorm(shape.width, eps=NORM_EPSILON)
        self.dropout = Dropout(shape.dropout)
        self.layers = nn.ModuleList(EncoderLayer(shape) for _ in range(shape.layers))
        has_pooler = shape.kind != "itlm"
        self.pooler = nn.Sequential(nn.Linear(shape.width, shape.width), nn.Tanh()) if has_pooler else nn.Identity()
        table_values = len(self.tokens) * len(self.positions) * shape.heads * (shape.head_size + 1)
        self.fits_table = shape.layers == 1 and table_values <= MAX_TABLE_VALUES
        self._table: Tensor | None = None
        self._windows_until_table = len(self.tokens)

    def train(self, mode: bool = True) -> Self:
        self._table, self._windows_until_table = None, len(self.tokens)
        return super().train(mode)

    def ids(self, windows: Tensor) -> Tensor:
        return token_ids(windows.repeat(1, self.repeats) if self.repeats > 1 else windows, self.k)

    def embed(self, ids: Tensor) -> Tensor:
        return self.dropout(self.norm(functional.embedding(ids, self.tokens) + self.positions[: ids.shape[1]]))

    def forward(self, windows: Tensor) -> Tensor:
        ids = self.ids(windows)
        *lower_layers, last = cast(list[EncoderLayer], self.layers)
        self.expect(len(ids))
        if self._table is not None:
            return self.pooler(self._look_up(ids, self._table, last))
        states = self.embed(ids)
        for layer in lower_layers:
            states = layer(states)
        return self.pooler(last.first_token(states))

    def expect(self, windows: int) -> None:
        """The table costs as much as one window for each token of the vocabulary: short jobs do without it."""
        if self.fits_table and not self.training and self._windows_until_table > 0:
            self._windows_until_table -= windows
            if self._windows_until_table <= 0:
                self._table = self._attention_table(cast(EncoderLayer, self.layers[-1]))

    def token_states(self, ids: Tensor) -> Tensor:
        """The last layer's output for every token, [n, tokens, width]."""
        states = self.embed(ids)
        for layer in self.layers:
            states = layer(states)
        return states

    def attention(self, windows: Tensor) -> Tensor:
        """The mean over heads, [n, layers, tokens, tokens]."""
        states, maps = self.embed(self.ids(windows)), []
        for layer in cast(list[EncoderLayer], self.layers):
            maps.append(layer.attention_weights(states).mean(1))
            states = layer(states)
        return torch.stack(maps, 1)

    def _attention_table(self, layer: EncoderLayer) -> Tensor | None:
        """Each head's unnormalised weight and weighted value, for every token at every position.

        In a one-layer tower the only query, [CLS], is the same for all windows, so attention is a sum of these rows.
        """
        vocabulary = torch.arange(len(self.tokens), device=self.tokens.device)
        states = self.embed(vocabulary[:, None].expand(-1, len(self.positions)))
        queries, keys, values = (part.transpose(1, 2) for part in layer.project(states))
        logits = (keys * queries[CLS, 0]).sum(-1, keepdim=True) * layer.head_size**-0.5
        logits = logits - logits.amax((0, 1))
        if -logits[CLS, 0].min() > MAX_LOGIT_SPREAD:  # Every window holds [CLS], which keeps its sum from vanishing.
            return None
        weights = logits.exp() * (logits > -80)  # Subnormal numbers are slow.
        return torch.cat((values * weights, weights), -1).flatten(2).flatten(0, 1)

    def _look_up(self, ids: Tensor, table: Tensor, layer: EncoderLayer) -> Tensor:
        places = torch.arange(ids.shape[1], dtype=ids.dtype, device=ids.device)
        sums = functional.embedding_bag(torch.add(places, ids, alpha=len(places)), table, mode="sum")
        sums = sums.unflatten(1, (layer.heads, -1))
        return layer.finish(self.embed(ids[:1, :1])[0], (sums[..., :-1] / sums[..., -1:]).flatten(1))
