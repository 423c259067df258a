"""Imputation on simulated samples whose true levels are known."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scan_oracle import assert_same_track, parse_bedgraph, write_fasta
from toy_models import save_toy_model

import idnascan
from idnascan.imputation.neighbours import Neighbours, places_of

LENGTH = 400_000
GAP = (200_000, 290_000)
PLANTED = (100_000, 100_500)


@pytest.fixture(scope="module")
def genome():
    random = np.random.default_rng(0)
    letters = re.sub("CG(?![AC][AT])", "TG", "".join(random.choice(list("ACGT"), LENGTH)))
    return {"chr1": letters, "tiny": "TTACGTT"}


@pytest.fixture(scope="module")
def truth(genome):
    """High, but for low stretches of a few kilobases, and one of 500 bases."""
    random = np.random.default_rng(1)
    starts = np.array([found.start() for found in re.finditer("CG", genome["chr1"])])
    is_low = (random.random(LENGTH // 2500) < 0.2)[starts // 2500] & (np.abs(starts - PLANTED[0]) > 5000)
    is_low |= (starts >= PLANTED[0]) & (starts < PLANTED[1])
    logits = np.where(is_low, -3, 1.8) + random.normal(0, 0.5, len(starts))
    return pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 2, "level": 1 / (1 + np.exp(-logits))})


def sequenced(truth, depth, read_length=1, seed=0):
    """Calls from reads that are high or low as a whole, with none in the gap."""
    random, starts = np.random.default_rng(seed), truth.start.to_numpy()
    methylated, reads = np.zeros((2, len(truth)), dtype=int)
    if read_length == 1:
        reads = random.poisson(depth, len(truth))
        methylated = random.binomial(reads, truth.level)
    else:
        firsts, levels = random.integers(0, LENGTH, int(depth * LENGTH / read_length)), truth.level.to_numpy()
        for first, stop in np.searchsorted(starts, [firsts, firsts + read_length]).T.tolist():
            reads[first:stop] += 1
            methylated[first:stop] += random.random() < levels[first:stop]
    calls = truth.assign(level=methylated / reads.clip(1), coverage=reads)
    return calls[(reads > 0) & ~truth.start.between(*GAP)]


def imputed(calls, genome, **options):
    return idnascan.impute(calls, genome, "chr1", **{"model": "none"} | options)


def error(levels, truth, rows):
    return np.sqrt(np.mean((np.asarray(levels) - truth.level.to_numpy())[rows] ** 2))


@pytest.mark.parametrize("hidden", [0, 50])
def test_neighbours_sums_equal_a_loop(hidden):
    random = np.random.default_rng(hidden)
    loci = np.cumsum(random.choice([1, 9, 80, 2**35], 300, p=[0.3, 0.4, 0.28, 0.02]))
    levels, expected = random.random((2, 300), dtype=np.float32)
    reads = random.integers(0, 2, 300).astype(np.float32)
    (sums,) = Neighbours(places_of(loci), levels, reads, expected).sums(places_of(loci), hidden, [120])
    weight = next(Neighbours(np.array([0]), levels[:1], np.ones(1), levels[:1]).sums(np.array([1]), 0, [10**6]))[
        0, 0, 0
    ]
    for side, sign in enumerate((-1, 1)):
        distances = sign * (loci[None] - loci[:, None])
        tents = weight * reads * np.maximum(1 - distances / 120, 0) * (distances > hidden)
        np.testing.assert_allclose(sums[side, :3], [tents.sum(1), tents @ levels, tents @ expected], atol=1e-3)


@pytest.mark.parametrize(("depth", "read_length"), [(0.5, 1), (2, 150), (5, 1), (30, 150)])
def test_it_beats_the_raw_calls_and_its_interval_holds_the_truth(genome, truth, depth, read_length):
    calls = sequenced(truth, depth, read_length)
    table = imputed(calls, genome)
    assert table.start.tolist() == truth.start.tolist()
    covered = truth.index.isin(calls.index)
    assert table.coverage.tolist() == calls.coverage.reindex(truth.index, fill_value=0).tolist()
    assert error(table.score, truth, covered) < 0.95 * error(calls.level.reindex(truth.index), truth, covered)
    assert 0.8 < truth.level.between(table.lower, table.upper)[covered].mean() < 0.995
    assert table.score.between(table.lower, table.upper).all()
    widths = table.upper - table.lower
    assert widths[truth.start.between(GAP[0] + 30_000, GAP[1] - 30_000)].min() > widths[covered].median()
    if depth >= 5:
        assert table.score[truth.start.between(PLANTED[0], PLANTED[1] - 1)].mean() < 0.2


def test_shared_reads_do_not_flatter_the_check(genome, truth):
    """Every level is the same, so all that neighbours have in common is their reads."""
    check = imputed(sequenced(truth.assign(level=0.5), 2, 150), genome).attrs["check"]
    assert check["hidden_bases"] >= 150
    assert abs(check["imputed"]["pearson"]) < 0.2
    check = imputed(sequenced(truth, 2), genome).attrs["check"]
    assert check["hidden_bases"] == 0
    assert min(check[side]["pearson"] for side in ("imputed", "smoother")) > 0.5


def test_where_there_are_no_reads_it_follows_the_sequence(genome, truth):
    calls, empty = sequenced(truth, 3), truth.start.between(GAP[0] + 30_000, GAP[1] - 30_000)
    prediction = truth.rename(columns={"level": "score"})
    assert error(imputed(calls, genome, model=None, prediction=prediction).score, truth, empty) < 0.1
    assert error(imputed(calls, genome).score, truth, empty) > 0.2


def test_calls_without_coverage_and_of_other_sites_are_taken(genome, truth):
    calls = sequenced(truth, 3)
    table = imputed(calls.drop(columns="coverage"), genome)
    assert table.coverage.isna().tolist() == truth.index.isin(calls.index).tolist()
    assert error(table.score, truth, table.coverage.isna()) < 0.15

    short = {"chr1": genome["chr1"][:20_000]}
    starts = np.array([found.start() for found in re.finditer("A", short["chr1"])])
    levels = (np.array(list(short["chr1"] + "N"))[starts + 1] == "T") * 0.8
    calls = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 1, "strand": "+", "level": levels})
    table = idnascan.impute(calls.assign(coverage=5)[::2], short, sites="A")
    assert len(table) == sum(map(short["chr1"].count, "AT"))
    assert np.abs(table.score[table.strand == "+"].to_numpy() - levels)[1::2].mean() < 0.1


@pytest.fixture(scope="module")
def files(tmp_path_factory, genome, truth):
    folder = tmp_path_factory.mktemp("sample")
    sequenced(truth, 1, 100).to_csv(folder / "calls.tsv", sep="\t", index=False)
    fasta = write_fasta(folder / "genome.fa", genome)
    return (folder / "calls.tsv", "--genome", fasta), ("--model", save_toy_model(folder / "toy", context=True))


def test_regions_shards_and_a_saved_prediction_give_the_same_values(cli, files, tmp_path):
    sample, model = files
    result = cli("impute", *sample, *model)
    whole = parse_bedgraph(result.stdout)
    assert whole[-1][:3] == ("tiny", 3, 5)
    assert "Model toy" in result.stderr and "a plain smoother" in result.stderr
    part = parse_bedgraph(cli("impute", *sample, *model, "--region", "chr1:50001-51000").stdout)
    assert_same_track(part, [row for row in whole if 50_000 <= row[1] < 51_000], 1.01e-4)

    shards = [tmp_path / f"{number}.tsv" for number in (1, 2)]
    for number, shard in enumerate(shards, 1):
        cli("impute", *sample, *model, "--shard", f"{number}/2", "--resume", "-o", shard)
    cli("merge", *shards, "-o", tmp_path / "all.tsv", "-o", tmp_path / "all.bw")
    table = pd.read_csv(tmp_path / "all.tsv", sep="\t")
    assert list(table)[5:] == ["score", "lower", "upper", "coverage"]
    assert_same_track(list(table[["chrom", "start", "end", "score"]].itertuples(False, None)), whole, 1.01e-4)
    assert json.loads((tmp_path / "all.bw.json").read_text())["sites_imputed"] == len(whole)

    cli("predict", *sample[1:], *model, "-o", tmp_path / "scan.bw")
    assert_same_track(parse_bedgraph(cli("impute", *sample, "--prediction", tmp_path / "scan.bw").stdout), whole, 2e-3)
    assert "itself imputed" in cli("impute", *sample, "--prediction", tmp_path / "all.bw", fails=True).stderr


def test_a_stopped_run_resumes_without_imputing_again(cli, files, tmp_path, monkeypatch):
    from idnascan.imputation.imputer import Imputer
    from idnascan.imputation.job import Imputation

    command = ("impute", *files[0], "--model", "none", "--resume", "-o")
    cli(*command, tmp_path / "once.tsv")
    with monkeypatch.context() as patch:
        patch.setattr(Imputation, "describe", lambda self: (_ for _ in ()).throw(KeyboardInterrupt))
        cli(*command, tmp_path / "twice.tsv", fails=True)
    monkeypatch.setattr(Imputer, "impute", lambda *_: pytest.fail("imputed again"))
    cli(*command, tmp_path / "twice.tsv")
    assert (tmp_path / "twice.tsv").read_text() == (tmp_path / "once.tsv").read_text()


def test_a_draft_of_short_contigs_is_fitted_and_checked_on_as_many_calls(genome, truth):
    calls = sequenced(truth[truth.start % 500 < 499], 2)
    draft = {f"part{start // 500}": genome["chr1"][start : start + 500] for start in range(0, LENGTH, 500)}
    moved = calls.assign(chrom="part" + (calls.start // 500).astype(str), start=calls.start % 500)
    check = idnascan.impute(moved.assign(end=moved.start + 2), draft, model="none").attrs["check"]
    assert check["sites"] == pytest.approx(len(calls) / 8, rel=0.15)
    assert check["imputed"]["pearson"] > 0.5
