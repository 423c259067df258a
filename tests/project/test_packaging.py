import gzip
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from benchmarks.example_data import write_example_data

ROOT = Path(__file__).resolve().parents[2]
CACHES = shutil.ignore_patterns("__pycache__")

# Stands in for pip and for idnascan, so that the launcher is tried without a download.
FAKE_PIP = """
import pathlib, sys, time
with open("pip-calls", "a") as calls:
    print(sys.argv[sys.argv.index("--editable") + 1], file=calls)
time.sleep(0.3)
sys.exit(pathlib.Path("offline").exists())
"""


def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(tmp_path, example_data):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "idnascan", source / "idnascan", ignore=CACHES)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {str(path.relative_to(source)) for path in source.glob("idnascan/**/*") if path.is_file()}
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, capture_output=True, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("idnascan/")} == expected
        wheel.extractall(tmp_path / "installed")

    predict = ["predict", "--genome", example_data / "genome.fa", "--region", "chr1:187000-192000"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    track = subprocess.check_output([sys.executable, "-m", "idnascan", *predict], cwd=tmp_path, env=environment)
    sequence = "".join((example_data / "genome.fa").read_text().splitlines()[1:]).upper()
    assert len(track.splitlines()) == sequence[186_999:192_001].count("CG")


def test_the_example_data_is_what_its_script_writes(tmp_path, example_data):
    write_example_data(tmp_path)
    assert sum(path.stat().st_size for path in example_data.iterdir()) < 1_000_000
    for path in tmp_path.iterdir():
        unpack = gzip.decompress if path.suffix == ".gz" else bytes
        assert unpack(path.read_bytes()) == unpack((example_data / path.name).read_bytes()), path.name


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "a checkout"
    for folder in ("bin", "requirements"):
        shutil.copytree(ROOT / folder, root / folder, ignore=CACHES)
    shutil.copy(ROOT / "setup.cfg", root)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    (packages,) = root.glob(".venv/lib/*/site-packages")
    for name, text in [
        (packages / "pip" / "__main__.py", FAKE_PIP),
        (packages / "pip-1.dist-info" / "INSTALLER", "pip"),
        (root / "idnascan" / "__init__.py", ""),
        (root / "idnascan" / "__main__.py", "import sys; print(sys.argv[1:])"),
    ]:
        name.parent.mkdir(exist_ok=True)
        name.write_text(text)
    (tmp_path / "link").symlink_to(root / "bin" / "idnascan")
    return root


def launch(checkout, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([checkout.parent / "link", *arguments], cwd=checkout.parent, text=True, **pipes)


def test_the_launcher_installs_once_and_adds_extras_when_needed(checkout):
    outputs = [run.communicate() for run in [launch(checkout, "predict", "a b") for _ in range(3)]]
    assert [stdout for stdout, _ in outputs] == ["['predict', 'a b']\n"] * 3
    assert sum("Installing" in stderr for _, stderr in outputs) == 1
    assert launch(checkout, "explain", "--help").communicate()[1] == ""
    for arguments in [("--quiet", "serve"), ("serve",), ("score", "explain")]:
        launch(checkout, *arguments).communicate()
    assert (checkout / "pip-calls").read_text().split() == [".", ".[web]"]


def test_the_launcher_carries_on_after_a_failed_install_and_follows_new_pins(checkout):
    (checkout / "offline").touch()
    failed = launch(checkout, "models")
    assert failed.communicate()[0] == "" and failed.returncode != 0
    (checkout / "offline").unlink()
    cut_off = next(checkout.glob(".venv/lib/*/site-packages")) / "torch-2.dist-info"
    cut_off.mkdir()
    assert launch(checkout, "models").communicate()[0] == "['models']\n"
    assert not cut_off.exists()
    (checkout / "requirements" / "pins.txt").write_text("torch==3\n")
    assert "Installing" in launch(checkout, "models").communicate()[1]
