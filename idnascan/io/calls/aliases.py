"""Contig names that only a list can match, such as NC_000001.11 for chr1."""

import re
from pathlib import Path

from idnascan.errors import IdnascanError
from idnascan.io.contigs import ContigNames
from idnascan.io.genome import Genome
from idnascan.io.text import open_text


class AliasedNames(ContigNames):
    """The genome's names, and those from a file whose lines each list the names of one contig, in any order."""

    def __init__(self, genome: Genome, path: Path) -> None:
        super().__init__(genome.lengths)
        self._aliases: dict[str, str] = {}
        with open_text(path) as lines:
            for number, line in enumerate(lines, 1):
                names = [] if line.startswith("#") else re.findall(r'[^\s,;"]+', line)
                contigs = {name for name in names if name in genome.lengths}
                if len(contigs) > 1:
                    raise IdnascanError(
                        f"{path}, line {number}: {' and '.join(sorted(contigs))} are different contigs of the genome. "
                        "Give each its own line."
                    )
                for contig in contigs:
                    self._aliases.update(dict.fromkeys(names, contig))
        if not self._aliases:
            raise IdnascanError(f"{path} names no contig of the genome. On each line, give every name of one contig.")

    def match(self, name: str) -> str | None:
        return self._aliases.get(name) or super().match(name)
