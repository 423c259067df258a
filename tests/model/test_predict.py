import json

import numpy as np
import pytest
import torch
from toy_models import save_toy_model

from idnascan.core.sequence import N, reverse_complement
from idnascan.core.sites import SiteRule, Sites, has_whole_window
from idnascan.errors import IdnascanError
from idnascan.model.device import torch_threads
from idnascan.model.model import load_model
from idnascan.model.nets.network import Batch
from idnascan.model.predictor import Predictor

KINDS = [{}, {"layers": 2}, {"context": True}, {"context": True, "members": 2}, {"arch": "itlm"}, {"arch": "cnn"}]


def load(folder, **kind):
    return load_model(save_toy_model(folder / "toy", **kind), "cpu", "fp32")


def random_job(model, seed, length=3200):
    codes = np.random.default_rng(seed).integers(0, 4, length, dtype=np.uint8)
    codes[1000:1900] = N
    sites = SiteRule("C").find(codes)
    inside = (sites.positions >= model.card.flank) & (sites.positions < length - model.card.flank)
    return codes, sites.select(inside & has_whole_window(codes, sites.positions, model.card.window))


def score_alone(model, codes, position, reverse):
    if reverse:
        codes, position = reverse_complement(codes), len(codes) - 1 - position
    batch = Batch(torch.tensor(codes), torch.tensor([position]), torch.empty(1, 0), torch.tensor([0]))
    return model.network.scores(batch).item()


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_batches_of_any_size_equal_one_site_at_a_time(tmp_path, kind):
    model = load(tmp_path, **kind)
    codes, sites = random_job(model, 1)
    sites = sites.select(slice(None, None, 23))
    expected = [score_alone(model, codes, *site) for site in zip(*sites, strict=True)]
    assert np.std(expected) > 0.1
    for model.batch_size, model.batch_bases in [(1000, 10_000), (7, 10_000), (1000, 333)]:
        np.testing.assert_allclose(model.scores(codes, sites)[:, 0], expected, atol=1e-4)


def test_the_look_up_table_gives_the_computed_scores(tmp_path):
    model = load(tmp_path)
    rows = np.random.default_rng(0).integers(0, 4, (5000, 21), dtype=np.uint8)
    computed = Predictor(model, both_strands=False).score_centres(rows[:50])
    assert all(tower._table is None for tower in model.network.towers())
    looked_up = Predictor(model, both_strands=False).score_centres(rows)[:50]
    assert all(tower._table is not None for tower in model.network.towers())
    np.testing.assert_allclose(looked_up, computed, atol=1e-5)


def test_nothing_beyond_the_flank_matters_at_any_phase(tmp_path):
    model = load(tmp_path, context=True, context_stem=8)
    random, flank = np.random.default_rng(2), model.card.flank
    for position in range(400, 400 + model.card.stride):
        codes, other = random.integers(0, 4, (2, 800), dtype=np.uint8)
        other[position - flank : position + flank + 1] = codes[position - flank : position + flank + 1]
        for reverse in (False, True):
            assert score_alone(model, codes, position, reverse) == score_alone(model, other, position, reverse)
        other[position + 30 : position + 60] = N
        assert score_alone(model, codes, position, False) != score_alone(model, other, position, False)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_pieces_taken_at_once_score_as_one_after_another_and_leave_torch_its_threads(tmp_path, kind):
    model = load(tmp_path, **kind)
    codes, sites = random_job(model, 3)
    model.batch_size = 37
    with torch_threads(1):
        expected = model.scores(codes, sites)
    with torch_threads(3):
        np.testing.assert_allclose(model.scores(codes, sites), expected, atol=1e-4)
        assert list(model.map(lambda _: torch.get_num_threads(), range(9))) == [1] * 9
        assert torch.get_num_threads() == 3


def test_the_batch_is_halved_when_memory_runs_out(tmp_path, monkeypatch):
    model = load(tmp_path)
    codes, sites = random_job(model, 3)
    expected, scores = model.scores(codes, sites)[:, 0], model.network.scores

    def cramped(batch, outputs):
        if len(batch.positions) > 100:
            raise torch.OutOfMemoryError
        return scores(batch, outputs)

    monkeypatch.setattr(model.network, "scores", cramped)
    np.testing.assert_allclose(model.scores(codes, sites)[:, 0], expected, atol=1e-4)
    assert 50 <= model.batch_size <= 100


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_scores_that_are_not_finite_stop_the_run(tmp_path, value):
    model = load(tmp_path)
    model.network.members[0].classifier[-1].bias.fill_(value)
    with pytest.raises(IdnascanError, match="not finite"):
        model.scores(*random_job(model, 4))


@pytest.mark.parametrize("near_copies", [False, True])
def test_a_site_scores_as_on_its_contig_however_the_sequence_is_laid_out(tmp_path, near_copies):
    predictor, random = Predictor(load(tmp_path, context=True)), np.random.default_rng(5)
    contig = random.integers(0, 4, 3000, dtype=np.uint8)
    sites = predictor.rule.find(contig)
    sites = sites.select(predictor.scorable(contig, sites.positions))
    reach, padded = predictor.reach, np.pad(contig, predictor.reach, constant_values=N)
    rows = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1)[sites.positions]
    apart = Sites(np.arange(len(rows)) * rows.shape[1] + reach, sites.reverse)
    found = predictor.score(rows.ravel(), apart, sites.positions, near_copies=near_copies)
    np.testing.assert_allclose(found, predictor.score(contig, sites), atol=1e-4)
    assert np.abs(found - predictor.score(rows.ravel(), apart)).max() > 0.01


def test_tracks_come_from_one_pass_in_the_order_asked(tmp_path):
    model = load(tmp_path, context=True, tracks=("liver", "Lung", "skin"))
    codes, sites = random_job(model, 6)
    every = Predictor(model, tracks=["all"], both_strands=False).score(codes, sites)
    batch = Batch(torch.tensor(codes), torch.tensor(sites.positions), None, torch.zeros(len(every), dtype=torch.int64))
    plus = ~sites.reverse
    np.testing.assert_allclose(every[plus], model.network(batch)[0].sigmoid()[plus], atol=1e-4)
    chosen = Predictor(model, tracks=["skin", "lung"], both_strands=False)
    assert chosen.columns == ["skin", "Lung"]
    np.testing.assert_array_equal(chosen.score(codes, sites), every[:, [2, 1]])
    assert (Predictor(model).tracks, Predictor(model).columns) == (["liver"], ["score"])
    with pytest.raises(IdnascanError, match=r"no track 'brain'.*liver, Lung, skin"):
        Predictor(model, tracks=["brain"])


def edit_card(folder, **fields):
    (folder / "model.json").write_text(json.dumps(json.loads((folder / "model.json").read_text()) | fields))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "weights.safetensors").write_bytes(b"cut"), "checksum"),
        (lambda folder: (folder / "weights.safetensors").unlink(), "missing"),
        (lambda folder: (folder / "model.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "model.json").unlink(), "not a model folder"),
        (lambda folder: edit_card(folder, window=19), "damaged"),
        (lambda folder: edit_card(folder, architecture={"window": 21}), "damaged"),
        (lambda folder: edit_card(folder, format_version=99), "newer"),
    ],
)
def test_a_damaged_model_is_named(tmp_path, damage, message):
    folder = save_toy_model(tmp_path / "toy")
    damage(folder)
    with pytest.raises(IdnascanError, match=message):
        load_model(folder)


@pytest.mark.parametrize(("device", "message"), [("cuda:99", "GPU"), ("tpu", "not a device")])
def test_a_missing_device_is_named(tmp_path, device, message):
    with pytest.raises(IdnascanError, match=message):
        load_model(save_toy_model(tmp_path / "toy"), device)
