"""Backups of the embedded installation."""

from pathlib import Path
from typing import Any

from remit.admin.actions.confirmations import Proposal
from remit.admin.api.operations import Api
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.backup import Backup, back_up
from remit.errors import Refused

api = Api("Backups")


def _owner(visit: Visit) -> dict[str, Any]:
    owner: dict[str, Any] | None = getattr(visit.request.app.state, "embedded_owner", None)
    if owner is None:
        raise Refused("This installation's database is external. Back it up with pg_dump.")
    return owner


async def _describe_backup(visit: Visit) -> Proposal:
    _owner(visit)
    facts = {
        "It holds": "The master key, every server's credentials and the whole audit log",
        "Whoever has it": "Can read those secrets, and make a token for any session",
    }
    return Proposal("make a backup of this installation", facts)


@api.post("/backup", Right.CONFIGURE, _describe_backup)
async def make_backup(visit: Visit) -> Backup:
    """Write a backup into the data folder.

    The answer names the file, which `remit backup` then moves. Nothing serves it over HTTP.
    """
    return await back_up(visit.db, _owner(visit), Path(visit.installation.data_folder), visit.actor)
