from pathlib import Path

import pytest
from click.testing import CliRunner

from idnascan.cli.main import main

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data in ../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def example_data():
    return ROOT / "example_data"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def cli():
    """Run a command in this process. It must succeed, or with `fails=True` stop with a message and no traceback."""

    def run(*arguments, fails=False, stdin=None):
        result = CliRunner().invoke(main, [str(word) for word in arguments], input=stdin, catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result

    return run
