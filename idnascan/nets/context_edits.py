"""Scores after single substitutions in the context, without running the whole context again for each.

A substitution changes two pooled bins, since the stem is no wider than one. At each block, only a few places both
depend on those bins and feed the site, so only they are computed again. The result is that of a full pass.
Unlike `context_sharing`, which takes any edits, this runs the towers once and not for each substitution.
"""

import copy
from typing import cast

import torch
from torch import Tensor

from idnascan.nets.convolution import Context, ResidualBlock
from idnascan.nets.network import Batch, Fusion, Network
from idnascan.sequence import N

_TAPS = 3


@torch.inference_mode()
def context_effects(network: Network, site: Batch, places: Tensor, bases: Tensor) -> Tensor:
    """The change in the score of a batch's one site when each of `bases` is put at its place, outside the window."""
    effects = []
    for member in cast(list[Fusion], network.members):
        context = cast(Context, member.context)
        before = context(site.codes, site.positions)
        shifts = torch.cat((torch.zeros_like(before), _edited_context(context, site, places, bases) - before))
        scores = member.classifier(member.features(site) + shifts)[:, int(site.tasks[0])].sigmoid()
        effects.append(scores[1:] - scores[0])
    return torch.stack(effects).mean(0)


def _edited_context(context: Context, site: Batch, places: Tensor, bases: Tensor) -> Tensor:
    """The context's output after each substitution, [edits, width]."""
    stride = context.stride
    # Margins of whole bins, so that the bins that any substitution touches exist.
    codes = torch.nn.functional.pad(site.codes, (stride, 3 * stride), value=N)
    places, position = places + stride, int(site.positions[0]) + stride

    blocks = cast(list[ResidualBlock], context.blocks)
    states = [context.pool(codes)]
    for block in blocks:
        states.append(block(states[-1][None])[0])
    # `read` blends this place of the last block's output with the next.
    left = (position - stride // 2) // stride - context.reach
    needed = [{left, left + 1}]
    for block in reversed(blocks):
        needed.insert(0, {place + tap * block.trim for place in needed[0] for tap in range(_TAPS)})

    undilated = [_undilated(block) for block in blocks]
    pairs = states[-1][left : left + 2].repeat(len(places), 1, 1)
    first_bins = (places - context.k + 1) // stride
    for first_bin in first_bins.unique().tolist():
        if not needed[0] & {first_bin, first_bin + 1}:
            continue
        edits = (first_bins == first_bin).nonzero()[:, 0]
        changed = [first_bin, first_bin + 1]
        values = _pool_edits(context, codes[first_bin * stride :], places[edits] - first_bin * stride, bases[edits])
        for depth, block in enumerate(blocks):
            steps = [tap * block.trim for tap in range(_TAPS)]
            outputs = sorted(needed[depth + 1] & {place - step for place in changed for step in steps})
            taps = _gather(states[depth], changed, values, [place + step for place in outputs for step in steps])
            values = undilated[depth](taps.view(-1, _TAPS, taps.shape[2])).view(len(edits), len(outputs), -1)
            changed = outputs
        pairs[edits] = _gather(states[-1], changed, values, [left, left + 1])
    # With the pairs laid end to end, each edit's site lies two bins after the last one's.
    positions = position + (2 * torch.arange(len(places), device=places.device) - left) * stride
    return context.read(pairs.flatten(0, 1), positions)


def _pool_edits(context: Context, codes: Tensor, places: Tensor, bases: Tensor) -> Tensor:
    """The first two bins of `codes` after each substitution, [edits, 2, channels]."""
    rows = codes[: 3 * context.stride].repeat(len(places) + 1, 1)  # The spare row completes the last k-mers.
    rows[torch.arange(len(places), device=places.device), places] = bases
    return context.pool(rows.flatten())[: 3 * len(places)].unflatten(0, (-1, 3))[:, :2]


def _gather(reference: Tensor, changed: list[int], values: Tensor, wanted: list[int]) -> Tensor:
    """[edits, wanted places, channels]: from `values` at the `changed` places, else from `reference`."""
    gathered = reference[wanted].repeat(len(values), 1, 1)
    slots = [slot for slot, place in enumerate(wanted) if place in changed]
    gathered[:, slots] = values[:, [changed.index(wanted[slot]) for slot in slots]]
    return gathered


def _undilated(block: ResidualBlock) -> ResidualBlock:
    """The same block for inputs that are just its three taps."""
    block = copy.deepcopy(block)
    block.trim, block.convolution.dilation = 1, (1, 1)
    return block
