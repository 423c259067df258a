import csv

import numpy as np
import pytest
from toy_models import save_toy_model

PLANTED = "TGACTCAC"


@pytest.fixture(scope="session")
def read_table():
    def read(path):
        with path.open() as lines:
            return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))

    return read


@pytest.fixture(scope="session")
def contig():
    """Random letters, with a gap that lies in the context of some sites and in the window of others."""
    letters = "".join(np.random.default_rng(0).choice(list("ACGT"), 1500))
    return letters[:700] + "N" * 9 + letters[709:]


@pytest.fixture(scope="session")
def genome(tmp_path_factory, contig):
    path = tmp_path_factory.mktemp("genome") / "genome.fa"
    path.write_text(f">chr0\n{contig[::-1][:333]}\n>chr1\n{contig}\n")
    return path


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return lambda **fields: save_toy_model(tmp_path_factory.mktemp("models") / "toy", **fields)


@pytest.fixture(scope="session")
def write_windows():
    def write(path, rows, labels):
        lines = (
            f"row{n}\t{int(label)}\t{''.join(row)}\n" for n, (row, label) in enumerate(zip(rows, labels, strict=True))
        )
        path.write_text("id\tlabel\tsequence\n" + "".join(lines))
        return path

    return write


@pytest.fixture(scope="session")
def planted():
    """Windows round an A, their labels, and the motif that four positives in five carry somewhere on one side."""
    random = np.random.default_rng(1)
    rows, labels = random.choice(list("ACGT"), (1200, 31)), np.arange(1200) % 2 == 1
    rows[:, 15] = "A"
    for row in np.flatnonzero(labels & (random.random(1200) < 0.8)):
        start = random.integers(0, 8)
        rows[row, start : start + 8] = list(PLANTED)
    return rows, labels, PLANTED


@pytest.fixture(scope="session")
def planted_file(tmp_path_factory, planted, write_windows):
    return write_windows(tmp_path_factory.mktemp("planted") / "planted.tsv", *planted[:2])


@pytest.fixture(scope="session")
def train(tmp_path_factory, cli):
    def run(data, arch):
        folder = tmp_path_factory.mktemp("trained") / arch
        cli("train", data, "-o", folder, "--arch", arch, "--width", 16, "--layers", 1 + (arch == "cnn"), "--epochs", 4,
            "--learning-rate", 0.005, "--keep-epochs")  # fmt: skip
        return folder

    return run


@pytest.fixture(scope="session")
def trained(train, planted_file):
    return {arch: train(planted_file, arch) for arch in ("fusion", "cnn")}
