import errno
import gzip
import os
import shutil
from pathlib import Path

import pysam
import pytest

from idnascan.errors import IdnascanError
from idnascan.io.output import atomic_file, atomic_folder, check_outputs, remove_partials, text_output
from idnascan.io.text import open_bytes, open_text


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_a_file_appears_only_when_whole(tmp_path):
    path = tmp_path / "track.bedGraph.gz"
    with atomic_file(path) as draft:
        assert draft.name.startswith(".") and draft.name.endswith(".bedGraph.gz")
        draft.write_text("new")
        assert not path.exists()
    assert contents(tmp_path) == {path.name: "new"}


@pytest.mark.parametrize(
    ("fault", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space left"), IdnascanError)],
)
def test_a_failure_leaves_older_outputs_untouched(tmp_path, fault, seen):
    (tmp_path / "model").mkdir()
    for name in ("out.tsv", "model/card"):
        (tmp_path / name).write_text("old")
    with pytest.raises(seen), text_output(tmp_path / "out.tsv") as stream:
        stream.write("new")
        raise fault
    for name in ("model", "fresh"):
        with pytest.raises(seen), atomic_folder(tmp_path / name) as draft:
            (draft / "card").write_text("new")
            raise fault
    assert contents(tmp_path) == {"out.tsv": "old", "model/card": "old"}
    assert not list(tmp_path.rglob(".*"))


def test_a_folder_keeps_the_users_own_files(tmp_path):
    for version in ("1", "2"):
        with atomic_folder(tmp_path / "model") as draft:
            (draft / "card").write_text(version)
            (draft / "epochs").mkdir()
            (draft / "epochs" / version).write_text(version)
        if version == "1":
            (tmp_path / "model" / "notes").write_text("mine")
    assert contents(tmp_path / "model") == {"card": "2", "epochs/2": "2", "notes": "mine"}


@pytest.mark.parametrize("renames", range(4))
def test_a_folder_killed_while_it_is_replaced_never_mixes_versions(tmp_path, monkeypatch, renames):
    def write(version):
        with atomic_folder(tmp_path / "model") as draft:
            for name in ("card.json", "weights"):
                (draft / name).write_text(version)

    def rename(source, target):
        if not next(allowed, False):
            raise KeyboardInterrupt
        source.replace(target)

    write("old")
    allowed = iter([True] * renames)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", rename)
        patch.setattr(shutil, "rmtree", lambda *_, **__: None)  # A kill cleans nothing up.
        write("new")
    visible = {name: text for name, text in contents(tmp_path / "model").items() if not name.startswith(".")}
    assert "card.json" not in visible or visible == {"card.json": "old", "weights": "old"}
    write("newer")
    assert contents(tmp_path) == {"model/card.json": "newer", "model/weights": "newer"}


def test_only_an_outputs_own_leftovers_are_removed(tmp_path):
    with atomic_file(tmp_path / "a[1].bw") as own, atomic_file(tmp_path / "b.a[1].bw") as other:
        remove_partials(tmp_path / "a[1].bw")
        assert other.exists() and not own.exists()
        own.touch()


def test_links_and_pipes_are_written_through(tmp_path):
    (tmp_path / "link").symlink_to("real")
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    for name in ("link", "pipe"):
        with text_output(tmp_path / name) as stream:
            stream.write("text")
    assert (tmp_path / "real").read_text() == "text"
    assert os.read(reader, 10) == b"text"
    os.close(reader)


def test_text_goes_to_stdout_or_into_gzip(tmp_path, capsys):
    for path in (None, tmp_path / "t.tsv.gz"):
        with text_output(path) as stream:
            stream.write("a\n")
    assert capsys.readouterr().out == gzip.decompress((tmp_path / "t.tsv.gz").read_bytes()).decode() == "a\n"


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["in.fa"], "also an input"),
        (["link"], "also an input"),
        (["a.bw", "./a.bw"], "twice"),
        (["missing/a.bw"], "does not exist"),
    ],
)
def test_bad_outputs_are_refused_beforehand(tmp_path, monkeypatch, outputs, message):
    monkeypatch.chdir(tmp_path)
    Path("in.fa").touch()
    Path("link").symlink_to("in.fa")
    check_outputs([Path("fine.bw"), None], [Path("in.fa"), None])
    with pytest.raises(IdnascanError, match=message):
        check_outputs(map(Path, outputs), [tmp_path / "in.fa"])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_text_is_read_from_a_pipe_without_its_byte_order_mark(pack):
    reader, writer = os.pipe()
    os.write(writer, pack("\ufeffa\r\nb\rc".encode()))
    os.close(writer)
    with open_text(Path(f"/dev/fd/{reader}")) as text:
        assert list(text) == ["a\n", "b\n", "c"]
    os.close(reader)


def test_bgzip_cut_between_blocks_is_refused(tmp_path):
    path = tmp_path / "t.gz"
    with pysam.BGZFile(str(path), "wb") as file:
        file.write(b"row\n")
    with open_bytes(path) as stream:
        assert stream.read() == b"row\n"
    path.write_bytes(path.read_bytes()[:-28])
    with pytest.raises(IdnascanError, match="cut short"), open_bytes(path):
        pass
