"""Labelled windows with a known answer, which a tiny network learns in a second."""

import numpy as np

from idnascan.core.sequence import decode, encode
from idnascan.model.predictor import Predictor

TINY = ("--width", 16, "--layers", 1, "--batch-size", 32, "--learning-rate", 0.01, "--device", "cpu")


def planted(seed, count=400, motif="GATTAC"):
    """Windows of 21 with a central C; positives hold the motif just after it."""
    rows = np.random.default_rng(seed).integers(0, 4, (count, 21), dtype=np.uint8)
    labels = np.arange(count) % 2
    rows[:, 10] = 1
    rows[labels == 1, 11 : 11 + len(motif)] = encode(motif)
    return rows, labels


def write_windows(path, rows, labels, rna=False):
    texts = [decode(row).replace("T", "U" if rna else "T") for row in rows]
    path.write_text("label\ttext\n" + "".join(f"{label}\t{text}\n" for label, text in zip(labels, texts, strict=True)))
    return path


def scores(model, rows):
    return Predictor(model, both_strands=False, device="cpu", precision="fp32").score_centres(rows)[:, 0]
