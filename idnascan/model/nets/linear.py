"""Linear maps. For fp32 on a CPU torch calls MKL, which on AMD's processors runs at under half of oneDNN's speed."""

import torch
from torch import Tensor, nn
from torch.nn import functional

MIN_PRODUCTS = 2**22
"""A smaller map does not repay the kernel that oneDNN builds for each new shape."""
_HAS_ONEDNN = torch.backends.mkldnn.is_available()


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `functional.linear`."""
    is_plain = inputs.is_cpu and inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if _HAS_ONEDNN and is_plain and not torch.is_grad_enabled() and inputs.numel() * len(weight) >= MIN_PRODUCTS:
        return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight.contiguous(), bias, "none", [], "")
    return functional.linear(inputs, weight, bias)


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)
