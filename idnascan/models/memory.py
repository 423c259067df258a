"""How much memory the C library and oneDNN keep between batches."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
MAX_KEPT_BYTES = 2**30
MAX_KEPT_BLOCK = 2**25  # The most that glibc allows.
MAX_KEPT_KERNELS = 128


def tune_memory() -> None:
    """Keep freed pages, and few kernels. Both hold for the whole process."""
    # oneDNN builds a kernel for each shape. Its usual 1,024 come to 800 MB where shapes vary, as in a draft genome.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, str(MAX_KEPT_KERNELS))
    # glibc hands a freed tensor's pages back to the kernel, and faulting them in again can take a fifth of a run.
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_THRESHOLD, MAX_KEPT_BLOCK)
        library.mallopt(_M_TRIM_THRESHOLD, MAX_KEPT_BYTES)
