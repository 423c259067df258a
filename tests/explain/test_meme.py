import gzip

import numpy as np
import pytest

from idnascan.errors import IdnascanError
from idnascan.io.meme import MemeMotif, read_meme, write_meme

TEXT = """MEME version 4

ALPHABET= ACGT

MOTIF MA0001.1 First
letter-probability matrix: alength= 4 w= 2 nsites= 20 E= 0
 0.200000  0.800000  0.000000  0.000000
 0.250000  0.250000  0.250000  0.250000
URL none

MOTIF 2-G STREME-2
letter-probability matrix: alength= 4 w= 1 nsites= 9 P= 1.0e-002
0 0 1 0
****************
"""
FULL_REPORT = """log-odds matrix: alength= 4 w= 2
  -10 200 -900 -900
    0 0 0 0
--------
\tMotif MA0001.1 MEME-1 position-specific probability matrix
--------
letter-probability matrix: alength= 4 w= 2"""


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        gzip.compress(TEXT.encode()),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace(" ", "\t").replace("\n", "\n\n").encode(),
        TEXT.replace(" w= 2", "").removesuffix("\n****************\n").encode(),
        TEXT.replace("letter-probability matrix: alength= 4 w= 2", FULL_REPORT).encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "known").write_bytes(content)
    assert [(name, other, matrix.tolist()) for name, other, matrix, *_ in read_meme(tmp_path / "known")] == [
        ("MA0001.1", "First", [[0.2, 0.8, 0, 0], [0.25] * 4]),
        ("2-G", "STREME-2", [[0, 0, 1, 0]]),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">MA0001.1\nA [ 4 19 0 ]\n", "no MOTIF line"),
        (TEXT[: TEXT.index(" 0.25")], "line 5: motif MA0001.1 has 1 rows but says w= 2"),
        (TEXT[: TEXT.rindex("letter")], "line 11: motif 2-G has no letter-probability matrix"),
        (TEXT.replace("0 0 1 0", "0 0 1 0 0"), "line 13: 5 columns"),
        (TEXT.replace("0 0 1 0", "0 3 9 0"), "line 13: these are not probabilities"),
        (TEXT.replace("0 0 1 0", "0 nan 1 0"), "line 13: these are not probabilities"),
        (TEXT.replace("0.2000", "0,2000"), "line 7: .* is not four numbers"),
        (TEXT.replace("MOTIF 2-G STREME-2", ""), "line 12: this matrix has no MOTIF line"),
        ("MOTIF wide\nletter-probability matrix:\n" + "1 0 0 0\n" * 101, "the limit is 100"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "known").write_text(text)
    with pytest.raises(IdnascanError, match=message):
        read_meme(tmp_path / "known")


@pytest.mark.parametrize("letters", ["ACGT", "ACGU"])
def test_written_motifs_are_read_back_here_and_by_memelite(tmp_path, letters):
    second_reader = pytest.importorskip("memelite.io").read_meme
    random = np.random.default_rng(0)
    motifs = [MemeMotif(f"m{width}", "x", random.dirichlet([0.3] * 4, width), 5, "1e-400") for width in range(1, 20)]
    with (tmp_path / "out").open("w") as out:
        write_meme(motifs, np.full(4, 0.25), letters, out)
    theirs = second_reader(tmp_path / "out")
    for motif, ours in zip(motifs, read_meme(tmp_path / "out"), strict=True):
        np.testing.assert_allclose(ours.probabilities, motif.probabilities, atol=3e-6)
        np.testing.assert_allclose(theirs[f"{ours.name} x"].T, motif.probabilities, atol=1e-6)
