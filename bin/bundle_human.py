"""Make a trained human model fit to ship: calibrate it and choose its tracks on validation data, then test it once."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from human_figures import LOYFER_TYPES, HeldOut, departure_correlation, level_figures, model_figures, rounded
from scipy.optimize import minimize
from scipy.special import logit

from idnascan.compare.composition import ISLAND_CLASSES, Composition, describe_sites
from idnascan.core.metrics import auroc, calibration
from idnascan.datasets.labels import UNCOUNTED_READS, weigh
from idnascan.io.genome import Genome
from idnascan.model.card import Card, Output, read_card, write_card
from idnascan.model.catalog import DEFAULT_MODEL, WINDOW_MODEL
from idnascan.model.model import Model
from idnascan.model.nets.network import Network
from idnascan.model.predictor import Predictor
from idnascan.model.weights import load_network, new_card, save_network
from idnascan.training.plan import CREDIT

DESCRIPTIONS = {
    DEFAULT_MODEL: "The methylation level of human CpGs, from the 71-base window and 4.5 kb of context on each side.",
    WINDOW_MODEL: "The methylation level of human CpGs from the 71-base window alone, the form of the iDNA-ABF paper.",
}
DATA = [
    "453 Mb of GRCh38 (Genome Reference Consortium, LRG). Tested on chr7, chr1:1-1,500,000, chr20:9.6-10.9 Mb, "
    "chr22:30-34 Mb and every other 2 Mb of chr21; calibrated on 21 Mb more.",
    "Hypomethylated regions called from WGBS of CD4 T cells, epidermis and fibroblasts (GEO GSE79798, GSE31263, "
    "GSE52972, GSE253985; calls from github.com/moqri/PRC2-AgeIndex).",
    "WGBS calls on the first 5 Mb of chr1: ENCODE ENCSR156JXJ, ENCSR750CPN and ENCFF059FZP.",
    "Levels of 87 cell types round their markers: Loyfer et al. 2023 (GSE186458), Zhou et al. 2025, BLUEPRINT and Tian "
    "et al. 2023, decoded from the heat maps of github.com/zhou-lab/SignatureAtlas.",
    "IMR90 WGBS on chr22: Lister et al. 2009, through MethylSeekR.",
    "As side targets only: nascent strands of stem cells (Charlton et al. 2018, through github.com/Read-Lab-UCI/"
    "DNA-methylation-maintenance-kinetics), Ziller et al. 2013 (through COS424/methylation_imputation), and 450k "
    "arrays of blood (SeSAMe, through biolearn) and of tumours (TCGA, through methodical).",
]
NOTES = [
    "The default track is the usual level in somatic cells, calibrated on WGBS. Fine-tune on your own calls for a "
    "track that follows your sample. No WGBS of the paper's K562, GM12878 or HepG2 was used.",
    "Consensus: a CpG of chr7 is methylated if it lies inside fewer than two region sets. Never trained on: H1 "
    "(Roadmap GSM429321), the lung (Oxford Nanopore) and the meQTLs (GTEx, deCODE and EPIGEN, as chosen for Melody).",
]
TRACKS_NOTE = (
    "A cell type has a track only if that beat the default on validation data. Each learnt from a few hundred marker "
    "regions, and catches only a small part of what sets its cell type apart."
)
CALIBRATION_CALLS = "ENCSR156JXJ.bedMethyl.gz"
"""The one somatic sample whose calls cover islands fairly."""
LOWEST_TENTH = {0.05: 0.02}
"""The atlas gives the middle of each tenth, but what lies in the lowest is mostly near 0."""
BEND = -1.0
"""The calibration's slope may change at this logit."""
RIDGE = 1e-4
BLEND = {"regions": 0.25, "esc": 0.23, "atlas": 0.14}
"""The default track's logit before calibration: from the three region sets, stem cells and Loyfer's cell types."""
ATLAS_SHRINKAGE, IMR90_SHRINKAGE = 0.25, 0.5
DRIFT_SITES = 30_000
BLOCK_BASES = 20_000
MIN_STANDARD_ERRORS = 1.0


def bundle_human(trained: Path, output: Path, genome: Genome, human: Path) -> None:
    card, validation = read_card(trained), HeldOut(genome, human, "validation")
    network, names = load_network(trained, card), card.task.track_names + card.recipe["extra_targets"]
    every_output = replace(card, tasks=[replace(card.task, tracks=[Output(name, "") for name in names])])
    model = Model(load_network(trained, card), every_output, torch.device("cpu"), "fp32")
    _calibrate(network, validation, Predictor(model, tracks=["all"]))
    _temper_cell_types(network, names, list(validation.atlas.columns))
    card = save_network(network, card, output, torch.float16)

    measured = _cell_types(validation)
    scores = validation.scores(Predictor(output, tracks=["all"], precision="fp32"), measured.index.to_numpy())
    kept = [name for name in measured if card.has_context and _beats_default(measured[name], scores, name)]
    test = HeldOut(genome, human, "test")
    tested = test.scores(Predictor(output, tracks=["all"], precision="fp32"), test.sites.loci)
    held_out = {"validation": (measured, scores), "test": (_cell_types(test), tested)}
    tracks = [Output(names[0], "The usual somatic level."), *(_describe_track(name, held_out) for name in kept)]
    card = _keep_tracks(network, card, names, tracks, output)

    shown = tested[[names[0], *kept]]
    metrics = model_figures(test, output, shown) | _class_figures(test, shown.iloc[:, 0])
    notes = NOTES
    if card.has_context:
        everyone = departure_correlation(test.atlas, tested.loc[test.atlas.index])
        metrics["atlas departures, side targets too"] = rounded(everyone)
        moves = metrics.pop("another offset")
        notes = [*NOTES, TRACKS_NOTE, (
            f"The same sequence at another offset in its contig changes 99.9% of scores by under "
            f"{moves['percentile_99.9']:.3f}, and none on chr7 by over {moves['largest']:.3f}."
        )]  # fmt: skip
    task = replace(card.task, name=output.name, description=DESCRIPTIONS[output.name], metrics=metrics, notes=notes)
    card = replace(card, tasks=[task], training_data=DATA + [CREDIT] * card.has_context)
    write_card(replace(card, bf16_drift=_bf16_drift(output, validation) if card.has_context else None), output)


def _bf16_drift(model: Path, validation: HeldOut) -> float:
    """Over every track. Emulated where the CPU lacks bf16, for the sake of those that have it."""
    loci = validation.sites.loci[:DRIFT_SITES]
    exact, narrow = (Predictor(model, tracks=["all"], device="cpu", precision=name) for name in ("fp32", "bf16"))
    return float((validation.scores(exact, loci) - validation.scores(narrow, loci)).abs().max(axis=None))


@torch.no_grad()
def _calibrate(network: Network, validation: HeldOut, predictor: Predictor) -> None:
    """Rewrite the first output as a blend of outputs, bent to fit measured somatic levels.

    Region calls rank best, but know only two levels. Stem cells and the atlas know how one site differs from the next.
    The levels come from the fit to somatic samples alone, since the stem cells' nascent strands read low.
    """
    loyfer = validation.atlas.iloc[:, :LOYFER_TYPES].replace(LOWEST_TENTH)
    calls = validation.calls(CALIBRATION_CALLS)
    atlas = pd.DataFrame({"level": loyfer.mean(axis=1), "reads": UNCOUNTED_READS}).dropna()
    labels = pd.concat((atlas, pd.DataFrame({"level": calls.levels, "reads": calls.columns["coverage"]}, calls.loci)))
    logits = logit(validation.scores(predictor, validation.sites.loci).astype(np.float64))
    groups = {"regions": logits.filter(like="methylated:"), "esc": logits[["esc"]], "atlas": logits[loyfer.columns]}
    blend = sum(share * groups[name].mean(axis=1) for name, share in BLEND.items())
    terms = pd.DataFrame({"slope": blend, "bend": (blend - BEND).clip(upper=0), "shift": 1.0})
    known, levels = terms.loc[labels.index].to_numpy(), labels.level.to_numpy()

    def cross_entropy(curve: np.ndarray) -> float:
        return np.average(np.logaddexp(0, known @ curve) - levels * (known @ curve), weights=weigh(labels.reads))

    curve = minimize(cross_entropy, [1, 0, 0]).x
    # The last layer is linear, but among its many outputs some sum follows the bend closely.
    inputs, wanted = logits.assign(shift=1.0).to_numpy(), terms.to_numpy() @ curve
    mix = np.linalg.solve(inputs.T @ inputs + RIDGE * len(inputs) * np.eye(inputs.shape[1]), inputs.T @ wanted)
    print(f"Calibrated on {len(labels):,} levels: {curve.round(3)}, followed to {np.std(inputs @ mix - wanted):.3f}.")
    last, row = network.members[0].classifier[-1], torch.tensor(mix[:-1], dtype=torch.float32)
    last.weight[0], last.bias[0] = row @ last.weight[: len(row)], row @ last.bias[: len(row)] + mix[-1]


@torch.no_grad()
def _temper_cell_types(network: Network, names: list[str], atlas: list[str]) -> None:
    """Each learnt from few regions, and overstates its own ways: draw it towards the mean of its kind."""
    rows = [names.index(name) for name in atlas]
    fibroblasts, imr90 = [row for row in rows if "fibro" in names[row].lower()], names.index("imr90")
    for parameter in network.members[0].classifier[-1].parameters():
        parameter[imr90] = parameter[imr90].lerp(parameter[fibroblasts].mean(0), IMR90_SHRINKAGE)
        parameter[rows] = parameter[rows].lerp(parameter[rows[:LOYFER_TYPES]].mean(0), ATLAS_SHRINKAGE)


def _cell_types(held_out: HeldOut) -> pd.DataFrame:
    imr90 = pd.DataFrame({"imr90": held_out.imr90.levels}, held_out.imr90.loci)
    return imr90.join(held_out.atlas, how="outer")


def _beats_default(levels: pd.Series, scores: pd.DataFrame, name: str) -> bool:
    """A higher r, and a squared error that is lower by more than its standard error over blocks of the genome."""
    levels = levels.dropna()
    own, default = scores.loc[levels.index, name], scores.loc[levels.index].iloc[:, 0]
    gains = ((default - levels) ** 2 - (own - levels) ** 2).groupby(levels.index // BLOCK_BASES).sum()
    # IMR90's error is mostly an offset, set by how much of a stretch lies in partially methylated domains.
    is_closer = name == "imr90" or gains.mean() > MIN_STANDARD_ERRORS * gains.sem()
    return levels.corr(own) > levels.corr(default) and is_closer


def _describe_track(name: str, held_out: dict[str, tuple[pd.DataFrame, pd.DataFrame]]) -> Output:
    metrics = {}
    for part, (measured, scores) in held_out.items():
        levels = measured[name].dropna()
        for title, column in ((part, name), (f"{part}, default track", scores.columns[0])):
            metrics[title] = rounded(level_figures(levels.to_numpy(), scores.loc[levels.index, column].to_numpy()))
    own, default = metrics["test"], metrics["test, default track"]
    gain = (
        f"On test data r is {own['pearson']:.3f} and MAE {own['mae']:.3f}; the default track has "
        f"{default['pearson']:.3f} and {default['mae']:.3f}."
    )
    return Output(name, gain, metrics)


@torch.no_grad()
def _keep_tracks(network: Network, card: Card, names: list[str], tracks: list[Output], output: Path) -> Card:
    """Store the network with these outputs first. The rest become side targets."""
    first = [track.name for track in tracks]
    side, last = [name for name in names if name not in first], network.members[0].classifier[-1]
    for parameter in (last.weight, last.bias):
        parameter.copy_(parameter[[names.index(name) for name in first + side]])
    task = replace(card.task, tracks=tracks if len(tracks) > 1 else [])
    fields = {"trained_on": card.trained_on, "recipe": card.recipe | {"extra_targets": side}}
    return save_network(network, new_card(network.shape, [task], **fields), output, torch.float16)


def _class_figures(test: HeldOut, default: pd.Series) -> dict[str, dict[str, Any]]:
    """The consensus and H1 by class of site, beside the density baseline."""
    rows = {}
    for title, track in (("consensus", test.consensus), ("H1", test.calls("H1.bedGraph.gz"))):
        wanted = {"baseline": Composition.baseline, "classes": Composition.island_classes}
        baseline, classes = describe_sites(test.genome, track.loci, **wanted).values()
        parts = {f"{title}, {name.replace('_', ' ')}": classes == i for i, name in enumerate(ISLAND_CLASSES)}
        for part, own in ({title: slice(None)} | parts).items():
            for scorer, scores in (("", default[track.loci].to_numpy()), (": density baseline", baseline)):
                labels = track.levels[own]
                is_class = labels.dtype == bool
                found = {"auroc": auroc(labels, scores[own])} if is_class else level_figures(labels, scores[own])
                rows[part + scorer] = rounded({"n": len(labels)} | found)
    lung = test.calls("lung_nanopore.bedMethyl.gz", 10)
    somatic = test.atlas.iloc[:, :LOYFER_TYPES].mean(axis=1).dropna()
    for title, levels, loci in (("the lung", lung.levels, lung.loci), ("the atlas", somatic.to_numpy(), somatic.index)):
        print(f"Calibration on {title}:", calibration(levels, default[loci].to_numpy())["bins"])
    return rows
