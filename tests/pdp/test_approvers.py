"""Who must approve, and that no kind of answer gets round them."""

import json

import pytest
from msgspec import ValidationError, convert
from msgspec.structs import replace

from remit.errors import NotFound, Refused
from remit.pdp.approvals.model import Vote
from remit.pdp.approvals.quorum import awaits
from remit.pdp.approvals.settling import rights_over
from remit.pdp.config.model import Approvers, Policy
from remit.pdp.config.plans import make_plan
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.minting import CannotGrant
from remit.pdp.effects import Suspend
from remit.pdp.policy.containment import compare
from remit.pdp.policy.languages import compile_policy
from remit.pdp.policy.request import PolicyError
from tests.enforce.world import INSTALLATION, codes, items
from tests.pdp.desk import AGENT, SECTIONS, Desk
from tests.support import require_module

PEOPLE = {
    "owner": {"roles": ["admin"]},
    "dev": {"groups": ["dev"]},
    "first": {"groups": ["on-call"]},
    "second": {"groups": ["on-call"]},
    "dba": {"groups": ["dba"]},
    "watcher": {"groups": ["on-call"], "roles": ["auditor"]},
    "robot": {"groups": ["on-call"], "service": {"sponsor": "group:dev", "agent": "coder"}},
}
ON_CALL = {"groups": ["on-call"]}
HOLD = '@escalate @approvers("{}") forbid (principal, action, resource);'
XACML = """<Policy xmlns="urn:oasis:names:tc:xacml:3.0:core:schema:wd-17" PolicyId="p" Version="1"
  RuleCombiningAlgId="urn:oasis:names:tc:xacml:3.0:rule-combining-algorithm:deny-overrides">
<Target/><Rule RuleId="r" Effect="Deny"><ObligationExpressions>
<ObligationExpression ObligationId="urn:remit:obligation:escalate" FulfillOn="Deny">
<AttributeAssignmentExpression AttributeId="urn:remit:approvers">
<AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">2 of on-call</AttributeValue>
</AttributeAssignmentExpression></ObligationExpression></ObligationExpressions></Rule></Policy>"""
REGO = """package p
escalate contains sprintf("note %d", [n]) if { some n in numbers.range(1, 12) }
escalate contains {"msg": "Production.", "approvers": {"groups": ["on-call"], "count": 2}}
"""


def sections(coder=None, helper=None, policy=None, **people):
    return {
        "people": [{"id": name, **about} for name, about in (PEOPLE | people).items()],
        "agents": [{**AGENT, **(coder or {})}, {**AGENT, "name": "helper", **(helper or {})}],
        "policies": [*SECTIONS["policies"], *([{"name": "prod", **policy}] if policy else [])],
    }


def fetch(holder):
    return holder.call("fetch", url="https://docs.example/a")


def able_to_approve(desk, held):
    able, before = set(), list(desk.approvals)
    for person in desk.rulebook.config.people:
        try:
            desk.answer(held, person=person)
            able.add(person)
        except (Refused, NotFound):
            assert desk.approvals == before
        desk.approvals[:] = before
    return able


@pytest.mark.parametrize(
    ("approvers", "whose", "able"),
    [
        (None, "dev", {"dev"}),
        ({"self": True}, "dev", {"dev"}),
        (ON_CALL, "dev", {"first", "second"}),
        (ON_CALL, "first", {"second"}),
        ({**ON_CALL, "self": True}, "first", {"first", "second"}),
        ({**ON_CALL, "self": True}, "dev", {"first", "second"}),
        ({"people": ["dba", "dev"]}, "dev", {"dba"}),
        (None, "robot", {"dev"}),
        ({"self": True}, "robot", {"dev"}),
        (ON_CALL, "robot", {"first", "second"}),
    ],
)
def test_who_can_approve(approvers, whose, able):
    desk = Desk(**sections({"approvers": approvers}))
    assert able_to_approve(desk, fetch(desk.session(whose))) == able


@pytest.mark.parametrize(
    "policy",
    [
        {"cedar": HOLD.format("2 of on-call")},
        {"json": json.dumps({"effect": "escalate", "approvers": {**ON_CALL, "count": 2}})},
        {"json": json.dumps({"effect": "escalate", "approvers": "2 of on-call"})},
        {"rego": REGO},
        {"xacml": XACML},
    ],
)
def test_a_policy_names_approvers_and_their_quorum_runs_the_call_once(policy):
    if "rego" in policy:
        require_module("regorus")
    desk = Desk(**sections({"escalate_at": "never"}, policy=policy))
    held = fetch(dev := desk.session("dev"))
    assert "2 people out of on-call (not dev)" in held.reasons[-1].message
    assert desk.answer(held, person="first", reason=" Ticket\n42 ").state == "pending"
    assert able_to_approve(desk, held) == {"second"}
    assert fetch(dev).approval == held.approval
    desk.answer(held, person="second")
    ran = fetch(dev)
    said = [reason.message for reason in ran.reasons[-2:]]
    assert said == ["first approved it, and said: Ticket 42", "second approved it."]
    assert [(reason.leg, reason.code) for reason in ran.reasons[-2:]] == [
        ("approval", "remark"),
        ("approval", "answered"),
    ]
    assert (ran.outcome, fetch(dev).outcome) == ("allow", "pending")


def test_the_agents_approvers_and_the_policys_are_both_needed():
    desk = Desk(**sections({"approvers": ON_CALL}, policy={"cedar": HOLD.format("dba")}))
    held = fetch(dev := desk.session("dev"))
    desk.answer(held, person="first")
    assert able_to_approve(desk, held) == {"dba"}
    desk.answer(held, person="dba")
    assert fetch(dev).outcome == "allow"


def test_a_nested_group_approves_and_nesting_it_is_a_widening():
    nested = [{"name": "on-call", "includes": ["dba"]}]
    desk = Desk(**sections({"approvers": ON_CALL}), groups=nested)
    assert able_to_approve(desk, fetch(desk.session("dev"))) == {"first", "second", "dba"}
    put = items(groups=[{"name": "dba", "includes": ["dev"]}])
    [edit] = make_plan(desk.rulebook.config, put, [], merge=False, prune=False, home=None).edits
    assert edit.widenings == ("lets dev approve calls",)


def test_on_a_network_an_agent_that_asks_less_needs_groups():
    for agent, refusals in (({}, {"not_a_member"}), ({"groups": ["dev"]}, set())):
        desk = Desk(**sections({"escalate_at": "never", **agent}))
        dev = desk.session("dev")
        desk.rulebook = Rulebook(desk.rulebook.config, replace(INSTALLATION, networked=True))
        assert codes(dev.call("echo")) == refusals


def test_containment_does_not_take_one_approver_for_another():
    require_module("cvc5")
    permit = "permit (principal, action, resource);"
    dba, dev = ([Policy("p", cedar=permit + HOLD.format(group))] for group in ("dba", "dev"))
    assert [compare(each, dba, (), 0).verdict for each in (dba, dev)] == ["contained", "unknown"]


def test_a_sub_agent_only_adds_approvers():
    desk = Desk(**sections({"approvers": ON_CALL}))
    assert able_to_approve(desk, fetch(desk.session("dev").child())) == {"first", "second"}
    desk = Desk(**sections(helper={"approvers": ON_CALL}))
    held = fetch(desk.session("dev").child())
    assert desk.answer(held, person="first").state == "pending"
    assert able_to_approve(desk, held) == {"dev"}


@pytest.mark.parametrize("person", ["second", "dev", "owner"])
def test_one_rejection_is_final_and_its_reason_reaches_the_agent(person):
    desk = Desk(**sections({"approvers": {**ON_CALL, "count": 2}}))
    held = fetch(dev := desk.session("dev"))
    desk.answer(held, person="first")
    with pytest.raises(Refused, match="500 characters"):
        desk.answer(held, approve=False, person=person, reason="x" * 501)
    desk.answer(held, approve=False, person=person, reason="Change freeze\x1b.")
    denied = fetch(dev)
    assert denied.outcome == "deny"
    assert denied.reasons[-1].message == f"{person} rejected it, and said: Change freeze."


def test_the_agent_is_told_the_reason_of_its_own_calls_last_rejection():
    desk = Desk(**sections())
    dev = desk.session("dev")
    call, other = (dev.analysed("attach", {"n": n}) for n in (1, 2))
    for rejected, reason in ((call, "Old."), (call, "x" * 500), (other, "Other.")):
        desk.answer(dev.admit(rejected), approve=False, person="dev", reason=reason)
        dev.admit(rejected)
    dev.admit(call)
    told = dev.admit(call, rejected=True).reasons[-1]
    assert told.message == f"dev rejected it, and said: {'x' * 500}"


def test_those_who_cannot_approve_are_told_who_can():
    desk = Desk(**sections({"approvers": ON_CALL}, policy={"cedar": HOLD.format("dba")}))
    held = fetch(desk.session("dev"))
    with pytest.raises(Refused, match=r"^Only .*dba \(not dev\), and .*on-call \(not dev\) can"):
        desk.answer(held, person="dev")
    waiting = desk.answer(held, person="first")
    assert (waiting.votes, waiting.settled_by) == ((Vote("first", True, desk.now),), None)
    with pytest.raises(Refused, match=r"someone else\. It needs [^,]*dba \(not dev\)\.$"):
        desk.answer(held, person="second")
    config = desk.rulebook.config
    assert rights_over(waiting, config.people["dba"], config) == {"see", "approve", "reject"}
    assert [person for person in PEOPLE if awaits(waiting, person, config)] == ["dba"]
    done = desk.answer(held, person="dba")
    assert not any(awaits(done, person, config) for person in PEOPLE)


def test_the_agents_person_does_not_count_where_they_are_left_out():
    desk = Desk(
        **sections(
            {"approvers": {"people": ["dba", "first"], "self": True}}, {"approvers": ON_CALL}
        )
    )
    held = fetch(desk.session("first").child())
    desk.answer(held, person="dba")
    assert able_to_approve(desk, held) == {"second"}
    desk = Desk(**sections({"approvers": {**ON_CALL, "self": True}}, {"approvers": ON_CALL}))
    assert desk.answer(fetch(desk.session("first").child()), person="first").state == "pending"


def test_an_approver_who_thinks_again_has_one_vote():
    desk = Desk(**sections({"approvers": {**ON_CALL, "count": 2}}))
    desk.answer(held := fetch(desk.session("dev")), person="first")
    votes = desk.answer(held, approve=False, person="first").votes
    assert votes == (Vote("first", False, desk.now),)


@pytest.mark.parametrize("now", [{}, {**ON_CALL, "enabled": False}, {**ON_CALL, "roles": []}])
def test_an_approval_counts_only_while_its_giver_is_an_approver(now):
    desk = Desk(**sections({"approvers": ON_CALL}))
    held = fetch(dev := desk.session("dev"))
    desk.answer(held, person="first")
    desk.configure(**sections({"approvers": ON_CALL}, first=now))
    again = fetch(dev)
    assert (again.outcome, codes(again)) == ("pending", {*codes(held), "approver_left"})
    assert able_to_approve(desk, again) == {"second"}


@pytest.mark.parametrize(("first", "outcome"), [(ON_CALL, "allow"), ({}, "pending")])
def test_each_round_of_a_call_needs_its_approvers_still(first, outcome):
    desk = Desk(**sections({"approvers": ON_CALL}))
    dev = desk.session("dev")
    call = dev.analysed("fetch", {"url": "https://docs.example/a"})
    desk.answer(dev.admit(call), person="first")
    admission = dev.admit(call)
    for now in (ON_CALL, first):
        pause = Suspend("t", dev.chain[0].id, call.digest, admission.binding, desk.now.timestamp())
        desk.apply([pause], dev.state)
        desk.configure(**sections({"approvers": ON_CALL}, first=now))
        admission = dev.admit(call, ticket="t")
    assert admission.outcome == outcome


def test_a_further_round_counts_the_person_who_had_to_agree_too():
    desk = Desk(**sections(helper={"approvers": ON_CALL}))
    child = desk.session("dev").child()
    call = child.analysed("fetch", {"url": "https://docs.example/a"})
    for person in ("dev", "first"):
        desk.answer(child.admit(call), person=person)
    binding, now = child.admit(call).binding, desk.now.timestamp()
    desk.apply([Suspend("t", child.chain[-1].id, call.digest, binding, now)], child.state)
    assert child.admit(call, ticket="t").outcome == "allow"


def test_a_quorum_that_a_returning_member_completes_can_be_finished():
    two = {"approvers": {**ON_CALL, "count": 2}}
    desk = Desk(**sections(two))
    desk.answer(held := fetch(dev := desk.session("dev")), person="first")
    desk.configure(**sections(two, first={}))
    assert desk.answer(held, person="second").state == "pending"
    desk.configure(**sections(two))
    desk.answer(held, person="first")
    assert fetch(dev).outcome == "allow"


@pytest.mark.parametrize("lasts", ["once", "session", "always"])
@pytest.mark.parametrize("answered_first", [True, False])
def test_ones_own_answer_is_worth_nothing_once_approvers_are_named(lasts, answered_first):
    desk = Desk(**sections())
    held = fetch(dev := desk.session("dev"))
    if answered_first:
        desk.answer(held, lasts, person="dev")
    desk.configure(**sections({"approvers": ON_CALL}))
    if not answered_first:
        fetch(dev)
        desk.answer(held, lasts, person="dev")
    assert fetch(dev).outcome == "pending"


@pytest.mark.parametrize("lasts", ["session", "always"])
def test_not_even_an_approver_gives_an_answer_that_lasts(lasts):
    desk = Desk(**sections({"approvers": {**ON_CALL, "self": True}}))
    with pytest.raises(Refused, match="once at a time"):
        desk.answer(fetch(desk.session("first")), lasts, person="first")


def test_routine_is_not_the_persons_to_add_and_never_excuses_a_policy():
    desk = Desk(**sections({"approvers": ON_CALL}))
    with pytest.raises(CannotGrant, match="routine"):
        desk.session("dev", routine=["remote_reads"])
    for policy, outcome in ((None, "allow"), ({"cedar": HOLD.format("on-call")}, "pending")):
        desk = Desk(**sections({"routine": ["remote_reads"]}, policy=policy))
        assert desk.session("dev").run("git fetch").outcome == outcome


OUTSIDE = (
    HOLD.format("dba")[:-1] + ' when { !resource.in_workspace && resource.access == "delete" };'
)


@pytest.mark.parametrize(
    ("changes", "offered"),
    [
        ({}, "/srv/other"),
        ({"coder": {"approvers": ON_CALL}}, ""),
        ({"policy": {"cedar": OUTSIDE}}, ""),
        ({"policy": {"cedar": OUTSIDE, "enabled": False}}, "/srv/other"),
        ({"policy": {"cedar": OUTSIDE.replace('@approvers("dba")', "")}}, "/srv/other"),
        ({"policy": {"cedar": OUTSIDE.replace("!resource.in_workspace &&", "")}}, "/srv/other"),
    ],
)
def test_no_folder_can_be_added_that_would_spare_an_approver(changes, offered):
    desk = Desk(**sections(**changes))
    dev = desk.session("dev", escalate_at="INTERNAL_MODIFY")
    held = dev.admit(dev.analysed("write", {"path": "/srv/other/a"}, outside="/srv/other"))
    assert desk.find(held.approval).question.outside == offered


def test_only_members_use_an_agent_at_any_depth():
    desk = Desk(**sections({"groups": ["dev", "dba"]}, {"groups": ["dba"]}))
    with pytest.raises(CannotGrant, match="for members of dev or dba, and first is not one"):
        desk.session("first")
    with pytest.raises(CannotGrant, match="for members of dba"):
        desk.session("dev").child()
    child = desk.session("dba").child()
    assert child.call("echo").outcome == "allow"
    desk.configure(**sections({"groups": ["dev", "dba"]}, {"groups": ["dba"]}, dba=PEOPLE["dev"]))
    assert codes(child.call("echo")) == {"not_a_member"}


@pytest.mark.parametrize(
    "stated", [{}, {"self": True, "count": 2}, {"people": ["a", "a"], "count": 2}, {"groups": [""]}]
)
def test_approvers_who_could_never_approve_are_refused(stated):
    with pytest.raises(ValidationError):
        convert(stated, Approvers)


@pytest.mark.parametrize(
    ("cedar", "why"),
    [
        (HOLD.format(""), "approvers are groups"),
        (HOLD.format("0 of a"), "approvers are groups"),
        (HOLD.format("a").replace("@escalate", ""), "with `@escalate`"),
        (HOLD.format("a").replace("approvers", "approver"), "did you mean `@approvers`"),
    ],
)
def test_a_mistaken_annotation_is_an_error(cedar, why):
    with pytest.raises(PolicyError, match=why):
        compile_policy(Policy("p", cedar=cedar), ())


TWO = {"groups": ["on-call"], "count": 2}
STRICT = {"coder": {"approvers": TWO, "groups": ["dev"]}, "policy": {"cedar": HOLD.format("dba")}}


@pytest.mark.parametrize(
    ("changes", "widenings"),
    [
        ({"coder": {"approvers": {**TWO, "count": 3}, "groups": ["dev"]}}, []),
        ({"coder": {"approvers": ON_CALL, "groups": ["dev"]}}, ["from 2 to 1"]),
        ({"coder": {"approvers": {**TWO, "self": True}, "groups": ["dev"]}}, ["their own"]),
        ({"coder": {"approvers": {**TWO, "people": ["dev"]}, "groups": ["dev"]}}, ["lets dev"]),
        ({"helper": {"approvers": TWO, "groups": ["dev"]}}, []),
        ({"coder": {}}, ["no longer needs", "lets anyone use it"]),
        ({"coder": {"approvers": TWO, "groups": ["dev", "ops"]}}, ["lets ops use it"]),
        ({"policy": {"cedar": f"// Why.\n{HOLD.format('dba')}\n{HOLD.format('ops')}"}}, []),
        ({"policy": {"cedar": HOLD.format("dba, dev")}}, ["names approvers"]),
        ({"policy": {"cedar": HOLD.format("dba"), "enabled": False}}, ["names approvers"]),
        (
            {"owner": {"roles": ["admin"], "groups": ["on-call"]}},
            ["approve as a member of on-call"],
        ),
        ({"owner": {"roles": ["admin"], "groups": ["dba"]}}, ["approve as a member of dba"]),
        ({"owner": {"roles": ["admin"], "groups": ["chess"]}}, []),
    ],
)
def test_loosening_is_reported(changes, widenings):
    current, put = Desk(**sections(**STRICT)).rulebook.config, items(**sections(**STRICT | changes))
    stored = {(kind, getattr(item, "id", None) or item.name): 1 for kind, item in put}
    current.versions.update(stored)
    [edit] = make_plan(current, put, [], merge=False, prune=False, home=None).edits
    assert len(edit.widenings) == len(widenings)
    assert all(part in found for part, found in zip(widenings, edit.widenings, strict=True))
