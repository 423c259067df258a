"""Options that several commands share. Nothing here imports a numeric library."""

from pathlib import Path

import click

from idnascan.cpus import limit_threads

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
PRECISIONS = ("auto", "fp32", "fp16", "bf16", "fp8", "int8")


class Whole(click.IntRange):
    """A whole number in a range, shown as N in the help."""

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return "N"


def named_files(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for value in values:
        name, _, path = value.partition("=")
        if not name or not path:
            raise click.BadParameter(f"{value!r} is not NAME=FILE, such as H3K4me3=peaks.narrowPeak.")
        if name in files:
            raise click.BadParameter(f"{name} is given twice.")
        files[name] = Path(INPUT_FILE.convert(path, param, ctx))  # type: ignore[arg-type]
    return files


genome_option = click.option("--genome", type=INPUT_FILE, required=True, help="FASTA: plain, bgzip or gzip.")
region_option = click.option(
    "--region",
    "regions",
    metavar="CONTIG[:START-END]",
    multiple=True,
    help="1-based and inclusive; may be repeated.  [default: the whole genome]",
)
bed_option = click.option("--regions", "bed", type=INPUT_FILE, metavar="BED", help="Regions from a BED file.")
negatives_option = click.option(
    "--negatives", type=INPUT_FILE, help="Unmethylated sequences; DATA is then the methylated ones."
)
model_option = click.option("--model", metavar="NAME|FOLDER", help="A name from `idnascan models`, or a model folder.")
chip_option = click.option(
    "--chip", metavar="NAME=FILE", multiple=True, callback=named_files, help="A ChIP-seq mark; may be repeated."
)
device_option = click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
precision_option = click.option(
    "--precision",
    type=click.Choice(PRECISIONS, case_sensitive=False),
    default="auto",
    help="auto is fp16 on a GPU; on a CPU, bf16 where it is native and the model allows, else fp32.",
)
threads_option = click.option(
    "--threads",
    type=Whole(min=1),
    is_eager=True,
    expose_value=False,
    callback=lambda ctx, param, threads: limit_threads(threads),
    help="CPU threads.  [default: the job's allocation]",
)
