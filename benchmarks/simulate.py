"""Seeded sequence that resembles a mammal's where it matters here: rare CpGs, and islands rich in them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from idnascan.io.output import atomic_file

Letters = NDArray[np.uint8]

LINE_BASES = 60
ISLAND_SPACING = 100_000
_A, _C, _G, _T = b"ACGT"


def random_letters(random: np.random.Generator, length: int, gc: float, cpg_kept: float) -> Letters:
    """Independent bases, with all but a fraction of the CpGs deaminated to TpG or CpA."""
    strong = round(gc * 128)
    table = np.repeat(np.array([_C, _G, _A, _T], dtype=np.uint8), [strong, strong, 128 - strong, 128 - strong])
    letters = table[random.integers(256, size=length, dtype=np.uint8)]
    cpgs = np.flatnonzero((letters[:-1] == _C) & (letters[1:] == _G))
    fate = random.random(len(cpgs))
    letters[cpgs[fate < (1 - cpg_kept) / 2]] = _T
    letters[cpgs[fate > (1 + cpg_kept) / 2] + 1] = _A
    return letters


def background(random: np.random.Generator, length: int) -> Letters:
    """About 41% GC, and one CpG in 105 bases."""
    return random_letters(random, length, gc=0.45, cpg_kept=0.18)


def island(random: np.random.Generator, length: int) -> Letters:
    """About 66% GC, and one CpG in 11 bases."""
    return random_letters(random, length, gc=0.68, cpg_kept=0.8)


def mammalian_letters(random: np.random.Generator, length: int) -> Letters:
    """Background with islands as frequent as in the human genome."""
    letters = background(random, length)
    for start in random.integers(length, size=random.poisson(length / ISLAND_SPACING)):
        stretch = letters[start : start + random.integers(300, 1500)]
        stretch[:] = island(random, len(stretch))
    return letters


def write_fasta(path: Path, contigs: Iterable[tuple[str, Letters]]) -> str:
    """Write (header, letters) records, and return the text of their .fai."""
    index = []
    with path.open("wb") as file:
        for header, letters in contigs:
            file.write(f">{header}\n".encode())
            index.append(f"{header.split()[0]}\t{len(letters)}\t{file.tell()}\t{LINE_BASES}\t{LINE_BASES + 1}\n")
            whole = len(letters) - len(letters) % LINE_BASES
            lines = np.full((whole // LINE_BASES, LINE_BASES + 1), ord("\n"), dtype=np.uint8)
            lines[:, :-1] = letters[:whole].reshape(-1, LINE_BASES)
            file.write(lines.tobytes())
            if whole < len(letters):
                file.write(letters[whole:].tobytes() + b"\n")
    return "".join(index)


def write_indexed_fasta(path: Path, contigs: Iterable[tuple[str, Letters]]) -> None:
    """The FASTA appears last, so that a run that finds it also finds its index."""
    with atomic_file(path) as draft:
        Path(f"{path}.fai").write_text(write_fasta(draft, contigs))
