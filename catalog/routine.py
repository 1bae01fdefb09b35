"""The consequences that a person may declare not worth a question."""

import re
from typing import Literal, get_args

from msgspec import Struct

from remit.catalog.tiers import ActionTier

Routine = Literal["workspace", "confined", "remote_reads", "localhost", "dependencies"]
ROUTINE: tuple[Routine, ...] = get_args(Routine)

_LOOPBACK = re.compile(
    r"([\w+.-]+)://(?:(?:[\w-]+\.)*localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1?\])(?::(\d+))?(?:/|\Z)"
)
# Whoever can talk to these can run code outside any sandbox, or reach on to other hosts: ssh and
# mail, Docker, debuggers, browsers' drivers, Kubernetes, Jupyter, Vault, and proxies.
CONTROL_PORTS = frozenset(
    {22, 25, 587, 2375, 2376, 4243, 2345, 5005, 5678, 5858, 6499, 9003, 9229, 9230, 9222, 9223}
    | {2828, 4444, 9515, 2379, 6443, 10250, 16443, 8888, 8200, 8500, 4646, 1080, 3128, 9050}
)
_CONTROL_PATH = re.compile(
    r"/(?:v1\.\d+/)?(?:containers/|exec/|images/create)|/api/(?:kernels|terminals|v1/namespaces)"
    r"|/json/(?:new|list|version)|/__open-in-editor"
)


class Consequence(Struct, frozen=True):
    """Something that raised a call's tier, with the kind of routine that could excuse it."""

    tier: ActionTier
    kind: Routine | None = None


class Outgoing(Struct, frozen=True, omit_defaults=True):
    """The words of a remote read, as the agent chose them. A NUL is text known only at run time."""

    # "own" is a service that the person signed in to, "forge" any path of its API, and "index" its
    # search. "public" is a search engine or the like, and "registry" one that confined code asks.
    to: Literal["own", "forge", "index", "public", "registry", "address"]
    words: str = ""
    address: str = ""


def is_loopback(identity: str) -> bool:
    return bool(_LOOPBACK.match(identity))


def is_local_service(identity: str) -> bool:
    """Whether it is on this machine, and is not known to hand the machine over."""
    found = _LOOPBACK.match(identity)
    if not found or found[1] in ("ssh", "sftp", "scp", "smtp"):
        return False
    controls = _CONTROL_PATH.match(identity, found.end() - 1)
    return not controls and int(found[2] or 0) not in CONTROL_PORTS
