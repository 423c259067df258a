"""From rows to sites: repeats counted once, modifications added up, and the strands of a CpG pooled."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from idnascan.errors import IdnascanError
from idnascan.io.calls.records import POSITION_BITS, POSITION_MASK, Keys, is_ascending, run_starts
from idnascan.io.calls.result import ContigCalls

REPEATED = "repeating another row"
DISAGREEING = "disagreeing"
DECIMALS = 6
"""Levels are rounded to this many places, so that 1 read of 3 pooled with 2 of 3 is one half exactly."""
_CODE_BITS = 3
_TAG_BITS = _CODE_BITS + 1
_SLAB_ROWS = 1 << 20


class Measurements(NamedTuple):
    """Rows on sites. Below its site, a key holds the strand and the index of the modification."""

    keys: Keys
    levels: NDArray[np.float32]
    coverage: NDArray[np.int32]

    def select(self, which: NDArray | slice) -> "Measurements":
        return Measurements(self.keys[which], self.levels[which], self.coverage[which])

    def sorted(self) -> "Measurements":
        return self if is_ascending(self.keys) else self.select(np.argsort(self.keys, kind="stable"))


def tag_keys(keys: Keys, minus: NDArray[np.bool_], codes: NDArray[np.uint8]) -> Keys:
    return (keys << _TAG_BITS) | (minus.view(np.uint8) << _CODE_BITS | codes)


def pool_sites(
    pieces: list[Measurements], contigs: list[str], paired: bool, top: int, has_coverage: bool, path: Path
) -> tuple[dict[str, ContigCalls], Counter[str]]:
    """The sites of each contig, with levels divided by `top`, and counts of repeated rows. `pieces` is emptied."""
    by_contig = {}
    repeats: Counter[str] = Counter()
    for rows in _slabs(pieces, len(contigs)):
        rows = _add_modifications(_merge_repeats(rows, repeats), contigs, top, path)
        if paired:
            rows = _weighted_mean(rows, run_starts(rows.keys >> _TAG_BITS))
        keys = rows.keys >> _TAG_BITS
        sites = ContigCalls(
            keys & POSITION_MASK,
            np.zeros(len(keys), dtype=bool) if paired else rows.keys & (1 << _CODE_BITS) > 0,
            (np.rint(rows.levels * np.float64(10**DECIMALS / top)) / 10**DECIMALS).astype(np.float32),
            rows.coverage if has_coverage else None,
        )
        ranks = keys >> POSITION_BITS
        firsts = run_starts(ranks).tolist()
        for first, last in zip(firsts, [*firsts[1:], len(keys)], strict=True):
            by_contig[contigs[ranks[first]]] = sites.select(slice(first, last))
    return by_contig, repeats


def _slabs(pieces: list[Measurements], contig_count: int) -> Iterator[Measurements]:
    """Sorted rows, a few whole contigs at a time. Pieces are let go as they are used, to bound the memory."""
    shift = POSITION_BITS + _TAG_BITS
    sizes = np.zeros(contig_count, dtype=np.int64)
    pieces[:] = [piece for piece in pieces if len(piece.keys)]
    for piece in pieces:
        ranks = np.arange(piece.keys[0] >> shift, (piece.keys[-1] >> shift) + 2)
        sizes[ranks[:-1]] += np.diff(np.searchsorted(piece.keys, ranks << shift))
    firsts = run_starts((np.cumsum(sizes) - sizes) // _SLAB_ROWS)
    for next_rank in [*firsts[1:].tolist(), contig_count]:
        cuts = [np.searchsorted(piece.keys, next_rank << shift) for piece in pieces]
        parts = [piece.select(slice(cut)) for piece, cut in zip(pieces, cuts, strict=True) if cut]
        pieces[:] = [
            piece.select(slice(cut, None)) for piece, cut in zip(pieces, cuts, strict=True) if cut < len(piece.keys)
        ]
        if parts:
            slab = Measurements(*map(np.concatenate, zip(*parts, strict=True)))
            del parts
            yield slab.sorted()


def _merge_repeats(rows: Measurements, repeats: Counter[str]) -> Measurements:
    """A base listed twice with the same values (once for each motif, say) counts once; other repeats are pooled."""
    if (rows.keys[1:] != rows.keys[:-1]).all():
        return rows
    firsts = run_starts(rows.keys)
    sizes = np.diff(firsts, append=len(rows.keys))
    first = rows.select(np.repeat(firsts, sizes))
    differ = np.logical_or.reduceat((rows.levels != first.levels) | (rows.coverage != first.coverage), firsts)
    repeats[REPEATED] += int((sizes - 1)[~differ].sum())
    repeats[DISAGREEING] += int(differ.sum())
    pooled = _weighted_mean(rows, firsts)
    return pooled._replace(coverage=np.where(differ, pooled.coverage, rows.coverage[firsts]))


def _add_modifications(rows: Measurements, contigs: list[str], top: int, path: Path) -> Measurements:
    """The 5mC and 5hmC rows of a base describe the same reads."""
    bases = rows.keys >> _CODE_BITS
    if (bases[1:] != bases[:-1]).all():
        return rows
    firsts = run_starts(bases)
    levels = np.add.reduceat(rows.levels, firsts)
    if levels.max() > top * (1 + 10**-DECIMALS):
        key = int(rows.keys[firsts[levels.argmax()]]) >> _TAG_BITS
        raise IdnascanError(
            f"{path}: at {contigs[key >> POSITION_BITS]}:{(key & POSITION_MASK) + 1} the modifications add up to more "
            "reads than there are. Mend those rows, or choose one with --modification."
        )
    return Measurements(rows.keys[firsts], levels, np.maximum.reduceat(rows.coverage, firsts))


def _weighted_mean(rows: Measurements, firsts: NDArray[np.intp]) -> Measurements:
    if len(firsts) == len(rows.keys):
        return rows
    coverage = np.add.reduceat(rows.coverage, firsts, dtype=np.int64)
    levels = np.add.reduceat(rows.levels * rows.coverage, firsts) / coverage
    most = np.iinfo(np.int32).max
    return Measurements(rows.keys[firsts], levels.astype(np.float32), np.minimum(coverage, most).astype(np.int32))
