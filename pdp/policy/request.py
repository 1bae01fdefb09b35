"""The one request that every policy language sees, and the answer that each gives."""

from typing import Any, Literal

from msgspec import Struct

from remit.catalog.analysis import Access, Effect
from remit.catalog.tiers import ActionTier
from remit.pdp.config.model import Approvers


class Target(Struct, frozen=True):
    """One identity that a call is judged on: `resource` in a policy."""

    id: str
    kind: str
    access: Access
    # False for an identity that the call only reaches, through a parent folder or a variable.
    named: bool
    # The label. Empty, with a rank of -1, when no rule covers the identity.
    hierarchy: str = ""
    level: str = ""
    rank: int = -1
    in_workspace: bool = False
    # A file or variable that holds secrets, by its name and as far as the disk agrees.
    secret: bool = False
    # Those that the person holds to it, in order. Filled in only if the policies read them.
    relations: tuple[str, ...] = ()


class SessionFacts(Struct, frozen=True):
    """What the session did before this call: `context.session`."""

    calls: int = 0
    calls_by_tier: dict[str, int] = {}
    calls_by_tool: dict[str, int] = {}
    tools_used: tuple[str, ...] = ()
    programs_used: tuple[str, ...] = ()
    resources_read: int = 0
    bytes_read: int = 0
    # The highest rank read in any hierarchy, counted from 0; -1 when nothing labelled was read.
    highest_rank: int = -1
    highest_labels: dict[str, str] = {}
    denials: int = 0
    elapsed_seconds: int = 0
    spent: float = 0
    calls_left: int = 0


class Provenance(Struct, frozen=True):
    """Whether untrusted output may have steered this call: `context.provenance`."""

    state: Literal["clean", "tainted", "traced"] = "clean"
    # The identity that the untrusted output came from.
    source: str = ""


class Request(Struct, frozen=True):
    person: str
    groups: tuple[str, ...]
    upstream: str
    # `<upstream>__<tool>`
    action: str
    tier: ActionTier
    effects: frozenset[Effect]
    reversible: bool
    arguments: dict[str, Any]
    agent: str
    trust: int
    # How many delegations lie between the person and the caller: 1 for a root.
    depth: int
    now: float
    carries_data: bool = False
    # Whether the arguments hold a recognisable credential. Looked for only in calls that send.
    has_credential: bool = False
    programs: tuple[str, ...] = ()
    # Building this takes time, so it is None unless the policies say that they read it.
    session: SessionFacts | None = None
    provenance: Provenance = Provenance()
    # The person's.
    attributes: dict[str, str] = {}


class Rule(Struct, frozen=True):
    """One rule of one policy."""

    policy: str
    # Its `@id`, or its position in the policy.
    name: str
    # Its `@reason`: what to tell the agent and the approver.
    reason: str = ""
    # Its `@approvers`, if it holds.
    approvers: tuple[Approvers, ...] = ()


class Answer(Struct, frozen=True):
    """The rules that applied to one target. A rule that failed to evaluate is in `errors`."""

    permits: tuple[Rule, ...] = ()
    forbids: tuple[Rule, ...] = ()
    escalates: tuple[Rule, ...] = ()
    errors: tuple[Rule, ...] = ()


class PolicyError(ValueError):
    """A policy that cannot be used, with the line of its source at fault if that is known."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line
