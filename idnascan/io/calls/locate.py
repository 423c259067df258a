"""Putting records on a genome's sites: which base, 0 or 1, puts them on what they measure, and which have no site."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from idnascan.core.loci import Intervals, Loci, positions_of, ranks_of, run_starts
from idnascan.core.sequence import ALPHABET, C, G, N, T, reverse_complement
from idnascan.core.sites import SiteRule
from idnascan.errors import IdnascanError
from idnascan.io.calls.formats import Format
from idnascan.io.calls.source import Records
from idnascan.io.contigs import PAST_THE_END, Tally, some
from idnascan.io.genome import Genome

_log = logging.getLogger(__name__)

CODE_BITS = 3
TAG_BITS = CODE_BITS + 1
_UNCOVERED = "with no coverage"
_LEAST_FIT_WHEN_TOLD = 0.6  # Enough when the user gives the base. Rows put anywhere find a C or G four times in ten.
_FEWEST_TO_OVERRULE = 8
_MARGIN = 0.03
_MINUS_NAME = re.compile(r"(?<![a-z])(minus|neg|negative|rev|reverse|crick|bottom)(?![a-z])", re.IGNORECASE)
_BATCH_ROWS = 1 << 19
_SHUFFLED_BATCH_ROWS = 1 << 23  # Each batch of an unsorted file reads the whole genome, so there must be few.
_ENOUGH_EVIDENCE = 2_000
_FEWEST_TO_JUDGE = 100


class Measurements(NamedTuple):
    """Rows on sites. Below its site, a key holds the strand and the index of the modification."""

    keys: Loci
    levels: NDArray[np.float32]
    coverage: NDArray[np.int32]

    @classmethod
    def of(cls, loci: Loci, minus: NDArray[np.bool_], codes: NDArray[np.uint8], *values: NDArray) -> "Measurements":
        return cls((loci << TAG_BITS) | (minus.view(np.uint8) << CODE_BITS | codes), *values)

    @classmethod
    def join(cls, parts: Sequence["Measurements"]) -> "Measurements":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select(self, which: NDArray | slice) -> "Measurements":
        return Measurements(self.keys[which], self.levels[which], self.coverage[which])

    def sorted(self) -> "Measurements":
        is_sorted = (self.keys[1:] >= self.keys[:-1]).all()
        return self if is_sorted else self.select(np.argsort(self.keys, kind="stable"))


class _Landing(NamedTuple):
    """What each row lies on. A row that states its strand counts only on that strand."""

    known: NDArray[np.bool_]
    """Not on an N, nor off the contig."""
    plus: NDArray[np.bool_]
    """On the modified base of the plus strand."""
    minus: NDArray[np.bool_]
    cpg: NDArray[np.bool_]
    """On either cytosine of a CpG."""


class _Surroundings:
    """The bases around ascending loci: enough to try the rule at each locus plus `offset`, and one base each side."""

    def __init__(self, genome: Genome, loci: Loci, rule: SiteRule, offset: int) -> None:
        self._rule = rule
        self._half = max(rule.offset, len(rule.motif) - 1 - rule.offset, 1)
        self._reach = reach = self._half + 1
        self._bases = genome.bases_around(loci, range(offset - reach, offset + reach + 1))

    @property
    def blank(self) -> NDArray[np.bool_]:
        """Where no shift would find a base."""
        return (self._bases[self._reach - 1 : self._reach + 2] == N).all(axis=0)

    def landing(self, shift: int, strands: NDArray[np.int8] | np.int8) -> _Landing:
        before, here, after = self._bases[self._reach + shift - 1 : self._reach + shift + 2]
        base = ALPHABET.index(self._rule.base)
        plus, minus = (here == base) & (strands >= 0), (here == T - base) & (strands <= 0)
        cpg = (plus & (after == G)) | (minus & (before == C)) if base == C else np.zeros(len(here), dtype=bool)
        return _Landing(here != N, plus, minus, cpg)

    def on_site(self, shift: int, landing: _Landing) -> NDArray[np.bool_]:
        """Whether each row lies on a site of the rule, on its strand."""
        if self._rule.paired:
            return landing.cpg
        centre = self._reach + shift
        windows = self._bases[centre - self._half : centre + self._half + 1].T
        forward, backward = self._rule.fits_centre(windows), self._rule.fits_centre(reverse_complement(windows))
        return (landing.plus & forward) | (landing.minus & backward)


class Locator:
    """Takes a file's records in any order. `pieces` are the measurements so far, each piece sorted."""

    def __init__(
        self, tally: Tally, layout: Format, genome: Genome, rule: SiteRule, base: int | None, inside: Intervals | None
    ) -> None:
        self.pieces: list[Measurements] = []
        self.base: int | None = None
        self._path, self._dropped, self._layout = Path(str(tally.source)), tally.dropped, layout
        self._genome, self._rule, self._given, self._inside = genome, rule, base, inside
        self._usual = layout.base if base is None else base
        self._waiting: list[Records] = []
        self._waiting_rows = self._descents = self._held_rows = 0
        self._usable = 0
        self._checked, self._hits = np.zeros((2, len(genome.contigs)), dtype=np.int64)
        self._wrong_signs = 0
        self._minus_on_c = False
        self.is_negated = False
        """Whether the file gives the minus strand's levels a minus sign."""

    @property
    def fit(self) -> "_Fit":
        """How many rows lie on the modified base, of those on a known one."""
        return _Fit(int(self._hits.sum()), int(self._checked.sum()))

    @property
    def usable_share(self) -> float:
        """The share of those that are covered and on a site of the rule, in the regions or not."""
        return self._usable / max(self.fit.checked, 1)

    def add(self, records: Records) -> None:
        self._waiting.append(records)
        self._waiting_rows += len(records.loci)
        self._descents += int(np.count_nonzero(records.loci[1:] < records.loci[:-1]))
        shuffled = self._descents > self._waiting_rows // 100
        # Rows held back for want of a base are tried again only once as many have joined them.
        if self._waiting_rows >= max(_SHUFFLED_BATCH_ROWS if shuffled else _BATCH_ROWS, self._held_rows):
            self._flush(last=False)
            self._held_rows = sum(len(held.loci) for held in self._waiting)

    def finish(self, first_negative: str = "") -> None:
        """Place the last records, and judge the fit of the whole file: two assemblies may begin alike."""
        while self._waiting:  # Rows that waited for the base to be chosen come round again.
            self._flush(last=True)
        least = self._layout.least_fit if self._given is None else _LEAST_FIT_WHEN_TOLD
        if self.fit.checked >= _FEWEST_TO_JUDGE and not self.fit.passes(least, spare=1):
            raise _wrong_assembly(self._path, self.fit, self._rule)
        misfits = np.flatnonzero(
            (self._checked >= _FEWEST_TO_JUDGE) & (self._hits < _LEAST_FIT_WHEN_TOLD * self._checked)
        )
        if len(misfits):
            _log.warning(
                "%s: the rows of %s do not fit the genome, though the rest do. Check that the two have the same "
                "version of each contig.", self._path, some([self._genome.contigs.names[rank] for rank in misfits]),
            )  # fmt: skip
        if first_negative and self._wrong_signs:
            raise IdnascanError(
                f"{first_negative}. Levels may be negative only where a track negates its whole minus "
                "strand. Mend that row, or give levels, not logits or differences."
            )
        for index, piece in enumerate(self.pieces):
            if (negative := piece.levels < 0).any():
                # Where the signs do not follow the strands, the only negative level is the mark for no reads.
                self.is_negated = not self._wrong_signs
                self._dropped[_UNCOVERED] += 0 if self.is_negated else int(np.count_nonzero(negative))
                signless = piece._replace(levels=np.abs(piece.levels))
                self.pieces[index] = signless if self.is_negated else piece.select(~negative)

    def _flush(self, last: bool) -> None:
        records = Records.join(self._waiting)
        self._waiting, self._waiting_rows, self._descents = [], 0, 0
        if (records.loci[1:] < records.loci[:-1]).any():
            records = records.select(np.argsort(records.loci, kind="stable"))
        positions = positions_of(records.loci)
        beyond = positions - 1 > self._genome.contigs.sizes[ranks_of(records.loci)]  # Under any base.
        records = self._drop(records, beyond, PAST_THE_END)
        for first in range(0, len(records.loci), 2 * _BATCH_ROWS):
            part = records.select(slice(first, first + 2 * _BATCH_ROWS))
            self._place(part, last, last and first + 2 * _BATCH_ROWS >= len(records.loci))

    def _place(self, records: Records, all_read: bool, last: bool) -> None:
        if self.base is None and not all_read and self._awaits_the_other_strand(records):
            self._waiting.append(records)
            return
        if self._minus_on_c:
            records = records._replace(loci=records.loci + (records.strands < 0))
            records = records.select(np.argsort(records.loci, kind="stable"))
        bases = self._bases(records.loci)
        if self.base is None:
            blank = bases.blank
            evidence = len(blank) - np.count_nonzero(blank)
            if not evidence or (evidence < _ENOUGH_EVIDENCE and not last):
                self._waiting.append(self._drop(records, blank, "on an N"))
                return
            if not self._minus_on_c and _has_both_strands_on_c(records, bases):
                self._minus_on_c = True
                self._place(records, all_read=True, last=True)
                return
            self.base = _choose_base(self._path, self._layout, self._given, self._rule, records, bases)
        shift = self._usual - self.base
        landing = bases.landing(shift, records.strands)
        self._tally_fit(records, landing)
        spans = self._layout.spans
        wide = (records.widths > 1) & (spans != "site")
        if spans == "run" and self._rule.paired:
            wide &= ~((records.widths == 2) & landing.cpg & landing.plus)
        if not wide.any():
            self._keep(records, landing, bases.on_site(shift, landing))
            return
        narrow = _Landing(*(column[~wide] for column in landing))
        self._keep(records.select(~wide), narrow, bases.on_site(shift, landing)[~wide])
        self._spread(records.select(wide), shift)

    def _awaits_the_other_strand(self, records: Records) -> bool:
        """Whether later rows could change the choice of base: so far all are on a G, as a minus strand is."""
        if self._given is not None or self._usual or records.strands.any() or np.median(records.widths) > 1:
            return False
        # A few runs of rows tell, and spare reading the genome under the rest again and again.
        probe = records.loci[np.arange(len(records.loci)) % max(len(records.loci) // 20, 1) < _ENOUGH_EVIDENCE // 4]
        return _only_on_g(self._bases(probe).landing(0, np.int8(0)))

    def _bases(self, loci: Loci) -> _Surroundings:
        return _Surroundings(self._genome, loci, self._rule, -self._usual)

    def _spread(self, records: Records, shift: int) -> None:
        """Give each wide row's level to every site that it covers."""
        ends = np.cumsum(records.widths, dtype=np.int64)
        for part in np.split(np.arange(len(ends)), run_starts(ends // _BATCH_ROWS)[1:]):
            widths = records.widths[part].astype(np.int64)
            owners = np.repeat(part, widths)
            loci = records.loci[owners] + np.arange(len(owners)) - np.repeat(np.cumsum(widths) - widths, widths)
            order = np.argsort(loci, kind="stable")
            spread = records.select(owners[order])._replace(loci=loci[order])
            bases = self._bases(spread.loci)
            landing = bases.landing(shift, spread.strands)
            on_site = bases.on_site(shift, landing)
            barren = np.bincount(owners[order][on_site] - part[0], minlength=len(part)) == 0
            self._count(records.loci[part][barren], f"not on a {self._rule} site")
            self._keep(spread.select(on_site), _Landing(*(column[on_site] for column in landing)), on_site[on_site])

    def _tally_fit(self, records: Records, landing: _Landing) -> None:
        ranks = ranks_of(records.loci)
        firsts = run_starts(ranks)
        self._checked[ranks[firsts]] += np.add.reduceat(landing.known, firsts, dtype=np.int64)
        self._hits[ranks[firsts]] += np.add.reduceat(landing.plus | landing.minus, firsts, dtype=np.int64)
        if self._layout.spans == "run":
            wrong = (landing.plus & (records.levels < 0)) | (landing.minus & (records.levels > 0))
            self._wrong_signs += int(np.count_nonzero(wrong))

    def _keep(self, records: Records, landing: _Landing, on_site: NDArray[np.bool_]) -> None:
        assert self.base is not None
        loci = records.loci - self.base
        if self._rule.paired:
            loci -= landing.minus & on_site
        left = np.ones(len(loci), dtype=bool) if self._inside is None else self._inside.contains(loci)
        covered = (records.coverage > 0) & ~np.isnan(records.levels)
        self._usable += int(np.count_nonzero(covered & on_site))
        for reason, passed in (
            (_UNCOVERED, covered),
            ("on an N", landing.known),
            (f"not on a {self._rule} site", on_site),
        ):
            self._dropped[reason] += int(np.count_nonzero(left & ~passed))
            left &= passed
        piece = Measurements.of(loci, landing.minus, records.codes, records.levels, records.coverage)
        self.pieces.append((piece if left.all() else piece.select(left)).sorted())

    def _drop(self, records: Records, which: NDArray[np.bool_], reason: str) -> Records:
        if not which.any():
            return records
        self._count(records.loci[which], reason)
        return records.select(~which)

    def _count(self, loci: Loci, reason: str) -> None:
        self._dropped[reason] += len(loci) if self._inside is None else int(self._inside.contains(loci).sum())


class _Fit(NamedTuple):
    hits: int
    checked: int

    @property
    def share(self) -> float:
        return self.hits / max(self.checked, 1)

    def passes(self, least: float, spare: int = 0) -> bool:
        return self.hits + spare >= least * self.checked and self.share > 0.5

    def beats(self, other: "_Fit") -> bool:
        return self.share > other.share + _MARGIN and self.hits >= other.hits + 2


def _wrong_assembly(path: Path, fit: _Fit, rule: SiteRule) -> IdnascanError:
    """The error for rows that do not lie on the modified base."""
    return IdnascanError(
        f"{path} does not fit the genome: {fit.share:.0%} of {fit.checked:,} rows lie on "
        f"{rule.base}s of their strand, and no shift by one base mends that. The calls are probably of another "
        "assembly: give the genome that the reads were aligned to."
    )


def _choose_base(
    path: Path, layout: Format, given: int | None, rule: SiteRule, records: Records, bases: _Surroundings
) -> int:
    """The number that the file gives to a contig's first base. `bases` is centred on the usual base's reading."""
    usual = layout.base if given is None else given
    landings = {base: bases.landing(usual - base, records.strands) for base in (usual, usual - 1, usual + 1)}
    on_base = {base: _fit(landing.plus | landing.minus, landing) for base, landing in landings.items()}
    on_cpg = {base: _fit(landing.cpg, landing) for base, landing in landings.items()}
    # One base off, half of a CpG file is still in a CpG and many of the rest are on some C or G.
    cpg_file = any(fit.passes(layout.least_fit) for fit in on_cpg.values())
    fits = on_cpg if cpg_file else on_base
    other = 1 - usual
    best = max((other, 2 * usual - other), key=lambda base: fits[base].share)

    # Shifted, the sites of a motif such as CCGG may all lie on CpGs.
    on_site = _fit(bases.on_site(0, landings[usual]), landings[usual])
    if len(rule.motif) > 1 and not rule.paired and on_site.passes(layout.least_fit):
        return usual
    if given is not None:
        if fits[best].passes(layout.least_fit) and fits[best].beats(fits[usual]) and best == other:
            raise IdnascanError(
                f"{path}: with --base {usual}, {fits[usual].share:.0%} of the rows fit the genome, and with "
                f"--base {best}, {fits[best].share:.0%}. Correct the option or leave it out."
            )
        if not on_base[usual].passes(_LEAST_FIT_WHEN_TOLD) or fits[best].beats(fits[usual]):
            raise _wrong_assembly(path, on_base[usual], rule)
        return usual

    # One stray row must not sink a very short file.
    if on_base[usual].passes(layout.least_fit, spare=1) and not fits[best].beats(fits[usual]):
        if _only_on_g(landings[usual]) and not records.strands.any() and usual == 0:
            return _pooled_or_minus(path, layout, rule, records)
        # Both bases may lead to the same CpGs: to the C of each under one, and its G under the other.
        same_sites = _fit(landings[1].plus & landings[1].cpg, landings[1]).share >= 0.9
        if fits[other].share > fits[usual].share - _MARGIN and not same_sites:
            _note_a_tie(path, layout, fits[usual].checked)
        return usual
    if not fits[best].passes(layout.least_fit):
        raise _wrong_assembly(path, on_base[usual], rule)
    if fits[best].checked < _FEWEST_TO_OVERRULE:
        raise IdnascanError(
            f"{path}: read as {usual}-based, as {layout.title} is, the rows do not fit the genome, and "
            f"{fits[best].checked} rows are too few to decide otherwise. Check the assembly, or pass --base {other}."
        )
    if best != other or not layout.twin:
        _log.warning(
            "%s: %s is %d-based, but read so only %.0f%% of the rows fit the genome, against %.0f%% one base to the "
            "%s. They are moved there.", path, layout.title, usual, 100 * fits[usual].share, 100 * fits[best].share,
            "left" if best > usual else "right",
        )  # fmt: skip
    return best


def _has_both_strands_on_c(records: Records, bases: _Surroundings) -> bool:
    """RnBeads and others give both strands of a CpG the same start."""
    sides = (records.strands > 0, records.strands < 0)
    if not all(side.any() for side in sides):
        return False
    landings = (bases.landing(shift, np.int8(1)) for shift in (-1, 0, 1))
    return any(all(np.mean(on.cpg[side], dtype=float) >= 0.9 for side in sides) for on in landings)


def _fit(hits: np.ndarray, landing: _Landing) -> _Fit:
    return _Fit(int(np.count_nonzero(hits)), int(np.count_nonzero(landing.known)))


def _only_on_g(landing: _Landing) -> bool:
    on_g = np.count_nonzero(landing.cpg & landing.minus)
    return bool(
        on_g >= 0.9 * np.count_nonzero(landing.known) and on_g >= 100 * np.count_nonzero(landing.cpg & landing.plus)
    )


def _pooled_or_minus(path: Path, layout: Format, rule: SiteRule, records: Records) -> int:
    """Rows that are all on the G of a CpG are 1-based with pooled strands, or the minus strand alone."""
    if np.median(records.widths) > 1:
        return 1
    few = len(records.loci) < _FEWEST_TO_OVERRULE
    if _MINUS_NAME.search(path.name) or (records.levels < 0).any() or (few and not layout.twin):
        return 0
    if not rule.paired:
        raise IdnascanError(
            f"{path}: every row is on the G of a CpG. Pass --base 1 if the file is 1-based with its strands pooled, "
            "or --base 0 if it holds the minus strand alone."
        )
    _log.info(
        "%s: read as 0-based, every row is on the G of a CpG. It is read as 1-based with pooled strands; a file of "
        "the minus strand alone gives the same CpGs.", path,
    )  # fmt: skip
    return 1


def _note_a_tie(path: Path, layout: Format, checked: int) -> None:
    cause = f"its {checked:,} rows fit the genome both as 0-based and as 1-based (too few rows, or a repeat)"
    if layout.twin and not (layout.sign or (layout.twin == "table" and layout.base == 0)):
        raise IdnascanError(f"{path}: {cause}, and files with these columns come both ways. Pass --base 0 or --base 1.")
    _log.warning("%s: %s. It is read as %d-based, as %s is.", path, cause, layout.base, layout.title)
