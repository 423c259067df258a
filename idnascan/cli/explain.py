"""`idnascan explain`."""

from typing import Any

import click

from idnascan.cli.explain_options import Run, analysis
from idnascan.cli.options import INPUT_FILE, Whole

alpha_option = click.option(
    "--alpha", type=click.FloatRange(0, 1, min_open=True), default=0.05, help="The largest corrected p-value to show."
)


@click.group()
def explain() -> None:
    """Show why a model gives its scores.

    Each part takes DATA (sequences as for `score`, or a labelled file or folder as for `evaluate`), or --genome with
    --region, and writes tables and a figure into the folder given with -o.
    """


@explain.command()
@analysis("attention.tsv", "attention_maps.tsv", max_sites=1000, precision="fp32", needs_extra=False)
@click.option("--before", metavar="NAME|FOLDER", help="A second model to draw beside it, such as MODEL/epochs/000.")
@click.option("--layer", type=Whole(min=1), help="Counted from 1.  [default: the last]")
def attention(run: Run, before: str | None, layer: int | None) -> None:
    """Attention maps at each scale, and each base's importance.

    DATA holds sequences centred on their sites; or give --genome and --region. Maps are means over the sites.
    """
    from idnascan.explain.analyses import explain_attention
    from idnascan.plots.attention import plot_attention

    run.save(plot_attention(*explain_attention(run.selection, run.model, run.folder, before, layer)))


@explain.command()
@analysis("mutagenesis.tsv", max_sites=None, max_sites_note="  [default: 100; 4 across a context]", precision="fp32")
@click.option("--span", type=Whole(min=1), help="Bases on each side of a site.  [default: all that the model reads]")
def mutagenesis(run: Run, span: int | None) -> None:
    """The effect of every substitution on a site's score.

    DATA holds sequences centred on their sites; or give --genome and --region.
    """
    from idnascan.explain.analyses import explain_mutagenesis
    from idnascan.plots.mutagenesis import plot_mutagenesis

    run.save(plot_mutagenesis(*explain_mutagenesis(run.selection, run.model, run.folder, span)))


@explain.command()
@analysis("motifs.tsv", "motifs.meme", "motif_matches.tsv", max_sites=20_000)
@click.option("--database", type=INPUT_FILE, metavar="MEME", help="Known motifs to match, such as JASPAR or STREME's.")
@click.option(
    "--importance",
    type=click.Choice(("auto", "attention", "mutagenesis"), case_sensitive=False),
    default="auto",
    help="auto is attention, if the model has it.",
)
@click.option("--confident-sites", type=Whole(min=10), default=300, help="Sites of each class that propose words.")
@click.option("--max-motifs", type=Whole(1, 20), default=5, help="Most motifs for each class.")
@alpha_option
def motifs(run: Run, **settings: Any) -> None:
    """Motifs that the model relies on and that tell the classes apart.

    DATA is a labelled file or folder. Without labels, as with --genome, the model's scores make the classes.
    """
    from idnascan.explain.analyses import explain_motifs
    from idnascan.plots.motifs import plot_motifs

    run.save(plot_motifs(*explain_motifs(run.selection, run.model, run.folder, **settings), settings["alpha"]))


@explain.command()
@analysis("embedding.tsv", max_sites=3000)
@click.option("--epochs", is_flag=True, help="Draw the epochs that `train --keep-epochs` kept.")
@click.option("--max-epochs", type=Whole(2, 40), default=8, help="Of more epochs, draw evenly spaced ones.")
def embedding(run: Run, epochs: bool, max_epochs: int) -> None:
    """A UMAP of the fused features, coloured by label.

    DATA is a labelled file or folder. Without labels, as with --genome, the colour is the model's score.
    """
    from idnascan.explain.analyses import explain_embedding
    from idnascan.plots.embedding import plot_embeddings

    run.save(plot_embeddings(*explain_embedding(run.selection, run.model, run.folder, max_epochs if epochs else None)))


@explain.command()
@analysis("logo.tsv", max_sites=200_000)
@alpha_option
def logo(run: Run, alpha: float) -> None:
    """Methylated against unmethylated sites, position by position.

    DATA is a labelled file or folder, and needs no model. Without labels, the model's scores make the classes.
    """
    from idnascan.explain.analyses import explain_logo
    from idnascan.plots.logos import plot_contrast

    run.save(plot_contrast(*explain_logo(run.selection, run.model, run.folder, alpha)))
