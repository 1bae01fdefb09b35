"""The approvers that a policy's hold names, as any of the languages may write them."""

import re
from collections.abc import Iterator

import msgspec

from remit.pdp.config.model import Approvers, Policy
from remit.pdp.policy.engine import Reference

_COUNTED = re.compile(r"(\d{1,3})\s+of\s+(.*)", re.DOTALL | re.IGNORECASE)


def names_approvers(policy: Policy) -> bool:
    """By its text, so a mere mention counts too."""
    return "approvers" in policy.source


def approvers_from(written: object) -> Approvers:
    """From "on-call", "2 of on-call, dba", a list of groups, or an object. Raises ValueError."""
    try:
        if isinstance(written, str) and written.lstrip().startswith("{"):
            written = msgspec.json.decode(written)
        elif isinstance(written, str):
            counted = _COUNTED.fullmatch(written.strip())
            count, names = (int(counted[1]), counted[2]) if counted else (1, written)
            written = {"groups": [name.strip() for name in names.split(",")], "count": count}
        elif isinstance(written, list | tuple):
            written = {"groups": written}
        return msgspec.convert(written, Approvers)
    except (msgspec.DecodeError, RecursionError):
        raise ValueError(
            'approvers are groups, as in "on-call" or "2 of on-call, dba", or an object with '
            "`groups` or `people`, and perhaps `count` (10 at most) and `self`"
        ) from None


def approver_references(written: object, line: int) -> Iterator[Reference]:
    """A slip in one of these lets nobody approve, so it is only warned of."""
    try:
        approvers = written if isinstance(written, Approvers) else approvers_from(written)
    except ValueError:
        return
    yield from (Reference("group", name, line, False) for name in approvers.groups)
    yield from (Reference("person", name, line, False) for name in approvers.people)
