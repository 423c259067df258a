"""Having the C library keep freed memory for the next batch."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
MAX_KEPT_BYTES = 2**30
MAX_KEPT_BLOCK = 2**25  # The most that glibc allows.


def keep_freed_memory() -> None:
    """glibc hands a freed tensor's pages back to the kernel, and faulting them in again can take a fifth of a run.

    This holds for the whole process. It keeps only memory that was in use, so the peak hardly changes.
    """
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_THRESHOLD, MAX_KEPT_BLOCK)
        library.mallopt(_M_TRIM_THRESHOLD, MAX_KEPT_BYTES)
