import gzip
import shutil
import subprocess
import sys
from types import SimpleNamespace

import bbi
import numpy as np
import pyBigWig
import pysam
import pytest

from idnascan.errors import IdnascanError
from idnascan.io.tracks import Rows, bigwig, open_tracks, read_track, track_format
from idnascan.io.tracks.lines import format_lines

LENGTHS = {"chrZ": 900_000, "1": 5000, "empty": 10, "NA": 300_000}
EXTENSIONS = ["bedGraph", "bedGraph.gz", "bw", "tsv", "tsv.gz"]


def random_rows(random, contig, length, count, width=2):
    starts = np.sort(random.choice(length // width, count, replace=False)) * width
    contexts = random.choice([b"CpG", b"CHH", b"A"], count)
    return Rows(contig, starts, starts + width, random.random(count, np.float32), random.random(count) < 0.5, contexts)


def listed(parts):
    return [
        (rows.contig, int(start), int(end), f"{value:.4f}")
        for rows in parts
        for start, end, value in zip(rows.starts, rows.ends, rows.values, strict=True)
    ]


def write(paths, parts, lengths=LENGTHS):
    with open_tracks(paths, lengths) as writer:
        for rows in parts:
            writer.write(rows)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    random = np.random.default_rng(0)
    counts = {"chrZ": 35_000, "1": 40, "empty": 0, "NA": 1500}
    parts = [random_rows(random, contig, LENGTHS[contig], count) for contig, count in counts.items()]
    folder = tmp_path_factory.mktemp("tracks")
    write([folder / f"track.{extension}" for extension in EXTENSIONS], parts)
    return SimpleNamespace(folder=folder, parts=parts, expected=listed(parts))


@pytest.mark.parametrize("seed", range(20))
def test_lines_equal_python_formatting(seed):
    random = np.random.default_rng(seed)
    batch = []
    for contig in random.choice(["1", "chr1", "scaffold_é", "HLA-A*01:01"], random.integers(1, 4)):
        edges = 10 ** random.integers(0, 11, 6)
        starts = np.unique(np.concatenate([edges - 1, edges, random.integers(0, edges.max(), 20)]))
        values = np.concatenate([[0, 1, 0.99996, 0.03125], random.normal(0, 10.0 ** (seed % 4), 40)])[: len(starts)]
        batch.append(Rows(str(contig), starts, starts + 1, values.astype(np.float32)))
    expected = "".join("\t".join(map(str, row)) + "\n" for row in listed(batch))
    assert format_lines(batch, with_strands=False).decode() == expected


def test_text_formats_hold_the_rows(written):
    lines = ["\t".join(map(str, row)) for row in written.expected]
    assert (written.folder / "track.bedGraph").read_text().splitlines() == lines
    assert gzip.decompress((written.folder / "track.bedGraph.gz").read_bytes()).decode().splitlines() == lines
    header, *rows = (line.split("\t") for line in (written.folder / "track.tsv").read_text().splitlines())
    assert header == ["chrom", "start", "end", "strand", "context", "score"]
    assert ["\t".join(row[:3] + row[5:]) for row in rows] == lines
    assert [row[3] for row in rows] == ["-" if minus else "+" for part in written.parts for minus in part.reverse]
    assert [row[4] for row in rows] == [context.decode() for part in written.parts for context in part.contexts]


def test_a_second_reader_agrees_with_the_bigwig(written):
    with bbi.open(str(written.folder / "track.bw")) as track:
        assert dict(track.chromsizes) == LENGTHS
        rows = [row for contig in LENGTHS for row in track.fetch_intervals(contig, 0, -1, iterator=True)]
        assert [(contig, start, end, f"{value:.4f}") for contig, start, end, value in rows] == written.expected
        assert track.zooms
        assert track.fetch("chrZ", 0, 900_000, bins=1)[0] == pytest.approx(written.parts[0].values.mean(), abs=1e-3)


@pytest.mark.skipif(not shutil.which("tabix"), reason="the tabix program is absent")
@pytest.mark.parametrize("name", ["track.bedGraph.gz", "track.tsv.gz"])
def test_tabix_queries_the_index(written, name):
    first, last = written.expected[100], written.expected[200]
    query = f"chrZ:{first[2]}-{last[1] + 1}"  # From the last base of one row to the first base of another.
    found = subprocess.run(["tabix", written.folder / name, query], capture_output=True, text=True, check=True)
    assert [int(line.split()[1]) for line in found.stdout.splitlines()] == [row[1] for row in written.expected[100:201]]
    assert not found.stderr


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_tracks_read_back(written, extension, monkeypatch):
    monkeypatch.setattr("idnascan.io.tracks.reader._BLOCK_BYTES", 100_000)
    assert listed(read_track(written.folder / f"track.{extension}", LENGTHS)) == written.expected


def test_a_long_contig_gets_a_csi_index_in_place_of_an_older_tbi(tmp_path):
    path = tmp_path / "wheat.bedGraph.gz"
    write([path], [])
    starts = np.array([5, 800_000_000])
    write([path], [Rows("3B", starts, starts + 2, np.array([0.25, 0.5]))], {"3B": 830_000_000})
    assert sorted(file.name for file in tmp_path.iterdir()) == ["wheat.bedGraph.gz", "wheat.bedGraph.gz.csi"]
    with pysam.TabixFile(str(path), index=f"{path}.csi") as track:
        assert list(track.fetch("3B", 700_000_000, 830_000_000)) == ["3B\t800000000\t800000002\t0.5000"]


def test_empty_tracks_are_valid(tmp_path):
    write([tmp_path / f"none.{extension}" for extension in EXTENSIONS], [])
    for extension in EXTENSIONS:
        assert list(read_track(tmp_path / f"none.{extension}", LENGTHS)) == []
    assert pysam.TabixFile(str(tmp_path / "none.bedGraph.gz")).contigs == []
    # UCSC's reader ends the process on a file that it dislikes.
    script = f"import bbi; print(bbi.fetch({str(tmp_path / 'none.bw')!r}, '1', 0, 5000, missing=-1).max())"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "-1.0\n"


def test_a_second_reader_finds_every_contig_of_a_draft_assembly(tmp_path):
    random = np.random.default_rng(1)
    lengths = {f"scaffold_{number}": 1000 for number in random.permutation(33_000)}
    parts = [random_rows(random, contig, 1000, 3) for contig in list(lengths)[::300]]
    write([tmp_path / "draft.bw"], parts, lengths)
    with bbi.open(str(tmp_path / "draft.bw")) as track:
        for rows in parts:
            assert track.fetch(rows.contig, 0, 1000)[rows.starts] == pytest.approx(rows.values, abs=1e-4)


def test_a_bigwig_takes_rows_of_unequal_width(tmp_path):
    starts = np.arange(0, 300_000, 70)
    rows = Rows("NA", starts, np.minimum(starts + 70, 300_000), np.linspace(0, 1, len(starts)))
    write([tmp_path / "bins.bw"], [rows])
    with pyBigWig.open(str(tmp_path / "bins.bw")) as track:
        assert track.intervals("NA")[-2:] == ((299_880, 299_950, pytest.approx(0.9998)), (299_950, 300_000, 1.0))


@pytest.mark.parametrize(
    ("start", "value", "fault"), [(4999, 0.5, ValueError), (0, 0.5, ValueError), (200, np.nan, IdnascanError)]
)
def test_a_failure_leaves_older_outputs_untouched(tmp_path, start, value, fault):
    paths = [tmp_path / f"old.{extension}" for extension in EXTENSIONS]
    for path in paths:
        path.write_text("older")
    parts = [Rows("1", np.array([at]), np.array([at + 2]), np.array([x])) for at, x in [(100, 0.5), (start, value)]]
    with pytest.raises(fault):
        write(paths, parts)
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(paths, "older")


def test_a_bigwig_cut_while_closing_is_caught_and_holds_back_the_other_outputs(tmp_path, written, monkeypatch):
    real_open = pyBigWig.open

    def open_on_a_filling_disk(path, mode="r"):
        file = real_open(path, mode)

        def close():
            file.close()
            with open(path, "r+b") as raw:  # noqa: PTH123
                raw.truncate(raw.seek(0, 2) - 100)

        return SimpleNamespace(addHeader=file.addHeader, addEntries=file.addEntries, close=close)

    monkeypatch.setattr(pyBigWig, "open", open_on_a_filling_disk)
    with pytest.raises(IdnascanError, match=r"cut\.bw was cut short"):
        write([tmp_path / "cut.bw", tmp_path / "whole.bedGraph"], written.parts)
    assert not list(tmp_path.iterdir())


def test_a_bigwig_that_cannot_fit_is_refused(tmp_path, written, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    with pytest.raises(IdnascanError, match=r"memory.*\.bedGraph\.gz.*--bin"):
        bigwig.check_bigwig_fits(tmp_path / "big.bw", rows=3_000_000, contigs=1)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=50_000))
    with pytest.raises(IdnascanError, match="not enough space"):
        write([tmp_path / "big.bw"], written.parts)
    assert not list(tmp_path.iterdir())


def test_extensions_choose_the_format_in_any_case(tmp_path):
    assert track_format(tmp_path / "A.BIGWIG") is track_format(tmp_path / "a.bw")
    with pytest.raises(IdnascanError, match=r"track\.xlsx.*\.bedGraph"):
        track_format(tmp_path / "track.xlsx")
