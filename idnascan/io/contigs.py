"""Matching the contig names of other files to the genome's."""

import logging
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property

from idnascan.errors import IdnascanError

_log = logging.getLogger(__name__)


class ContigNames:
    """A genome's contig names. `chr1`, `Chr1` and `1` match each other, as do `chrM` and `MT`."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)
        self._told = False

    def match(self, name: str) -> str | None:
        """The genome's name for `name`; None if it has none, or several that fit equally."""
        if name in self._names:
            return name
        found = self._by_stem.get(_stem(name))
        if found is not None and not self._told:
            self._told = True
            _log.info("Contig names differ from the genome's: reading %s as %s, and others likewise.", name, found)
        return found

    def require(self, name: str) -> str:
        """The same, but an unknown name is an error that suggests the nearest ones."""
        found = self.match(name)
        if found is None:
            raise IdnascanError(f"The genome has no contig {name!r}. {self.suggest(name)}")
        return found

    def suggest(self, name: str) -> str:
        """A sentence that offers the names nearest to `name`, or else the first few."""
        names = list(self._names)
        if near := get_close_matches(name, names, n=3):
            return f"Did you mean {' or '.join(near)}?"
        more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
        return f"It has {', '.join(names[:5])}{more}."

    @cached_property
    def _by_stem(self) -> dict[str, str | None]:
        stems: dict[str, str | None] = {}
        for name in self._names:
            stem = _stem(name)
            stems[stem] = None if stem in stems else name
        return stems


def _stem(name: str) -> str:
    stem = name.lower().removeprefix("chr")
    return "m" if stem == "mt" else stem
