"""A network of several sets as the teacher of a smaller one, on variations of the sets' windows."""

import numpy as np
import pytest
from planted_windows import TINY, planted, scores, write_windows

from idnascan.datasets.examples import TRAIN
from idnascan.datasets.load import load_examples
from idnascan.model.card import read_card
from idnascan.training.variations import with_variations

MOTIFS = {"first": "GATTAC", "second": "TTGCAG"}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    for seed, (name, motif) in enumerate(MOTIFS.items()):
        (folder / name).mkdir()
        write_windows(folder / name / "train.tsv", *planted(seed, motif=motif))
        write_windows(folder / name / "test.tsv", *planted(seed + 10, 40, motif))
    return folder


def test_variations_keep_the_site_and_use_only_the_rows_allowed(sets):
    examples = load_examples([sets])
    rows, allowed = examples.codes.reshape(-1, 21), examples.sites.splits == TRAIN
    rows[examples.sites.positions[~allowed] // 21, :10] = 3
    rows[examples.sites.positions[allowed] // 21, :10] = 0
    varied, count = with_variations(examples, allowed, 5000, 0), len(examples.sites)
    windows = varied.windows(21)
    np.testing.assert_array_equal(windows[:count], examples.windows(21))
    np.testing.assert_array_equal(varied.sites.splits, np.append(examples.sites.splits, [TRAIN] * 5000))
    assert (windows[count:, 10] == 1).all()
    assert (windows[count:, :10] == 3).sum(1).max() < 5  # Mutation alone puts a T there.
    assert len(np.unique(windows[count:], axis=0)) > 4 * allowed.sum()
    assert 0.45 < varied.sites.tasks[count:].mean() < 0.55


def test_each_set_learns_the_teachers_task_of_its_name(cli, sets, tmp_path):
    cli("train", sets, "-o", tmp_path / "teacher", "--epochs", 4, *TINY)
    options = ("--teacher", tmp_path / "teacher", "--max-sites", 4000, "--epochs", 2, "--set", "muon=1", *TINY)
    cli("train", sets / "second", sets / "first", "-o", tmp_path / "student", *options)
    assert 3000 < read_card(tmp_path / "student").recipe["training_sites"] <= 4000
    rows = np.concatenate([planted(99, motif=motif)[0] for motif in MOTIFS.values()])
    taught = {name: scores(f"{tmp_path}/teacher:{name}", rows) for name in MOTIFS}
    assert np.corrcoef(*taught.values())[0, 1] < 0.8
    for name in MOTIFS:
        assert np.corrcoef(taught[name], scores(f"{tmp_path}/student:{name}", rows))[0, 1] > 0.95
