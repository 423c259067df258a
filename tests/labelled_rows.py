"""Random windows, and files of them."""

import numpy as np


def random_windows(count, seed=0, length=21, centre="C"):
    rows = np.random.default_rng(seed).choice(list("ACGT"), (count, length))
    rows[:, length // 2 : length // 2 + len(centre)] = list(centre)
    return ["".join(row) for row in rows]


def write_table(path, windows, labels=None):
    """The benchmark layout. Labels alternate unless given."""
    labels = [index % 2 for index in range(len(windows))] if labels is None else labels
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = (f"{index}\t{label}\t{window}\n" for index, (label, window) in enumerate(zip(labels, windows, strict=True)))
    path.write_text("index\tlabel\ttext\n" + "".join(rows))
    return path


def write_fasta(path, sequences):
    path.write_text("".join(f">s{index}\n{sequence}\n" for index, sequence in enumerate(sequences)))
    return path
