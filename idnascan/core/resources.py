"""The threads and the memory that this job may use, and work spread over those threads."""

import ctypes
import math
import os
import platform
import resource
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

_SCHEDULER_VARIABLES = ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC", "OMP_NUM_THREADS")
_LIBRARY_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS",
                      "NUMBA_NUM_THREADS")  # fmt: skip
_CHOSEN = "IDNASCAN_THREADS"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT_BLOCK = 2**25  # The most that glibc allows.


def thread_count() -> int:
    """The count given to `limit_threads`, else the tightest of CPU affinity, container quota and scheduler grant."""
    if os.environ.get(_CHOSEN, "").isdecimal():
        return max(int(os.environ[_CHOSEN]), 1)
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    limits += [int(os.environ[name]) for name in _SCHEDULER_VARIABLES if os.environ.get(name, "").isdecimal()]
    with suppress(OSError, ValueError):  # No cgroup, or a quota of "max".
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        limits.append(math.ceil(int(quota) / int(period)))
    return max(min(limits), 1)


def limit_threads(threads: int | None) -> None:
    """Cap every numeric library. They read these variables on import, so call this first."""
    os.environ.update(dict.fromkeys((_CHOSEN, *_LIBRARY_VARIABLES), str(threads or thread_count())))


def soft_limit(kind: int) -> float:
    """The process's limit on a `resource.RLIMIT_*`; infinite if there is none."""
    limit = resource.getrlimit(kind)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit


def memory_limit() -> float:
    """In bytes, the tightest of the machine's memory, `ulimit -v`, container limit and scheduler grant."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), soft_limit(resource.RLIMIT_AS)]
    with suppress(OSError, ValueError):  # No cgroup, or a limit of "max".
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE") or 0):
        limits.append(megabytes * 2**20)
    return min(limits)


def keep_freed_pages(most_bytes: int = 2**27) -> None:
    """glibc hands a freed array's pages back to the kernel, and faulting them in again can take a fifth of a run."""
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BLOCK)
        library.mallopt(_M_TRIM_THRESHOLD, most_bytes)


Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Generator[Result, None, None]:
    """`map`, with this many threads working a few items ahead of the caller. With none, the caller does the work."""
    if not workers:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
