"""The choices that make a dataset. Nothing here imports a numeric library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from idnascan.errors import IdnascanError

DEFAULT_WINDOW = 71
DEFAULT_FLANK = 4608
"""Room for the long-range context of the default model."""
MAX_WINDOW = 1001
MAX_FLANK = 1_000_000
PRESETS = ("levels", "paper")


class Selection(NamedTuple):
    """Part of a genome: 1-based region texts such as `chr1:187000-192000`, a BED file, or both."""

    texts: Sequence[str] = ()
    bed: Path | None = None


@dataclass(frozen=True)
class Recipe:
    """The options of `idnascan dataset`, under the same names."""

    wgbs: Sequence[Path] = ()
    hypomethylated: Sequence[Path] = ()
    regions: Selection = field(default_factory=Selection)
    validation: Selection = field(default_factory=Selection)
    test: Selection = field(default_factory=Selection)
    sites: str = "CpG"
    window: int = DEFAULT_WINDOW
    flank: int | None = None
    """None: `DEFAULT_FLANK` if the labelled sequence has room for its gaps, else the window alone."""
    preset: str = "levels"
    genes: Path | None = None
    min_coverage: int | None = None
    max_coverage: int | None = None
    chip: Mapping[str, Path] = field(default_factory=dict)
    extra_targets: Mapping[str, Path] = field(default_factory=dict)
    modification_name: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.wgbs and not self.hypomethylated:
            raise IdnascanError("There are no labels. Give calls with --wgbs, regions with --hypomethylated, or both.")
        for paths in (self.wgbs, self.hypomethylated):
            if len({path.resolve() for path in paths}) < len(paths):
                raise IdnascanError(f"A file is given twice among {', '.join(map(str, paths))}. Give each once.")
        if self.window % 2 == 0 or not 3 <= self.window <= MAX_WINDOW:
            raise IdnascanError(f"--window is {self.window}. Give an odd number from 3 to {MAX_WINDOW}.")
        if self.flank is not None and not self.window // 2 <= self.flank <= MAX_FLANK:
            raise IdnascanError(
                f"--flank is {self.flank}. Give from {self.window // 2}, half the window, to {MAX_FLANK}."
            )
        if self.preset not in PRESETS:
            raise IdnascanError(f"There is no preset {self.preset!r}. Choose {' or '.join(PRESETS)}.")
        if self.preset == "paper" and self.hypomethylated:
            raise IdnascanError("--preset paper takes measured levels only. Leave out --hypomethylated.")
        if self.preset == "paper" and self.genes is None:
            raise IdnascanError("--preset paper keeps promoters and gene bodies. Give a GTF or GFF3 file with --genes.")

    @property
    def inputs(self) -> list[Path]:
        optional = (self.regions.bed, self.validation.bed, self.test.bed, self.genes)
        named = (*self.chip.values(), *self.extra_targets.values())
        return [*self.wgbs, *self.hypomethylated, *named, *filter(None, optional)]
