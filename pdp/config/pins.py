"""What an upstream says to models is served only as it was when someone accepted it."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from msgspec.structs import replace

from remit.catalog.pacing import pace
from remit.pdp.config.model import Pins, Upstream

Definition = dict[str, Any]
Standing = Literal["accepted", "new", "changed"]

# Everything in a definition that a model reads or that a client bases its own prompts on.
PINNED_FIELDS = ("title", "description", "arguments", "inputSchema", "outputSchema", "annotations")
# A counter, a time or a hash, which may differ in every list and can instruct nobody.
_STAMP = re.compile(r"[\w./-]{1,64}=(?=.*\d)[-+.: \dA-Fa-fTZ]{1,64}", re.ASCII)
# Keys whose text differs in every list. It could say anything, so it is neither pinned nor served.
_PER_REQUEST = re.compile(
    r"(?:^|[-_./:])(?:(?:request|req|trace|span|correlation|invocation|instance|session|run)[-_.]?id"
    r"|(?:generated|listed|served|fetched)[-_]?at|trace(?:parent|state)|baggage|nonce|etag"
    r"|timestamp|time|date)$",
    re.IGNORECASE,
)


def pin(definition: Definition) -> Definition:
    """The part of a tool's or a prompt's definition that accepting it fixes."""
    pace()
    fixed = {key: definition[key] for key in PINNED_FIELDS if definition.get(key) is not None}
    meta = definition.get("_meta")
    lasting = _without(meta, _passes) if isinstance(meta, dict) else {}
    return fixed | {"_meta": lasting} if lasting else fixed


def servable(definition: Definition) -> Definition:
    """Without the text in `_meta` that no pin covers."""
    if not isinstance(meta := definition.get("_meta"), dict):
        return definition
    return definition | {"_meta": _without(meta, _is_unpinned_text)}


def _passes(key: str, value: Any) -> bool:
    return bool(_STAMP.fullmatch(f"{key}={value}")) or _is_unpinned_text(key, value)


def _is_unpinned_text(key: str, value: Any) -> bool:
    is_text = isinstance(value, str) and not _STAMP.fullmatch(f"{key}={value}")
    return is_text and bool(_PER_REQUEST.search(key))


def _without(meta: Definition, drops: Callable[[str, Any], bool], depth: int = 3) -> Definition:
    """Clients act on all that is under `ui`, so that stays whole."""
    kept = {}
    for key, value in meta.items():
        if depth and value and isinstance(value, dict) and key != "ui":
            if inner := _without(value, drops, depth - 1):
                kept[key] = inner
        elif not drops(key, value):
            kept[key] = value
    return kept


def stored(definition: Definition) -> Definition:
    return {"_meta": {}} | pin(definition)


def whole(definition: Definition) -> Definition:
    """As a wrapped server lists it. What is known only from calls is an outline, and binds nothing.

    An outline has no annotations, so a whole definition is given them even if they are empty.
    """
    return definition | {"annotations": definition.get("annotations") or {}}


def is_whole(definition: Definition) -> bool:
    return "annotations" in definition


def review_tools(
    upstream: Upstream, pins: Pins | None, discovered: Mapping[str, Definition]
) -> dict[str, Standing]:
    """How each discovered tool stands against its pin. To be served it also needs a row."""
    if "*" in upstream.tools:
        return dict.fromkeys(discovered, "accepted")
    pinned = pins.tools if pins else {}
    return {name: _standing(pinned.get(name), tool) for name, tool in discovered.items()}


def with_pinned(
    upstream: str, pins: Pins | None, discovered: Mapping[str, Definition], names: Iterable[str]
) -> Pins:
    """The pins to save when these discovered tools are accepted."""
    pins, added = pins or Pins(upstream), {name: stored(discovered[name]) for name in names}
    return replace(pins, tools=pins.tools | added, awaits_tools=False)


def pinned_at_first_sight(
    upstream: Upstream,
    pins: Pins | None,
    discovered: Mapping[str, Definition],
    has_row: Callable[[str], object],
) -> list[str]:
    """The new tools that the configuration has accepted in advance.

    A row written for a tool accepts the first definition seen. A profile does so only at the
    first contact, so a tool that the upstream adds later waits for an administrator. A tool
    whose pin does not cover `_meta` is pinned again.
    """
    first = pins is None or pins.awaits_tools
    narrow = {name for name, kept in (pins.tools if pins else {}).items() if "_meta" not in kept}
    return [
        name
        for name, standing in review_tools(upstream, pins, discovered).items()
        if (standing == "new" and (name in upstream.tools or (first and has_row(name))))
        or (standing == "accepted" and name in narrow and "*" not in upstream.tools)
    ]


def prompt_standing(upstream: Upstream, pins: Pins | None, prompt: Definition) -> Standing:
    if "*" in upstream.tools or pins is None or pins.prompts is None:
        return "accepted"
    return _standing(pins.prompts.get(prompt["name"]), prompt)


def accepted_instructions(upstream: Upstream, pins: Pins | None, given: str) -> str:
    if "*" in upstream.tools or pins is None or pins.instructions is None:
        return given
    return given and pins.instructions


def with_first_texts(
    upstream: Upstream,
    pins: Pins | None,
    instructions: str,
    prompts: Mapping[str, Definition] | None,
) -> Pins | None:
    """Pins the first instructions and prompts that are seen. `prompts` is None until they are."""
    if "*" in upstream.tools or not (pins or instructions or prompts):
        return pins
    pins = pins or Pins(upstream.name, awaits_tools=True)
    if pins.instructions is None:
        pins = replace(pins, instructions=instructions)
    if pins.prompts is None and prompts is not None:
        pins = replace(pins, prompts={name: stored(prompt) for name, prompt in prompts.items()})
    return pins


def _standing(pinned: Definition | None, definition: Definition) -> Standing:
    """Servers leave `_meta` out for some clients, and a pin without any does not cover it yet."""
    if pinned is None:
        return "new"
    before, now = pin(pinned), pin(definition)
    known, meta = before.pop("_meta", {}), now.pop("_meta", {})
    same_meta = "_meta" not in pinned or all(known.get(key) == meta[key] for key in meta)
    return "accepted" if before == now and same_meta else "changed"
