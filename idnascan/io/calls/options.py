"""What a user may tell the reader, in place of what it would work out."""

from dataclasses import dataclass
from pathlib import Path

from idnascan.errors import IdnascanError

SCALES = {"fraction": 1, "percent": 100}


@dataclass(frozen=True)
class CallOptions:
    """None leaves a choice to the file's content and the genome."""

    format: str | None = None
    """A name from `formats.FORMATS`."""
    base: int | None = None
    """The number that the file gives to a contig's first base: 0 or 1."""
    scale: str | None = None
    """`fraction` or `percent`. Formats that hold read counts do not need it."""
    modification: str | None = None
    """The codes of modkit or modbam2bed to add up, such as `m` or `m+h`."""
    drop_variants: bool = False
    """Leave out the rows that gemBS or DNMTools marks as differing from the reference."""
    aliases: Path | None = None
    """A file that lists the names of one contig on each line, as UCSC's chromAlias.txt does."""

    def __post_init__(self) -> None:
        if self.base not in (None, 0, 1):
            raise IdnascanError(f"The base of a file of calls is 0 or 1, not {self.base!r}.")
        if self.scale not in (None, *SCALES):
            raise IdnascanError(f"The scale of a file of calls is fraction or percent, not {self.scale!r}.")
