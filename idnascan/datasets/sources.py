"""Finding the labelled sets in the files and folders that a user names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from idnascan.datasets.examples import TEST, TRAIN, VALIDATION
from idnascan.datasets.store import DATASET_FILE
from idnascan.errors import IdnascanError

_PARTS = {
    **dict.fromkeys(("train", "training", "all"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
_EXTENSION = r"\.(?:tsv|csv|txt|fa|fasta|fna)(?:\.gz)?"
_PART_FILE = re.compile(
    rf"(?:(?P<set>[^.].*)[_.-])?(?P<part>{'|'.join(_PARTS)})(?:[_.-](?P<class>pos|neg)(?:itive|ative)?s?)?{_EXTENSION}",
    re.IGNORECASE,
)
_DEEPEST_FOLDER = 2


class WindowFile(NamedTuple):
    """A file of windows, its split, and the label of all its rows if it has no column for them."""

    path: Path
    part: int = TRAIN
    label: float | None = None


@dataclass(frozen=True)
class Source:
    """One labelled set: a folder from `idnascan dataset` if it has no `files`, else windows."""

    name: str
    path: Path
    files: list[WindowFile] = field(default_factory=list)

    @property
    def is_split(self) -> bool:
        """Whether it says which of its rows are for testing, as a folder does and a lone file does not."""
        return self.path.is_dir()


def find_sources(paths: Sequence[Path], negatives: Path | None = None) -> list[Source]:
    """The sets in `paths`, in order, each with a name of its own. With `negatives`, the one path is the positives."""
    if negatives is not None:
        if len(paths) != 1 or paths[0].is_dir():
            raise IdnascanError("--negatives goes with exactly one file of positives.")
        files = [WindowFile(paths[0], label=1.0), WindowFile(negatives, label=0.0)]
        return [Source(_file_set_name(paths[0]), paths[0], files)]
    sources = []
    for path in paths:
        found = _search(path) if path.is_dir() else [Source(_file_set_name(path), path, [WindowFile(path)])]
        if not found:
            raise IdnascanError(
                f"{path} holds no labelled set. Give a folder from `idnascan dataset`, a folder with train.tsv and "
                "test.tsv, or a file of labelled windows."
            )
        sources += found
    return _with_distinct_names(sources)


def input_files(paths: Sequence[Path], negatives: Path | None = None) -> list[Path]:
    """Every file that reading these sets opens, so that no output may replace one."""
    return [
        path
        for source in find_sources(paths, negatives)
        for path in [file.path for file in source.files] or source.path.iterdir()
    ]


def _tidy(name: str) -> str:
    """A name that can follow `--model FOLDER:` unquoted."""
    return re.sub(r"[^\w.+-]+", "_", name) or "windows"


def _stem(path: Path) -> str:
    return _tidy(re.sub(f"{_EXTENSION}$", "", path.name, flags=re.IGNORECASE))


def _file_set_name(path: Path) -> str:
    """The file's stem, or its folder's name if the stem only says `train` or `test`."""
    match = _PART_FILE.fullmatch(path.name)
    return _tidy(path.absolute().parent.name) if match and not match["set"] else _stem(path)


def _search(folder: Path, depth: int = 0) -> list[Source]:
    name = _tidy(folder.resolve().name)
    if (folder / DATASET_FILE).is_file():
        return [Source(name, folder)]
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    sets: dict[str, list[WindowFile]] = {}
    for entry in entries:
        if match := _PART_FILE.fullmatch(entry.name):
            label = None if match["class"] is None else float(match["class"].lower() == "pos")
            file = WindowFile(entry, _PARTS[match["part"].lower()], label)
            files = sets.setdefault(_tidy(match["set"] or name), [])
            for other in files:
                if other.part == file.part and {other.label, label} != {0.0, 1.0}:
                    raise IdnascanError(f"{other.path} and {entry.name} are the same part of one set. Move one away.")
            files.append(file)
    if sets or depth == _DEEPEST_FOLDER:
        return [Source(key, folder, sorted(files, key=lambda file: file.part)) for key, files in sets.items()]
    return [source for entry in entries if entry.is_dir() for source in _search(entry, depth + 1)]


def _with_distinct_names(sources: list[Source]) -> list[Source]:
    counts = Counter(source.name for source in sources)
    renamed = [
        replace(source, name=_tidy(f"{source.path.resolve().parent.name}_{_stem(source.path)}"))
        if counts[source.name] > 1
        else source
        for source in sources
    ]
    for name, count in Counter(source.name for source in renamed).items():
        if count > 1:
            path = next(source.path for source in renamed if source.name == name)
            raise IdnascanError(f"{path} is given twice, or shares its name with another set. Drop or rename one.")
    return renamed
