"""Phrases that the reasons of several legs share."""

from datetime import UTC, datetime

from remit.catalog.analysis import Resource
from remit.catalog.identities import redact


def reach_hint(via: Resource, reached: str) -> str:
    """Tell the agent what to name or exclude, when it is the call's reach that is at fault."""
    if via.reach == "unknown":
        return " What the call touches cannot be told from its text: write the names out."
    if via.id == reached:
        return ""
    return (
        f" The call reaches it through {redact(via.id)}: name only what you need,"
        f" or exclude {redact(reached)}."
    )


def clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%H:%M} UTC"
