"""What every area of the benchmark uses: timers, generated genomes and the table."""

import math
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.simulate import mammalian_letters, write_indexed_fasta

_MAXRSS_PER_MB = 1 << 20 if sys.platform == "darwin" else 1 << 10

# Linux counts the parent's memory in a child's peak, so commands are started from this small process.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status)
"""

TABLE_HEAD = "| Work | Wall, s | CPU, s | Peak, MB | Speed against baseline | Target | Note |\n" + "|---" * 7 + "|"


class Timing(NamedTuple):
    """Seconds, and megabytes of resident memory; NaN where not measured."""

    wall: float
    cpu: float
    peak_mb: float


class Bench:
    """`folder` keeps generated inputs between runs; `quick` asks for sizes that finish in seconds."""

    def __init__(self, folder: Path, quick: bool = False) -> None:
        self.folder = folder.resolve()
        self.quick = quick
        self.folder.mkdir(parents=True, exist_ok=True)

    def command(self, *arguments: object) -> Timing:
        """Time one idnascan command as a whole process, start-up included. Its stdout is discarded."""
        return self.process([sys.executable, "-m", "idnascan", *arguments])

    def process(self, argv: Sequence[object]) -> Timing:
        """Time any program, which must succeed."""
        words = [str(word) for word in argv]
        done = subprocess.run([sys.executable, "-c", _STOPWATCH, *words], capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr}")
        wall, cpu, peak = map(float, done.stdout.split())
        return Timing(wall, cpu, peak / _MAXRSS_PER_MB)

    def call(self, function: Callable[[], object]) -> Timing:
        """Time a function in this process. It has no peak of its own."""
        wall, cpu = time.perf_counter(), time.process_time()
        function()
        return Timing(time.perf_counter() - wall, time.process_time() - cpu, math.nan)

    def report(
        self, work: str, timing: Timing, baseline: Timing | None = None, target: str = "", note: str = ""
    ) -> None:
        """Print one row of the table. `baseline` is the time that the alternative takes for the same work."""
        against = f"{baseline.wall / timing.wall:,.1f}x ({baseline.wall:,.2f} s)" if baseline else ""
        figures = (f"{timing.wall:,.2f}", f"{timing.cpu:,.2f}", f"{timing.peak_mb:,.0f}")
        cells = [work, *(figure.replace("nan", "") for figure in figures), against, target, note]
        print("|", " | ".join(cells), "|", flush=True)

    def genome(self, megabases: float, contigs: int = 1) -> Path:
        """An indexed FASTA of equal contigs named chr1, chr2, ..., with the human genome's density of CpGs."""
        path = self.folder / f"genome-{megabases:g}Mb-{contigs}.fa"
        if not path.exists():
            random = np.random.default_rng(0)
            length = round(megabases * 1e6 / contigs)
            records = ((f"chr{number + 1}", mammalian_letters(random, length)) for number in range(contigs))
            write_indexed_fasta(path, records)
        return path
