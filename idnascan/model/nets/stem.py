"""The first layer of each context. On a CPU both look words up in tables, which beats multiplying one-hot bases."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from idnascan.core.sequence import N

WORD = 4
"""Bases in one look-up. The table then stays in the cache."""
LETTERS = 5
ROWS = 2**13
_SAME_SIZE_INTEGER = {2: torch.int16, 4: torch.int32}
THRESHOLD = 3.0
"""A filter responds where it scores this many standard deviations above random sequence."""
WORDS = 4**WORD
_BYTE_LIMIT = 120
_SCREENED_ROWS = 2**11  # Their responses stay in the cache.
_MULTIPLIED_ROWS = 2**21


def pool_by_look_up(stem: nn.Linear, codes: Tensor, stride: int) -> Tensor:
    """The mean and the best of each filter's rectified responses in each bin, [bins, 2 * filters]. No gradients."""
    k = stem.in_features // 4
    words, count = -(-k // WORD), (len(codes) - k + 1) // stride * stride
    table = word_table(stem.weight.unflatten(1, (-1, 4)), stem.bias).flatten(0, 1)
    ids, numbers = torch.empty((count, words), dtype=torch.int32), word_numbers(codes)
    for word in range(words):
        torch.add(numbers[word * WORD :][:count], word * LETTERS**WORD, out=ids[:, word])

    pooled, rows = [], torch.arange(ROWS, dtype=torch.int32)
    bins, starts = rows.view(-1, stride), rows * words
    for part in ids.split(ROWS):
        responses = functional.embedding_bag(part.flatten(), table, starts[: len(part)], mode="sum").relu_()
        means = functional.embedding_bag(bins[: len(part) // stride], responses, mode="sum") / stride
        # Floats that are not negative rank as their bits do, and integers compare several times faster.
        bits = responses.view(_SAME_SIZE_INTEGER[table.element_size()]).unflatten(0, (-1, stride))
        pooled.append(torch.cat((means, bits.amax(1).view(table.dtype)), 1))
    return torch.cat(pooled)


def word_numbers(codes: Tensor) -> Tensor:
    """The word that starts at each base, as a row of `word_table`; int32. Words past the end are filled with As."""
    digits = functional.pad(codes, (0, 2 * WORD)).short()
    numbers = digits[: len(codes) + WORD]
    for place in range(1, WORD):
        numbers = torch.add(digits[place : place + len(numbers)], numbers, alpha=LETTERS)
    return numbers.int()


def word_table(filters: Tensor, bias: Tensor) -> Tensor:
    """What each word adds to [filters, length, 4] at each of its places, [words, 5^WORD, filters]. N adds nothing."""
    words = -(-filters.shape[1] // WORD)
    weights = filters.float().permute(1, 2, 0)
    weights = functional.pad(weights, (0, 0, 0, LETTERS - 4, 0, words * WORD - len(weights))).contiguous()
    table = (bias.float() / words).expand(words, 1, -1)
    for letters in weights.unflatten(0, (words, WORD)).unbind(1):
        table = (table[:, :, None] + letters[:, None]).flatten(1, 2)
    return table.to(filters.dtype)


def spline_shares(offsets: Tensor, stride: int) -> Tensor:
    """[n, 3]: how a point this far into its bin is shared among the bin before, its own and the bin after.

    Under a quadratic B-spline neither the shares' sum nor their spread depends on where in the bin the point lies.
    """
    place = (offsets / stride)[:, None]
    return torch.cat(((1 - place) ** 2 / 2, 0.5 + place * (1 - place), place**2 / 2), 1)


class MotifStem(nn.Module):
    """[bases] codes to the matches of each filter, [bins, filters], and each 4-mer's excess, [bins, 256].

    Each odd filter is the reverse complement of the one before it. Filters are standardised, so that matches stay
    rare whatever is learnt, and a CPU can spend its time on those alone.
    """

    def __init__(self, length: int, filters: int, stride: int) -> None:
        super().__init__()
        self.length, self.stride = length, stride
        half_widths = 3 + torch.arange(filters // 2)[:, None] % 4
        is_used = (torch.arange(length) - (length - 1) / 2).abs() < half_widths
        self.weight = nn.Parameter(standardise(torch.randn(filters // 2, length, 4) * is_used[..., None]))

    def filters(self) -> Tensor:
        """[filters, length, 4], in fp32."""
        own = standardise(self.weight.float())
        return torch.stack((own, own.flip(1, 2)), 1).flatten(0, 1)

    def forward(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        filters, bins = self.filters(), len(codes) // self.stride
        # With Ns round them, filter i is centred on the start of base i, or for an odd length on its middle.
        codes = functional.pad(codes, (self.length // 2, self.length // 2), value=N)
        codes = codes[: bins * self.stride + self.length - 1]
        numbers = word_numbers(codes)
        offsets = torch.arange(self.stride, device=codes.device)
        shares = spline_shares(offsets + self.length % 2 / 2, self.stride)
        if codes.is_cuda:
            matches = pool_every_response(filters.to(self.weight.dtype), codes, shares)
        else:
            matches = pool_matches(filters, codes, numbers, shares)
        words = numbers[self.length // 2 - WORD // 2 :][: bins * self.stride]
        return matches.float(), _pool_words(words.view(bins, -1), spline_shares(offsets, self.stride))


def standardise(filters: Tensor) -> Tensor:
    """[filters, length, 4], shifted and scaled to score random sequence with mean 0 and variance 1."""
    centred = filters - filters.mean(2, keepdim=True)
    return centred * (2 / centred.norm(dim=(1, 2), keepdim=True))


def pool_every_response(filters: Tensor, codes: Tensor, shares: Tensor) -> Tensor:
    """The definition, in shapes that never change: the square of each score's excess over the threshold, pooled."""
    parts = []
    for windows in _one_hot_windows(codes, filters.shape[1], filters.dtype).split(_MULTIPLIED_ROWS):
        excess = functional.linear(windows, filters.flatten(1), filters.new_full((len(filters),), -THRESHOLD)).relu_()
        parts.append(shares.T.to(excess.dtype) @ (excess * excess).unflatten(0, (-1, len(shares))))
    before, own, after = torch.cat(parts).float().unbind(1)
    return own + functional.pad(before[1:], (0, 0, 0, 1)) + functional.pad(after[:-1], (0, 0, 1, 0))


def pool_matches(filters: Tensor, codes: Tensor, numbers: Tensor, shares: Tensor) -> Tensor:
    """What `pool_every_response` gives, from the few scores that pass the threshold. For a CPU."""
    (count, length, _), stride = filters.shape, len(shares)
    excess, places, which = _Matches.apply(filters, codes, numbers)
    cells = (places // stride * count + which)[:, None] + torch.arange(3) * count
    parts = shares.index_select(0, places % stride) * excess.square()[:, None]
    pooled = torch.zeros(((len(codes) - length + 1) // stride + 2) * count)
    return pooled.scatter_add_(0, cells.flatten(), parts.flatten()).view(-1, count)[1:-1]


class _Matches(torch.autograd.Function):
    """Every score over the threshold: its excess, its place and its filter."""

    @staticmethod
    def forward(context: Any, filters: Tensor, codes: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        count, length, _ = context.shape = filters.shape
        table, words = word_table(filters, filters.new_zeros(count)).numpy(), numbers.numpy().astype(np.intp)
        found = _screen(table, words, len(codes) - length + 1)
        places = found // count
        which = found - places * count
        scores = sum(part.take(words[WORD * i :].take(places) * count + which) for i, part in enumerate(table))
        indexes = torch.from_numpy(places), torch.from_numpy(which)
        context.save_for_backward(codes, *indexes)
        context.mark_non_differentiable(*indexes)
        return torch.from_numpy(np.maximum(scores - THRESHOLD, 0)), *indexes

    @staticmethod
    def backward(context: Any, gradient: Tensor, *_: Tensor) -> tuple[Tensor, None, None]:
        """A filter's gradient is the weighted sum of the windows that it matched."""
        (count, length, _), (codes, places, which) = context.shape, context.saved_tensors
        order = torch.from_numpy(np.argsort(which.short().numpy(), kind="stable"))
        sizes = torch.bincount(which, minlength=count)
        windows = _one_hot_windows(codes, length, gradient.dtype)
        sums = functional.embedding_bag(
            places.take(order), windows, sizes.cumsum(0) - sizes, mode="sum", per_sample_weights=gradient.take(order)
        )
        return sums.view(context.shape), None, None


def _screen(table: NDArray[np.float32], words: NDArray[np.intp], places: int) -> NDArray[np.intp]:
    """Flat indexes into [places, filters] of all that may pass the threshold, found by adding bytes."""
    scale = _BYTE_LIMIT / np.maximum(table.max(1).sum(0), -table.min(1).sum(0)).clip(THRESHOLD)
    scaled = table * scale
    # Rounding is off by up to half a step for each word, so no match is missed.
    limits = np.floor(THRESHOLD * scale - len(table) / 2).astype(np.int8)
    small, found = np.rint(scaled, out=scaled).astype(np.int8), []
    limits = np.tile(limits, (_SCREENED_ROWS, 1))
    for start in range(0, places, _SCREENED_ROWS):
        rows = min(_SCREENED_ROWS, places - start)
        scores = small[0].take(words[start : start + rows], 0)
        for index in range(1, len(small)):
            scores += small[index].take(words[start + WORD * index :][:rows], 0)
        found.append(_rare_trues(scores > limits[:rows]) + start * table.shape[2])
    return np.concatenate(found)


def _rare_trues(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """`np.flatnonzero`, but quicker: eight values at once, and then only the eights that hold any."""
    if mask.size % 8:
        return np.flatnonzero(mask)
    eights = mask.ravel().view(np.uint64)
    chosen = np.flatnonzero(eights != 0)
    within = np.flatnonzero(eights.take(chosen).view(np.bool_))
    return chosen.take(within >> 3) * 8 + (within & 7)


def _one_hot_windows(codes: Tensor, length: int, dtype: torch.dtype) -> Tensor:
    rows = torch.eye(LETTERS, 4, dtype=dtype, device=codes.device).index_select(0, codes.int())
    return rows.flatten().unfold(0, 4 * length, 4)


def _pool_words(numbers: Tensor, shares: Tensor) -> Tensor:
    """[bins, stride] words to the pooled count of each word without an N, less the mean count."""
    bins, columns = len(numbers), torch.full((LETTERS,) * WORD, WORDS, device=numbers.device)
    columns[(slice(4),) * WORD] = torch.arange(WORDS, device=numbers.device).view((4,) * WORD)
    words = columns.flatten().index_select(0, numbers.flatten()).view(bins, -1)
    counts = shares.new_zeros((bins + 2, WORDS + 1))
    for tap, share in enumerate(shares.T):
        counts[tap : tap + bins].scatter_add_(1, words, share.expand(bins, -1))
    counts = counts[1:-1, :WORDS]
    return counts - counts.mean(1, keepdim=True)
