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
from remit.host.front_matter import MAX_BYTES, acts, is_remote

HOOKS, AGENTS = "machine:hooks", "machine:agents"
STARTERS = ("Agent", "Task", "invoke_agent", "RemoteTrigger")

_FOLDERS = r"/\.(?:claude|agents|cursor|gemini)/(?:skills|agents|commands|plugins)"
_INSIDE = re.compile(rf"(?i){_FOLDERS}(?:/|$)")
_SKILL = re.compile(rf"(?i).*{_FOLDERS}/[^/]+")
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
    return any(is_remote(_text(file) or "") for file in files)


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
        return not skill or skill[0] == path or acts(_text(f"{skill[0]}/SKILL.md") or "")
    texts = list(_results(path, arguments)) if alone else []
    return not texts or any(map(acts, texts))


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


def _text(path: str) -> str | None:
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read(MAX_BYTES)
    return None
