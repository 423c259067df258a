"""The seeded simulation behind example_data/: one contig, and calls, marks, genes and variants that agree with it."""

import gzip
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from benchmarks.simulate import Letters, background, island, random_letters, write_fasta

SEED = 2022
LENGTH = 250_000
GAP = slice(120_000, 123_000)
PLANTED_MOTIF, PLANTED_AT = "GGAGGT", 18


class Gene(NamedTuple):
    start: int
    end: int
    strand: str
    active: bool
    """An active gene has an unmethylated island and both marks; a silent one has a methylated island."""

    @property
    def island(self) -> slice:
        if self.strand == "+":
            return slice(self.start - 600, self.start + 700)
        return slice(self.end - 700, self.end + 600)


GENES = [
    Gene(8_000, 21_000, "+", True),
    Gene(27_000, 39_500, "-", True),
    Gene(48_000, 57_000, "+", True),
    Gene(64_000, 72_000, "+", False),
    Gene(79_000, 94_000, "-", True),
    Gene(102_000, 115_000, "+", True),
    Gene(129_000, 143_000, "-", True),
    Gene(151_000, 163_000, "+", True),
    Gene(168_000, 177_000, "-", True),
    Gene(189_400, 204_000, "+", True),
    Gene(210_000, 222_000, "-", True),
    Gene(231_000, 245_000, "+", True),
]
ACTIVE_GENES = [gene for gene in GENES if gene.active]


def simulate_contig(random: Generator) -> Letters:
    letters = background(random, LENGTH)
    # A short family rich in CpGs and a long one poor in them, after Alu and L1. Copies are cut and diverged.
    for consensus, copies in ((random_letters(random, 300, 0.56, 0.6), 110), (background(random, 3000), 35)):
        for start in random.integers(LENGTH - len(consensus), size=copies):
            copy = consensus[random.integers(len(consensus) // 2) :].copy()
            diverged = random.random(len(copy)) < 0.12
            copy[diverged] = background(random, int(diverged.sum()))
            letters[start : start + len(copy)] = np.frombuffer(copy.tobytes().lower(), dtype=np.uint8)
    for gene in GENES:
        letters[gene.island] = island(random, gene.island.stop - gene.island.start)
    letters[GAP] = ord("N")
    return letters


def cpg_positions(sequence: str) -> list[int]:
    return [position for position in range(len(sequence)) if sequence.startswith("CG", position)]


def calls(random: Generator, sequence: str) -> Iterator[str]:
    """ENCODE's bedMethyl, a row for each strand, at about 15 reads each."""
    for position in cpg_positions(sequence):
        outside = min(max(gene.island.start - position, position - gene.island.stop) for gene in ACTIVE_GENES)
        transcribed = any(gene.start <= position < gene.end for gene in ACTIVE_GENES)
        mean = np.interp(outside, [0, 600], [0.03, 0.92 if transcribed else 0.82])
        level = random.beta(8 * mean, 8 * (1 - mean))
        for start, strand in ((position, "+"), (position + 1, "-")):
            coverage = random.negative_binomial(6, 6 / 21)
            percent = round(100 * random.binomial(coverage, level) / coverage) if coverage else 0
            span = f"{start}\t{start + 1}"
            yield f"chr1\t{span}\tsimulated\t{coverage}\t{strand}\t{span}\t0,0,0\t{coverage}\t{percent}"


def promoter_peaks(random: Generator) -> Iterator[str]:
    for number, gene in enumerate(ACTIVE_GENES, 1):
        start, end = gene.island.start - random.integers(100, 500), gene.island.stop + random.integers(100, 500)
        yield f"{_peak(random, number, start, end, 25)}\t{(end - start) // 2}"


def gene_body_peaks(random: Generator) -> Iterator[str]:
    for number, gene in enumerate(ACTIVE_GENES, 1):
        margin = random.integers(2000, 3000)
        start, end = (gene.start + margin, gene.end) if gene.strand == "+" else (gene.start, gene.end - margin)
        yield _peak(random, number, start, end, 5)


def _peak(random: Generator, number: int, start: int, end: int, typical_signal: float) -> str:
    signal = typical_signal * random.uniform(0.6, 1.4)
    return f"chr1\t{start}\t{end}\tsimulated_{number}\t{signal * 20:.0f}\t.\t{signal:.2f}\t-1\t-1"


def annotation() -> Iterator[str]:
    yield "#!simulated by bin/make-example-data"
    for number, gene in enumerate(GENES, 1):
        about = f'gene_id "SIM{number:02}"; gene_name "SIM{number:02}"; gene_type "protein_coding";'
        transcript = f'{about} transcript_id "SIM{number:02}.1";'
        exons = np.linspace(gene.start, gene.end - 300, 4, dtype=int)
        features = [("gene", gene.start, gene.end, about), ("transcript", gene.start, gene.end, transcript)]
        for kind, start, end, attributes in features + [("exon", start, start + 300, transcript) for start in exons]:
            yield f"chr1\tsimulated\t{kind}\t{start + 1}\t{end}\t.\t{gene.strand}\t.\t{attributes}"


def variants(random: Generator, sequence: str) -> Iterator[str]:
    """SNVs, some of which destroy or make a CpG; indels; multi-allelic records; and a symbolic deletion."""
    yield "##fileformat=VCFv4.2"
    yield "##source=simulated by bin/make-example-data"
    yield f"##contig=<ID=chr1,length={LENGTH}>"
    yield '##ALT=<ID=DEL,Description="Deletion">'
    yield '##INFO=<ID=END,Number=1,Type=Integer,Description="Last base of the variant">'
    yield '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">'
    yield "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tsample"
    rows = [(60_000, sequence[60_000], "<DEL>", "END=61000")]
    for number, near in enumerate([*range(3_000, 119_000, 9_000), *range(187_200, 192_000, 450)]):
        position = near + int(random.integers(100))
        base = sequence[position]
        others = [other for other in "ACGT" if other != base]
        position, ref, alt = [
            (position, base, others[0]),
            (sequence.index("CG", position), "C", "T"),
            (sequence.index("TG", position), "T", "C"),
            (position, sequence[position : position + 2 + number // 2], base),
            (position, base, base + "TCGA"[: 1 + number // 6]),
            (position, base, ",".join(others[1:])),
        ][number % 6]
        rows.append((position, ref, alt, "."))
    for number, (position, ref, alt, info) in enumerate(sorted(rows), 1):
        yield f"chr1\t{position + 1}\tsim{number}\t{ref}\t{alt}\t.\tPASS\t{info}\tGT\t{'1/2' if ',' in alt else '0/1'}"


def windows(random: Generator) -> Iterator[str]:
    """41 bases round an A, as in the 6mA benchmark sets. Nine positives in ten carry a motif."""
    yield "index\tlabel\ttext"
    for index in range(400):
        label = 1 - index % 2
        bases = random.choice(list("ACGT"), size=41)
        bases[20] = "A"
        if label and random.random() < 0.9:
            bases[PLANTED_AT : PLANTED_AT + len(PLANTED_MOTIF)] = list(PLANTED_MOTIF)
        yield f"{index}\t{label}\t{''.join(bases)}"


def write_example_data(folder: Path) -> None:
    random = np.random.default_rng(SEED)
    letters = simulate_contig(random)
    folder.mkdir(parents=True, exist_ok=True)
    write_fasta(folder / "genome.fa", [("chr1 simulated, not human sequence", letters)])
    sequence = letters.tobytes().decode().upper()
    for name, lines in {
        "calls.bedMethyl.gz": calls(random, sequence),
        "H3K4me3.narrowPeak": promoter_peaks(random),
        "H3K36me3.broadPeak": gene_body_peaks(random),
        "genes.gtf": annotation(),
        "variants.vcf": variants(random, sequence),
        "windows.tsv": windows(random),
    }.items():
        text = "".join(f"{line}\n" for line in lines).encode()
        (folder / name).write_bytes(gzip.compress(text, mtime=0) if name.endswith(".gz") else text)


if __name__ == "__main__":
    write_example_data(Path(sys.argv[1]))
