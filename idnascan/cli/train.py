import logging
from ast import literal_eval
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from idnascan.cli.options import (
    INPUT_FILE,
    Whole,
    device_option,
    negatives_option,
    resume_option,
    seed_option,
    sites_option,
    threads_option,
)

count_option = partial(click.option, type=Whole(min=1))
CHOICES = ("kmers", "window", "width", "layers", "repeats", "members", "epochs", "batch_size", "learning_rate", "seed")


def _kmers(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    try:
        return None if text is None else tuple(map(int, text.split(",")))
    except ValueError:
        raise click.BadParameter("write one or two whole numbers, such as 3,6.") from None


def _assignments(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    pairs = [text.partition("=")[::2] for text in texts]
    words = {"true": True, "false": False}
    try:
        return {
            name.replace("-", "_"): words.get(value.lower(), value) if value.isalpha() else literal_eval(value)
            for name, value in pairs
        }
    except (ValueError, SyntaxError, TypeError):
        raise click.BadParameter("write NAME=VALUE, such as dropout=0.2 or context_dilations=[1,4,16].") from None


@click.command()
@click.argument("data", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "-o", "--output", metavar="FOLDER", required=True, type=click.Path(path_type=Path), help="The model to write."
)
@negatives_option
@click.option(
    "--arch",
    type=click.Choice(["fusion", "itlm", "cnn"], False),
    help="The kind of network.  [default: fusion; cnn for labelled windows]",
)
@click.option("--preset", type=click.Choice(["abf", "itlm"], False), help="A paper's own settings; abf is for DNABERT.")
@click.option("--kmers", metavar="K[,K]", callback=_kmers, help="The fusion's towers, 3 to 6.  [default: 3,6]")
@count_option("--window", help="Bases that the towers read.  [default: 71, or the data's own]")
@count_option("--width", help="Size of the hidden vectors.  [default: 32 to 128, by the network]")
@count_option("--layers", help="Encoder layers, or the cnn's blocks.  [default: 1 to 6, by the network]")
@count_option("--repeats", help="Copies of the window that ITLM reads.  [default: 3]")
@count_option("--members", help="Networks to train and average.  [default: 1]")
@click.option(
    "--context/--no-context",
    default=None,
    help="Read 4.5 kb a side.  [default: on for a genome dataset, unless the starting weights lack it]",
)
@click.option(
    "--inputs",
    type=click.Choice(["sequence", "signal", "both"], False),
    help="Read bases, ChIP-seq or both.  [default: all the data has]",
)
@click.option("--fgm/--no-fgm", default=None, help="Adversarial training.  [default: on with --dnabert]")
@click.option("--init", metavar="MODEL", help="Fine-tune this model.")
@click.option("--dnabert", metavar="NAME|FOLDER", multiple=True, help="Start a tower from DNABERT; once or twice.")
@click.option("--import-abf", type=INPUT_FILE, help="Convert this iDNA-ABF checkpoint, trained on DATA; no training.")
@click.option(
    "--abf-attention",
    type=click.Choice(["learned", "uniform"], False),
    help="The checkpoint's: uniform if trained under transformers 4.25 or later.  [default: judged on DATA]",
)
@click.option("--teacher", metavar="MODEL", help="Learn this model's scores on DATA, a genome or a dataset.")
@click.option("--pretrain", is_flag=True, help="Learn masked k-mers on DATA, a FASTA, for a later --init.")
@sites_option("to draw from a FASTA: the teacher's, or C", "site_rule")
@count_option(
    "--max-sites", help="Sites to draw from a FASTA, or to reach by varying a set's windows.  [default: 1000000; none]"
)
@click.option("--folds", type=Whole(min=0), default=0, help="Cross-validate first, in N folds.")
@click.option("--final-fit", is_flag=True, help="Train on the validation part too, with no early stopping.")
@count_option("--epochs", help="Most passes over the data.  [default: 3 to 30, by its size]")
@count_option("--batch-size", help="Sites in one step.  [default: 16 to 1024, by the data's size]")
@click.option(
    "--learning-rate",
    metavar="RATE",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="The peak rate.  [default: by the network]",
)
@seed_option(default=None, help="For every random choice.  [default: 0]")
@click.option(
    "--set",
    "choices",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_assignments,
    help="Any other setting, such as dropout=0.2; docs/training.md lists them.",
)
@click.option("--keep-epochs", is_flag=True, help="Keep each epoch's model in FOLDER/epochs.")
@resume_option
@device_option
@threads_option
def train(data: tuple[Path, ...], output: Path, negatives: Path | None, import_abf: Path | None, **given: Any) -> None:
    """Train a model on datasets or labelled windows.

    DATA is a folder from `idnascan dataset`, a TSV or CSV of labels and sequences, a benchmark folder, or a FASTA of
    positives. Several train one network, with a task for each.
    """
    from idnascan.model.catalog import describe_metrics
    from idnascan.training.settings import TrainingOptions
    from idnascan.training.train import train_model

    abf_attention = given.pop("abf_attention")
    if abf_attention and not import_abf:
        raise click.UsageError("--abf-attention goes with --import-abf.")
    if import_abf:
        from idnascan.training.abf_import import import_abf_model

        context = click.get_current_context()
        for param in context.command.params:
            if param.name in given and context.get_parameter_source(param.name) is ParameterSource.COMMANDLINE:
                raise click.UsageError(
                    f"--import-abf does no training, so it takes no {param.opts[0]}. Import first, then use --init."
                )
        card = import_abf_model(import_abf, data, output, negatives, abf_attention)
    else:
        from idnascan.plots.evaluation import plot_learning_curves
        from idnascan.plots.style import save_figure
        from idnascan.training.train import CURVES_FILE

        given["choices"] |= {name: value for name in CHOICES if (value := given.pop(name)) is not None}
        card, history = train_model(data, output, TrainingOptions(**given), negatives)
        save_figure(plot_learning_curves(history, card.recipe["chosen_epoch"]), output / CURVES_FILE, 150)
    for task in card.tasks:
        by_track = {f"{track.name}, {part}": own for track in task.tracks for part, own in track.metrics.items()}
        if metrics := by_track or task.metrics:
            click.echo("\n".join([task.name, *describe_metrics(metrics)]))
    logging.getLogger(__name__).info(f"Wrote {output}.")
