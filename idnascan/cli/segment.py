"""`idnascan segment`: hypomethylated regions, or the regions where two inputs differ."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from idnascan.cli.options import (
    TABLE_FILE,
    Whole,
    bed_option,
    genome_option,
    reading_options,
    region_option,
    table_option,
    threads_option,
)

if TYPE_CHECKING:
    from idnascan.regions.inputs import Reading

_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)


@click.command()
@click.argument("sources", metavar="INPUT [INPUT]", nargs=-1, required=True, type=TABLE_FILE)
@genome_option
@region_option
@bed_option
@table_option
@click.option("--max-level", type=_SHARE, metavar="X", default=0.5, help="One input: a low region lies under this.")
@click.option("--min-difference", type=_SHARE, metavar="X", default=0.25, help="Two inputs: the least difference.")
@click.option("--min-sites", type=Whole(min=1), default=4, help="Fewest sites with a level in a region.")
@reading_options
@threads_option
def segment(
    sources: tuple[Path, ...],
    genome: Path,
    regions: tuple[str, ...],
    bed: Path | None,
    output: Path | None,
    max_level: float,
    min_difference: float,
    min_sites: int,
    reading: "Reading",
) -> None:
    """Find hypomethylated regions, or where two inputs differ.

    An INPUT is a track from `predict` or `impute`, or calls in any format that `convert` reads. For one, the BED
    holds unmethylated regions (UMR), low-methylated regions (LMR) and partially methylated domains (PMD). For two, it
    holds the regions where the first is `over` or `under` the second, strongest first.
    """
    from idnascan.io.columns import write_table
    from idnascan.io.genome import Genome
    from idnascan.io.output import check_outputs, together
    from idnascan.io.regions import select_regions
    from idnascan.regions.inputs import Inputs
    from idnascan.regions.segments import segment_inputs

    check_outputs([output], [*sources, genome, bed, reading.options.aliases])
    with Genome(genome, reading.options.aliases) as reference:
        wanted = select_regions(reference, regions, bed)
        table = segment_inputs(Inputs(sources, reference, reading), wanted, max_level, min_difference, min_sites)
    with together() as group:
        write_table(table, output, group, is_bed=True)
