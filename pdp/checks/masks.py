"""An agent that was shown a mask must not write it over the value that it stood for."""

import re

import msgspec

from remit.catalog.credentials import MASK
from remit.pdp.checks.confinement import writes_files
from remit.pdp.facts import Call
from remit.pdp.verdict import Reason

WRITES_MASK = Reason(
    "built-in",
    "writes_mask",
    f"{MASK} stands for a value that Remit hid from you, and writing it would destroy that value. "
    "Change only the parts that do not hold it, or ask the person to make this change.",
)
MAY_WRITE_MASK = Reason(
    "built-in", "may_write_mask", f"It could write {MASK} over a value that Remit once hid."
)
_CHANGES = frozenset({"writes", "destroys", "opaque"})
# What is sent to a service may replace what is there, or be a new comment that quotes a log.
_REPLACES = re.compile(
    r"(?:(?<![A-Za-z])|(?=[A-Z][a-z]))"
    r"(?i:update|edit|write|put|h?set|patch|replace|push|apply|upsert|modify|save)(?![a-z])"
)
_MASK = re.escape(MASK)
# The mask may have come from another session, but then only a setting gives it away.
_AS_A_SETTING = re.compile(
    rf"""(?:(?:PASSWORD|SECRET|TOKEN|KEY)(?:=|: )[\\"']{{0,2}}{_MASK}|:{_MASK}@)""".encode()
)
# An agent's own way to hide a value in what it prints.
_PIPED_TO_SED = re.compile(rb"""\| *sed(?: +-[Eenr]+| +'[^']*'| +\\"[^"]*")+""")


def writes_mask(call: Call, was_shown_one: bool) -> bool:
    return (was_shown_one or not call.analysis.programs) and _holds_mask(call, was_shown_one)


def may_write_mask(call: Call, was_shown_one: bool) -> bool:
    """A command may only be writing or testing a redaction of its own, so the person decides."""
    return not was_shown_one and _holds_mask(call, False)


def _holds_mask(call: Call, was_shown_one: bool) -> bool:
    effects = call.analysis.effects
    changes = not _CHANGES.isdisjoint(effects)
    if not (changes or "sends" in effects):
        return False
    arguments = msgspec.json.encode(call.arguments)
    if MASK.encode() not in arguments:
        return False
    if call.analysis.programs and "sends" not in effects and not writes_files(call.analysis):
        arguments = _PIPED_TO_SED.sub(b"", arguments)
    if MASK.encode() not in arguments or not (changes or _replaces(call, arguments)):
        return False
    return was_shown_one or bool(_AS_A_SETTING.search(arguments))


def _replaces(call: Call, arguments: bytes) -> bool:
    """A command or a request has its verb before the mask, and any other tool in its name."""
    verbs = call.action.removeprefix(call.upstream)
    if call.analysis.programs:
        verbs = arguments.partition(MASK.encode())[0].decode()
    return bool(_REPLACES.search(f"{verbs} {call.arguments.get('method')}"))
