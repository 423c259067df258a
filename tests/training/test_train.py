"""`idnascan train` end to end, on problems small enough for seconds and with a known answer."""

import json
import shutil

import numpy as np
import pytest
from dnabert_files import save_abf_checkpoint, save_dnabert
from planted_windows import TINY, planted, scores, write_windows
from scipy.special import logit
from sklearn.metrics import roc_auc_score
from toy_models import save_toy_model

from idnascan.core.sequence import decode
from idnascan.datasets.load import load_examples
from idnascan.model.card import read_card
from idnascan.training import loop

SMALL_CONTEXT = ("--set", "context_width=16", "--set", "context_filters=24", "--set", "segment_bases=2048")


def fresh_auroc(model, motif="GATTAC"):
    rows, labels = planted(99, motif=motif)
    return roc_auc_score(labels, scores(model, rows))


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    return write_windows(tmp_path_factory.mktemp("data") / "planted.tsv", *planted(0))


@pytest.fixture(scope="module")
def fusion(cli, windows):
    cli("train", windows, "-o", windows.parent / "fusion", "--arch", "fusion", "--epochs", 6, "--keep-epochs", *TINY)
    return windows.parent / "fusion"


@pytest.fixture(scope="module")
def dataset(cli, example_data, tmp_path_factory):
    folder, chip = tmp_path_factory.mktemp("data") / "dataset", f"H3K4me3={example_data / 'H3K4me3.narrowPeak'}"
    genome, calls = example_data / "genome.fa", example_data / "calls.bedMethyl.gz"
    cli("dataset", "--genome", genome, "--wgbs", calls, "--chip", chip, "-o", folder)
    return folder


@pytest.mark.parametrize(
    "options",
    [(), ("--kmers", "4"), ("--kmers", "3,5", "--fgm"), ("--arch", "itlm", "--repeats", 2), ("--members", 2)],
    ids=str,
)
def test_each_architecture_learns_a_planted_motif(cli, windows, tmp_path, options):
    cli("train", windows, "-o", tmp_path / "model", "--epochs", 8, *TINY, *options)
    assert fresh_auroc(tmp_path / "model") > 0.95


def test_the_folder_holds_the_best_epoch_its_curves_and_each_epoch(fusion):
    card = read_card(fusion)
    history = np.genfromtxt(fusion / "learning_curves.tsv", names=True)
    assert card.recipe["chosen_epoch"] == history["epoch"][history["validation_loss"].argmin()]
    assert (card.task.score, card.task.metrics["validation"]["n"]) == ("rank", 40)
    assert (fusion / "learning_curves.png").stat().st_size > 1000
    assert sorted(path.name for path in (fusion / "epochs").iterdir()) == [f"{epoch:03}" for epoch in range(7)]
    assert fresh_auroc(fusion / "epochs" / "000") < fresh_auroc(fusion / "epochs" / "006")
    assert read_card(fusion / "epochs" / "000").task.scan_refusal
    assert not fusion.with_name("fusion.training").exists()


def test_a_seed_repeats_the_weights_whatever_the_test_labels(cli, tmp_path):
    def checksum(seed, test_labels):
        write_windows(tmp_path / "set" / "test.tsv", planted(1)[0], test_labels)
        cli("train", tmp_path / "set", "-o", tmp_path / "model", "--epochs", 2, "--seed", seed, *TINY)
        return read_card(tmp_path / "model").checksum

    (tmp_path / "set").mkdir()
    rows, labels = planted(0)
    write_windows(tmp_path / "set" / "train.tsv", rows, labels)
    assert checksum(1, labels) == checksum(1, 1 - labels) != checksum(2, labels)


@pytest.mark.parametrize("options", [(), ("--arch", "fusion", "--fgm", "--folds", 2)], ids=str)
def test_a_stopped_run_resumes_to_the_same_weights(cli, windows, tmp_path, monkeypatch, options):
    arguments, run_epoch = ("train", windows, "--epochs", 4, *TINY, *options, "-o"), loop._run_epoch

    def stop_in_third(trainer, epoch, on_step):
        if epoch == 3:
            raise KeyboardInterrupt
        return run_epoch(trainer, epoch, on_step)

    cli(*arguments, tmp_path / "whole")
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_run_epoch", stop_in_third)
        cli(*arguments, tmp_path / "cut", fails=True)
    assert not (tmp_path / "cut").exists()
    assert "--resume" in cli(*arguments, tmp_path / "cut", fails=True).stderr
    assert "settings" in cli(*arguments, tmp_path / "cut", "--resume", "--set", "flood=0.1", fails=True).stderr
    assert "Resuming after epoch" in cli(*arguments, tmp_path / "cut", "--resume").stderr
    whole, cut = read_card(tmp_path / "whole"), read_card(tmp_path / "cut")
    assert (cut.checksum, cut.task.metrics) == (whole.checksum, whole.task.metrics)


def test_training_stops_when_validation_stops_improving(cli, tmp_path):
    rows, labels = planted(0, motif="")
    noise = write_windows(tmp_path / "noise.tsv", rows, labels)
    cli("train", noise, "-o", tmp_path / "model", "--epochs", 30, "--set", "patience=2", *TINY)
    epochs = len((tmp_path / "model" / "learning_curves.tsv").read_text().splitlines()) - 1
    assert epochs == read_card(tmp_path / "model").recipe["chosen_epoch"] + 2 < 30


def test_a_collapsed_model_is_an_error(cli, windows, tmp_path):
    dead = save_toy_model(tmp_path / "dead", rule="C", arch="cnn")
    options = ("--init", dead, "--epochs", 2, "--set", "weight_decay=1e6", "--learning-rate", 1e-6)
    result = cli("train", windows, "-o", tmp_path / "model", *options, "--set", "schedule=constant", fails=True)
    assert "collapsed" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["dead"]


def test_sets_that_disagree_share_a_network_and_fine_tuning_starts_from_the_one_named(cli, windows, tmp_path):
    rows, labels = planted(1)
    opposite = write_windows(tmp_path / "opposite.tsv", rows, 1 - labels, rna=True)
    cli("train", windows, opposite, "-o", tmp_path / "both", "--epochs", 8, *TINY)
    assert fresh_auroc(f"{tmp_path}/both:planted") > 0.95 > 0.05 > fresh_auroc(f"{tmp_path}/both:opposite")
    assert [task.molecule for task in read_card(tmp_path / "both").tasks] == ["DNA", "RNA"]

    start = f"{tmp_path}/both:opposite"
    cli("train", opposite, "-o", tmp_path / "tuned", "--init", start, "--epochs", 1, "--learning-rate", 1e-9)
    before, after = (scores(model, rows) for model in (start, tmp_path / "tuned"))
    low = before < 0.5  # Near 1, float32 holds too little of the odds.
    assert np.std(logit(before[low]) - logit(after[low])) < 0.1  # Centring may shift them all alike.


def test_cross_validation_reports_each_fold(cli, windows, tmp_path):
    cli("train", windows, "-o", tmp_path / "model", "--folds", 3, "--epochs", 4, *TINY)
    folds = [read_card(tmp_path / "model").task.metrics[f"fold {number}"] for number in (1, 2, 3)]
    assert sum(fold["n"] for fold in folds) == 400
    assert min(fold["auroc"] for fold in folds) > 0.9


@pytest.mark.parametrize(
    ("options", "has_context", "needs_chip"),
    [
        (SMALL_CONTEXT, True, True),
        (("--inputs", "sequence", "--no-context"), False, False),
        (("--inputs", "signal"), False, True),
    ],
    ids=["both", "sequence", "signal"],
)
def test_a_dataset_trains_a_model_that_scans(cli, dataset, example_data, tmp_path, options, has_context, needs_chip):
    cli("train", dataset, "-o", tmp_path / "model", "--epochs", 3, *TINY, "--batch-size", 128, *options)
    card = read_card(tmp_path / "model")
    assert (card.has_context, card.task.score) == (has_context, "level")
    assert card.task.metrics["validation"]["pearson"] > 0.4
    scan = (
        "predict",
        "--genome",
        example_data / "genome.fa",
        "--region",
        "chr1:187000-192000",
        "--model",
        tmp_path / "model",
    )
    chip = ("--chip", f"H3K4me3={example_data / 'H3K4me3.narrowPeak'}") if needs_chip else ()
    assert len(cli(*scan, *chip).stdout.splitlines()) > 50
    if needs_chip:
        assert "H3K4me3" in cli(*scan, fails=True).stderr


def test_a_context_model_fine_tunes_on_windows_shorter_than_its_own(cli, windows, tmp_path):
    start = save_toy_model(tmp_path / "start", window=31, context=True)
    cli("train", windows, "-o", tmp_path / "model", "--init", start, "--epochs", 8, "--learning-rate", 0.01)
    assert read_card(tmp_path / "model").flank == 10
    assert fresh_auroc(tmp_path / "model") > 0.95


def test_a_student_learns_its_teacher_from_bare_sequence(cli, example_data, tmp_path):
    teacher = save_toy_model(tmp_path / "teacher", rule="C", kmers=(3,), window=7)
    options = ("--teacher", teacher, "--max-sites", 4000, "--epochs", 4, *TINY, "--batch-size", 64)
    assert "context" not in cli("train", example_data / "genome.fa", "-o", tmp_path / "student", *options).stderr
    rows = planted(5, motif="")[0]
    taught, learnt = (scores(tmp_path / name, rows) for name in ("teacher", "student"))
    assert np.corrcoef(taught, learnt)[0, 1] > 0.9


@pytest.mark.parametrize("arch", ["fusion", "itlm"])
def test_pretraining_lowers_the_masked_loss_and_only_serves_as_a_start(cli, windows, tmp_path, arch):
    (tmp_path / "repeat.fa").write_text(">repeat\n" + "GATTACAGGCTC" * 2000 + "\n")
    options = ("--pretrain", "--arch", arch, "--window", 21, "--max-sites", 600, "--epochs", 4, *TINY)
    cli(
        "train",
        tmp_path / "repeat.fa",
        "-o",
        tmp_path / "pre",
        *options,
        *(("--kmers", "3") if arch == "fusion" else ()),
    )
    losses = np.genfromtxt(tmp_path / "pre" / "learning_curves.tsv", names=True)["validation_loss"]
    assert losses[-1] < losses[0]
    assert "pretrained" in cli("score", windows, "--model", tmp_path / "pre", fails=True).stderr
    cli("train", windows, "-o", tmp_path / "model", "--init", tmp_path / "pre", "--epochs", 10, "--learning-rate", 0.01)
    assert fresh_auroc(tmp_path / "model") > 0.9


def test_dnabert_goes_from_loading_through_training_to_scanning(cli, windows, example_data, tmp_path):
    towers = [word for k in (3, 6) for word in ("--dnabert", save_dnabert(tmp_path / f"k{k}", k))]
    cli("train", windows, "-o", tmp_path / "model", *towers, "--epochs", 6, "--learning-rate", 0.003)
    card = read_card(tmp_path / "model")
    assert (card.architecture["kmers"], card.recipe["fgm_epsilon"]) == ([3, 6], 1.0)
    assert fresh_auroc(tmp_path / "model") > 0.9
    scan = cli(
        "predict",
        "--genome",
        example_data / "genome.fa",
        "--region",
        "chr1:187000-187200",
        "--model",
        tmp_path / "model",
    )
    assert len(scan.stdout.splitlines()) > 30


def test_an_abf_checkpoint_becomes_a_model_for_its_set(cli, windows, tmp_path):
    save_abf_checkpoint(tmp_path / "abf.pt")
    command = ("train", windows, "--import-abf", tmp_path / "abf.pt", "-o", tmp_path / "model")
    assert "no --epochs" in cli(*command, "--epochs", 3, fails=True).stderr
    cli(*command)
    card = json.loads((tmp_path / "model" / "model.json").read_text())
    assert (card["window"], card["tasks"][0]["site_rule"]) == (21, "C")
    assert len(cli("score", windows, "--model", tmp_path / "model").stdout.splitlines()) == 401


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--window", 41), "wider"),
        (("--window", 20), "odd"),
        (("--kmers", "2,6"), "from 3 to 6"),
        (("--context",), "--flank"),
        (("--inputs", "both"), "--chip"),
        (("--set", "dropuot=0.1"), "dropout"),
        (("--set", "dropout=high"), "dropout"),
        (("--set", "dropout=2"), "dropout"),
        (("--set", "width=1.5"), "width"),
        (("--preset", "abf", "--arch", "itlm"), "does not go"),
        (("--preset", "abf"), "--dnabert"),
        (("--set", "seed=first"), "seed"),
        (("--batch-size", 10**9), "65,536"),
        (("--set", "dropout"), "NAME=VALUE"),
        (("--width", 100_000), "limit"),
        (("--arch", "cnn", "--repeats", 2), "itlm"),
        (("--max-sites", 100), "FASTA"),
        (("--folds", 1), "--folds"),
        (("--init", "human-cpg-17"), "human-cpg-71"),
        (("--init", "human-cpg-71", "--width", 8), "cannot change"),
    ],
    ids=str,
)
def test_a_bad_option_is_named_and_leaves_nothing(cli, windows, tmp_path, options, cause):
    assert cause in cli("train", windows, "-o", tmp_path / "model", *options, fails=True).stderr
    assert not list(tmp_path.iterdir())


def test_the_starting_model_is_never_overwritten(cli, windows, fusion):
    assert "also an input" in cli("train", windows, "-o", fusion, "--init", fusion, fails=True).stderr
    assert "also an input" in cli("train", windows, "-o", fusion, "--init", fusion / "epochs/003", fails=True).stderr


def test_training_again_replaces_the_old_run_and_keeps_the_users_files(cli, windows, fusion, tmp_path):
    folder = shutil.copytree(fusion, tmp_path / "model")
    (folder / "notes.txt").write_text("mine")
    cli("train", windows, "-o", folder, "--epochs", 2, "--set", "seed=7", "--set", "dropout=.1", *TINY)
    names = ["learning_curves.png", "learning_curves.tsv", "model.json", "notes.txt", "weights.safetensors"]
    assert sorted(path.name for path in folder.iterdir()) == names
    card = read_card(folder)
    assert (card.recipe["seed"], card.architecture["dropout"]) == (7, 0.1)


def test_a_users_folder_is_not_taken_for_checkpoints(cli, windows, tmp_path):
    (tmp_path / "model.training").mkdir()
    data = shutil.copy(windows, tmp_path / "model.training" / "train.tsv")
    assert "in the way" in cli("train", data.parent, "-o", tmp_path / "model", fails=True).stderr
    assert data.exists()


def test_a_student_inherits_none_of_its_teachers_claims(cli, example_data, tmp_path):
    command = ("train", example_data / "genome.fa", "-o", tmp_path / "student", "--teacher", "human-cpg-71")
    assert "cannot label A" in cli(*command, "--sites", "A", "--max-sites", 500, fails=True).stderr
    cli(*command, "--max-sites", 500, "--epochs", 1, "--kmers", 3, *TINY)
    task = read_card(tmp_path / "student").task
    assert (task.description, task.notes, list(task.metrics)) == ("", [], ["validation"])


def test_datasets_of_one_genome_must_hold_out_the_same_regions(cli, example_data, tmp_path):
    def build(name, genome, *options):
        (tmp_path / "low.bed").write_text("chr1\t10000\t60000\n")
        cli(
            "dataset",
            "--genome",
            genome,
            "--hypomethylated",
            tmp_path / "low.bed",
            "--region",
            "chr1",
            "-o",
            tmp_path / name,
            *options,
        )
        return tmp_path / name

    genome, other_genome = example_data / "genome.fa", tmp_path / "genome.fa"
    other_genome.write_text(f">chr1\n{decode(np.random.default_rng(0).integers(0, 4, 200_000, dtype=np.uint8))}\n")
    first = build("first", genome)
    second = build("second", genome, "--test-region", "chr1:1-30000")
    assert "hold out different" in cli("train", first, second, "-o", tmp_path / "model", fails=True).stderr
    build("second", genome, "--test-regions", first / "test.bed", "--validation-regions", first / "validation.bed")
    assert len(load_examples([first, second, build("third", other_genome)]).tasks) == 3


def test_a_second_run_on_one_output_is_refused_and_harms_nothing(cli, windows, tmp_path):
    with loop.work_folder(tmp_path / "model") as folder:
        (folder / "job.json").write_text("the first run's")
        for options in ((), ("--resume",)):
            assert "Another run" in cli("train", windows, "-o", tmp_path / "model", *options, fails=True).stderr
        assert (folder / "job.json").read_text() == "the first run's"


def test_a_log_file_shows_progress_within_an_epoch(cli, windows, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "PROGRESS_SECONDS", 0)
    assert "Epoch 1/2: step 5 of 12" in cli("train", windows, "-o", tmp_path / "model", "--epochs", 2, *TINY).stderr
