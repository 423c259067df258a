"""From any FASTA to an indexed one, doing slow work only once."""

import fcntl
import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from idnascan.errors import IdnascanError
from idnascan.io.fasta.index import Indexed, NotIndexable, build_index, open_indexed
from idnascan.io.fasta.tidy import write_tidy_copy
from idnascan.io.text import Compression, compression_of, open_bytes

_log = logging.getLogger(__name__)

_CACHE_FORMAT = 1
_LOCK = "lock"


def open_fasta(path: Path) -> Indexed:
    """Open `path` through its own index if that is right, else through one made now, else through a tidy copy."""
    if not path.is_file():
        cause = "is not a regular file (a genome is read out of order, so no pipe)" if path.exists() else "is missing"
        raise IdnascanError(f"The genome {path} {cause}. Give the path of a FASTA file.")
    with path.open("rb") as file:
        fasta = _Places(path, compression_of(file))
    if indexed := fasta.open():
        return indexed
    with open_bytes(path) as stream:
        if not stream.read(4096).lstrip().startswith(b">"):
            raise IdnascanError(f"{path} is not a FASTA file, which is UTF-8 text that begins with '>' and a name.")
    if fasta.compression != "gzip" and not fasta.own_index.exists() and os.access(path.parent, os.W_OK):
        with suppress(NotIndexable):
            return fasta.index(fasta.own_index)
    with _exclusive(fasta.cache):
        return fasta.open() or fasta.fill_cache()


class _Places:
    """Where a FASTA's index and copy may be."""

    def __init__(self, path: Path, compression: Compression) -> None:
        self.path = path
        self.compression = compression
        self.own_index = path.with_name(f"{path.name}.fai")
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.cache = home / "idnascan" / "genomes" / hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
        status = path.stat()
        version = f"v{_CACHE_FORMAT}-{status.st_size}-{status.st_mtime_ns}"
        self.cached_index = self.cache / f"{version}.fai"
        self.copy = self.cache / f"{version}.fa"
        self.copy_index = self.cache / f"{version}.fa.fai"

    def open(self) -> Indexed | None:
        for index in () if self.compression == "gzip" else (self.own_index, self.cached_index):
            if indexed := open_indexed(self.path, index, self.compression == "bgzip"):
                return indexed
        return open_indexed(self.copy, self.copy_index)

    def index(self, fai: Path) -> Indexed:
        indexed = build_index(self.path, fai, self.compression == "bgzip")
        _log.info("Indexed %s as %s.", self.path, fai)
        return indexed

    def fill_cache(self) -> Indexed:
        for outdated in self.cache.iterdir():
            if outdated.name != _LOCK:
                outdated.unlink()
        if self.compression == "gzip":
            _log.info("%s is plain gzip: making an indexed copy, once, in %s.", self.path, self.cache)
        else:
            if self.own_index.exists():
                _log.info("%s is out of date or incomplete, and is not used.", self.own_index)
            with suppress(NotIndexable):
                return self.index(self.cached_index)
        write_tidy_copy(self.path, self.copy, self.copy_index)
        if self.compression != "gzip":
            _log.info("%s has irregular lines: made a tidy copy, once, in %s.", self.path, self.cache)
        if indexed := open_indexed(self.copy, self.copy_index):
            return indexed
        raise IdnascanError(f"The copy of {self.path} in {self.cache} is damaged. Delete that folder and try again.")


@contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    """Make the shards of a job wait for one of them to do the work."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / _LOCK).open("w")
    except OSError as error:
        raise IdnascanError(
            f"Cannot write to the cache {folder}: {error.strerror}. Set XDG_CACHE_HOME to a folder with room."
        ) from error
    with lock:
        with suppress(OSError):  # Some cluster file systems have no locks.
            fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        except IdnascanError as error:
            if getattr(error.__cause__, "errno", None):  # The disk's fault, not the FASTA's.
                raise IdnascanError(f"{error} XDG_CACHE_HOME says where the cache lies.") from error
            raise
