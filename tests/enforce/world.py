"""A tenant with a running gateway, driven through `enforce` with no protocol in between."""

import json
from contextlib import AsyncExitStack
from functools import partial
from unittest.mock import AsyncMock, patch

import msgspec

from remit.auth.tokens import access_token
from remit.gateway.enforce import Attempt, enforce, report, report_output
from remit.gateway.state import Gateway
from remit.pdp.checks.protection import Installation
from remit.pdp.config.model import KINDS
from remit.pdp.delegation.minting import GrantRequest
from remit.saving import ensure_defaults, save
from remit.store import delegations
from remit.store.approvals import settle
from remit.store.config import load_config

INSTALLATION = Installation(
    "http://127.0.0.1:8470", "http://127.0.0.1:8471", False, "/home/dev/.remit", "/home/dev"
)
TOOLS = {
    "echo": {"tier": "REASONING"},
    "read": {"tier": "READ_ONLY", "arguments": {"path": "path"}},
    "search": {"tier": "READ_ONLY", "arguments": {"path": "tree"}},
    "write": {"tier": "INTERNAL_MODIFY", "arguments": {"path": "path"}},
    "bash": {"tier": "REASONING", "arguments": {"command": "shell"}},
    "query": {"tier": "READ_ONLY", "arguments": {"sql": "sql"}},
    "fetch": {"tier": "EXTERNAL_COMMS", "arguments": {"url": "url"}, "untrusted_output": True},
    "mail": {"tier": "EXTERNAL_COMMS", "arguments": {"to": "email", "body": "text"}},
    "refund": {"tier": "INTERNAL_MODIFY", "cost": 0.5, "cost_argument": "amount"},
}
CODER = {"name": "coder", "trust": "PLATFORM_TRUSTED", "caps": {"commercial": "CONFIDENTIAL"}}


def label(prefix, level, hierarchy="commercial"):
    return {"prefix": prefix, "hierarchy": hierarchy, "level": level}


CONFIG = {
    "people": [{"id": "owner", "roles": ["admin"]}, {"id": "member"}],
    "upstreams": [{"name": "app", "cwd": "/srv/app", "tools": TOOLS}],
    "agents": [CODER, {**CODER, "name": "helper"}],
    "labels": [
        label("", "INTERNAL"),
        label("/srv/app/customers", "CONFIDENTIAL"),
        label("/srv/app/secrets/", "HIGHLY-CONFIDENTIAL"),
    ],
    "policies": [{"name": "all", "cedar": "permit (principal, action, resource);"}],
    "settings": [{"hold_seconds": 0}],
}


def items(**sections):
    return [
        (kind, msgspec.convert(item, KINDS[kind][0]))
        for kind, section in sections.items()
        for item in section
    ]


def codes(decision):
    return {reason.code for reason in decision.reasons}


class World(AsyncExitStack):
    async def start(self, db):
        self.db = db
        # These policies are known to be good, and checking them costs a process each time.
        with patch("remit.saving.check_policies", AsyncMock(return_value=[])):
            await save(db, "owner", items(**CONFIG))
            await ensure_defaults(db)
        self.gateway = await self.replica(db)
        return self

    async def replica(self, db, *, deaf=False):
        """A deaf replica gets no notices and never looks for changes of its own accord."""
        gateway = Gateway(db, INSTALLATION)
        if deaf:

            async def nothing():
                pass

            db.notices.subscribe = lambda topic, callback: None
            gateway._upkeep = nothing
        await self.enter_async_context(gateway.running())
        return gateway

    async def configure(self, **sections):
        await save(self.db, "owner", items(**sections))
        await self.gateway.catch_up()

    async def agent(self, **fields):
        await self.configure(agents=[{**CODER, **fields}])

    async def policy(self, cedar, name="extra"):
        await self.configure(policies=[{"name": name, "cedar": cedar}])

    async def session(self, person="owner", agent="coder", **requested):
        requested = msgspec.convert(requested, GrantRequest)
        rulebook = self.gateway.rulebook
        root = await delegations.start_session(self.db, person, rulebook, person, agent, requested)
        return await self.holder(root)

    async def child(self, parent, agent="helper", **requested):
        requested = msgspec.convert(requested, GrantRequest)
        rulebook = self.gateway.rulebook
        child = await delegations.delegate(self.db, rulebook, parent.id, agent, requested)
        return await self.holder(child)

    async def holder(self, delegation):
        headers = {b"authorization": b"Bearer " + access_token(self.db.keys, delegation).encode()}
        return Holder(self.gateway, await self.gateway.authenticate(headers, "POST", "/mcp"))

    async def answer(self, decision, approve=True, person="owner", lasts="once", **more):
        who, now = self.gateway.rulebook.config.people[person], partial(load_config, self.db)
        return await settle(self.db, who, decision.approval, approve, lasts, config_now=now, **more)

    async def records(self, kind):
        rows = await self.db.pool.fetch("SELECT body FROM audit WHERE kind = $1 ORDER BY seq", kind)
        return [json.loads(row["body"]) for row in rows]


class Holder:
    def __init__(self, gateway, caller):
        self.gateway, self.caller, self.id = gateway, caller, caller.delegation

    def at(self, gateway):
        return Holder(gateway, self.caller)

    async def call(self, tool, *, output=None, on_hold=None, resumes="", **arguments):
        attempt = Attempt("app", tool, arguments, resumes=resumes)
        decision = await enforce(self.gateway, self.caller, attempt, on_hold)
        if decision.outcome == "allow" and output is not None:
            raw = json.dumps({"content": [{"type": "text", "text": output}]}).encode()
            if decision.untrusted_output:
                await report_output(self.gateway, decision, raw)
            report(self.gateway, decision, "ok", len(raw))
        return decision

    async def outcome(self, tool, **arguments):
        return (await self.call(tool, **arguments)).outcome
