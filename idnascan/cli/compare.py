"""`idnascan compare`: a predicted track against WGBS and ChIP-seq."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from idnascan.cli.options import (
    OUTPUT_FILE,
    TABLE_FILE,
    Whole,
    bed_option,
    call_options,
    chip_option,
    coverage_option,
    genome_option,
    json_option,
    one_track_option,
    region_option,
    sites_option,
    threads_option,
)

if TYPE_CHECKING:
    from idnascan.io.calls import CallOptions


@click.command()
@click.argument("prediction", metavar="TRACK", type=TABLE_FILE)
@genome_option
@one_track_option
@click.option("--wgbs", type=TABLE_FILE, help="Measured calls, in any format that `convert` reads.")
@chip_option
@region_option
@bed_option
@click.option("--genes", type=TABLE_FILE, help="GTF or GFF3: adds promoters and gene bodies, and genes to the plot.")
@click.option("--islands", type=TABLE_FILE, help="A BED file of CpG islands.  [default: found in the sequence]")
@coverage_option(default=5)
@click.option("--bin", "bin_size", type=Whole(min=1), default=100, help="Bases in a bin.")
@sites_option("as the track's rows")
@json_option
@click.option("--plot", type=OUTPUT_FILE, help=".png, .svg or .pdf: tracks for one region up to 500 kb, else curves.")
@click.option("--disagreements", type=OUTPUT_FILE, help="Write a BED of the regions where track and calls differ.")
@click.option("--top", type=Whole(min=1), default=1000, help="Most regions in that BED.")
@call_options
@threads_option
def compare(
    prediction: Path,
    genome: Path,
    track: str | None,
    wgbs: Path | None,
    chip: dict[str, Path],
    regions: tuple[str, ...],
    bed: Path | None,
    genes: Path | None,
    islands: Path | None,
    min_coverage: int,
    bin_size: int,
    sites: str | None,
    json_path: Path | None,
    plot: Path | None,
    disagreements: Path | None,
    top: int,
    call_options: "CallOptions",
) -> None:
    """Compare a predicted track with WGBS and ChIP-seq.

    TRACK is a bedGraph, bigWig or TSV from `predict`. Give --wgbs, --chip or both. A mark is a narrowPeak, broadPeak,
    BED, bedGraph, bigWig or BAM file. The table on stdout gives the agreement per site and per bin, beside a baseline
    that knows only CpG and GC density.
    """
    import json

    from idnascan.compare.comparison import compare_track
    from idnascan.compare.report import format_report
    from idnascan.core.sites import SiteRule
    from idnascan.io.columns import write_table
    from idnascan.io.output import check_outputs, text_output, together

    if disagreements and not wgbs:
        raise click.UsageError("--disagreements needs --wgbs.")
    inputs = [prediction, genome, wgbs, bed, genes, islands, call_options.aliases, *chip.values()]
    check_outputs([json_path, plot, disagreements], inputs)
    if plot:
        from idnascan.plots.style import check_figure_path, save_figure

        check_figure_path(plot)
    comparison = compare_track(
        prediction, genome, wgbs, chip, column=track, regions=regions, bed=bed, genes=genes, islands=islands,
        min_coverage=min_coverage, bin_size=bin_size, rule=SiteRule.parse(sites) if sites else None,
        options=call_options,
    )  # fmt: skip
    with together() as group:
        if json_path:
            with text_output(json_path, group) as file:
                file.write(json.dumps(comparison.report, indent=1, allow_nan=False) + "\n")
        if disagreements:
            worst = {name: column[:top] for name, column in comparison.disagreements().items()}
            write_table(worst, disagreements, group, is_bed=True)
        if plot:
            save_figure(comparison.plot(), plot, group=group)
        with text_output(None, group) as stdout:
            stdout.write(format_report(comparison.report))
