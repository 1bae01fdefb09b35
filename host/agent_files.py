"""Skills, sub-agents and commands that make a client act without asking its hook."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from remit.catalog.analysis import Analysis, Evidence, Resource
from remit.catalog.identities import path_of
from remit.catalog.setting import Setting

HOOKS, AGENTS = "machine:hooks", "machine:agents"
STARTERS = ("Agent", "Task", "invoke_agent", "RemoteTrigger")
MAX_BYTES = 2**20
# The search for keys may read the rest of the text once for each YAML anchor or tag.
MAX_TAGS = 16

_FOLDERS = r"/\.(?:claude|agents|cursor|gemini)/(?:skills|agents|commands|plugins)"
_INSIDE = re.compile(rf"(?i){_FOLDERS}(?:/|$)")
_SKILL = re.compile(rf"(?i).*{_FOLDERS}/[^/]+")
_FRONT_MATTER = re.compile(r"\A\s*---(.*?)(?:^---\s*$|\Z)", re.S | re.M)
# A key may be quoted, escaped, explicit, or inside braces.
_KEY = r"""(?:^[ \t]*|[{,][ \t]*)(?:[&!]\S+ +)*["']?"""
_ACTS = re.compile(rf"""{_KEY}(?:hooks|mcp_?servers)["']?\s*:|{_KEY}\w*\\|^\s*[?*]""", re.I | re.M)
_TAG = re.compile(r"(?m)(?:^|[{,]) ?[&!]")
_REMOTE = re.compile(r"""(?:isolation|kind)["']?\s*:[\s"'>|-]*remote|agent_card_url""", re.I)
_RUNS_ON_LOADING = re.compile(r"(?:^|\s)!`|```!|!\{")
_HERE_DOCUMENT = re.compile(
    r"(?:mkdir -p [\w./~-]+ *(?:&&|\n) *)?cat *> *[\w./~-]+ *<< *'(\w+)'\n(.*?)\n\1\n(.*)", re.S
)


def with_agent_files(
    analysis: Analysis, tool: str, arguments: Mapping[str, Any], setting: Setting
) -> Analysis:
    """Add what the default policies hold such a call by."""
    added = {}
    if tool in STARTERS and _starts_remote(tool, arguments, setting):
        added[AGENTS] = Evidence("remote_agent")
    for resource in analysis.resources:
        if HOOKS in added or resource.access != "write" or not _INSIDE.search(resource.id):
            continue
        if _carries_hooks(resource, arguments, alone=_is_alone(resource, analysis)):
            added[HOOKS] = Evidence("carries_hooks", "", resource.id)
    if not added:
        return analysis
    resources = (*analysis.resources, *map(Resource, added))
    return replace(analysis, resources=resources, evidence=(*added.values(), *analysis.evidence))


def _starts_remote(tool: str, arguments: Mapping[str, Any], setting: Setting) -> bool:
    places = {str(arguments.get(key)).strip().lower() for key in ("isolation", "environment")}
    if tool == "RemoteTrigger" or places & {"remote", "cloud"}:
        return True
    name = arguments.get("subagent_type") or arguments.get("agent_name")
    tops = filter(None, (setting.workspace.project, setting.home))
    files = (f"{top}/.{client}/agents/{name}.md" for top in tops for client in ("claude", "gemini"))
    return any(_REMOTE.search(_front_matter(_text(file) or "")) for file in files)


def _is_alone(resource: Resource, analysis: Analysis) -> bool:
    """Whether the call's one text can only be this file's, under whichever name."""
    written = (r for r in analysis.resources if r.access == "write" and not r.empty_folder)
    return len({os.path.basename(r.id) for r in written} | {os.path.basename(resource.id)}) == 1


def _carries_hooks(resource: Resource, arguments: Mapping[str, Any], *, alone: bool) -> bool:
    path = path_of(resource.id)
    if resource.empty_folder:
        return False
    if resource.reach != "exact" or "/plugins/" in path:
        return True
    if not path.lower().endswith((".md", ".toml")):
        # Perhaps a script that the skill's hooks run.
        skill = _SKILL.match(path)
        return not skill or skill[0] == path or _acts(_text(f"{skill[0]}/SKILL.md") or "")
    texts = list(_results(path, arguments)) if alone else []
    return not texts or any(map(_acts, texts))


def _results(path: str, arguments: Mapping[str, Any]) -> Iterator[str]:
    """What the file may hold afterwards. Nothing if that cannot be told."""
    if isinstance(command := arguments.get("command"), str):
        found = _HERE_DOCUMENT.fullmatch(command + "\n")
        yield from [found[2]] if found and not found[3].strip() else []
        return
    yield from (
        text for key in ("content", "contents") if isinstance(text := arguments.get(key), str)
    )
    edits, text = arguments.get("edits") or [arguments], _text(path)
    if not os.path.lexists(path) and isinstance(arguments.get("old_string"), str):
        # It will fail, unless the file comes first. Then its place may be the front matter.
        text = f"---\n{arguments['old_string']}\n---"
    for edit in edits if isinstance(edits, list) else ():
        old, new = (
            edit.get(key) if isinstance(edit, dict) else None
            for key in ("old_string", "new_string")
        )
        if not (isinstance(old, str) and isinstance(new, str) and text and old and old in text):
            return
        if len(text) + text.count(old) * len(new) > MAX_BYTES:
            return
        text = text.replace(old, new)
    yield from [text] if text else []


def _acts(text: str) -> bool:
    head = _front_matter(text)
    if len(_TAG.findall(head)) > MAX_TAGS:
        return True
    found = _ACTS.search(head) or _REMOTE.search(head) or _RUNS_ON_LOADING.search(text)
    return bool(found) or len(text) >= MAX_BYTES


def _front_matter(text: str) -> str:
    found = _FRONT_MATTER.match(text[:MAX_BYTES].lstrip("\ufeff").replace("\r", "\n"))
    return re.sub(r"(?<!\s)\s*\n\s*", "\n", re.sub(r"[ \t]+", " ", found[1])) if found else ""


def _text(path: str) -> str | None:
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read(MAX_BYTES)
    return None
