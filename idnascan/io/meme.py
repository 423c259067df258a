"""Motifs in MEME's text format, as JASPAR, STREME and MEME itself write it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from idnascan.errors import IdnascanError
from idnascan.io.text import open_text

MAX_WIDTH = 100
"""TOMTOM's memory grows with the width of the widest motif; known motifs are under 40 bases."""
_ROW_SUM_TOLERANCE = 0.05


class MemeMotif(NamedTuple):
    name: str
    alternate_name: str
    probabilities: NDArray[np.float64]
    """[width, 4], in the order A, C, G, T."""
    sites: int = 0
    e_value: str = "0"


@dataclass
class _Entry:
    line: int
    names: list[str]
    stated_width: int | None = None
    rows: list[list[float]] = field(default_factory=list)


def read_meme(path: Path) -> list[MemeMotif]:
    """Every motif of a DNA or RNA MEME file, plain or gzip."""
    entries: list[_Entry] = []
    in_matrix = False
    with open_text(path) as lines:
        for number, line in enumerate(lines, 1):
            words = line.split()
            if not words:
                continue
            if words[0] == "MOTIF" and len(words) > 1:  # MEME's full report also has titles that open with "Motif".
                entries.append(_Entry(number, words[1:]))
                in_matrix = False
            elif words[0] == "letter-probability":
                if not entries or entries[-1].rows:
                    raise IdnascanError(f"{path}, line {number}: this matrix has no MOTIF line. Add one, with a name.")
                width = re.search(r"\bw\s*=\s*(\d+)", line)
                entries[-1].stated_width = int(width[1]) if width else None
                in_matrix = True
            elif in_matrix and re.match(r"[-+]?\.?\d", words[0]):
                entries[-1].rows.append(_probabilities(words, f"{path}, line {number}"))
            else:
                in_matrix = False
    if not entries:
        raise IdnascanError(f"{path} has no MOTIF line. Give motifs in MEME's text format; JASPAR offers it as 'MEME'.")
    return [_motif(entry, path) for entry in entries]


def _probabilities(words: list[str], place: str) -> list[float]:
    try:
        row = [float(word) for word in words]
    except ValueError:
        raise IdnascanError(f"{place}: {' '.join(words)!r} is not four numbers separated by spaces.") from None
    if len(row) != 4:
        raise IdnascanError(f"{place}: {len(row)} columns, not the 4 of A, C, G and T. Give DNA or RNA motifs.")
    if min(row) < 0 or not abs(sum(row) - 1) <= _ROW_SUM_TOLERANCE:
        raise IdnascanError(f"{place}: these are not probabilities that sum to 1. Divide counts by their sum.")
    return row


def _motif(entry: _Entry, path: Path) -> MemeMotif:
    place = f"{path}, line {entry.line}: motif {entry.names[0]}"
    if not entry.rows:
        raise IdnascanError(f"{place} has no letter-probability matrix. Is the file cut short?")
    if entry.stated_width not in (None, len(entry.rows)):
        raise IdnascanError(f"{place} has {len(entry.rows)} rows but says w= {entry.stated_width}. Is it cut short?")
    if len(entry.rows) > MAX_WIDTH:
        raise IdnascanError(f"{place} is {len(entry.rows)} bases wide; the limit is {MAX_WIDTH}. Trim or remove it.")
    rows = np.array(entry.rows)
    return MemeMotif(entry.names[0], "".join(entry.names[1:2]), rows / rows.sum(axis=1, keepdims=True))


def write_meme(motifs: Iterable[MemeMotif], background: NDArray[np.float64], letters: str, out: TextIO) -> None:
    """Write MEME's minimal format. `letters` is ACGT or ACGU, and `background` their frequencies."""
    out.write(f"MEME version 4\n\nALPHABET= {letters}\n\n")
    if "T" in letters:
        out.write("strands: + -\n\n")
    frequencies = " ".join(f"{letter} {share:.4f}" for letter, share in zip(letters, background, strict=True))
    out.write(f"Background letter frequencies\n{frequencies}\n")
    for motif in motifs:
        out.write(
            f"\nMOTIF {motif.name} {motif.alternate_name}\nletter-probability matrix: "
            f"alength= 4 w= {len(motif.probabilities)} nsites= {motif.sites} E= {motif.e_value}\n"
        )
        np.savetxt(out, motif.probabilities, fmt="%.6f")
