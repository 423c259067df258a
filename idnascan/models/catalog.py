"""Finding a model by its bundled name or its folder. Needs no torch."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from idnascan.errors import IdnascanError
from idnascan.models.card import CARD_FILE, Card, read_card

BUNDLED = Path(__file__).parent / "bundled"
DEFAULT_MODEL = "human-cpg"
WINDOW_MODEL = "human-cpg-71"


def bundled_models() -> dict[str, Card]:
    """Every bundled model by name, the human ones first."""
    return {name: card for name, (_, card) in _bundled().items()}


def find_model(name_or_folder: str | Path | None) -> tuple[Path, Card]:
    """The folder and card of a bundled name, a folder, or `FOLDER:TASK` for one task of a shared network."""
    text = str(name_or_folder or DEFAULT_MODEL)
    # A data folder may bear a bundled model's name, so only a card makes a folder win.
    if name_or_folder and (Path(text) / CARD_FILE).exists():
        card = read_card(Path(text))
        if len(card.tasks) > 1:
            names = ", ".join(task.name for task in card.tasks)
            raise IdnascanError(f"{text} holds several tasks ({names}). Choose one with {text}:TASK.")
        return Path(text), card
    bundled = _bundled()
    for name, found in bundled.items():
        if name.lower() == text.lower():
            return found
    folder, _, task = text.rpartition(":")
    if folder and Path(folder).is_dir():
        return Path(folder), choose_task(read_card(Path(folder)), task)
    if Path(text).exists():
        raise IdnascanError(f"{text} is not a model folder: it has no {CARD_FILE}.")
    near = get_close_matches(text, bundled, n=3)
    hint = f"Did you mean {' or '.join(near)}?" if near else "`idnascan models` lists the bundled ones."
    raise IdnascanError(f"There is no model or folder named {text}. {hint}")


def find_cards(name_or_folder: str) -> list[Card]:
    """As `find_model`, but a shared network's folder gives a card for each of its tasks."""
    if (Path(name_or_folder) / CARD_FILE).exists():
        card = read_card(Path(name_or_folder))
        return [replace(card, task_index=index) for index in range(len(card.tasks))]
    return [find_model(name_or_folder)[1]]


def choose_task(card: Card, name: str) -> Card:
    names = [task.name for task in card.tasks]
    if name not in names:
        raise IdnascanError(f"The model has no task {name}. Its tasks are: {', '.join(names)}.")
    return replace(card, task_index=names.index(name))


def _bundled() -> dict[str, tuple[Path, Card]]:
    found: dict[str, tuple[Path, Card]] = {}
    folders = (path.parent for path in BUNDLED.glob(f"*/{CARD_FILE}"))
    for folder in sorted(folders, key=lambda folder: (not folder.name.startswith(DEFAULT_MODEL), folder.name)):
        card = read_card(folder)
        found |= {task.name: (folder, replace(card, task_index=index)) for index, task in enumerate(card.tasks)}
    return found
