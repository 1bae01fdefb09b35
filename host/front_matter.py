"""Whether the text of a skill, sub-agent or command makes a client do more than read it."""

import re

MAX_BYTES = 2**20
# The search for keys may read the rest of the text once for each YAML anchor or tag.
MAX_TAGS = 16

_FRONT_MATTER = re.compile(r"\A\s*---(.*?)(?:^---\s*$|\Z)", re.S | re.M)
# A key may be quoted, escaped, explicit, or inside braces.
_KEY = r"""(?:^[ \t]*|[{,][ \t]*)(?:[&!]\S+ +)*["']?"""
_ACTS = re.compile(rf"""{_KEY}(?:hooks|mcp_?servers)["']?\s*:|{_KEY}\w*\\|^\s*[?*]""", re.I | re.M)
_TAG = re.compile(r"(?m)(?:^|[{,]) ?[&!]")
_REMOTE = re.compile(r"""(?:isolation|kind)["']?\s*:[\s"'>|-]*remote|agent_card_url""", re.I)
_RUNS_ON_LOADING = re.compile(r"(?:^|\s)!`|```!|!\{")


def acts(text: str) -> bool:
    head = _front_matter(text)
    if len(_TAG.findall(head)) > MAX_TAGS:
        return True
    found = _ACTS.search(head) or _REMOTE.search(head) or _RUNS_ON_LOADING.search(text)
    return bool(found) or len(text) >= MAX_BYTES


def is_remote(text: str) -> bool:
    return bool(_REMOTE.search(_front_matter(text)))


def _front_matter(text: str) -> str:
    found = _FRONT_MATTER.match(text[:MAX_BYTES].lstrip("\ufeff").replace("\r", "\n"))
    return re.sub(r"(?<!\s)\s*\n\s*", "\n", re.sub(r"[ \t]+", " ", found[1])) if found else ""
