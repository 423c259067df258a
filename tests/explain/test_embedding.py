import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from idnascan.explain.embedding import epoch_models


def test_classes_come_apart_over_the_epochs(cli, trained, planted, planted_file, genome, read_table, tmp_path):
    pytest.importorskip("umap")
    command = ["explain", "embedding", "--model", trained["cnn"], "-o", tmp_path]
    cli(*command, planted_file, "--epochs", "--max-epochs", 2, "--max-sites", 300)
    rows = read_table(tmp_path / "embedding.tsv")
    assert all(float(row["label"]) == planted[1][int(row["site"].removeprefix("row"))] for row in rows)

    def separation(name):
        table = np.array(
            [[row[c] for c in ("umap_1", "umap_2", "label")] for row in rows if row["model"] == name], float
        )
        return cross_val_score(KNeighborsClassifier(15), table[:, :2], table[:, 2]).mean()

    assert separation("epoch 0") < 0.7 < 0.8 < separation("epoch 4")

    tables = []
    for _ in range(2):
        cli(*command, "--genome", genome, "--region", "chr1:100-200")
        tables.append(read_table(tmp_path / "embedding.tsv"))
    assert tables[0] == tables[1]
    assert {(row["label"], row["strand"]) for row in tables[0]} == {("NA", "+"), ("NA", "-")}


def test_epochs_are_evenly_spaced(trained):
    assert list(epoch_models(trained["cnn"], 3)) == ["epoch 0", "epoch 2", "epoch 4"]
    assert len(epoch_models(trained["cnn"], 8)) == 5


def test_refusals(cli, toy, genome, tmp_path):
    command = ["explain", "embedding", "--genome", genome, "--region", "chr1:1-99", "--model", toy(), "-o", tmp_path]
    assert "--keep-epochs" in cli(*command, "--epochs", fails=True).stderr
    assert "UMAP takes from 16" in cli(*command, fails=True).stderr
