"""A change that a command asks for with a token from disk, and that a person must confirm."""

import msgspec
from msgspec import Struct

from remit.admin.site import Visit
from remit.pdp.approvals.model import Approval
from remit.pdp.config.plans import Edit
from remit.store import confirmations


class Asked(Struct, frozen=True):
    """An API request, in a form that can wait."""

    operation: str
    path: dict[str, str]
    query: dict[str, str]
    body: bytes


class Answer(Struct, frozen=True):
    status: int
    body: bytes


class Proposal(Struct, frozen=True):
    """What a request would do, in the words that the person confirms."""

    # Finishes "A command asks to …".
    title: str
    facts: dict[str, str] = {}
    edits: list[Edit] = []
    approval: Approval | None = None
    # What the request holds that may be secret. The page keeps it folded away.
    private: dict[str, str] = {}


class ConfirmationNeeded(Struct):
    confirmation: confirmations.Confirmation


async def ask_to_confirm(visit: Visit, asked: Asked) -> ConfirmationNeeded:
    request, admin_url = msgspec.msgpack.encode(asked), visit.installation.admin_url
    return ConfirmationNeeded(await confirmations.ask(visit.db, request, admin_url, visit.actor))
