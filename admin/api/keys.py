"""The keys that sign tokens and encrypt secrets."""

from remit.admin.actions.confirmations import Proposal
from remit.admin.api.operations import Api
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.store import rotation

api = Api("Keys")


async def _describe_rotation(visit: Visit) -> Proposal:
    effect = {"Effect": "No session ends, and stored secrets are encrypted anew"}
    return Proposal("replace the signing and encryption keys", effect)


@api.post("/keys/rotate", Right.CONFIGURE, _describe_rotation)
async def rotate_keys(visit: Visit) -> rotation.Rotation:
    """Make new signing and encryption keys."""
    return await rotation.rotate_keys(visit.db, visit.actor)
