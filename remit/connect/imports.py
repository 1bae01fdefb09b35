"""Which of a client's servers can move into Remit, and as what."""

import json
import os
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from remit.admin.pasting.documents import read_servers, switched_off
from remit.admin.pasting.entries import MAX_NAME_LENGTH
from remit.admin.pasting.variables import FILE, FOLDER, Lookup, Variables
from remit.api import Api, ApiError
from remit.catalog.profiles import recognise
from remit.connect import files
from remit.connect.clients import APPS, ENTRY, App, Section
from remit.connect.documents import Document, Place
from remit.connect.edits import is_bridge
from remit.pdp.config.model import Upstream

# What makes two upstreams the same server.
IDENTITY = frozenset({"url", "command", "cwd", "env", "headers", "include_tools", "exclude_tools"})
_RELATIVE = re.compile(r"(?:[\w-]+=)?\.\.?(?:/.*)?|[\w.-][\w./-]*\.(?:[cm]?[jt]s|py|sh|jar|db)")


@dataclass
class Import:
    section: Section
    name: str
    entry: Any
    upstream: Upstream
    # False if Remit has this very server already.
    new: bool = True
    # Variables that the client would pass on if they were set.
    unset: tuple[str, ...] = ()

    @property
    def place(self) -> Place:
        return (*self.section.place, self.name)


@dataclass
class Survey:
    imports: list[Import] = field(default_factory=list)
    # The servers that the client goes on reaching by itself, each with the reason.
    left: list[tuple[str, str]] = field(default_factory=list)


def survey(app: App, api: Api, *, project: bool, ask: Lookup = lambda _: None) -> Survey:
    """`ask` gives the value of an `${input:…}`, for which VS Code would prompt."""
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
                if candidate := _import(app, name, entry, section, api.running.gateway_url, ask):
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
    claude = document.get(("projects", str(section.folder or Path.cwd()), "disabledMcpServers"))
    return switched_off(list(document.members(section.place)), document.get(("mcp",)), claude)


def _import(
    app: App, name: str, entry: Any, section: Section, gateway: str, ask: Lookup
) -> Import | None:
    """None if it is disabled or leads to the gateway. Raises ValueError."""
    text = json.dumps({"mcpServers": {name: entry}}, default=str)

    def lookup(variable: str) -> str | None:
        return ask(variable) if variable.startswith("input:") else _value(section.folder, variable)

    missing = read_servers(text, gateway, lookup).waiting.get(name, {})
    if needed := [variable for variable, optional in missing.items() if not optional]:
        raise ValueError(_advice(app, needed[0]))
    pasted = read_servers(text, gateway, lambda variable: lookup(variable) or "")
    if name in pasted.refused:
        raise ValueError(pasted.refused[name])
    for upstream in pasted.servers:
        cwd = os.path.expanduser(upstream.cwd)
        if upstream.command and section.folder:
            cwd = os.path.normpath(section.folder / cwd)
        if not cwd and (relative := next(filter(_RELATIVE.fullmatch, upstream.command), "")):
            raise ValueError(
                f"`{relative}` depends on where {app.title} runs. Make it a full path."
            )
        upstream = replace(upstream, cwd=cwd, profile=recognise(upstream.command, "") or "")
        return Import(section, name, entry, upstream, unset=tuple(missing))
    return None


def _value(folder: Path | None, variable: str) -> str | None:
    """What the client would fill in, as far as it is known here."""
    if variable == FOLDER:
        return str(folder) if folder else None
    if not variable.startswith(FILE):
        return None if variable.startswith("REMIT_") else os.environ.get(variable)
    path = os.path.expanduser(
        Variables(partial(_value, folder)).filled(variable.removeprefix(FILE))
    )
    if not (folder or os.path.isabs(path)):
        return None
    try:
        return files.read(Path(folder or "", path))
    except files.Unreadable:
        return None


def _advice(app: App, variable: str) -> str:
    if variable == FOLDER:
        return f"Its folder depends on where {app.title} runs. Make it a full path."
    if variable.startswith(FILE):
        return f"Its `envFile`, {variable.removeprefix(FILE)}, is empty or cannot be read."
    how = "Set it and run this again, or paste" if variable.isidentifier() else "Paste"
    return f"It needs `${{{variable}}}`. {how} the entry on the Servers page, which asks for it."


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
