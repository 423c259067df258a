"""A network on its device, run in pieces that the device can hold. `Predictor` is the way to it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from idnascan.core.loci import positions_of
from idnascan.core.resources import Item, Result, map_ahead, thread_count
from idnascan.core.sequence import Codes, N
from idnascan.core.sites import Sites
from idnascan.core.walk import round_up
from idnascan.errors import IdnascanError
from idnascan.model.card import Card
from idnascan.model.catalog import find_model
from idnascan.model.device import (
    DTYPES,
    EIGHT_BIT,
    choose_device,
    default_precision,
    heavy_modules,
    place,
    torch_threads,
    tune_memory,
)
from idnascan.model.fast.acceleration import SAMPLE_SIZES, Accelerator, SelfCheck
from idnascan.model.nets.architecture import Architecture
from idnascan.model.nets.context_sharing import sharing_context
from idnascan.model.nets.network import Batch, Network
from idnascan.model.predictor import Floats
from idnascan.model.weights import load_network

# On a CPU a piece should stay in the cache; on a GPU it should dwarf the cost of launching its kernels.
VALUES_PER_PIECE = {"cpu": 2**22, "cuda": 2**29}
BASES_PER_PIECE = {"cpu": 2**18, "cuda": 2**24}
NEAR_COPY_PIECES = 4
"""Work is shared only within a piece, so near-copies of one stretch get pieces this many times as long."""
SPARSE_RATIO = {"cpu": 4, "cuda": 16}
"""A piece with this many bases for each that lies near a site is quicker computed cell by cell."""
_NEAR_A_SITE = 256
MOST_WORKERS = 4
"""A chunk has about as many pieces, and more threads would wait for Python's lock."""

logger = logging.getLogger(__name__)


class _Job(NamedTuple):
    codes: Codes
    sites: Sites
    phases: NDArray[np.int64]
    """For each site, where in `codes` its contig's pooling grid has an edge, modulo the stride."""
    signal: Floats
    task: int

    def select(self, which: NDArray | slice) -> "_Job":
        return self._replace(sites=self.sites.select(which), phases=self.phases[which], signal=self.signal[which])


class Model:
    """A network on its device, with its card. It takes over the network that it is given."""

    def __init__(self, network: Network, card: Card, device: torch.device, precision: str = "auto") -> None:
        if precision not in ("auto", *DTYPES, *EIGHT_BIT):
            raise IdnascanError(f"{precision!r} is not a precision. Use auto, {', '.join((*DTYPES, *EIGHT_BIT))}.")
        self.card, self.device = card, device
        plain = precision if precision in DTYPES else default_precision(card, device)
        plain = plain if heavy_modules(network) else "fp32"
        self.precision = precision if precision in EIGHT_BIT else plain
        self.accelerator = Accelerator(network, device, self.precision)
        self.self_check = SelfCheck(precision, plain, SAMPLE_SIZES[device.type]) if precision in EIGHT_BIT else None
        self.network = place(network, device, plain)
        self.batch_size = max(VALUES_PER_PIECE[device.type] // values_per_site(network.shape), 1)
        self.batch_bases = BASES_PER_PIECE[device.type]
        self._sharing = lru_cache(2)(sharing_context)

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """`work`, which may use this model, on each item. On a CPU, a compact model takes several items at once.

        Its operations are short and many run in one thread, so sharing out each among the cores would leave them idle.
        """
        threads = torch.get_num_threads()
        workers = min(threads, MOST_WORKERS, len(items))
        if workers < 2 or self.on_gpu or self.network.shape.is_large or self.self_check:
            yield from map(work, items)
            return
        with torch.inference_mode():
            for tower in self.network.towers():  # Now, lest the last digit of a score depend on which thread is first.
                tower.expect(len(tower.tokens))
        with torch_threads(threads // workers):
            yield from map_ahead(work, items, workers)

    def scores(
        self,
        codes: Codes,
        sites: Sites,
        coordinates: NDArray[np.int64] | None = None,
        signal: Floats | None = None,
        task: int = 0,
        outputs: Sequence[int] = (0,),
        near_copies: bool = False,
    ) -> Floats:
        """[sites, outputs], each site read on its own strand. The rest is as in `Predictor.score`."""
        job, shares = self._job(codes, sites, coordinates, signal, task), self.card.has_context

        def run(network: Network, part: _Job) -> Floats:
            def compute(batch: Batch, is_sparse: bool) -> Tensor:
                return (self._sharing(network) if shares and (near_copies or is_sparse) else network).scores(
                    batch, outputs
                )

            scores = self._run(compute, part, NEAR_COPY_PIECES if near_copies and shares else 1)
            if not np.isfinite(scores).all():
                remedy = "The model is damaged." if self.precision == "fp32" else "Try --precision fp32."
                raise IdnascanError(f"The model gave scores that are not finite, in {self.precision}. {remedy}")
            return scores

        fast = self.accelerator.prepare(self.network, len(sites.positions))
        if self.self_check and len(chosen := self.self_check.choose(len(sites.positions))):
            self.self_check.judge(*(run(network, job.select(chosen))[:, 0] for network in (fast, self.network)))
        return run(fast, job)

    def features(
        self, codes: Codes, sites: Sites, coordinates: NDArray[np.int64] | None, signal: Floats | None, task: int
    ) -> Floats:
        job = self._job(codes, sites, coordinates, signal, task)
        return self._run(lambda batch, _: self.network.features(batch), job)

    @torch.inference_mode()
    def attention(self, rows: Codes) -> dict[int, Floats]:
        """For each k, the mean over heads, [rows, layers, tokens, tokens]; tokens are [CLS], the k-mers and [SEP]."""
        towers = self.network.towers()[: len(self.network.shape.kmers)]
        if not towers:
            raise IdnascanError(f"{self.card.task.name} has no attention layers. Use mutagenesis instead.")
        start = rows.shape[1] // 2 - self.card.window // 2
        windows = torch.tensor(rows[:, start : start + self.card.window], device=self.device)
        batches = windows.split(max(self.batch_size // 16, 1))
        return {t.k: torch.cat([t.attention(batch).float().cpu() for batch in batches]).numpy() for t in towers}

    def _job(
        self, codes: Codes, sites: Sites, coordinates: NDArray[np.int64] | None, signal: Floats | None, task: int
    ) -> _Job:
        positions = sites.positions
        if (positions[1:] < positions[:-1]).any():
            raise ValueError("sites must ascend")
        if signal is None:
            if self.card.marks:
                marks = ", ".join(mark["name"] for mark in self.card.marks)
                raise IdnascanError(f"This model also reads ChIP-seq ({marks}), so it cannot score sequence alone.")
            signal = np.empty((len(positions), 0), dtype=np.float32)
        phases = np.zeros_like(positions) if coordinates is None else positions - positions_of(coordinates)
        return _Job(codes, sites, phases if coordinates is None else phases % self.card.stride, signal, task)

    def _run(self, compute: Callable[[Batch, bool], Tensor], job: _Job, scale: int = 1) -> Floats:
        """`compute` takes each piece, which is `scale` times the usual size, and whether its sites are sparse."""
        positions, longest_gap = job.sites.positions, 2 * (self.card.flank + self.card.stride)
        gaps = np.diff(positions, prepend=positions[:1])
        # The context costs by the base, so a stretch with no site in reach is left out.
        breaks = (gaps > longest_gap) & self.card.has_context
        breaks[1:] |= job.phases[1:] != job.phases[:-1]
        lengths = np.cumsum(np.where(breaks, longest_gap, gaps))

        def pieces_from(first: int) -> Iterator[slice]:
            while first < len(positions):
                furthest = int(np.searchsorted(lengths, lengths[first] + scale * self.batch_bases))
                stop = min(first + scale * self.batch_size, furthest)
                yield slice(first, stop)
                first = stop

        @torch.inference_mode()
        def run(piece: slice) -> Tensor:
            near_sites = int(gaps[piece][1:].clip(max=_NEAR_A_SITE).sum()) + _NEAR_A_SITE
            bases = lengths[piece][-1] - lengths[piece.start] + longest_gap
            is_sparse = bases > SPARSE_RATIO[self.device.type] * near_sites
            return compute(self._batch(job.select(piece), breaks[piece]), is_sparse)

        results, done = [], 0
        while done < len(positions):
            try:
                for result in self.map(run, list(pieces_from(done))):
                    results.append(result)
                    done += len(result)
            except torch.OutOfMemoryError:
                self._halve(next(pieces_from(done)).stop - done)
                scale = 1
        return torch.cat(results).cpu().numpy()

    def _batch(self, job: _Job, breaks: NDArray[np.bool_]) -> Batch:
        stretch, places = _cut(job, breaks, self.card.flank, self.card.stride)
        reverse = self._upload(job.sites.reverse) if job.sites.reverse.any() else None
        positions, signal = self._upload(places), self._upload(job.signal).float()
        return Batch(self._upload(stretch), positions, signal, torch.full_like(positions, job.task), reverse)

    def _upload(self, array: NDArray) -> Tensor:
        """A blocking copy would wait for the GPU to finish the piece before, and leave it idle."""
        return torch.from_numpy(np.require(array, requirements=("C", "W"))).to(self.device, non_blocking=True)

    def _halve(self, failed_sites: int) -> None:
        if failed_sites == 1:
            raise IdnascanError(f"{self.device} has too little free memory for this model. Free some, or use the CPU.")
        self.batch_size, self.batch_bases = failed_sites // 2, max(self.batch_bases // 2, 1)
        logger.info("Out of memory: going on with batches of %d.", self.batch_size)


def load_model(name_or_folder: str | Path | None = None, device: str = "auto", precision: str = "auto") -> Model:
    """Load a bundled model by name, or a model folder. The default is `human-cpg`."""
    folder, card = find_model(name_or_folder)
    if card.pretrained_only:
        raise IdnascanError(f"{folder} is only pretrained and cannot score. Fine-tune it with `train --init {folder}`.")
    chosen_device = choose_device(device)
    torch.set_num_threads(thread_count())
    tune_memory()
    return Model(load_network(folder, card), card, chosen_device, precision)


def values_per_site(shape: Architecture) -> int:
    """Roughly the widest intermediate result for one site."""
    tokens = shape.window * shape.repeats + 2
    if shape.kind == "cnn":
        return tokens * shape.width * 4
    if shape.layers == 1:
        return tokens * shape.width // 4
    return tokens * max(shape.feed_forward, 3 * shape.heads * shape.head_size, shape.width)


def _cut(job: _Job, breaks: NDArray[np.bool_], flank: int, stride: int) -> tuple[Codes, NDArray[np.int64]]:
    """The bases that each run of sites needs, end to end and each on its own grid, and the sites' places there."""
    positions, firsts = job.sites.positions, np.append(0, np.flatnonzero(breaks[1:]) + 1)
    stops, phases = np.append(firsts[1:], len(positions)), job.phases[firsts]
    starts = (positions[firsts] - flank - phases) // stride * stride + phases
    ends = (positions[stops - 1] + flank - phases) // stride * stride + stride + phases
    offsets = np.append(0, np.cumsum(ends - starts))
    # Convolution libraries plan anew for each length, so allow only 16 lengths for each doubling.
    step = round_up(1 << max(int(offsets[-1]).bit_length() - 5, 0), stride)
    stretch = np.full(round_up(int(offsets[-1]), step), N, dtype=np.uint8)
    for start, end, offset in zip(starts.tolist(), ends.tolist(), offsets.tolist(), strict=False):
        part = job.codes[max(start, 0) : end]
        stretch[offset + max(-start, 0) :][: len(part)] = part
    return stretch, positions + np.repeat(offsets[:-1] - starts, stops - firsts)
