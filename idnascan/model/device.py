"""The device, the number format and the memory that a network runs in."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from idnascan.core.resources import keep_freed_pages
from idnascan.errors import IdnascanError
from idnascan.model.card import Card
from idnascan.model.nets.convolution import Context, WindowConvolution
from idnascan.model.nets.network import Network

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
EIGHT_BIT = ("fp8", "int8")
# The promise is 0.01 over a genome; a card's figure comes from a sample, so it must leave room.
MAX_SAMPLED_BF16_DRIFT = 0.007


def choose_device(name: str) -> torch.device:
    if name.lower() == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.lower().partition(":")
    if (kind, index) == ("cpu", ""):
        return torch.device("cpu")
    if kind != "cuda" or not (index == "" or index.isdecimal()):
        raise IdnascanError(f"{name!r} is not a device. Use auto, cpu, cuda or cuda:N.")
    if int(index or 0) >= torch.cuda.device_count():
        found = torch.cuda.device_count() or "no"
        raise IdnascanError(f"--device {name}: torch {torch.__version__} finds {found} CUDA GPU. Use --device cpu.")
    return torch.device(name.lower())


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def default_precision(card: Card, device: torch.device) -> str:
    if device.type == "cuda":
        return "fp16"
    is_close = card.bf16_drift is not None and card.bf16_drift <= MAX_SAMPLED_BF16_DRIFT
    return "bf16" if is_close and has_native_bf16(device) else "fp32"


def heavy_modules(network: Network) -> list[nn.Module]:
    """The parts that gain from a narrower format. Table look-ups, the gate and the classifier stay in fp32."""
    modules = list(network.modules())
    return [
        *(tower for tower in network.towers() if not tower.fits_table),
        *(module.blocks for module in modules if isinstance(module, Context)),
        *(module for module in modules if isinstance(module, WindowConvolution)),
    ]


def place(network: Network, device: torch.device, precision: str) -> Network:
    """Move and cast a network, in place, for scoring."""
    if device.type == "cuda":
        # cuDNN would otherwise run "fp32" convolutions with a 10-bit mantissa.
        torch.backends.cudnn.allow_tf32 = False
    network.eval().requires_grad_(False).to(device)
    for module in heavy_modules(network):
        module.to(DTYPES[precision], memory_format=torch.channels_last)  # type: ignore[call-overload]
    for module in network.modules():
        if isinstance(module, Context) and precision != "fp32":
            module.stem.half()  # Scores are most sensitive to this layer: in bf16 it alone moves some by over 0.01.
    return network


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Each operation uses this many threads, here and in threads that start meanwhile."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


MAX_KEPT_BYTES = 2**30
MAX_KEPT_KERNELS = 128


def tune_memory() -> None:
    """Keep freed pages, and few kernels. Both hold for the whole process."""
    # oneDNN builds a kernel for each shape. Its usual 1,024 come to 800 MB where shapes vary, as in a draft genome.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, str(MAX_KEPT_KERNELS))
    keep_freed_pages(MAX_KEPT_BYTES)
