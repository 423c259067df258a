"""The networks that models are made of: bases and sites in, logits out."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from idnascan.model.nets.architecture import Architecture
from idnascan.model.nets.convolution import OneStrandContext, WindowConvolution
from idnascan.model.nets.linear import Linear
from idnascan.model.nets.symmetric import SymmetricContext
from idnascan.model.nets.tower import Tower, reverse_complement

SIGNAL_HIDDEN = 64


class Batch(NamedTuple):
    """Sites of a stretch that holds each site's whole flank."""

    codes: Tensor
    """[bases] uint8."""
    positions: Tensor
    """[n] int64."""
    signal: Tensor
    """[n, ChIP-seq features] float32."""
    tasks: Tensor
    """[n] int64."""
    reverse: Tensor | None = None
    """[n] bool: the sites on the minus strand, if any."""

    def on_one_strand(self) -> "Batch":
        """Minus-strand sites move to a reverse-complemented copy, laid after the plus strand on the same grid."""
        if self.reverse is None:
            return self
        codes = torch.cat((self.codes, reverse_complement(self.codes)))
        positions = torch.where(self.reverse, len(codes) - 1 - self.positions, self.positions)
        return Batch(codes, positions, self.signal, self.tasks)

    def windows(self, window: int) -> Tensor:
        codes, positions, *_ = self.on_one_strand()
        return codes.unfold(0, window, 1).index_select(0, positions - window // 2)


class Fusion(nn.Module):
    """Gated k-mer towers, with optional context and ChIP-seq branches. iDNA-ITLM is one tower of single bases."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.window = shape.window
        self.towers = nn.ModuleList(Tower(shape, k) for k in shape.kmers)
        self.convolution = WindowConvolution(shape) if shape.kind == "cnn" else None
        self.gate = nn.Parameter(torch.zeros(2, shape.width)) if len(shape.kmers) == 2 else None
        context_kind = SymmetricContext if shape.context_symmetric else OneStrandContext
        self.context = context_kind(shape) if shape.context_width else None
        self.is_symmetric = shape.is_symmetric
        self.signal = _signal_branch(shape) if shape.signal_features else None
        self.task_shift = nn.Parameter(torch.zeros(shape.tasks, shape.width)) if shape.tasks > 1 else None
        self.classifier = nn.Sequential(
            Linear(shape.width + shape.is_symmetric * shape.context_width, shape.classifier_width),
            nn.Dropout(shape.classifier_dropout),
            nn.ReLU(),
            Linear(shape.classifier_width, shape.tasks + shape.extra_outputs),
        )

    def gated(self, windows: Tensor) -> Tensor:
        """What the towers together make of each window."""
        first, *others = (tower(windows).float() for tower in self.towers)
        if self.gate is None:
            return first
        return torch.lerp(others[0], first, torch.sigmoid(self.gate[0] * first + self.gate[1] * others[0]))

    def features(self, batch: Batch) -> Tensor:
        """The fused vector, [n, width], in fp32. A symmetric context's channels follow it."""
        one_strand = batch.on_one_strand()
        windows = one_strand.windows(self.window)
        parts = [self.gated(windows)] if self.towers else []
        if self.convolution is not None:
            parts.append(self.convolution(windows, batch.tasks).float())
        if self.context is not None and not self.is_symmetric:
            parts.append(self.context(one_strand.codes, one_strand.positions).float())
        if self.signal is not None:
            parts.append(self.signal(batch.signal).float())
        if self.task_shift is not None:
            parts.append(self.task_shift.index_select(0, batch.tasks))
        fused = sum(parts[1:], parts[0])
        if self.context is None or not self.is_symmetric:
            return fused
        return torch.cat((fused, self.context(batch.codes, batch.positions, batch.reverse)), 1)

    def forward(self, batch: Batch) -> Tensor:
        """Logits, [n, tasks + extra outputs], always in fp32."""
        features = self.features(batch)
        with torch.autocast(features.device.type, enabled=False):
            return self.classifier(features)


def _signal_branch(shape: Architecture) -> nn.Module:
    return nn.Sequential(Linear(shape.signal_features, SIGNAL_HIDDEN), nn.ReLU(), Linear(SIGNAL_HIDDEN, shape.width))


class Network(nn.Module):
    """One or more members of the same shape."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.members = nn.ModuleList(Fusion(shape) for _ in range(shape.members))

    def forward(self, batch: Batch) -> Tensor:
        """Logits, [members, n, 1 + extra outputs]: each site's own task first."""
        logits = torch.stack([member(batch) for member in self.members])
        own = logits.gather(2, batch.tasks[None, :, None].expand(len(logits), -1, 1))
        return torch.cat((own, logits[..., self.shape.tasks :]), 2)

    def scores(self, batch: Batch, outputs: Sequence[int] = (0,)) -> Tensor:
        """[n, outputs], from 0 to 1; NaN where a logit is not finite."""
        logits = self(batch)
        scores = (logits.sigmoid() + 0 * logits).mean(0)  # Of all outputs, or its rounding would vary with the choice.
        return torch.stack([scores[:, output] for output in outputs], -1)

    def features(self, batch: Batch) -> Tensor:
        """The members' fused vectors side by side."""
        return torch.cat([member.features(batch) for member in self.modules() if isinstance(member, Fusion)], 1)

    def towers(self) -> list[Tower]:
        return [module for module in self.modules() if isinstance(module, Tower)]

    def token_embeddings(self) -> list[nn.Parameter]:
        """What adversarial training perturbs."""
        return [module.tokens for module in self.modules() if isinstance(module, Tower | WindowConvolution)]
