"""One optimisation step: the loss, mixed precision, the adversarial pass, and on a GPU a single graph launch."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from idnascan.core.sequence import N
from idnascan.model.device import has_native_bf16, heavy_modules
from idnascan.model.nets.network import Batch, Network
from idnascan.model.nets.tower import MASK
from idnascan.training.optimizer import Optimizer
from idnascan.training.sampler import Labels, Sampler
from idnascan.training.settings import Settings

MAX_GRADIENT_NORM = 1.0
STEPS_BEFORE_CAPTURE = 3
MIN_CPU_BF16_WIDTH = 96  # Below this, the casts cost more than bf16 saves.

Objective = Callable[[Network, Batch, Labels, Settings], Tensor]
MASKED_SHARE = 0.15


def label_loss(network: Network, batch: Batch, labels: Labels, settings: Settings) -> Tensor:
    """Weighted cross-entropy against soft labels. Each member answers for itself."""
    logits = network(batch)
    targets = labels.targets.nan_to_num().expand_as(logits)
    losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    loss = (losses * labels.weights).sum(-1).mean()
    if settings.contrast and labels.tracks > 1:
        # An error that all tracks share dwarfs their differences, which would then be learnt last, if at all.
        errors, weights = (logits.sigmoid() - targets)[..., : labels.tracks], labels.weights[:, : labels.tracks]
        shared = (errors * weights).sum(-1, keepdim=True) / weights.sum(-1, keepdim=True).clamp(min=1e-9)
        loss = loss + settings.contrast * ((errors - shared).square() * weights).sum(-1).mean()
    if settings.steadiness and network.shape.context_width:
        stride = network.shape.stride
        shift = stride * 2 // 5  # Near half a bin, where scores move most, but no simple fraction of one.
        codes = functional.pad(batch.codes, (shift, stride - shift), value=N)
        moved = network(batch._replace(codes=codes, positions=batch.positions + shift))
        loss = loss + settings.steadiness * (moved.sigmoid() - logits.sigmoid()).square().mean()
    return loss


def masked_kmer_loss(network: Network, batch: Batch, labels: Labels, settings: Settings) -> Tensor:
    """Cross-entropy on hidden k-mers, read out through the token embeddings.

    Overlapping k-mers spell each other out, so all k that cover a chosen base are hidden, in every repeat.
    """
    windows, losses = batch.windows(network.shape.window), []
    for tower in network.towers():
        chosen = torch.rand(windows.shape, device=windows.device) < MASKED_SHARE / tower.k
        hidden = functional.pad(chosen.repeat(1, tower.repeats).unfold(1, tower.k, 1).any(-1), (1, 1))
        ids = tower.ids(windows)
        logits = tower.token_states(ids.masked_fill(hidden, MASK)) @ tower.tokens.T
        token_losses = functional.cross_entropy(logits.flatten(0, 1), ids.flatten().long(), reduction="none")
        losses.append((token_losses * hidden.flatten()).sum() / hidden.sum().clamp(min=1))
    return torch.stack(losses).mean()


class Trainer:
    """Holds a network, its optimiser and the moving average of its weights."""

    def __init__(
        self, network: Network, sampler: Sampler, settings: Settings, objective: Objective = label_loss
    ) -> None:
        device = sampler.device
        self.network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.averaged = copy.deepcopy(network).requires_grad_(False) if settings.averaging else network
        self.sampler, self.settings, self.objective = sampler, settings, objective
        self.on_gpu = device.type == "cuda"
        is_wide = max(network.shape.width, network.shape.context_width) >= MIN_CPU_BF16_WIDTH
        self.uses_bf16 = has_native_bf16(device) and (self.on_gpu or is_wide)
        self.parameters = list(network.parameters())
        self.averaged_parameters = list(self.averaged.parameters())
        self.optimizer = Optimizer(network, settings, device)
        self._anchors = torch.zeros(sampler.segments, dtype=torch.int64, device=device)
        self._loss = torch.zeros((), device=device)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._warm_up_stream = torch.cuda.Stream(device) if self.on_gpu else None
        self._steps_taken = 0

    def step(self, anchors: Tensor, learning_rate: float, average_share: float = 1.0) -> Tensor:
        """Learn from one batch and move the average `average_share` of the way. The next step overwrites the loss."""
        for group in self.optimizer.param_groups:
            group["lr"].fill_(learning_rate)
        self._anchors.copy_(anchors)
        if self.on_gpu:
            # cuDNN's guess at a kernel for one long sequence is several times slower than the one it finds by trial.
            with torch.cuda.device(self.sampler.device), torch.backends.cudnn.flags(enabled=True, benchmark=True):
                self._learn_on_gpu()
        else:
            self._learn()
        self._steps_taken += 1
        if self.averaged is not self.network:
            with torch.no_grad():
                torch._foreach_lerp_(self.averaged_parameters, self.parameters, average_share)  # type: ignore[arg-type]
        return self._loss

    def round_weights(self) -> None:
        """Keep only the bits that mixed precision has been using, so that bf16 and fp32 scans agree closely."""
        for module in heavy_modules(self.averaged) if self.uses_bf16 else []:
            module.bfloat16().float()

    def _learn_on_gpu(self) -> None:
        """A small model's step is hundreds of tiny kernels, so record them once and replay."""
        assert self._warm_up_stream is not None
        if self._steps_taken < STEPS_BEFORE_CAPTURE:
            self._warm_up_stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._warm_up_stream):
                self._learn()
            torch.cuda.current_stream().wait_stream(self._warm_up_stream)
            return
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._warm_up_stream):
                self._learn()
        self._graph.replay()

    def _learn(self) -> None:
        self.optimizer.zero_grad()
        batch, labels = self.sampler.draw(self._anchors)
        self._loss.copy_(self._backward(batch, labels))
        if self.settings.fgm_epsilon:
            self._add_adversarial_gradients(batch, labels)
        torch.nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
        self.optimizer.step()

    def _backward(self, batch: Batch, labels: Labels) -> Tensor:
        with torch.autocast(self.sampler.device.type, torch.bfloat16, self.uses_bf16, cache_enabled=False):
            loss = self.objective(self.network, batch, labels, self.settings)
        (loss - self.settings.flood).abs().backward()
        return loss.detach()

    def _add_adversarial_gradients(self, batch: Batch, labels: Labels) -> None:
        """FGM: move each embedding table up its gradient, add the gradients found there, and move back."""
        tables = self.network.token_embeddings()
        originals = [table.detach().clone() for table in tables]
        for table in tables:
            assert table.grad is not None
            table.data += self.settings.fgm_epsilon * table.grad / table.grad.norm().clamp(min=1e-12)
        self._backward(batch, labels)
        for table, original in zip(tables, originals, strict=True):
            table.data.copy_(original)
