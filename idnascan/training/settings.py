"""What a user asks of `train`, and the settings that the loop runs by. Needs no torch."""

from dataclasses import dataclass, field
from typing import Any, Literal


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
