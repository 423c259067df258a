"""What a model may scan, and on which strands."""

import logging
from dataclasses import replace

from idnascan.errors import IdnascanError
from idnascan.models.card import Card
from idnascan.sites import IUPAC, SiteRule

_log = logging.getLogger(__name__)


def check_may_scan(card: Card) -> None:
    """Refuse a model whose card says that its scores mean nothing along a genome."""
    if card.task.scan_refusal:
        raise IdnascanError(
            f"Model {card.task.name} must not scan a genome: {card.task.scan_refusal.rstrip('.')}. "
            "`idnascan score` still takes it."
        )


def reads_both_strands(card: Card, wanted: bool) -> bool:
    """A transcript has no other strand."""
    return wanted and card.task.molecule == "DNA"


def with_site_rule(card: Card, rule: SiteRule) -> Card:
    """The card, set to scan other sites of the same base."""
    trained, name = card.task.rule, card.task.name
    if rule.motif[rule.offset] != trained.motif[trained.offset]:
        raise IdnascanError(
            f"--sites {rule} picks {rule.motif[rule.offset]} bases, but model {name} scores "
            f"{trained.motif[trained.offset]} ({trained}). Choose another rule, or a model from `idnascan models`."
        )
    if not _lies_within(rule, trained):
        _log.warning(
            "Warning: model %s was trained on %s sites only, so its scores at other %s sites are untested.",
            name, trained, rule,
        )  # fmt: skip
    tasks = list(card.tasks)
    tasks[card.task_index] = replace(card.task, site_rule=str(rule))
    return replace(card, tasks=tasks)


def _lies_within(rule: SiteRule, wider: SiteRule) -> bool:
    letters = dict(enumerate(rule.motif, start=-rule.offset))
    return all(
        set(IUPAC[letters.get(distance, "N")]) <= set(IUPAC[letter])
        for distance, letter in enumerate(wider.motif, start=-wider.offset)
    )
