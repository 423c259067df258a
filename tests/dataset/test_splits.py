import numpy as np
import pytest

from idnascan.datasets.examples import TEST, TRAIN, VALIDATION
from idnascan.datasets.splits import clear_of_gaps, gap_width


def bases_seen(built, part):
    flank = built.examples.flank
    own = [site for site, split in zip(built.sites, built.table.splits, strict=True) if split == part]
    return {(contig, base) for contig, at, _ in own for base in range(at - flank, at + flank + 2)}


def assert_apart(built):
    train, validation, test = (bases_seen(built, part) for part in (TRAIN, VALIDATION, TEST))
    assert train
    assert validation
    assert test
    assert not (train & validation or train & test or validation & test)


def with_calls(shop, **contigs):
    shop.genome(**contigs)
    return "--wgbs", shop.calls("a.txt", shop.random_counts()), "--window", 21


@pytest.mark.parametrize("seed", range(20))
def test_gaps_drop_exactly_the_sites_that_share_a_base_with_a_later_split(seed):
    rng = np.random.default_rng(seed)
    loci = np.unique(rng.integers(300, size=60))
    parts = rng.choice(3, len(loci), p=[0.7, 0.2, 0.1]).astype(np.uint8)
    flank, width = seed % 5, 1 + seed % 2
    seen, expected = set(), np.zeros(len(loci), dtype=bool)
    for part in (TEST, VALIDATION, TRAIN):
        views = {row: set(range(at - flank, at + flank + width)) for row, at in enumerate(loci) if parts[row] == part}
        kept = [row for row, view in views.items() if not view & seen]
        expected[kept] = True
        seen.update(*(views[row] for row in kept))
    assert (clear_of_gaps(loci, parts, gap_width(flank, width)) == expected).all()


def test_the_users_regions_are_held_out_and_the_test_set_stays_whole(shop):
    options = with_calls(shop, chr1=9000, chr2=2000)
    bed = shop.write("validation.bed", [("1", 3000, 4500)])
    built = shop.build(*options, "--flank", 100, "--validation-regions", bed,
                       "--test-region", "chr2", "--test-region", "chr1:1,001-3,000")  # fmt: skip
    assert_apart(built)
    parts = dict(zip(built.sites, built.table.splits, strict=True))
    tested = [site for site in shop.sites(window=21) if site[0] == "chr2" or 1000 <= site[1] < 3000]
    assert [site for site in parts if parts[site] == TEST] == tested
    assert all(3000 <= site[1] < 4500 for site in parts if parts[site] == VALIDATION)


def test_many_contigs_are_split_whole(shop):
    built = shop.build(*with_calls(shop, **{f"c{number}": 500 + 20 * number for number in range(24)}), "--flank", 50)
    assert len({(site[0], part) for site, part in zip(built.sites, built.table.splits, strict=True)}) == 24
    assert all(0.05 <= share <= 0.15 for share in np.bincount(built.table.splits)[1:] / len(built.sites))
    assert built.summary["splits"]["test"]["chosen_by"] == "contigs"


@pytest.mark.parametrize("given", [(), ("--test-region", "chr1:5001-7000"), ("--validation-region", "chr2")])
def test_few_contigs_are_split_in_blocks_that_the_bed_files_repeat(shop, given):
    options = (*with_calls(shop, chr1=24_000, chr2=8000), "--flank", 20)
    built = shop.build(*options, *given)
    assert_apart(built)
    assert "blocks" in built.result.stdout
    beds = [word for part in ("validation", "test") for word in (f"--{part}-regions", built.folder / f"{part}.bed")]
    again = shop.build(*options, *beds, "--seed", 5, output="again")
    assert again.sites == built.sites
    assert (again.table.splits == built.table.splits).all()


def test_the_seed_alone_decides_the_split(shop):
    options = (*with_calls(shop, chr1=8000), "--flank", 10)
    first, same, other = (shop.build(*options, "--seed", seed) for seed in (1, 1, 2))
    assert first.table.splits.tolist() == same.table.splits.tolist() != other.table.splits.tolist()


def test_a_short_genome_gives_up_the_default_flank_with_a_notice(shop):
    options = with_calls(shop, chr1=12_000)
    built = shop.build(*options)
    assert built.examples.flank == 10
    assert "flank is therefore 10" in built.result.stderr
    assert_apart(built)
    assert "smaller --flank" in shop.run(*options, "--flank", 4608, fails=True).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--test-region", "chr1:1-900", "--validation-region", "chr1:500-1500"), "overlap"),
        (("--test-region", "chr1"), "Leave some to train on"),
        (("--test-region", "chr1:1-5"), "test regions hold no labelled site"),
        (("--region", "chr1:1001-1060"), "too few to split"),
    ],
)
def test_impossible_splits_are_named(shop, options, message):
    assert message in shop.run(*with_calls(shop, chr1=3000), *options, fails=True).stderr
