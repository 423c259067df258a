"""What a user asks of `train`, and the settings that the loop runs by. Needs no torch."""

import math
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Any, Literal, get_args

from idnascan.errors import IdnascanError
from idnascan.model.nets.architecture import Architecture


@dataclass(frozen=True)
class Settings:
    epochs: int
    batch_size: int
    """Sites in one step."""
    learning_rate: float
    seed: int = 0
    epoch_sites: int = 2_000_000
    """A larger set is sampled afresh each epoch, so that validation and checkpoints stay frequent."""
    weight_decay: float = 0.05
    schedule: Literal["cosine", "constant"] = "cosine"
    patience: int = 10
    """Epochs without a better validation loss before training stops."""
    averaging: float = 0.1
    """The saved weights are a moving average over about this share of the steps; 0 saves the last step's."""
    fgm_epsilon: float = 0.0
    """Size of the adversarial step on the token embeddings; 0 for none."""
    flood: float = 0.0
    """A loss below this is pushed back up to it."""
    extra_weight: float = 2.0
    """Weight of the dataset's extra targets, together, beside its levels."""
    output_weights: dict[str, float] = field(default_factory=dict)
    """The weight of each output whose name matches a shell pattern, in place of its even share. Later ones win."""
    contrast: float = 0.0
    """Weight of a second loss, on how the tracks differ from one another at a site."""
    steadiness: float = 0.0
    """Weight of a loss on how scores change when the context's bins move. It takes a second pass."""
    focus: bool = False
    """With a context: draw more often the sites that have most to teach. Their weights shrink to match."""
    muon: float = 0.0
    """Muon trains a context's or a cnn's matrices at this multiple of the learning rate; with 0, AdamW does."""
    anchoring: float = 0.0
    """In fine-tuning: the weight of the starting model's score at a site far from any label, beside a label's."""
    mutation_rate: float = 0.0
    """Share of bases redrawn at random in each training sequence."""
    truncation_rate: float = 0.1
    """With a context: the chance that each end of a segment turns to N, as at a gap or a contig's end."""
    segment_bases: int = 16384
    segment_sites: int = 64
    """With a context: this many sites, from `segment_bases` of sequence, share one pass of the convolutions."""


@dataclass(frozen=True)
class TrainingOptions:
    """Everything left as None is chosen from the data."""

    arch: Literal["fusion", "itlm", "cnn"] | None = None
    preset: Literal["abf", "itlm"] | None = None
    context: bool | None = None
    inputs: Literal["sequence", "signal", "both"] | None = None
    fgm: bool | None = None
    choices: dict[str, Any] = field(default_factory=dict)
    """Values for any fields of `Architecture` and `Settings`."""
    init: str | None = None
    """A model to fine-tune."""
    dnabert: tuple[str, ...] = ()
    teacher: str | None = None
    pretrain: bool = False
    site_rule: str | None = None
    max_sites: int | None = None
    """With `teacher` or `pretrain`: which sites to draw from a genome, and how many at most."""
    folds: int = 0
    final_fit: bool = False
    """Train on the validation part too, for all the epochs."""
    keep_epochs: bool = False
    resume: bool = False
    device: str = "auto"

    @property
    def seed(self) -> int:
        return self.choices.get("seed", 0)


_TYPES = {item.name: item.type for item in (*fields(Architecture), *fields(Settings))}
_FROM_DATA = {"kind", "tasks", "extra_outputs", "signal_features"}
_RANGES = {"seed": (0, 2**32 - 1), "segment_bases": (2, 2**20), "batch_size": (1, 2**16), "layers": (1, 100)}


def check_options(options: TrainingOptions) -> None:
    """Raise for the first fault that shows without the data."""
    known = _TYPES.keys() - _FROM_DATA
    for name, value in options.choices.items():
        if name not in known:
            near = get_close_matches(name, known, n=1)
            hint = f"Did you mean {near[0]}?" if near else f"The settings are: {', '.join(sorted(known))}."
            raise IdnascanError(f"There is no setting {name}. {hint}")
        _check_value(name, value)
    if options.preset and options.arch not in (None, "fusion" if options.preset == "abf" else "itlm"):
        raise IdnascanError(f"--preset {options.preset} does not go with --arch {options.arch}.")
    if options.preset == "abf" and not (options.dnabert or options.init or "learning_rate" in options.choices):
        raise IdnascanError(
            "--preset abf fine-tunes pretrained weights, at a rate too low to train from scratch. Add --dnabert, "
            "or train the compact form with --arch fusion --fgm."
        )
    if options.init and options.dnabert:
        raise IdnascanError("--init and --dnabert both give the starting weights. Choose one.")
    if options.pretrain and (options.teacher or options.folds):
        raise IdnascanError("--pretrain uses no labels, so it takes neither --teacher nor --folds.")


def _check_value(name: str, value: Any) -> None:
    wanted = _TYPES[name]
    if name == "schedule":
        is_valid, rule = value in get_args(wanted), "cosine or constant"
    elif wanted is bool:
        is_valid, rule = isinstance(value, bool), "true or false"
    elif name == "output_weights":
        weights = value.items() if isinstance(value, dict) else [(None, None)]
        is_valid = all(isinstance(key, str) and isinstance(w, int | float) and 0 <= w < math.inf for key, w in weights)
        rule = """names with weights of 0 or more, such as {"liver":2,"donor*":0.5}"""
    elif wanted is float:
        is_share = name.endswith(("dropout", "_rate", "averaging"))
        is_valid = isinstance(value, int | float) and 0 <= value < (1 if is_share else math.inf)
        rule = "a number from 0 to under 1" if is_share else "a number, 0 or more"
    elif wanted is int:
        least, most = _RANGES.get(name, (1, 10**9))
        is_valid, rule = isinstance(value, int) and least <= value <= most, f"a whole number from {least} to {most:,}"
    else:
        is_valid = isinstance(value, list | tuple) and all(isinstance(n, int) and n > 0 for n in value) and bool(value)
        rule = "a list of positive whole numbers, such as [3,6]"
    if not is_valid:
        raise IdnascanError(f"The setting {name} must be {rule}, not {value!r}.")
