"""Making pysam fail safely and in our words."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from idnascan.errors import IdnascanError


@contextmanager
def quiet_htslib() -> Iterator[None]:
    """Keep htslib's own complaints off stderr."""
    import pysam

    verbosity = pysam.set_verbosity(0)
    try:
        yield
    finally:
        pysam.set_verbosity(verbosity)


@contextmanager
def explaining_failure(path: Path) -> Iterator[None]:
    """htslib's errors on writing name neither the file nor the cause."""
    try:
        with quiet_htslib():
            yield
    except OSError as error:
        raise IdnascanError(f"{path} could not be written ({error}). Check that its disk is not full.") from error


@contextmanager
def bgzip_output(path: Path, shown_as: Path) -> Iterator[Callable[[bytes], None]]:
    """A function that compresses bytes into `path`, which errors call `shown_as`."""
    import pysam

    path.touch()  # pysam crashes on a path that it cannot create.
    # A low level: a third of the time for a tenth more bytes. pysam's type stubs do not know levels.
    file = pysam.BGZFile(str(path.absolute()), "wb2", None)  # type: ignore[arg-type]

    def write(data: bytes) -> None:
        with explaining_failure(shown_as):
            file.write(data)

    try:
        yield write
        with explaining_failure(shown_as):
            file.close()
    finally:
        with suppress(OSError), quiet_htslib():  # A close that fails leaves the file open, to complain at exit.
            file.close()
