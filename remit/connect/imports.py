"""Which of a client's servers can move into Remit, and as what."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from remit.admin.client_configs import MAX_NAME_LENGTH, read_servers
from remit.api import Api, ApiError
from remit.catalog.profiles import recognise
from remit.connect import files
from remit.connect.clients import APPS, ENTRY, App, Section
from remit.connect.documents import Document, Place
from remit.connect.edits import is_bridge
from remit.pdp.config.model import Upstream

# What makes two upstreams the same server.
IDENTITY = frozenset({"url", "command", "cwd", "env", "headers"})
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^{}]*))?\}|(?:^|(?<=^Bearer ))\$(\w+)$")
_RELATIVE = re.compile(r"(?:[\w-]+=)?\.\.?(?:/.*)?|[\w.-][\w./-]*\.(?:[cm]?[jt]s|py|sh|jar|db)")


@dataclass
class Import:
    section: Section
    name: str
    entry: Any
    upstream: Upstream
    # False if Remit has this very server already.
    new: bool = True

    @property
    def place(self) -> Place:
        return (*self.section.place, self.name)


@dataclass
class Survey:
    imports: list[Import] = field(default_factory=list)
    # The servers that the client goes on reaching by itself, each with the reason.
    left: list[tuple[str, str]] = field(default_factory=list)


def survey(app: App, api: Api, *, project: bool) -> Survey:
    found = Survey()
    sections = list(app.sections)
    if app.shared.file.resolve() != sections[0].file.resolve():
        sections.append(app.shared)
    for section in sections:
        if section is app.shared and not project:
            found.left += _shared_servers(section)
            continue
        with files.opened(section.file, files.read(section.file)) as document:
            entries, off = document.members(section.place), _switched_off(document, section)
        for name, entry in entries.items():
            if name in off or is_bridge(entry) or (name, section) == (ENTRY, sections[0]):
                continue
            try:
                if upstream := _upstream(app, name, entry, section, api.running.gateway_url):
                    candidate = Import(section, name, entry, upstream)
                    found.imports.append(_named(candidate, app, api, found.imports))
            except (ValueError, ApiError) as error:
                found.left.append((name, str(error)))
    return found


def _shared_servers(section: Section) -> list[tuple[str, str]]:
    reason = f"It is in {section.file}, which others may share. --project moves it too."
    try:
        with files.opened(section.file, files.read(section.file)) as document:
            entries = document.members(section.place)
    except files.Unreadable:
        return [(str(section.file), "This file cannot be read.")]
    return [(name, reason) for name, entry in entries.items() if not is_bridge(entry)]


def _switched_off(document: Document, section: Section) -> list[Any]:
    """Moving one of these into Remit would switch it on."""
    project = ("projects", str(section.folder or Path.cwd()))
    lists = (document.get(p) for p in ((*project, "disabledMcpServers"), ("mcp", "excluded")))
    off = [name for names in lists if isinstance(names, list) for name in names]
    if isinstance(allowed := document.get(("mcp", "allowed")), list):
        off += [name for name in document.members(section.place) if name not in allowed]
    return off


def _upstream(app: App, name: str, entry: Any, section: Section, gateway: str) -> Upstream | None:
    """None if it is disabled or leads to the gateway. Raises ValueError."""
    filled = entry if app.name == "codex" else _filled(entry, section.folder)
    text = json.dumps({"mcpServers": {name: filled}}, default=str)
    for upstream in read_servers(text, gateway).servers:
        cwd = os.path.expanduser(upstream.cwd)
        if upstream.command and section.folder:
            cwd = os.path.normpath(section.folder / cwd)
        relative = [word for word in upstream.command if _RELATIVE.fullmatch(word)]
        if not os.path.isabs(cwd) and (cwd or relative):
            what = cwd or relative[0]
            raise ValueError(f"`{what}` depends on where {app.title} runs. Make it a full path.")
        return replace(upstream, cwd=cwd, profile=recognise(upstream.command, "") or "")
    return None


def _filled(value: Any, folder: Path | None) -> Any:
    """With the variables that the client would fill in, as far as they are set here."""
    if isinstance(value, dict):
        return {key: _filled(inner, folder) for key, inner in value.items()}
    if isinstance(value, list):
        return [_filled(inner, folder) for inner in value]
    known = {name: text for name, text in os.environ.items() if not name.startswith("REMIT_")}
    known |= {"userHome": str(Path.home())} | ({"workspaceFolder": str(folder)} if folder else {})

    def fill(found: re.Match[str]) -> str:
        return known.get(found[1] or found[3]) or (found[0] if found[2] is None else found[2])

    return _VARIABLE.sub(fill, value) if isinstance(value, str) else value


def _named(candidate: Import, app: App, api: Api, earlier: list[Import]) -> Import:
    """A different server that has its name in Remit is never replaced."""
    own = candidate.upstream.name
    suffixed = f"{own[: MAX_NAME_LENGTH - len(app.name) - 1].rstrip('_-')}-{app.name}"
    for name in (own, suffixed):
        upstream = candidate.upstream = replace(candidate.upstream, name=name)
        rivals = [other.upstream for other in earlier if other.upstream.name == name]
        if name in APPS or any(rival != upstream for rival in rivals):
            continue
        request = {"document": {"upstreams": [msgspec.to_builtins(upstream)]}, "dry_run": True}
        edits = api.post("/v1/config/apply", request)["edits"]
        created = any(edit["action"] == "create" for edit in edits)
        if created or not any(IDENTITY.intersection(edit["fields"]) for edit in edits):
            candidate.new = created and not rivals
            return candidate
    raise ValueError(f"Remit has other servers called {own} and {suffixed}. Rename this one.")
