"""The rows in force for an upstream: its profile's, under the tenant's own."""

from collections.abc import Mapping

from msgspec.structs import replace

from remit.catalog.profiles import profile_rows
from remit.catalog.rows import Row


def effective_rows(profile: str, rows: Mapping[str, Row]) -> dict[str, Row]:
    """A tenant's row sets the tier and may add roles, but never blinds the profile's."""
    effective = profile_rows(profile) if profile else {}
    for tool, row in rows.items():
        effective[tool] = _merged(effective[tool], row) if tool in effective else row
    return effective


def _merged(built_in: Row, own: Row) -> Row:
    keeps_reversible = own.reversible is None and own.tier is built_in.tier
    return replace(
        own,
        arguments=own.arguments | built_in.arguments,
        identities=tuple(dict.fromkeys(built_in.identities + own.identities)),
        dialect=own.dialect or built_in.dialect,
        reversible=built_in.reversible if keeps_reversible else own.reversible,
        sensitive=own.sensitive or built_in.sensitive,
        asks_if_unplaced=own.asks_if_unplaced or built_in.asks_if_unplaced,
        routine=own.routine or (built_in.routine if own.tier is built_in.tier else ""),
        untrusted_output=own.untrusted_output or built_in.untrusted_output,
    )
