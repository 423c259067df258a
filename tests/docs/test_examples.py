"""A page's `sh` and `python` blocks are run in order. Its `console` blocks need real data, so they are only parsed."""

import logging
import re
import shlex
import shutil
import subprocess
import sys
from itertools import takewhile

import click
import pytest
from manual_pages import PAGES, ROOT, blocks, page_name

PLAIN_COMMAND = re.compile(r"idnascan [^|&;<>$*{`]*")


@pytest.fixture
def scratch(tmp_path, example_data, monkeypatch):
    shutil.copytree(example_data, tmp_path / "example_data")
    monkeypatch.chdir(tmp_path)
    # An example may set up logging, which must not reach later tests.
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.getLogger("idnascan"), "handlers", [])
    return tmp_path


def join_lines(text):
    return text.replace("\\\n", " ").replace("bin/idnascan", "idnascan").splitlines()


def run_shell(text, cli):
    lines = [line for line in join_lines(text) if line and not line.startswith(("#", "bin/test"))]
    # A new process would import torch again, so only a block that needs a shell gets one.
    if all(PLAIN_COMMAND.fullmatch(line) for line in lines):
        for line in lines:
            cli(*shlex.split(line, comments=True)[1:])
        return
    command = f'idnascan() {{ PYTHONPATH={shlex.quote(str(ROOT))} {shlex.quote(sys.executable)} -m idnascan "$@"; }}'
    subprocess.run(["bash", "-euo", "pipefail", "-c", "\n".join([command, *lines])], check=True)


def idnascan_calls(line):
    """The arguments of each idnascan command in a line of shell, quoted ones included. Variables stand for 1."""
    lexer = shlex.shlex(re.sub(r"\$\{?\w+\}?", "1", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = list(lexer)
    for index, word in enumerate(words):
        if word.startswith("idnascan "):
            yield from idnascan_calls(word)
        elif word == "idnascan" and (index == 0 or re.fullmatch(r"[|&;]+|do|time|\w+=.*", words[index - 1])):
            yield list(takewhile(lambda argument: not re.fullmatch("[|&;<>]+", argument), words[index + 1 :]))


@pytest.fixture
def parse(cli, monkeypatch):
    """`cli`, with the files taken to exist and the command's body left out."""
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: self.coerce_path_result(value))
    monkeypatch.setattr(click.Command, "invoke", lambda *_: None)
    return cli


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "python")], ids=page_name)
def test_the_examples_run(page, scratch, cli):
    names = {}
    for tag, first_line, text in blocks(page, "sh", "python"):
        print(f"Running {page.name}, line {first_line}")
        if tag == "sh":
            run_shell(text, cli)
        else:
            exec(compile("\n" * (first_line - 1) + text, page, "exec"), names)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=page_name)
def test_the_commands_on_real_data_parse(page, parse):
    commands = [line[2:] for *_, text in blocks(page, "console") for line in join_lines(text) if line.startswith("$ ")]
    assert commands
    for command in commands:
        print(command)
        for arguments in idnascan_calls(command):
            parse(*arguments)


def test_a_wrong_example_is_caught(scratch, cli):
    with pytest.raises(AssertionError):
        run_shell("bin/idnascan models \\\n    no-such-model", cli)
    with pytest.raises(subprocess.CalledProcessError):
        run_shell("idnascan no-such-command | cat\necho done", cli)


@pytest.mark.parametrize(
    "line",
    [
        "idnascan predict --region chr1",
        "A=b idnascan predict --genome hg38.fa --strand neither > out",
        "sbatch --wrap 'idnascan explain motifs $DATA -o why --no-such-option'",
    ],
)
def test_a_wrong_command_on_real_data_is_caught(line, parse):
    (arguments,) = idnascan_calls(line)
    assert parse(*arguments, fails=True).exit_code == 2
