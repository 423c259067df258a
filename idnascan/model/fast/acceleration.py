"""Faster stand-ins for parts: a folded context, a tabled cnn, 8-bit towers, and fused kernels once they repay."""

import copy
import logging
from collections.abc import Iterable
from functools import lru_cache
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from idnascan.errors import IdnascanError
from idnascan.model.fast.eight_bit import fp8_tower, int8_tower, lower_linears, random_windows
from idnascan.model.fast.folded import FoldedContext
from idnascan.model.fast.tabled import TabledConvolution
from idnascan.model.nets.convolution import WindowConvolution
from idnascan.model.nets.network import Network
from idnascan.model.nets.symmetric import SymmetricContext
from idnascan.model.nets.tower import Tower

# About five seconds of an H100's work. Compiling takes as long, and Triton keeps the result for later runs.
PRODUCTS_BEFORE_COMPILING = 1e15
FUSED_TOKENS = range(16, 129)
FUSED_HEAD_SIZES = (16, 32, 64)
MIN_FUSED_CAPABILITY = (8, 0)
MIN_FP8_CAPABILITY = (8, 9)
TRIAL_WINDOWS = 64
MAX_TRIAL_ERROR = {2: 0.05, 1: 0.25}
"""How far fused kernels may stray from their tower, as a share of its output, by the bytes of a weight."""

logger = logging.getLogger(__name__)


class Accelerator:
    """Keeps the stand-ins. The network itself stays as it is, for attention maps, features and checks."""

    def __init__(self, network: Network, device: torch.device, precision: str) -> None:
        """`network` is not yet cast: 8-bit weights are rounded once, from fp32."""
        deep = [tower for tower in network.towers() if lower_linears(tower)]
        self.stand_ins: dict[nn.Module, nn.Module] = {}
        self._assembled = lru_cache(1)(_with_stand_ins)
        if precision == "int8":
            _check_int8(deep, device)
            self.stand_ins = {tower: int8_tower(tower) for tower in deep}
        elif precision == "fp8":
            _check_fp8(deep, device)
            self.stand_ins = {tower: fp8_tower(tower.to(device)) for tower in deep}

        if device.type == "cpu" and network.shape.layers > 1:
            cnns = (module for module in network.modules() if isinstance(module, WindowConvolution))
            self.stand_ins |= {cnn: TabledConvolution(cnn) for cnn in cnns}
        if device.type == "cpu" and precision == "fp32":
            contexts = (module for module in network.modules() if isinstance(module, SymmetricContext))
            with torch.no_grad():
                self.stand_ins |= {context: FoldedContext(context) for context in contexts}

        shape = network.shape
        can_fuse = (
            device.type == "cuda"
            and precision != "fp32"
            and torch.cuda.get_device_capability(device) >= MIN_FUSED_CAPABILITY
            and shape.head_size in FUSED_HEAD_SIZES
        )
        self._to_fuse = [tower for tower in deep if can_fuse and len(tower.positions) in FUSED_TOKENS]
        self._products_per_window = sum(
            len(tower.positions) * linear.weight.numel() for tower in self._to_fuse for linear in lower_linears(tower)
        )
        # fp8 gains nothing without the kernels.
        self._products_until_fusing = 0.0 if precision == "fp8" else PRODUCTS_BEFORE_COMPILING

    def prepare(self, network: Network, windows: int) -> Network:
        """The fastest form of the network, or of one that shares its towers, for this many more windows."""
        self._products_until_fusing -= windows * self._products_per_window
        if self._to_fuse and self._products_until_fusing <= 0:
            self.fuse()
        return self._assembled(network, tuple(self.stand_ins.items())) if self.stand_ins else network

    def fuse(self) -> None:
        """Compile the kernels now. A tower whose kernels cannot be built, or fail a trial, goes on without them."""
        towers, self._to_fuse = self._to_fuse, []
        try:
            for tower in towers:
                self.stand_ins[tower] = _fused(cast(Tower, self.stand_ins.get(tower, tower)))
        except Exception as error:  # Triton fails in many ways: no package, no C compiler, no room for its cache.
            cause = str(error).strip().rpartition("\n")[2]
            logger.warning("Going on more slowly, without fused GPU kernels (%s: %s).", type(error).__name__, cause)


def _with_stand_ins(network: Network, stand_ins: Iterable[tuple[nn.Module, nn.Module]]) -> Network:
    """Only the few modules that lead down to them are copied."""
    branches = (branch for member in network.members for branch in member.children() if branch is not member.towers)
    shared = {id(part): part for part in (*branches, *network.towers(), *network.parameters())}
    return copy.deepcopy(network, shared | {id(old): new for old, new in stand_ins})


@torch.inference_mode()
def _fused(tower: Tower) -> nn.Module:
    from idnascan.model.fast.fused import FusedTower

    fused, windows = FusedTower(tower), random_windows(tower, TRIAL_WINDOWS)
    found, expected = fused(windows).float(), tower(windows).float()
    error = ((found - expected).norm() / expected.norm()).item()
    if not error <= MAX_TRIAL_ERROR[fused.dtype.itemsize]:
        raise ArithmeticError(f"their trial was off by {error:.0%}")
    return fused


def _check_int8(deep: list[Tower], device: torch.device) -> None:
    if device.type != "cpu":
        raise IdnascanError("--precision int8 is for CPUs. On a GPU use fp8, or give --device cpu.")
    _require_towers(deep, "int8")
    if not torch.cpu._is_vnni_supported():
        logger.warning("This CPU lacks AVX-512 VNNI, so int8 may be much slower than the default precision.")
    elif torch.cpu._is_amx_tile_supported():
        logger.warning("This CPU has AMX, with which --precision bf16 is likely to be faster than int8.")


def _check_fp8(deep: list[Tower], device: torch.device) -> None:
    if device.type != "cuda":
        raise IdnascanError("--precision fp8 needs an NVIDIA GPU, and this run is on the CPU. There, use int8.")
    if torch.cuda.get_device_capability(device) < MIN_FP8_CAPABILITY:
        name = torch.cuda.get_device_name(device)
        raise IdnascanError(f"--precision fp8 needs an Ada or Hopper GPU or a later one, not {name}. Use fp16.")
    _require_towers(deep, "fp8")
    if any(size % 16 for linear in lower_linears(deep[0]) for size in linear.weight.shape):
        raise IdnascanError("--precision fp8 needs layers whose widths are multiples of 16. Use fp16.")


def _require_towers(deep: list[Tower], precision: str) -> None:
    if not deep:
        raise IdnascanError(
            f"--precision {precision} speeds up towers of several layers, such as DNABERT's, and this model has none. "
            "Leave the option out."
        )


MAX_MEAN_GAP = 0.02
WIDE_GAP = 0.1
MAX_WIDE_SHARE = 0.01
SAMPLE_SIZES = {"cpu": 64, "cuda": 1024}
# The next sample is due after this many times its size, or this many times the windows so far, whichever is more.
SPACING, GROWTH = 128, 4


class SelfCheck:
    """Samples at the start of a run and ever more rarely after, and judges all the samples so far together."""

    def __init__(self, precision: str, reference: str, sample_size: int) -> None:
        self.precision, self.reference, self.sample_size = precision, reference, sample_size
        self.gaps = np.empty(0, dtype=np.float32)
        self._windows = self._next_sample = 0

    def choose(self, count: int) -> NDArray[np.int64]:
        """Which of the next `count` windows to score twice, in order; often none."""
        self._windows += count
        wanted = self.sample_size - len(self.gaps) % self.sample_size if self._windows >= self._next_sample else 0
        return np.sort(np.random.default_rng(self._windows).choice(count, min(wanted, count), replace=False))

    def judge(self, scores: NDArray[np.float32], reference_scores: NDArray[np.float32]) -> None:
        """Stop the run if it strays too far. Each bound forgives one wide gap, lest a tiny sample fail by chance."""
        self.gaps = np.append(self.gaps, np.abs(scores - reference_scores))
        count, wide = len(self.gaps), int((self.gaps > WIDE_GAP).sum())
        finding = (
            f"On {count:,} of this run's windows, {self.precision} differs from {self.reference} by "
            f"{self.gaps.mean():.4f} on average and {self.gaps.max():.4f} at most"
        )
        if self.gaps.sum() > MAX_MEAN_GAP * count + WIDE_GAP or wide > MAX_WIDE_SHARE * count + 1:
            raise IdnascanError(
                f"{finding}; {wide} differ by over {WIDE_GAP}. The bounds are {MAX_MEAN_GAP} on average and "
                f"{MAX_WIDE_SHARE:.0%} over {WIDE_GAP}. This model needs more bits: leave out --precision."
            )
        is_whole = count % self.sample_size == 0
        if is_whole:
            self._next_sample = max(self._windows + SPACING * self.sample_size, GROWTH * self._windows)
        if is_whole or count == len(scores):
            logger.info("%s.", finding)
