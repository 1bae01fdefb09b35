"""The examples in the manual, for tests to run."""

import re

from tests.support import ROOT

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def blocks(page):
    """The language and text of each."""
    return FENCE.findall((ROOT / f"docs/{page}.md").read_text(encoding="utf-8"))


def examples(page, language):
    return [text for found, text in blocks(page) if found == language]
