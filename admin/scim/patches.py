"""Which members a patch can touch. The library goes through every one for each operation."""

import re
from typing import Any

import msgspec
from msgspec import Struct

_ID = r"[\w-]+"
_ONE_MEMBER = re.compile(rf'members\[value eq "({_ID})"\]')


class _Member(Struct):
    value: str


class _Operation(Struct, forbid_unknown_fields=True):
    op: str
    path: str
    value: Any = None


class _Patch(Struct, forbid_unknown_fields=True):
    schemas: list[str]
    operations: list[_Operation] = msgspec.field(name="Operations")


def members_named(body: bytes) -> list[str] | None:
    """None unless it only renames the group, or adds and removes members by id, as providers do."""
    named: list[str] = []
    try:
        for each in msgspec.json.decode(body, type=_Patch).operations:
            op = each.op.lower()
            if op == "remove" and (one := _ONE_MEMBER.fullmatch(each.path)):
                named.append(one[1])
            elif op in ("add", "remove") and each.path == "members" and each.value:
                named += (member.value for member in msgspec.convert(each.value, list[_Member]))
            elif each.path not in ("displayName", "externalId"):
                return None
    except (ValueError, RecursionError):
        return None
    # Ids are made in lower case, and a filter may ignore case.
    return [id_.lower() for id_ in named] if all(re.fullmatch(_ID, id_) for id_ in named) else None
