"""The models that ship with idnascan, and `idnascan models`."""

import hashlib
import json
import shutil

import numpy as np
import pytest
from toy_models import centre_scores

from idnascan.core.sequence import encode
from idnascan.model.catalog import BUNDLED, bundled_models, find_model
from idnascan.model.model import load_model

# Recorded from the weights when they were bundled. A change means that stored models no longer score as they did.
KNOWN_SCORES = {
    "human-cpg": ("CG", [0.3898, 0.7213, 0.2079, 0.2354]),
    "human-cpg-71": ("CG", [0.6572, 0.7019, 0.8153, 0.759]),
    "6mA_A.thaliana": ("A", [0.0288, 0.0236, 0.0442, 0.8927]),
    "m6A_h_l": ("AC", [0.736, 0.4645, 0.9493, 0.9231]),
}


def fixed_rows(card, centre):
    """From a hash, since numpy does not promise that a seed keeps its stream."""
    length = 2 * card.flank + 1
    rows = np.frombuffer(hashlib.shake_128(b"idnascan").digest(4 * length), np.uint8).reshape(4, length) % 4
    rows[:, card.flank : card.flank + len(centre)] = encode(centre)
    return rows


@pytest.mark.parametrize("name", KNOWN_SCORES)
def test_stored_weights_keep_their_scores(name):
    model, (centre, expected) = load_model(name, "cpu", "fp32"), KNOWN_SCORES[name]
    rows = fixed_rows(model.card, centre)
    assert centre_scores(model, rows) == pytest.approx(expected, abs=1e-3)
    assert centre_scores(load_model(name), rows) == pytest.approx(expected, abs=0.01)


def test_each_bundled_track_beat_the_default_on_validation_data_and_the_card_says_how_it_tested():
    default, *others = find_model("human-cpg")[1].task.tracks
    assert (default.name, others[0].name) == ("default", "imr90")
    for track in others:
        assert track.metrics["validation"]["pearson"] >= track.metrics["validation, default track"]["pearson"]
        assert f"{track.metrics['test']['pearson']:.3f}" in track.description


def test_the_bundle_is_under_25_mb():
    assert sum(path.stat().st_size for path in BUNDLED.rglob("*")) < 25e6


def test_every_bundled_model_loads_and_gives_scores_of_its_own():
    loaded, seen = {}, set()
    for name, card in bundled_models().items():
        if card.checksum not in loaded:
            loaded[card.checksum] = load_model(name)
        scores = centre_scores(loaded[card.checksum], fixed_rows(card, card.task.rule.base), name)
        assert ((scores >= 0) & (scores <= 1)).all()
        assert card.training_data
        assert card.task.metrics
        seen.add(scores.tobytes())
    assert len(seen) == 30


def test_every_benchmark_set_has_a_model(shared_data):
    sets = {path.name for path in (shared_data / "benchmarks").iterdir() if path.is_dir()}
    assert set(bundled_models()) == sets | {"human-cpg", "human-cpg-71"}


@pytest.mark.parametrize("name", ["4mC_C.equisetifolia", "6mA_R.chinensis"])
def test_evaluate_repeats_a_cards_test_figures(cli, shared_data, tmp_path, name):
    cli("evaluate", shared_data / "benchmarks" / name, "--model", name, "--json", tmp_path / "found.json")
    found, stated = json.loads((tmp_path / "found.json").read_bytes()), find_model(name)[1].task.metrics["test"]
    assert found["n"] == stated["n"]
    assert (found["acc"], found["auroc"]) == pytest.approx((stated["acc"], stated["auroc"]), abs=0.006)


def test_models_lists_each_one_with_the_default_first(cli):
    rows = [line.split() for line in cli("models").stdout.split("\n\n")[0].splitlines()[1:]]
    assert [row[0] for row in rows] == list(bundled_models())
    assert rows[0] == ["human-cpg", "5mC", "in", "DNA", "CpG", "9,105", "bases", "level", "CpG"]


def test_models_describes_a_name_in_any_case_or_each_task_of_a_folder(cli):
    text = cli("models", "6MA_a.THALIANA").stdout
    assert text.startswith("6mA_A.thaliana\n")
    assert "a rank, not a level" in text
    assert f"{find_model('6mA_A.thaliana')[1].task.metrics['test']['auroc']:.3f}" in text
    assert cli("models", BUNDLED / "benchmarks").stdout.count("Checksum") == 28
    assert "human-cpg-71" in cli("models", "human-cpg-17", fails=True).stderr


def test_a_model_of_a_newer_format_is_refused(cli, tmp_path):
    card = shutil.copytree(BUNDLED / "human-cpg-71", tmp_path / "model") / "model.json"
    card.write_text(json.dumps(json.loads(card.read_bytes()) | {"format_version": 99}))
    assert "Upgrade" in cli("models", card.parent, fails=True).stderr
