"""The kind of routine that could excuse the tier of a tool's own row."""

from collections.abc import Mapping
from typing import Any

from remit.catalog.consequences import Raised, plain_kind
from remit.catalog.findings import Findings
from remit.catalog.identities import ANY_FILE
from remit.catalog.routine import Consequence, Outgoing, Routine, is_local_service, is_loopback
from remit.catalog.rows import Row
from remit.catalog.tiers import ActionTier

_IN_WORKSPACE = Consequence(ActionTier.INTERNAL_MODIFY, "workspace")


def sort_row(row: Row, arguments: Mapping[str, Any], findings: Findings) -> None:
    found = findings.consequences
    if row.routine == "remote_reads":
        found.sorted[Consequence(row.tier, _sort_request(arguments, findings))] = None
        return
    names_files = findings.resources and all(r.id.startswith(ANY_FILE) for r in findings.resources)
    if names_files and row.tier is ActionTier.INTERNAL_MODIFY:
        found.sorted[_IN_WORKSPACE] = None
    else:
        kind: Routine | None = "workspace" if names_files and row.routine else None
        found.sorted[Consequence(row.tier, kind)] = None


def _sort_request(arguments: Mapping[str, Any], findings: Findings) -> Routine | None:
    found = findings.consequences
    targets = [resource.id for resource in findings.resources if resource.access == "send"]
    addresses = [each.about for each in found.raised if each.code == "address"]
    kind: Routine | None = "remote_reads"
    if any(map(is_loopback, targets)):
        kind = "localhost" if all(map(is_local_service, targets)) else None
    elif addresses:
        # What else it is given, such as a question about the page, does not go to the host.
        found.outgoing.update((Outgoing("address", address=each), None) for each in addresses)
    else:
        found.outgoing[Outgoing("public", " ".join(_texts(arguments)))] = None

    def kind_of(raised: Raised) -> Routine | None:
        return kind if raised.code in ("address", "sends") else plain_kind(raised)

    found.settle(0, kind_of)
    return kind


def _texts(arguments: Mapping[str, Any]) -> list[str]:
    return [str(value) for value in arguments.values() if isinstance(value, str | list | dict)]
