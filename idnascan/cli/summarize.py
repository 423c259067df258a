"""`idnascan summarize`: the mean level in each region, and the mean profile."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from idnascan.cli.options import (
    OUTPUT_FILE,
    TABLE_FILE,
    Whole,
    bed_option,
    genome_option,
    reading_options,
    table_option,
    threads_option,
)

if TYPE_CHECKING:
    from idnascan.regions.inputs import Reading


@click.command()
@click.argument("sources", metavar="INPUT...", nargs=-1, required=True, type=TABLE_FILE)
@genome_option
@bed_option
@click.option("--genes", type=TABLE_FILE, help="GTF or GFF3: a row for each gene.")
@click.option("--part", type=click.Choice(["promoter", "body"]), default="promoter", help="The part of each gene.")
@click.option("--upstream", type=Whole(min=1), default=1000, help="Bases in a promoter.")
@table_option
@click.option("--plot", type=OUTPUT_FILE, help=".png, .svg or .pdf: the mean profile, from 5' to 3'.")
@click.option(
    "--around",
    type=click.Choice(["start", "centre", "center", "body"]),
    metavar="[start|centre|body]",
    help="What the profile lies around.  [default: a region's centre, a promoter's TSS, a gene's body]",
)
@click.option("--flank", type=Whole(min=20), default=2000, help="Bases that the profile shows on each side.")
@reading_options
@threads_option
def summarize(
    sources: tuple[Path, ...],
    genome: Path,
    bed: Path | None,
    genes: Path | None,
    part: str,
    upstream: int,
    output: Path | None,
    plot: Path | None,
    around: str | None,
    flank: int,
    reading: "Reading",
) -> None:
    """Give the mean level in each region, promoter or gene body.

    An INPUT is a track from `predict` or `impute`, or calls in any format that `convert` reads. Give --regions or
    --genes. The TSV has each input's level and count of sites, and for two inputs the first minus the second.
    """
    from idnascan.io.columns import write_table
    from idnascan.io.genome import Genome
    from idnascan.io.output import check_outputs, together
    from idnascan.regions.inputs import Inputs
    from idnascan.regions.summary import read_targets, summarize_regions

    check_outputs([output, plot], [*sources, genome, bed, genes, reading.options.aliases])
    if plot:
        from idnascan.plots.comparison import plot_profile
        from idnascan.plots.style import check_figure_path, save_figure

        check_figure_path(plot)
    with Genome(genome, reading.options.aliases) as reference:
        targets = read_targets(reference, bed, genes, part, upstream)
        anchor = (around or targets.around) if plot else None
        table, profile = summarize_regions(Inputs(sources, reference, reading), targets, anchor, flank)
    with together() as group:
        if plot and profile:
            save_figure(plot_profile(profile), plot, group=group)
        write_table(table, output, group)
