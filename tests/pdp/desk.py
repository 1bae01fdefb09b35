"""Sessions, calls and answers with no database: `admit` and `settle`, and their effects applied."""

import json
from datetime import UTC, datetime, timedelta
from functools import cache
from hashlib import blake2b

from msgspec import convert
from msgspec.structs import replace

from remit.catalog.analyse import analyse
from remit.catalog.selections import SELECTORS, Selected
from remit.pdp.admit import admit
from remit.pdp.approvals.settling import settle, withdraw
from remit.pdp.config.plans import config_of, make_plan
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.grants import Delegation
from remit.pdp.delegation.minting import GrantRequest, child_grant, new_root
from remit.pdp.facts import Call, Facts
from remit.pdp.session.state import SessionState, marker
from tests.enforce.world import CODER, CONFIG, INSTALLATION, TOOLS, items

NOW = datetime(2027, 1, 1, tzinfo=UTC)
AGENT = {**CODER, "caps": "none"}
ISSUES = {"tier": "EXTERNAL_COMMS", "identities": ["github:{owner}/{repo}"]}
MORE_TOOLS = {
    "attach": {"tier": "EXTERNAL_COMMS"},
    "comment": ISSUES,
    "close": {**ISSUES, "tier": "DESTRUCTIVE"},
    "post": {"tier": "EXTERNAL_COMMS", "arguments": {"url": "url"}},
    "load": {"tier": "EXTERNAL_COMMS", "arguments": {"table": "table"}},
    "upload": {"tier": "EXTERNAL_COMMS", "arguments": {"path": "input"}},
    "pay": {**TOOLS["mail"], "sensitive": "money"},
    "exec": {"tier": "REASONING", "arguments": {"argv": "argv", "workdir": "cwd"}},
    "remote": {"tier": "EXTERNAL_COMMS", "arguments": {"command": "shell"}},
}
SECTIONS = CONFIG | {
    "people": [*CONFIG["people"], {"id": "auditor", "roles": ["auditor"]}],
    "upstreams": [{"name": "app", "cwd": "/srv/app", "tools": TOOLS | MORE_TOOLS}],
    "agents": [AGENT, {**AGENT, "name": "helper"}],
}

# Every program is found to have its default target.
DEFAULTS = tuple(Selected(s.what, "/srv/app" * bool(s.folder_option), "") for s in SELECTORS)


def digest(data):
    return blake2b(data, digest_size=16).digest()


@cache
def _rulebook(sections):
    put = items(**json.loads(sections))
    plan = make_plan(config_of(0, {}, {}), put, [], merge=False, prune=False, home=None)
    return Rulebook(config_of(1, plan.items, {}), INSTALLATION)


def root_grant(rulebook, person, agent, requested, now):
    root = new_root(rulebook, "", person, agent, requested, now)
    return root.grant, root.expires_at


class Desk:
    def __init__(self, **sections):
        self.now, self.approvals, self.minted = NOW, [], 0
        self.configure(**sections)

    def configure(self, **sections):
        self.rulebook = _rulebook(json.dumps(SECTIONS | sections))

    def wait(self, **time):
        self.now += timedelta(**time)

    def session(self, person="owner", agent="coder", **requested):
        requested = convert(requested, GrantRequest)
        grant = root_grant(self.rulebook, person, agent, requested, self.now)
        return Holder(self, (self.hop(None, person, agent, *grant),), SessionState())

    def hop(self, parent, person, agent, grant, expires_at):
        self.minted += 1
        name = f"dlg_{self.minted}"
        place = (parent.session, parent.id) if parent else (name, None)
        return Delegation(name, *place, person, agent, grant, self.now, expires_at)

    def find(self, name):
        return next((each for each in self.approvals if each.id == name), None)

    def answer(self, admission, lasts="once", approve=True, person="owner", reason=""):
        asked, who = self.find(admission.approval), self.rulebook.config.people[person]
        effects = settle(
            asked,
            who,
            self.approvals,
            self.rulebook.config,
            self.now,
            approve=approve,
            lasts=lasts,
            reason=reason,
        )
        return self.apply(effects)[0].approval

    def withdraw(self, rule):
        return self.apply(withdraw(self.find(rule.id), self.approvals))

    def apply(self, effects, state=None):
        for effect in effects:
            effect.apply(state, self.approvals)
        return effects

    def standing(self):
        return [each.id for each in self.approvals if each.standing]


class Holder:
    def __init__(self, desk, chain, state):
        self.desk, self.chain, self.state = desk, chain, state

    def child(self, agent="helper", **requested):
        desk, parent, requested = self.desk, self.chain[-1], convert(requested, GrantRequest)
        grant = child_grant(desk.rulebook, self.chain, agent, requested, desk.now)
        hop = desk.hop(parent, parent.person, agent, *grant)
        return Holder(desk, (*self.chain, hop), self.state)

    def facts(self):
        return Facts(self.desk.rulebook, self.chain, self.state, {}, self.desk.now, marker(digest))

    def analysed(self, tool, arguments, cwd="/srv/app", **fields):
        rulebook, action = self.desk.rulebook, f"app__{tool}"
        row, setting = rulebook.row("app", tool), rulebook.setting("app").starting_in(cwd)
        same = digest(json.dumps([action, arguments], sort_keys=True).encode()).hex()
        call = Call("app", action, arguments, same, row, analyse(tool, row, arguments, setting))
        return replace(call, setting=setting, **{"selected": DEFAULTS, **fields})

    def admit(self, call, **options):
        # So that no two questions are asked at one instant.
        self.desk.wait(microseconds=1)
        session = self.chain[0].id
        known = [a for a in self.desk.approvals if a.session == session or a.lasts == "always"]
        admission = admit(call, self.facts(), known, digest, **options)
        self.desk.apply(admission.effects, self.state)
        return admission

    def call(self, tool, **arguments):
        return self.admit(self.analysed(tool, arguments))

    def run(self, command, **where):
        return self.admit(self.analysed("bash", {"command": command}, **where))
