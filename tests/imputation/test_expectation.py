import numpy as np
from scipy.special import expit

from idnascan.imputation.expectation import Expectation, Terms

SITES = 6000


def terms_of(logits, random):
    flanks = random.integers(1024, size=SITES).astype(np.int16)
    return Terms(np.arange(SITES) * 25, flanks, np.full((4, SITES), 0.5, np.float32), np.float32(logits))


def test_what_a_stretch_shares_does_not_drown_what_sets_a_site_apart():
    random = np.random.default_rng(0)
    own, (misleading, straying) = random.normal(0, 0.5, SITES), random.normal(0, 1, (2, SITES // 40)).repeat(40, 1)
    # The second track is right from site to site, and wrong from stretch to stretch.
    terms = terms_of([np.zeros(SITES), own + misleading], random)
    levels = np.float32(random.binomial(20, expit(own + straying)) / 20)
    plain_slope = np.polyfit(own + misleading, own + straying, 1)[0]
    (weight,) = Expectation.fit(terms, levels, np.full(SITES, 20, np.float32)).track_weights
    assert plain_slope < 0.35 < 0.6 < weight < 1


def test_with_no_scores_it_finds_the_mean_level():
    random = np.random.default_rng(0)
    terms = terms_of(np.empty((0, SITES)), random)
    expectation = Expectation.fit(terms, np.float32(random.random(SITES)), np.ones(SITES, np.float32))
    found = expectation.features(terms)
    np.testing.assert_allclose(expit(found[0]), 0.5, atol=0.15)
