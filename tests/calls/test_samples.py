"""The tops of real files, against parses worked out apart from this reader."""

import numpy as np
import pyBigWig
import pytest
from calls.writers import as_rows

from idnascan.core.loci import SPACING
from idnascan.core.sequence import A, C, G
from idnascan.core.sites import SiteRule
from idnascan.errors import IdnascanError
from idnascan.io.calls import read_calls
from idnascan.io.contigs import ContigNames
from idnascan.io.genome import Genome


class PlantedGenome:
    """Stands in for a reference that is not at hand: all A, but for the bases that a sample implies."""

    name = "planted.fa"

    def __init__(self, bases):
        self.bases = bases
        self.lengths = dict.fromkeys((contig for contig, _ in bases), 200_000_000)
        self.names = ContigNames(self.lengths)
        self.contigs = self.names.contigs

    def fetch(self, contig, start, end):
        codes = np.full(end - start, A, dtype=np.uint8)
        for (name, position), code in self.bases.items():
            if name == contig and start <= position < end:
                codes[position - start] = code
        return codes

    def bases_around(self, loci, offsets):
        places = [(self.contigs.names[locus // SPACING], locus % SPACING) for locus in loci.tolist()]
        rows = [[self.bases.get((contig, position + offset), A) for contig, position in places] for offset in offsets]
        return np.array(rows, dtype=np.uint8)


def planted(path, contig=0, start=1, base=0, strand=None, last=None):
    if path.suffix == ".bw":
        with pyBigWig.open(str(path)) as file:
            rows = [["chr11", str(interval[0])] for interval in file.intervals("chr11")]
    else:
        rows = [line.split("\t") for line in path.read_text().splitlines()]
    bases = {}
    for row in rows:
        if len(row) > start and row[start].isdigit():
            for position in {int(row[start]) - base, int(row[last or start]) - base}:
                if strand:
                    bases[row[contig], position] = G if row[strand] in "-RG" else C
                elif (row[contig], position) not in bases:
                    bases[row[contig], position], bases[row[contig], position + 1] = C, G
    return PlantedGenome(bases)


TOY, MULTI, REPEAT = "bismark_toy.fa", "bismark_toy_multi.fa", "methyldackel_cg100.fa"
PLANT = "arabidopsis_chr1_start.fa"

# The reference or the columns to plant one from; the format; rows as "contig position strand level coverage".
# fmt: off
SAMPLES = {
    "encode_9p2_rrbs.bed": ({"strand": 5}, "bedmethyl", "chr12 10028827 + 0.70 57; chr12 100378732 + 0 6"),
    "encode_9p5_gembs.bed": ({"strand": 5}, "gembs", "chr1 10468 + 1 1; chr1 10470 + 1 1"),
    "encode_9p5_gembs_10x.bed": ({"strand": 5}, "gembs", "chr1 261751 + 0.57 14; chr1 268412 - 1 12"),
    "gembs_native_cpg.txt": ({"strand": 4}, "gembs-native", "chr1 10649 + 1 4; chr1 10650 - 1 1"),
    "modkit_bsseq_hm.bed": ({}, "modkit", "chr1 3000826 . 0.0714 28"),
    "modkit_bsseq_HG002_C.bed": ({}, "modkit", "chr21 5216643 . 0.0109 92; chr21 5217430 . 0.4845 97"),
    "modbam2bed_14col.bed": ({}, "modbam2bed", "chr10 3100021 . 0.3636 11; chr10 3100160 . 0.8333 12"),
    "bismark.cov": ({"base": 1}, "bismark-cov", "chr1 910855 + 1 1; chr1 910867 + 1 1"),
    "bismark.CpG_report.txt": ({"base": 1, "strand": 2}, "bismark-report", "chr1 910855 + 1 1; chr1 910856 - missing"),
    "bismark.CX_report.txt": ({"base": 1, "strand": 2}, "bismark-report", "chr10 3000260 - 0 11; chr10 3000261 - 0 12"),
    "levels_fraction.bedgraph": ({}, "bedgraph", "chr19 9294488 + 0.91 NA; chr19 9294489 - 0.78 NA"),
    "methylkit.myCpG.txt": ({"contig": 1, "start": 2, "base": 1, "strand": 3}, "methylkit",
                            "chr21 9764538 - 0.25 12; chr21 9764512 - 0 12"),
    "allc_methylpy.tsv": ({"base": 1, "strand": 2}, "allc", "1 4849999 - 0.9231 13; 1 4850000 - 0 13"),
    "allc_arabidopsis_header.tsv": (PLANT, "allc", "chr1 33 - 1 2; chr1 79 - 0.20 5"),
    "bsmap_arabidopsis.methratio.txt": (PLANT, "bsmap", "chr1 115 - 0 2; chr1 116 - 0.50 2"),
    "arabidopsis.CGmap": (PLANT, "cgmap", "chr1 33 - 0 4; chr1 79 - 0.2222 9"),
    "dnmtools.counts.sym": ({}, "dnmtools", "chr1 163 . 1 9; chr1 206 . 1 8"),
    "biscuit.bed": ({}, "biscuit", "chr11 128602 + 1 4; chr11 128639 + 1 5"),
    "biscuit_mergecg.bed": ({}, "biscuit", "chr11 113464 . 0 1; chr11 125234 . 1 1"),
    "nanopolish_frequency.tsv": ({"last": 2}, "nanopolish",
                                 "chr7 5420156 . 0.0247 81; chr7 5420195 . 0.0247 81; chr7 5420213 . 0.0135 74"),
    "levels_first300.bw": ({}, "bigwig", "chr11 196823 . 0.714 NA; chr11 196938 . 0.429 NA"),
    "bismark_toy.bedGraph": ({}, "bedgraph", "MT 49 + 0.3333 NA; 1 9 + 0.3333 NA"),
    "bismark_toy.zero.cov": ({}, "bismark-zero-cov", "MT 49 + 0.3333 3; 1 9 + 0.3333 3"),
    "bismark_toy_1based.CpG_report.txt": (TOY, "bismark-report", "chr1 1 + 0.5019 803; chr1 2 - 1 5"),
    "bismark_toy_0based.CpG_report.txt": (TOY, "bismark-report", "chr1 1 + 0.5019 803; chr1 2 - 1 5"),
    "bismark_toy_1based.merged_CpG_evidence.cov": (TOY, "bismark-merged", "chr1 1 . 0.5050 808"),
    "bismark_toy_0based.merged_CpG_evidence.cov": (TOY, "bismark-merged", "chr1 1 . 0.5050 808"),
    "bismark_toy_multi.merged_CpG_evidence.cov": (MULTI, "bismark-merged", "chr1 1 . 0.75 4; chr1 5 . 0.50 4"),
    "methyldackel_toy.bedGraph": (REPEAT, "methyldackel", "chrCG 0 + 1 1; chrCG 2 + 1 1"),
    "methyldackel_toy_fraction.bedGraph": (REPEAT, "methyldackel", "chrCG 0 + 1 NA; chrCG 2 + 1 NA"),
    "methyldackel_toy.methylKit": (REPEAT, "methylkit", "chrCG 0 + 1 1; chrCG 2 + 1 1"),
    "bsmapz_simulated.methratio.txt": ("bsmapz_test.fa", "bsmap", "chr1 8 - 0 2; chr1 14 - 0 4"),
    "dnmtools_simulated.counts": (PLANT, "dnmtools", "chr1 0 + 0 1; chr1 1 + 0 1"),
}
REFUSED = {
    "methyldackel_toy_logit.bedGraph": (REPEAT, "logits"),
    "bismark_arabidopsis.report.txt": (PLANT, "no covered CpG site; rows left out: 4 with no coverage"),
    "macs3.narrowPeak": (PLANT, "no format"),
    "macs3.broadPeak": (PLANT, "no format"),
}
# fmt: on


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_gives_its_right_parse(name, shared_data):
    reference, format_name, parse = SAMPLES[name]
    path = shared_data / "formats" / name
    genome = Genome(path.parent / "ref" / reference) if isinstance(reference, str) else planted(path, **reference)
    calls = read_calls(path, genome, rule=SiteRule("CG" if " . " in parse else "C"))
    assert calls.format_name == format_name
    found = {row[:3]: row[3:] for row in as_rows(calls)}
    for contig, position, strand, *values in map(str.split, parse.split("; ")):
        site = found.get((contig, int(position), strand.replace(".", "+")))
        if values == ["missing"]:
            assert site is None
        else:
            assert site == (pytest.approx(float(values[0]), abs=1e-4), None if values[1] == "NA" else int(values[1]))


@pytest.mark.parametrize("name", REFUSED)
def test_a_sample_with_no_levels_is_refused(name, shared_data):
    reference, message = REFUSED[name]
    with pytest.raises(IdnascanError, match=message):
        read_calls(shared_data / "formats" / name, Genome(shared_data / "formats" / "ref" / reference))


def test_no_sample_of_calls_is_left_out(shared_data):
    files = [path for path in (shared_data / "formats").iterdir() if path.is_file()]
    assert {path.name for path in files if path.suffix not in (".md", ".gtf", ".gff3")} == {*SAMPLES, *REFUSED}


def test_the_untouched_encode_file_equals_a_pandas_reading(shared_data):
    import pandas as pd

    path = shared_data / "human" / "calls" / "ENCSR156JXJ.bedMethyl.gz"
    rows = pd.read_csv(path, sep="\t", header=None, skiprows=1)
    rows = rows.assign(site=rows[1] - (rows[5] == "-"), reads=rows[9], methylated=rows[9] * rows[10] / 100)
    sums = rows.groupby("site")[["methylated", "reads"]].sum()
    sites = read_calls(path, Genome(shared_data / "human" / "hg38_chr1_10M.fa.gz")).by_contig["chr1"]
    np.testing.assert_array_equal(sites.starts, sums.index)
    np.testing.assert_array_equal(sites.coverage, sums.reads)
    np.testing.assert_allclose(sites.levels, sums.methylated / sums.reads, atol=1e-6)
