"""What connecting does to one file's text, and how that is taken out of a later version."""

import re
import shlex
from collections.abc import Iterator
from itertools import count
from typing import Any

from remit.connect.clients import ENTRY, Json
from remit.connect.documents import Document, Place
from remit.connect.jsonc import Jsonc
from remit.host.confinement.plan import LAUNCHER

HOOKS = "hooks"
ALLOWED = ("permissions", "allow")
# Claude Code would ask about the launcher itself. Its rules for the command inside still apply.
LAUNCHER_RULE = f"Bash({shlex.join(LAUNCHER)} *)"
_ANY_LAUNCHER_RULE = re.compile(r"Bash\(.* -IS .*/host/confinement/launch\.py'? \*\)")


def add_hooks(document: Document, client: str, entries: dict[str, Json]) -> None:
    """Any other hook of Remit's for this client goes, or each call would be decided twice."""
    assert isinstance(document, Jsonc)
    if client == "cursor" and document.get(("version",)) is None:
        document.put(("version",), 1)
    present = [(place[1], entry) for place, entry in _own_hooks(document, client)]
    if len(present) != len(entries) or dict(present) != entries:
        _remove_hooks(document, client)
        for event, entry in entries.items():
            document.append((HOOKS, event), entry)
    if client == "claude-code" and LAUNCHER_RULE not in (document.get(ALLOWED) or ()):
        _remove_launcher_rules(document)
        document.append(ALLOWED, LAUNCHER_RULE)


def take_back_hooks(document: Document, before: Document, client: str) -> None:
    assert isinstance(document, Jsonc)
    events = {place[1] for place, _ in _own_hooks(document, client)}
    _remove_hooks(document, client)
    for place, entry in _own_hooks(before, client):
        document.append(place[:2], entry)
    for event in events:
        _prune(document, before, (HOOKS, event))
    _remove_launcher_rules(document)
    _prune(document, before, ALLOWED)
    # Cursor refuses a file that has hooks and no version.
    unneeded = client == "cursor" and not document.get((HOOKS,)) and not before.get(("version",))
    if unneeded and document.has(("version",)):
        document.remove(("version",))


def take_back_servers(
    document: Document, before: Document, own: Place | None, taken: list[Place]
) -> Iterator[str]:
    """`own` is the list that has Remit's entry. Yields what the person should know."""
    if own:
        place = (*own, ENTRY)
        if is_bridge(document.get(place)) and document.get(place) != before.get(place):
            document.remove(place)
        taken = [*taken, place]
    for place in taken:
        old, now = before.get(place), document.get(place)
        if old is None or old == now:
            continue
        if now is None:
            document.copy_from(before, place)
            continue
        names = (f"{place[-1]}-before-remit{f'-{n}' if n > 1 else ''}" for n in count(1))
        name = next(name for name in names if document.get((*place[:-1], name)) is None)
        document.put((*place[:-1], name), old)
        yield f"{place[-1]} has been set up anew, so the earlier one is back as {name}."
    if own:
        _prune(document, before, own)


def is_bridge(entry: Any) -> bool:
    """Whether a server's entry starts `remit mcp`."""
    if not isinstance(entry, dict) or not isinstance(words := entry.get("args"), list):
        return False
    line = " ".join(map(str, (entry.get("command"), *words)))
    return re.search(r"(?:^|[/ ])remit mcp(?: |$)", line) is not None


def _own_hooks(document: Document, client: str) -> list[tuple[Place, Json]]:
    """Where each is, and the entry of its event's list that would hold it alone."""
    pattern = re.compile(rf"""(?:^|[/\s'"])remit['"]? hook {client}\b""")
    found: list[tuple[Place, Json]] = []

    def is_own(hook: Any) -> bool:
        return isinstance(hook, dict) and bool(pattern.search(str(hook.get("command"))))

    for event, entries in document.members((HOOKS,)).items():
        for number, entry in enumerate(entries if isinstance(entries, list) else ()):
            group = entry.get(HOOKS) if isinstance(entry, dict) else None
            if is_own(entry):
                found.append(((HOOKS, event, number), entry))
            for position, hook in enumerate(group if isinstance(group, list) else ()):
                if is_own(hook):
                    found.append(((HOOKS, event, number, HOOKS, position), entry | {HOOKS: [hook]}))
    return found


def _remove_hooks(document: Document, client: str) -> None:
    for place, _ in reversed(_own_hooks(document, client)):
        alone = len(place) > 3 and len(document.get(place[:-1])) == 1
        document.remove(place[:3] if alone else place)


def _remove_launcher_rules(document: Document) -> None:
    rules = document.get(ALLOWED)
    for number, rule in reversed(list(enumerate(rules if isinstance(rules, list) else ()))):
        if _ANY_LAUNCHER_RULE.fullmatch(str(rule)):
            document.remove((*ALLOWED, number))


def _prune(document: Document, before: Document, place: Place) -> None:
    """Remove the lists that were added for Remit's entries, if nothing else is in them."""
    while place and document.get(place) in ({}, []) and before.get(place) is None:
        document.remove(place)
        place = place[:-1]
