"""Match motifs to known ones with TOMTOM."""

import logging
import warnings
from collections.abc import Sequence
from typing import NamedTuple, TextIO

import numpy as np

from idnascan.io.meme import MemeMotif

_RELIABLE_DATABASE = 25
_MATCHES_PER_MOTIF = 5


class Match(NamedTuple):
    motif: MemeMotif
    known: MemeMotif
    p_value: float
    adjusted_p_value: float
    """Bonferroni's, over the known motifs."""
    offset: int
    """Column of the known motif, read on `strand`, that lies under the motif's first; negative if it starts later."""
    overlap: int
    strand: str


def match_motifs(motifs: Sequence[MemeMotif], known: Sequence[MemeMotif], both_strands: bool = True) -> list[Match]:
    """The five known motifs nearest to each motif, best first, whether or not they are significant."""
    if not motifs:
        return []
    from memelite import tomtom

    if len(known) < _RELIABLE_DATABASE:
        logging.getLogger(__name__).warning(
            "TOMTOM takes its background from the known motifs, and with only %d of them its p-values are rough.",
            len(known),
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "tomtom was given")  # Said above, without a line of source code.
        p_values, _, offsets, overlaps, strands = tomtom(
            [motif.probabilities.T for motif in motifs],
            [motif.probabilities.T for motif in known],
            reverse_complement=both_strands,
        )
    p_values = np.clip(p_values, 0, 1)
    return [
        Match(
            motif, known[column], float(p_values[row, column]), min(float(p_values[row, column]) * len(known), 1.0),
            int(offsets[row, column]), int(overlaps[row, column]), "-" if strands[row, column] else "+",
        )
        for row, motif in enumerate(motifs)
        for column in np.argsort(p_values[row], kind="stable")[:_MATCHES_PER_MOTIF]
    ]  # fmt: skip


def write_matches(matches: Sequence[Match], out: TextIO) -> None:
    out.write("motif\tknown_motif\tknown_name\tp_value\tadjusted_p_value\toffset\toverlap\tstrand\n")
    for match in matches:
        out.write(
            f"{match.motif.name}\t{match.known.name}\t{match.known.alternate_name}\t{match.p_value:.2e}"
            f"\t{match.adjusted_p_value:.2e}\t{match.offset}\t{match.overlap}\t{match.strand}\n"
        )
