"""`predict` of a whole human-sized genome on a GPU, with the default model."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench
from benchmarks.scan import report_scan
from benchmarks.simulate import mammalian_letters, write_indexed_fasta

CONTIGS = 24
TILE_BASES = 10_000_019
CPGS_PER_BASE = 39e6 / 3.1e9


def run(bench: Bench) -> None:
    import torch

    if not torch.cuda.is_available():
        print("Skipped: there is no CUDA device.")
        return
    megabases = 100 if bench.quick else 3100
    genome = tiled_genome(bench, megabases)
    work = f"{megabases:,} Mb on {torch.cuda.get_device_name()}"
    target = "" if bench.quick else "30 s on an H100"
    report_scan(bench, f"{work} to bedGraph", genome, "bedGraph", target=target, device="cuda")
    if find_spec("pyBigWig"):
        report_scan(bench, f"{work} to bigWig", genome, "bw", target="adds only pyBigWig's own time", device="cuda")
    else:
        print("bigWig skipped: pyBigWig is not installed.")


def tiled_genome(bench: Bench, megabases: int) -> Path:
    """One simulated stretch repeated, so that gigabases are written in seconds. 3.1 Gb hold about 39M CpGs."""
    path = bench.folder / f"tiled-{megabases}Mb.fa"
    if not path.exists():
        random = np.random.default_rng(0)
        tile = mammalian_letters(random, TILE_BASES)
        missing = round(CPGS_PER_BASE * TILE_BASES) - tile.tobytes().count(b"CG")
        added = random.integers(TILE_BASES - 1, size=max(missing, 0))
        tile[added], tile[added + 1] = b"CG"
        letters = np.resize(tile, megabases * 10**6 // CONTIGS)
        write_indexed_fasta(path, ((f"chr{number + 1}", letters) for number in range(CONTIGS)))
    return path
