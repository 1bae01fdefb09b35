"""Routine is part of a grant: it can only shrink on the way down."""

import pytest
from msgspec import convert

from remit.catalog.routine import ROUTINE
from remit.pdp.config.model import Agent
from remit.pdp.config.plans import config_of, make_plan
from remit.pdp.delegation.minting import CannotGrant, GrantRequest
from remit.pdp.workbench.containment import grant_containment
from tests.enforce.world import items
from tests.pdp.desk import AGENT, Desk
from tests.routine.session import rulebook

READS = ["remote_reads", "localhost"]


@pytest.fixture
def desk():
    others = [{**AGENT, "name": "helper", "routine": list(ROUTINE)}, {**AGENT, "name": "plain"}]
    return Desk(agents=[{**AGENT, "routine": READS}, *others])


def fetches(holder):
    return holder.run("git fetch").outcome == "allow"


def test_a_child_inherits_or_drops_kinds_and_never_adds_one(desk):
    root = desk.session()
    assert fetches(root) and fetches(root.child())
    assert not fetches(root.child(routine=["localhost"]))
    with pytest.raises(CannotGrant, match="makes confined routine"):
        root.child(routine=["confined"])
    with pytest.raises(CannotGrant, match="makes workspace routine"):
        desk.session(routine=["workspace"])


def test_lowering_the_threshold_drops_every_kind(desk):
    assert desk.session(escalate_at="INTERNAL_MODIFY").chain[0].grant.routine == ()
    assert desk.session().child(escalate_at="INTERNAL_MODIFY").chain[-1].grant.routine == ()
    assert fetches(desk.session(escalate_at="EXTERNAL_COMMS"))


def test_every_agent_of_the_chain_must_have_the_kind(desk):
    assert not fetches(desk.session().child("plain"))


def test_taking_a_kind_away_binds_a_live_session_and_adding_one_does_not(desk):
    before, plain = desk.session(), desk.session(agent="plain")
    desk.configure(agents=[AGENT, {**AGENT, "name": "plain", "routine": READS}])
    assert not fetches(before) and not fetches(plain)


def test_adding_a_kind_is_reported_as_a_widening():
    def plan(config, agent):
        return make_plan(config, items(agents=[agent]), [], merge=False, prune=False, home=None)

    saved = config_of(1, plan(config_of(0, {}, {}), AGENT).items, {("agents", "coder"): 1})
    [edit] = plan(saved, AGENT | {"routine": ["confined"]}).edits
    assert edit.widenings == ("makes confined routine",)


@pytest.mark.parametrize(("shape", "base"), [(Agent, AGENT), (GrantRequest, {})])
def test_containment_sees_routine(shape, base):
    base = base | {"escalate_at": "EXTERNAL_COMMS"}
    plain, more = convert(base, shape), convert(base | {"routine": READS}, shape)
    assert "as routine (remote_reads)" in str(grant_containment(more, plain, rulebook()))
    assert "allows nothing" in str(grant_containment(plain, more, rulebook()))
