"""An agent that was shown a mask must not write it over the value that it stood for."""

import re

import msgspec

from remit.catalog.credentials import MASK
from remit.pdp.facts import Call
from remit.pdp.verdict import Reason

WRITES_MASK = Reason(
    "built-in",
    "writes_mask",
    f"{MASK} stands for a value that Remit hid from you, and writing it would destroy that value. "
    "Change only the parts that do not hold it, or ask the person to make this change.",
)
_CHANGES = frozenset({"writes", "destroys", "opaque"})
_MASK = re.escape(MASK)
# The mask may have come from another session, but then only a setting gives it away.
_AS_A_SETTING = re.compile(
    rf"""(?:(?:PASSWORD|SECRET|TOKEN|KEY)(?:=|: )[\\"']{{0,2}}{_MASK}|:{_MASK}@)""".encode()
)


def writes_mask(call: Call, was_shown_one: bool) -> bool:
    if _CHANGES.isdisjoint(call.analysis.effects):
        return False
    arguments = msgspec.json.encode(call.arguments)
    return MASK.encode() in arguments and (was_shown_one or bool(_AS_A_SETTING.search(arguments)))
