"""What to say of a file's rows that have no place on the genome."""

import logging
from collections import Counter
from pathlib import Path

from idnascan.errors import IdnascanError
from idnascan.io.genome import Genome

_log = logging.getLogger(__name__)


def no_shared_contig(path: Path, name: str, genome: Genome) -> IdnascanError:
    """The error for a file none of whose contigs, such as `name`, is in the genome."""
    return IdnascanError(
        f"{path}: the genome has no contig {name!r}, nor any other of this file. {genome.names.suggest(name)}"
    )


def report_strays(path: Path, genome: Genome, unit: str, unknown: Counter[str], known: int, beyond: int) -> None:
    """`unknown` counts by contig the rows that the genome lacks; `beyond` of the `known` ones start past its ends."""
    if unknown:
        name = next(iter(unknown))
        if not known:
            raise no_shared_contig(path, name, genome)
        _log.info(
            "%s: left out %d %ss on contigs that the genome lacks, such as %s.", path, unknown.total(), unit, name
        )
    if beyond and beyond == known:
        raise IdnascanError(f"{path}: every {unit} lies past the end of its contig. Check the assembly.")
    if beyond:
        _log.warning(
            "%s: left out %d %ss that lie past the end of their contig. Check the assembly.", path, beyond, unit
        )
