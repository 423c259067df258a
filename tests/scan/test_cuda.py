"""These need neither pysam nor polars."""

import json

import numpy as np
import pytest
import torch
from scan_oracle import assert_same_track, parse_bedgraph, random_letters, write_fasta
from toy_models import save_toy_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    random = np.random.default_rng(0)
    sizes = {"chr1": 200_003, "tiny": 30, "chr2": 50_000, "chr3": 777}
    contigs = {name: random_letters(random, size, gaps=size // 5000) for name, size in sizes.items()}
    return write_fasta(tmp_path_factory.mktemp("genome") / "genome.fa", contigs)


def scan(cli, genome, model, *options):
    return parse_bedgraph(cli("predict", "--genome", genome, "--model", model, *options).stdout)


@pytest.mark.parametrize(
    "fields", [{}, {"context": True}, {"rule": "CHH", "context": True}, {"rule": "A", "arch": "cnn"}], ids=str
)
def test_cuda_agrees_with_fp32_on_the_cpu(cli, genome, tmp_path, fields):
    model = save_toy_model(tmp_path / "toy", **fields)
    expected = scan(cli, genome, model, "--device", "cpu", "--precision", "fp32")
    assert len(expected) > 10_000
    assert_same_track(scan(cli, genome, model, "--device", "cuda", "--precision", "fp16"), expected, 0.01)
    # Rounding to four places can add a unit to the last one.
    assert_same_track(scan(cli, genome, model, "--device", "cuda", "--precision", "fp32"), expected, 2.01e-4)


@pytest.mark.parametrize(("model", "precision"), [("human-cpg", "fp16"), ("human-cpg-71", "fp32")])
def test_bundled_models_default_to_fp16_unless_they_are_only_look_ups(cli, example_data, tmp_path, model, precision):
    genome, track = example_data / "genome.fa", tmp_path / "track.bedGraph"
    scan(cli, genome, model, "-o", track)
    record = json.loads((tmp_path / "track.bedGraph.json").read_text())
    assert (record["device"][:4], record["precision"]) == ("cuda", precision)
    expected = scan(cli, genome, model, "--device", "cpu", "--precision", "fp32")
    assert_same_track(parse_bedgraph(track.read_text()), expected, 0.01)


def test_shards_on_cuda_give_the_whole_track(cli, genome, tmp_path):
    model = save_toy_model(tmp_path / "toy", context=True)
    parts = [row for number in (1, 2, 3) for row in scan(cli, genome, model, "--shard", f"{number}/3")]
    assert_same_track(parts, scan(cli, genome, model), 0.01)
