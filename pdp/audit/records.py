"""The records of the audit chain, and the rule that links them."""

import hashlib
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from remit.catalog.analysis import Effect, Evidence, Resource
from remit.catalog.tiers import ActionTier
from remit.pdp.verdict import Outcome, Reason

Status = Literal["ok", "error", "failed", "cancelled"]
# The `audit_entry` type: at, kind, session, person, agent, tool, outcome, decision, body.
Entry = tuple[
    datetime, str, str | None, str | None, str | None, str | None, str | None, int | None, str
]

_encode = msgspec.json.Encoder().encode


class DecisionRecord(Struct, tag="decision", tag_field="kind", omit_defaults=True):
    at: datetime
    outcome: Outcome
    person: str
    agent: str
    session: str
    delegation: str
    # `<upstream>__<tool>`
    tool: str
    # A keyed digest of the arguments.
    digest: str
    epoch: int
    # A call to a tool that has no row is not analysed, so it has no tier.
    tier: ActionTier | None = None
    effects: frozenset[Effect] = frozenset()
    reversible: bool = True
    resources: tuple[Resource, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    reasons: tuple[Reason, ...] = ()
    # The version of each policy that decided.
    policies: dict[str, int] = {}
    provenance: str = "clean"
    approval: str = ""
    # Whether `resources` leaves out anything: a secret, a glob, an exclusion, or a long tail.
    abridged: bool = False
    # The kinds of routine without which the call would have waited.
    routine: tuple[str, ...] = ()
    # What each rule that applied did, by "<policy>/<rule>". Reviews group on it, so it comes last.
    rules: dict[str, str] = {}

    def entry(self) -> Entry:
        who = (self.session, self.person, self.agent)
        return (self.at, "decision", *who, self.tool, self.outcome, None, _encode(self).decode())


class ResultRecord(Struct, tag="result", tag_field="kind", omit_defaults=True):
    """How an allowed call ended: `error` is the tool's own, `failed` means no answer came.

    `not_run` follows a decision to allow whose caller was told that the call had failed.
    """

    at: datetime
    # The position of the call's decision in the chain.
    decision: int
    outcome: Status | Literal["not_run"]
    milliseconds: float
    size: int
    # The kinds of value that were masked in it.
    masked: tuple[str, ...] = ()

    def entry(self) -> Entry:
        body = _encode(self).decode()
        return (self.at, "result", None, None, None, None, self.outcome, self.decision, body)


def change_entry(at: datetime, kind: str, actor: str, fields: dict[str, Any]) -> Entry:
    """The record of an administrative change."""
    body = _encode({"kind": kind, "at": at, "actor": actor, **fields}).decode()
    who = (fields.get("session"), fields.get("person"), fields.get("agent"))
    return (at, kind, *who, fields.get("tool"), fields.get("outcome"), fields.get("decision"), body)


def genesis(tenant: str) -> bytes:
    """What the first record links to."""
    return hashlib.sha256(f"remit audit chain of {tenant}".encode()).digest()


def link(previous: bytes, seq: int, body: bytes) -> bytes:
    """A record's hash. `append_records` computes it in the database; this is for verifying."""
    return hashlib.sha256(previous + seq.to_bytes(8) + body).digest()
