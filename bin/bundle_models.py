"""Store trained models in the package in half precision, and fill their cards from the test parts."""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
from bundle_human import bundle_human
from human_figures import rounded

from idnascan.io.genome import Genome
from idnascan.model.card import Task, read_card, write_card
from idnascan.model.catalog import BUNDLED, DEFAULT_MODEL, WINDOW_MODEL
from idnascan.model.weights import load_network, save_network
from idnascan.scoring.evaluate import evaluate

BENCHMARK_DATA = [
    "The training halves of the 17 DNA sets of iDNA-MS (Lv et al. 2020) and the 11 RNA m6A sets of Dao et al. 2020, "
    "less every row that recurs in a test half.",
    "Distilled from five larger networks that learnt those labels: it learnt their mean score for each row, and for "
    "three million model-labelled variations of the rows.",
]
RNA_NAMES = (
    {"h": "human", "m": "mouse", "r": "rat"},
    {"b": "brain", "k": "kidney", "l": "liver", "h": "heart", "t": "testis"},
)
SHORTCUTS = {"5hmC_H.sapiens": "CpG", "5hmC_M.musculus": "CpG", "6mA_T.thermophile": "AT:0"}
"""Sets whose classes a dinucleotide nearly separates."""
MIN_AUROC_TO_SCAN = 0.6
"""The lower end of the 95% interval among that dinucleotide's rows must reach this."""
CARD_METRICS = ("n", "acc", "sn", "sp", "mcc", "auroc", "average_precision")


def describe_benchmark_task(task: Task, folder: Path) -> Task:
    shortcut = SHORTCUTS.get(task.name)
    found = evaluate([folder / task.name], [f"{BUNDLED / 'benchmarks'}:{task.name}"], among=shortcut)[0].metrics
    source = task.name.partition("_")[2]
    notes = ["The set is balanced and a genome is not: at any threshold, expect far more false calls than here."]
    if task.molecule == "RNA":
        source = " ".join(names[letter] for names, letter in zip(RNA_NAMES, source.split("_"), strict=True))
        notes.append("Every row of the set has AC at its centre. Give transcripts; only the strand given is scored.")
    parts, refusal = {"test": found}, ""
    if shortcut:
        pair = shortcut.replace("AT:0", "ApT")
        parts |= {f"test, {pair} rows alone": found["among"], f"test, calling every {pair}": found["baseline"]}
        low, high = found["among"]["intervals"]["auroc"]
        notes.append(
            f"Most of this set is solved by asking whether the site is {pair}. Among {pair} rows alone, AUROC is "
            f"{found['among']['auroc']:.2f} (95% interval {low:.2f} to {high:.2f}), and a scan takes no others."
        )
        if low < MIN_AUROC_TO_SCAN:
            refusal = f"it mostly tells {pair} sites from others, and among them it is not clearly above chance"
    metrics = {title: rounded({name: part[name] for name in CARD_METRICS}) for title, part in parts.items()}
    metrics["test"]["acc_interval"] = [round(end, 4) for end in found["intervals"]["acc"]]
    description = f"{task.modification} in {source}, from the benchmark set of this name."
    return replace(
        task, description=description, metrics=metrics, notes=notes, scan_refusal=refusal, scan_rule=shortcut or ""
    )


def bundle_benchmarks(trained: Path, sets: Path) -> None:
    card = read_card(trained)
    card = save_network(load_network(trained, card), card, BUNDLED / "benchmarks", torch.float16)
    tasks = [describe_benchmark_task(task, sets) for task in card.tasks]
    write_card(replace(card, tasks=tasks, training_data=BENCHMARK_DATA), BUNDLED / "benchmarks")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("genome", type=Path)
    parser.add_argument("data", type=Path, help="the folder that holds human/ and benchmarks/")
    parser.add_argument("names", nargs="*", default=[DEFAULT_MODEL, WINDOW_MODEL, "benchmarks"])
    args = parser.parse_args()
    for name in args.names:
        if name == "benchmarks":
            bundle_benchmarks(args.models / name, args.data / name)
        else:
            with Genome(args.genome) as genome:
                bundle_human(args.models / name, BUNDLED / name, genome, args.data / "human")


if __name__ == "__main__":
    main()
