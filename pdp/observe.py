"""From a call's output to what the session now remembers of it, and what the agent is shown."""

from collections.abc import Callable, Iterable, Iterator

import msgspec
from msgspec import Struct

from remit.catalog.identities import kind_of, redact
from remit.catalog.masking.masker import Masker
from remit.catalog.pacing import pace
from remit.catalog.tiers import ActionTier
from remit.pdp.effects import NoteMask, NoteShown, SessionEffect, Taint
from remit.pdp.facts import Call
from remit.pdp.session.mentions import is_destination, mentions, ways_to_mention
from remit.pdp.session.prose import LINE_WORDS, MAX_CHARACTERS, runs_of_code, runs_of_document
from remit.pdp.session.provenance import Marks, Sighting
from remit.pdp.session.shown import OutputKind, output_kind, shown_in

MAX_SHOWN_CHARACTERS = 4_000_000
_UNPACED_BYTES = 512
_SECONDS_PER_BYTE = 1.5e-6
SCAN_STEP = 32_768
# No word that matters is longer, so none is lost between two steps.
SCAN_OVERLAP = 2048
# An origin travels in a receipt.
MAX_OWN_MARKS = 64

Mark = Callable[[str], int]


class Origin(Struct, frozen=True, array_like=True):
    """As much of an allowed call as is needed to take in its output."""

    source: str
    # The position of the call's decision in the audit chain.
    position: int
    untrusted: bool
    # A repository's issues name the repository, and that does not make it their suggestion.
    own_marks: tuple[int, ...] = ()
    # Empty unless the agent's remote reads are routine, and so must be compared with its outputs.
    kind: OutputKind = ""


class Observation(Struct, frozen=True):
    # To be durable before the agent is shown the output.
    effects: tuple[SessionEffect, ...] = ()
    # What to show in its place, if anything was masked, and the kinds of those things.
    output: bytes | None = None
    masked: tuple[str, ...] = ()


def observe(
    origin: Origin, output: bytes | None, now: float, mark: Mark, masker: Masker | None = None
) -> Observation:
    """`output` is JSON. None stands for output that Remit is not shown, which may say anything.

    Raises ValueError or RecursionError for output that must be masked and cannot be read.
    """
    if output and len(output) > _UNPACED_BYTES:
        pace(len(output) * _SECONDS_PER_BYTE)
    effects: list[SessionEffect] = []
    kinds: set[str] = set()
    shown = masker.json(output, kinds) if masker and output else output
    if kinds:
        effects.append(NoteMask())
    text = _text(shown, origin.untrusted) if shown and (origin.untrusted or origin.kind) else None
    if origin.kind and text:
        noted = Marks()
        for step in _steps(text[:MAX_SHOWN_CHARACTERS]):
            noted.extend(map(mark, shown_in(step, origin.kind)))
        prose = Marks().extend(map(mark, _runs(text[:MAX_CHARACTERS], origin.kind)))
        effects += [NoteShown(noted, prose)] if noted.listed or prose.listed else []
    if origin.untrusted:
        destinations, others = Marks(), Marks()
        for step in _steps(text or ""):
            found = mentions(step)
            places = set(filter(is_destination, found))
            for marks, named in ((destinations, places), (others, found - places)):
                marks.extend(set(map(mark, named)).difference(origin.own_marks))
        sighting = Sighting(origin.source, now, origin.position)
        effects.append(Taint(sighting, None if text is None else destinations, others))
    return Observation(tuple(effects), shown if kinds else None, tuple(sorted(kinds)))


def is_plain_read(call: Call) -> bool:
    """If a person approves such a call, they have chosen to show what it returns."""
    return call.analysis.tier <= ActionTier.READ_ONLY or call.analysis.effects == {"reads"}


def origin_of(call: Call, position: int, mark: Mark, *, watched: bool = False) -> Origin:
    analysis = call.analysis
    identities = (resource.id for resource in analysis.resources if analysis.untrusted_output)
    in_a_service = (each for each in identities if kind_of(each) not in ("file", "url", "mailto"))
    own = [mention for identity in in_a_service for mention in ways_to_mention(identity)]
    marks = tuple(map(mark, own[:MAX_OWN_MARKS]))
    kind = output_kind(analysis) if watched else ""
    return Origin(source_of(call), position, analysis.untrusted_output, marks, kind)


def source_of(call: Call | None) -> str:
    """Where the call's output comes from, fit to be recorded."""
    resources = call.analysis.resources if call else ()
    # A command that also reads a local file or a variable gets its output from the service.
    first = min(
        resources,
        key=lambda each: (each.access != "send", each.id.startswith(("file:", "env:"))),
        default=None,
    )
    return redact(first.id) if first else "a tool"


def _runs(text: str, kind: OutputKind) -> Iterable[str]:
    if kind == "note":
        return runs_of_document(text, LINE_WORDS)
    if kind == "document":
        return runs_of_document(text)
    return runs_of_code(text[:SCAN_STEP]) if kind == "file" else ()


def _text(raw: bytes, whole: bool) -> str | None:
    """None if the output cannot be gone through."""
    try:
        texts = _texts(msgspec.json.decode(raw), {})
        if whole or len(raw) <= MAX_SHOWN_CHARACTERS:
            return "\n".join(texts)
        return "\n".join([each[:MAX_SHOWN_CHARACTERS] for each in texts])
    except (ValueError, RecursionError):
        return None


def _steps(text: str) -> Iterator[str]:
    """In steps, so that a thread lets the event loop run in between."""
    for at in range(0, len(text), SCAN_STEP):
        yield text[at : at + SCAN_STEP + SCAN_OVERLAP]


def _texts(value: object, found: dict[str, None]) -> dict[str, None]:
    """Adds each distinct string and key to `found`."""
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(item, str):
                found[key] = None
                _texts(item, found)
            elif key not in ("data", "blob") or not _is_binary(key, item, value.get("type")):
                found[key] = found[item] = None
    elif isinstance(value, list):
        for item in value:
            _texts(item, found)
    elif isinstance(value, str):
        found[value] = None
    return found


def _is_binary(key: str, text: str, block_type: object) -> bool:
    holds_base64 = key == ("data" if block_type in ("image", "audio") else "blob")
    return holds_base64 and " " not in text and "." not in text
