"""One score for the centre of each given sequence."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from idnascan.core.display import progress_bar
from idnascan.core.sequence import N, decode
from idnascan.errors import IdnascanError
from idnascan.io.columns import write_table
from idnascan.io.sequences import Sequences
from idnascan.model.card import Card
from idnascan.model.catalog import DEFAULT_MODEL, WINDOW_MODEL, find_model
from idnascan.model.predictor import Predictor

if TYPE_CHECKING:
    from idnascan.model.model import Model

logger = logging.getLogger(__name__)

_BATCH_BASES = 1 << 23


def choose_model(sequences: Sequences, model: str | Path | None = None) -> tuple[str | Path, Card]:
    """The model asked for; else the default if every sequence fills its context, or its window-only form."""
    if model is None:
        needed = find_model(DEFAULT_MODEL)[1].bases_read
        if sequences.lengths.min() >= needed:
            model = DEFAULT_MODEL
            logger.info(f"Using {model}, since every sequence fills its context of {needed:,} bases.")
        else:
            model = WINDOW_MODEL
            logger.info(f"Using {model}, since {DEFAULT_MODEL} needs {needed:,} bases in every sequence.")
    return model, find_model(model)[1]


def check_sequences(sequences: Sequences, card: Card, skip_invalid: bool = False) -> NDArray[np.bool_]:
    """Which sequences have a length and a centre that suit the model.

    The first that has not is an error; with `skip_invalid`, a warning.
    """
    if card.marks:
        raise IdnascanError(
            f"The model {card.task.name} reads ChIP-seq signal, which bare sequences lack. "
            "Use `idnascan predict --chip`, or a model of sequence alone."
        )
    lengths = sequences.lengths
    valid = (lengths % 2 == 1) & (lengths >= card.bases_read)
    if valid.any():
        valid[valid] = card.task.rule.fits_centre(sequences.centres(card.window, valid))
    if not valid.all():
        fault = _describe_fault(sequences, int(valid.argmin()), card)
        tally = f"{np.count_nonzero(~valid):,} of {len(valid):,}"
        if not valid.any():
            raise IdnascanError(fault)
        if not skip_invalid:
            raise IdnascanError(f"{fault} Or pass --skip-invalid to leave such sequences ({tally}) unscored.")
        logger.warning(f"{fault} Left such sequences ({tally}) unscored.")
    return valid


def _describe_fault(sequences: Sequences, index: int, card: Card) -> str:
    where, codes, name = sequences.locate(index), sequences[index], card.task.name
    if len(codes) < card.bases_read:
        other = f"a window-only model such as {WINDOW_MODEL}" if card.has_context else "another from `idnascan models`"
        return (
            f"{where} has length {len(codes):,}, but the model {name} reads {card.bases_read:,} bases. "
            f"Give {card.bases_read // 2:,} on each side of the site, or choose {other}."
        )
    if len(codes) % 2 == 0:
        return (
            f"{where} has the even length {len(codes):,}, so no centre base. Give an odd length with the site in the "
            "middle, or score every site in it with `idnascan predict`."
        )
    rule, middle = card.task.rule, len(codes) // 2
    found = decode(codes[max(middle - rule.offset, 0) : middle - rule.offset + len(rule.motif)])
    return (
        f"{where} has {found} at its centre (base {middle + 1:,}), but the model {name} scores {rule} sites. "
        f"Put the site's {rule.base} in the middle, or choose another model."
    )


def score_sequences(
    sequences: Sequences,
    model: "Model | str | Path | None" = None,
    *,
    track: str | None = None,
    skip_invalid: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> NDArray[np.float32]:
    """The score of each sequence's centre base, on the strand given; NaN where its window holds an unknown base.

    `model` is a loaded model, or a name or folder to load on `device` once the sequences are found to suit it.
    A wrong length or centre is an error, or NaN with `skip_invalid`.
    """
    chosen = choose_model(sequences)[0] if model is None else model
    predictor = Predictor(
        chosen, tracks=[track] if track else (), both_strands=False, device=device, precision=precision
    )
    card = predictor.card
    valid = check_sequences(sequences, card, skip_invalid)
    predictor.announce()
    if sequences.is_rna and card.task.molecule == "DNA":
        logger.warning(f"{sequences.source} is RNA, but {card.task.name} is a model of DNA. U is read as T.")
    rows = np.flatnonzero(valid)
    known = sequences.centres(card.window, rows).max(axis=1) < N
    if not known.all():
        logger.warning(
            f"{sequences.locate(rows[known.argmin()])} has an unknown base among its middle {card.window}. "
            f"Left such sequences ({np.count_nonzero(~known):,} of {len(sequences):,}) unscored."
        )
    return _predict(sequences, rows[known], predictor)


def _predict(sequences: Sequences, rows: NDArray[np.intp], predictor: Predictor) -> NDArray[np.float32]:
    scores = np.full(len(sequences), np.nan, dtype=np.float32)
    width, lengths = predictor.card.bases_read, sequences.lengths
    step = max(_BATCH_BASES // width, 1)
    with progress_bar(len(rows), " sequences") as bar:
        for batch in np.split(rows, range(step, len(rows), step)):
            scores[batch] = predictor.score_centres(sequences.centres(width, batch), lengths[batch] // 2)[:, 0]
            bar.update(len(batch))
    return scores


def write_scores(names: list[str], scores: NDArray[np.float32], path: Path | None = None) -> None:
    """A TSV of `id` and `score`, with NA for an unscored sequence, to `path` or stdout."""
    write_table({"id": names, "score": scores}, path, decimals=6)
