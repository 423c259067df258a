"""Any range of a FASTA's uncompressed bytes, from many threads at once.

pyfaidx and pysam fetch text under a lock, and give no access to the bytes that an index must be checked against.
"""

import gzip
import os
from bisect import bisect_left, bisect_right
from functools import lru_cache
from pathlib import Path

import numpy as np

from idnascan.io.text import GZIP_FAULTS, damaged_gzip


class PlainSource:
    """An uncompressed file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb", buffering=0)
        self.size = os.fstat(self._file.fileno()).st_size

    def read(self, start: int, end: int) -> bytes:
        """Fewer bytes than asked for only at the end of the file."""
        return os.pread(self._file.fileno(), end - start, start)

    def close(self) -> None:
        self._file.close()


class BgzipSource(PlainSource):
    """A bgzip file and its .gzi, which lists where each block after the first starts, packed and unpacked."""

    def __init__(self, path: Path, gzi: Path) -> None:
        packed, unpacked = np.fromfile(gzi, dtype="<u8")[1:].reshape(-1, 2).T.tolist()
        super().__init__(path)
        self._packed = [0, *packed, self.size]
        self._unpacked = [0, *unpacked]
        self._block = lru_cache(maxsize=16)(self._unpack)
        self.size = self._unpacked[-1] + len(self._block(len(packed)))

    def read(self, start: int, end: int) -> bytes:
        first, last = bisect_right(self._unpacked, start) - 1, bisect_left(self._unpacked, end)
        origin = self._unpacked[first]
        return b"".join(map(self._block, range(first, last)))[start - origin : end - origin]

    def _unpack(self, block: int) -> bytes:
        start, end = self._packed[block : block + 2]
        if not start < end <= self._packed[-1]:
            raise damaged_gzip(self.path)
        try:
            return gzip.decompress(super().read(start, end))
        except GZIP_FAULTS as error:
            raise damaged_gzip(self.path) from error
