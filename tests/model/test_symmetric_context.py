import numpy as np
import pytest
import torch
from scipy.interpolate import BSpline
from toy_models import toy_network

from idnascan.model.fast import folded
from idnascan.model.fast.acceleration import Accelerator
from idnascan.model.nets.context_sharing import sharing_context
from idnascan.model.nets.network import Batch
from idnascan.model.nets.stem import (
    MotifStem,
    pool_every_response,
    pool_matches,
    spline_shares,
    standardise,
    word_numbers,
)

STEMS = [5, 6, 8]


def bases(seed, length):
    codes = torch.tensor(np.random.default_rng(seed).integers(0, 4, length, dtype=np.uint8))
    codes[37:45] = 4
    return codes


def batch_of(codes, positions, reverse=None):
    return Batch(codes, positions, torch.empty(len(positions), 0), torch.zeros_like(positions), reverse)


@pytest.mark.parametrize("length", [*STEMS, 16])
@torch.no_grad()
def test_the_stem_matches_a_loop_over_every_place(length):
    torch.manual_seed(length)
    stem, codes = MotifStem(length, 40, 32), bases(length, 1024)
    one_hot = np.pad(np.eye(5, 4)[codes], ((length, length), (0, 0)))
    filters = [strand for weight in stem.weight.numpy() for strand in (weight, weight[::-1, ::-1])]
    spline, centres = BSpline.basis_element([-48, -16, 16, 48], extrapolate=False), np.arange(16, 1024, 32)
    matches, words = np.zeros((32, 40)), np.zeros((32, 256))
    for start in range(-(length // 2), 1024 - length // 2):
        scores = (one_hot[length + start :][:length] * filters).sum((1, 2))
        matches += np.outer(np.nan_to_num(spline(start + length / 2 - centres)), (scores - 3).clip(0) ** 2)
        if start >= 0 and start + 4 <= 1024 and codes[start : start + 4].max() < 4:
            word = int("".join(map(str, codes[start : start + 4].tolist())), 4)
            words[:, word] += np.nan_to_num(spline(start + 2 - centres))
    found = stem(codes)
    assert matches.any()
    np.testing.assert_allclose(found[0], matches, atol=1e-4)
    np.testing.assert_allclose(found[1][:-2], (words - words.mean(1, keepdims=True))[:-2], atol=1e-4)


@pytest.mark.parametrize("length", [5, 16])
def test_matches_alone_give_the_values_and_gradients_of_the_whole_product(length):
    torch.manual_seed(0)
    weight, codes = torch.randn(24, length, 4, requires_grad=True), bases(0, 4096 + length - 1)
    shares, slopes = spline_shares(torch.arange(16), 16), torch.randn(256, 24)
    sparse = pool_matches(standardise(weight), codes, word_numbers(codes), shares)
    dense = pool_every_response(standardise(weight), codes, shares)
    torch.testing.assert_close(sparse, dense, atol=1e-5, rtol=1e-4)
    found, expected = (torch.autograd.grad(pooled, weight, slopes)[0] for pooled in (sparse, dense))
    assert expected.abs().max() > 0.1
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("stem", STEMS)
@torch.inference_mode()
def test_one_pass_gives_what_a_pass_over_the_other_strand_would(stem):
    network = toy_network(context_width=16, context_symmetric=True, context_stem=stem)
    codes, positions = bases(1, 1024), torch.arange(300, 700, 7)
    minus = batch_of(codes, positions, torch.ones(len(positions), dtype=torch.bool))
    torch.testing.assert_close(network(minus), network(minus.on_one_strand()), atol=1e-4, rtol=0)
    assert (network(minus) - network(batch_of(codes, positions))).abs().max() > 0.5


@pytest.mark.parametrize("phase", [0, 7, 15])
@torch.inference_mode()
def test_nothing_beyond_the_flank_changes_a_score(phase):
    network = toy_network(context_width=16, context_symmetric=True, context_stem=8)
    site, flank = 512 + phase, network.shape.flank
    codes = bases(2, 1024)
    own = torch.full_like(codes, 4)[: site + flank + 1]
    own[site - flank :] = codes[site - flank : site + flank + 1]
    whole, cut = (network(batch_of(stretch, torch.tensor([site]))) for stretch in (codes, own))
    torch.testing.assert_close(whole, cut, atol=1e-6, rtol=0)


@pytest.mark.parametrize("shares", [False, True])
@torch.inference_mode()
def test_the_folded_context_gives_the_plain_one(shares, monkeypatch):
    monkeypatch.setattr(folded, "ROWS_PER_THREAD", 7)
    network = toy_network(context_width=16, context_symmetric=True, context_stem=8)
    for name, parameter in network.named_parameters():
        if name.endswith("bias") and ".context." in name:
            parameter.normal_()
    positions = torch.arange(300, 1700, 9)
    batch = batch_of(bases(3, 1024).repeat(2), positions, positions % 2 == 0)
    fast = Accelerator(network, torch.device("cpu"), "fp32").prepare(network, len(positions))
    assert isinstance(fast.members[0].context, folded.FoldedContext)
    torch.testing.assert_close((sharing_context(fast) if shares else fast)(batch), network(batch), atol=1e-4, rtol=0)
