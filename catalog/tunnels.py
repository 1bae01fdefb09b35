"""The calls that a sandbox's proxy makes on behalf of confined code."""

from msgspec.structs import replace

from remit.catalog.analysis import Analysis
from remit.catalog.routine import Consequence
from remit.catalog.rows import Row
from remit.catalog.tiers import ActionTier

# To any host, and to one that the person's own package manager installs from.
CONNECT, REGISTRY = "network/connect", "network/registry"
TUNNEL_ROWS = dict.fromkeys(
    (CONNECT, REGISTRY), Row(tier=ActionTier.EXTERNAL_COMMS, arguments={"url": "url"})
)


def as_tunnel(tool: str, analysis: Analysis) -> Analysis:
    """A tunnel hides its method and its data, so it counts as a send."""
    installs = tool == REGISTRY
    return replace(
        analysis,
        consequences=(Consequence(analysis.tier, "dependencies" if installs else None),),
        outgoing=(),
        carries_data=not installs,
        untrusted_output=not installs,
    )
