"""The pages of the manual, and the fenced blocks in them."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def blocks(page, *tags):
    """The tag, first line's number and text of each block with one of `tags`."""
    text = page.read_text()
    return [
        (found[2], text.count("\n", 0, found.start(3)) + 1, re.sub(f"(?m)^{found[1]}", "", found[3]))
        for found in FENCE.finditer(text)
        if found[2] in tags
    ]


def prose(page):
    return FENCE.sub("", page.read_text())


def page_name(page):
    return page.name
