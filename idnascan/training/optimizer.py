"""AdamW, with Muon for the matrices of a context or a cnn. A context then needs a third of the steps."""

import re
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from idnascan.model.nets.network import Network
from idnascan.training.settings import Settings

MUON_NAMES = re.compile(r"\.(context|classifier\.0|convolution\.(blocks|squeeze|output))\.")
MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
"""The coefficients of Jordan et al. 2024."""
NEWTON_SCHULZ_STEPS = 5


class Optimizer(torch.optim.AdamW):
    """torch's own Muon works in bf16, which most CPUs only emulate, and takes no convolutions."""

    def __init__(self, network: Network, settings: Settings, device: torch.device) -> None:
        # A rare motif's filter gets too little gradient to hold out against decay.
        decays = {p: p.ndim > 1 and ".stem." not in name for name, p in network.named_parameters()}
        groups = [
            {"params": [p for p in decays if decays[p]], "weight_decay": settings.weight_decay},
            {"params": [p for p in decays if not decays[p]], "weight_decay": 0.0},
        ]
        rate = torch.tensor(settings.learning_rate, device=device)
        super().__init__(groups, lr=rate, betas=(0.9, 0.98), fused=True, capturable=device.type == "cuda")
        self.muon = settings.muon
        self.matrices: dict[torch.Size, list[nn.Parameter]] = defaultdict(list)
        uses_muon = settings.muon and (network.shape.is_symmetric or network.shape.kind == "cnn")
        for name, parameter in network.named_parameters() if uses_muon else ():
            if decays[parameter] and MUON_NAMES.search(name):
                self.matrices[parameter.shape].append(parameter)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        rate, decay = self.muon * self.param_groups[0]["lr"], self.param_groups[0]["weight_decay"]
        for alike in self.matrices.values():
            updates = orthogonalise(torch.stack([self._take_gradient(matrix).flatten(1) for matrix in alike]))
            for matrix, update in zip(alike, updates * rate, strict=True):
                matrix.mul_(1 - rate * decay).sub_(update.view(matrix.shape))
        super().step()

    def _take_gradient(self, matrix: nn.Parameter) -> Tensor:
        """The gradient with Nesterov's momentum. AdamW, finding none, leaves the matrix alone."""
        gradient, matrix.grad = matrix.grad, None
        assert gradient is not None
        state = self.state[matrix]
        if not state:
            state.update(step=matrix.new_zeros(()), momentum=torch.zeros_like(matrix))
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)


def orthogonalise(matrices: Tensor) -> Tensor:
    """[n, rows, columns] with the same singular vectors, and singular values near 1."""
    linear, cubic, quintic = NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices
