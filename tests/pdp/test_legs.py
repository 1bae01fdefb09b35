"""Each refusal of each leg: when it is given, what it says, and which setting it points to."""

import pytest
from msgspec.structs import replace

from remit.catalog.analysis import Resource
from remit.catalog.tiers import ActionTier
from remit.pdp.checks.legs import (
    chain_refusals,
    escalations,
    holds_tool,
    principal_refusals,
    resource_refusals,
    toolset_refusals,
)
from remit.pdp.decide import request_of
from remit.pdp.policy.request import Answer, Provenance, Rule
from tests.enforce.world import label
from tests.pdp.desk import AGENT, SECTIONS

A = "file:///srv/app/a"
SECRETS = "file:///srv/app/secrets"
REACHED = (
    " The call reaches it through file:///srv/app: name only what you need, or exclude {}."
).format
UNKNOWN = " What the call touches cannot be told from its text: write the names out."


def said(reasons):
    return [f"{r.leg}/{r.code} [{r.setting}] {r.message}" for r in reasons]


def read(holder, path="a", tool="read"):
    return said(holder.call(tool, path=path).reasons)


def with_hop(holder, index, **changes):
    chain = list(holder.chain)
    chain[index] = replace(chain[index], **changes)
    return type(holder)(holder.desk, tuple(chain), holder.state)


def test_an_empty_chain_can_do_nothing(desk):
    assert said(chain_refusals((), desk.rulebook, desk.now)) == [
        "delegation/broken_chain [] The delegation is unknown. Start a session."
    ]


def test_a_chain_is_only_so_deep(desk, coder):
    child = coder.child()
    desk.configure(settings=[{"max_depth": 1}])
    assert (read(coder), read(child)) == (
        [],
        ["delegation/too_deep [settings/] The chain of delegations is deeper than 1."],
    )


@pytest.mark.parametrize("member", [[], [{"id": "member", "enabled": False}]])
def test_a_person_who_is_disabled_or_gone(desk, member):
    holder = desk.session("member")
    desk.configure(people=[SECTIONS["people"][0], *member])
    assert read(holder) == [
        "principal/person_disabled [people/member] member is disabled or gone."
        " An administrator can enable them."
    ]


@pytest.mark.parametrize("helper", [[], [{**AGENT, "name": "helper", "enabled": False}]])
def test_an_agent_that_is_switched_off_or_gone(desk, coder, helper):
    holder = coder.child().child("coder")
    desk.configure(agents=[AGENT, *helper])
    assert read(holder) == [
        "agent/agent_disabled [agents/helper] Agent helper is switched off or gone."
        " An administrator can enable it."
    ]


def test_a_service_whose_sponsor_has_left(desk):
    robot = {"id": "robot", "service": {"sponsor": "member", "agent": "coder"}}
    desk.configure(people=[*SECTIONS["people"], robot])
    holder = desk.session("robot")
    assert read(holder) == []
    desk.configure(people=[SECTIONS["people"][0], {"id": "member", "enabled": False}, robot])
    assert read(holder) == [
        "principal/no_sponsor [people/robot] The sponsor of robot has left."
        " An administrator can name another."
    ]


def test_an_agent_that_has_come_to_be_for_others(desk, coder):
    desk.configure(agents=[{**AGENT, "groups": ["dba"]}])
    assert read(coder) == [
        "agent/not_a_member [agents/coder] Agent coder is for members of dba, and owner is not one."
    ]
    desk.configure(agents=[{**AGENT, "groups": ["dba"]}], people=[{"id": "a", "roles": ["admin"]}])
    assert [reason.code for reason in coder.call("echo").reasons] == ["person_disabled"]


def test_a_toolset_has_only_its_tools_and_none_once_it_is_gone(desk):
    def refusals(name, action):
        return said(toolset_refusals(name, desk.rulebook.config, action))

    desk.configure(toolsets=[{"name": "reading", "tools": ["app__read"]}])
    assert refusals("reading", "app__read") == []
    for name, action in (("reading", "app__write"), ("gone", "app__read")):
        assert refusals(name, action) == [
            f"delegation/toolset [toolsets/{name}] {action} is not in the toolset {name}."
        ]


def test_a_hop_that_is_revoked_or_has_expired(desk, coder):
    def refusals(index, **changes):
        chain = with_hop(coder.child(), index, **changes).chain
        return said(chain_refusals(chain, desk.rulebook, desk.now))

    revoked = (
        "delegation/revoked [] The delegation was revoked. The person can start a new session."
    )
    assert refusals(0, revoked_at=desk.now) == refusals(1, revoked_at=desk.now) == [revoked]
    assert refusals(0, expires_at=desk.now) == [
        "delegation/expired [] The delegation has expired. The person can renew the session at"
        " http://127.0.0.1:8471/sessions/dlg_1"
    ]
    assert refusals(1, expires_at=desk.now) == [
        "delegation/expired [] The sub-agent's delegation has expired."
    ]


def test_an_agents_trust_and_allowlist_as_they_are_now(desk, coder):
    desk.configure(agents=[{**AGENT, "trust": "UNVERIFIED", "tools": ["app__read"]}])
    assert read(coder) == []
    assert read(coder, tool="write") == [
        "agent/trust [agents/coder] A INTERNAL_MODIFY call needs a REGISTERED agent, and coder is"
        " UNVERIFIED.",
        "agent/allowlist [agents/coder] app__write is not on the allowlist of agent coder.",
    ]
    desk.configure(agents=[{**AGENT, "trust": "CERTIFIED"}], settings=[{"trust_table": {}}])
    assert "needs a PLATFORM_TRUSTED agent" in read(coder)[0]


def test_a_grants_tools_and_highest_tier(desk):
    holder = desk.session(tools=["app__read"], max_tier="READ_ONLY")
    assert read(holder) == []
    assert read(holder, tool="write") == [
        "delegation/tool [] The delegation does not include app__write."
        " The person can start one that does.",
        "delegation/tier [] The call is INTERNAL_MODIFY, and the delegation goes up to READ_ONLY.",
    ]


@pytest.mark.parametrize(
    ("bounds", "holds"),
    [
        ({}, True),
        ({"constraints": {"upstream": "app"}}, True),
        ({"constraints": {"upstream": "other"}}, False),
        ({"tools": ["app__read"]}, False),
        ({"max_tier": "READ_ONLY"}, False),
    ],
)
def test_a_chain_holds_a_tool_only_if_every_hop_does(desk, bounds, holds):
    chain = (*desk.session().chain, *desk.session(**bounds).chain)
    tier = ActionTier.INTERNAL_MODIFY
    assert holds_tool(chain, desk.rulebook.config, "app", "app__write", tier) is holds


def test_the_caps_of_a_delegation_and_of_its_agent(desk):
    holder = desk.session(caps={"commercial": "CONFIDENTIAL"}).child()
    above = f"{SECRETS}/a is labelled commercial HIGHLY-CONFIDENTIAL, above the"
    by_grant = f"delegation/above_cap [agents/coder] {above} delegation's cap of CONFIDENTIAL."
    assert (read(holder, "customers/a"), read(holder, "secrets/a")) == ([], [by_grant])
    assert read(holder, ".", "search")[0].endswith(REACHED(SECRETS))
    capped = {**AGENT, "caps": {"commercial": "INTERNAL"}}
    desk.configure(agents=[capped, {**capped, "name": "helper"}])
    by_agent = f"agent/above_cap [agents/coder] {above} agent's cap of INTERNAL."
    assert read(holder, "secrets/a") == [by_grant, by_agent]


def test_caps_allow_only_what_is_labelled_within_them(desk):
    holder = desk.session(caps={"commercial": "PUBLIC"})
    colours = {"name": "colours", "levels": ["WHITE", "RED"]}
    labels = [label("/srv/app/open", "PUBLIC"), label("/srv/app/white", "WHITE", "colours")]
    desk.configure(hierarchies=[colours], labels=labels)
    assert read(holder, "open") == []
    assert read(holder, "white") == [
        "delegation/no_cap [agents/coder] file:///srv/app/white is labelled colours WHITE, and the"
        " delegation has no cap in that hierarchy."
    ]
    unlabelled = (
        f"delegation/unlabelled [labels/] {A} has no label, and the delegation has caps."
        " Add a label rule."
    )
    assert read(holder) == [unlabelled]
    [plain], call = judged(desk, A), holder.analysed("echo", {})
    both = [replace(plain, alias=True), plain]
    assert said(resource_refusals(holder.chain, desk.rulebook, call, both)) == [unlabelled]


@pytest.mark.parametrize(
    ("constraints", "unmet"),
    [
        ({"id_prefix": "https://a.example/"}, "id_prefix https://a.example/"),
        ({"kind": "url", "host": "a.example"}, "kind url and host a.example"),
    ],
)
def test_every_resource_meets_the_constraints(desk, constraints, unmet):
    holder = desk.session(constraints=constraints | {"upstream": "app"}).child()
    assert holder.call("fetch", url="https://a.example/b").outcome == "pending"
    call = holder.analysed("read", {"path": "a"})
    assert said(resource_refusals(holder.chain, desk.rulebook, call, [])) == [
        f"delegation/constraint [] {A} is outside the delegation's {unmet}."
    ]


def test_a_delegation_is_confined_to_its_server(desk):
    holder = desk.session(constraints={"upstream": "app"})
    assert said(holder.admit(holder.analysed("echo", {}, upstream="other")).reasons) == [
        "delegation/constraint [] The delegation is confined to the server app."
    ]


def judged(desk, identity, reach="exact"):
    return desk.rulebook.targets.of([Resource(identity, "read", reach)])


def by_policies(holder, targets, answers):
    request = request_of(holder.analysed("read", {"path": "a"}), holder.facts(), None, Provenance())
    return said(principal_refusals(request, holder.desk.rulebook, targets, answers))


PERMIT = Answer(permits=(Rule("all", "1"),))
NO_PERMIT = (
    "principal/no_permit [policies/] No policy permits owner to use app__read on {}."
    " An administrator can add one."
).format


def test_only_a_permit_with_no_forbid_or_error_is_a_yes(desk, coder):
    def refusals(answer):
        return by_policies(coder, judged(desk, A), [answer])

    rule = (Rule("all", "r", "It is LateX."),)
    assert (refusals(PERMIT), refusals(Answer())) == ([], [NO_PERMIT(A)])
    assert refusals(Answer(forbids=rule)) == refusals(replace(PERMIT, forbids=rule))
    assert refusals(Answer(forbids=rule)) == [
        f"principal/forbidden [policies/all] Policy all (rule r) forbids app__read on {A}."
        " It is LateX."
    ]
    assert refusals(Answer(errors=(Rule("all", "r"),))) == [
        "principal/policy_error [policies/all] Policy all (rule r) could not be evaluated, so it"
        " denies."
    ]


def test_a_refusal_says_how_the_call_reaches_what_it_did_not_name(desk, coder):
    reached = next(
        one for one in judged(desk, "file:///srv/app", "subtree") if not one.target.named
    )
    hint = REACHED(reached.target.id)
    assert by_policies(coder, [reached], [Answer()]) == [NO_PERMIT(reached.target.id) + hint]
    assert by_policies(coder, [reached], [Answer(forbids=PERMIT.permits)])[0].endswith(hint)
    [plain] = judged(desk, A)
    vague = replace(plain, via=replace(plain.via, reach="unknown"))
    assert by_policies(coder, [vague], [Answer()]) == [NO_PERMIT(A) + UNKNOWN]


def test_an_alias_borrows_its_resources_permit_unless_that_makes_exceptions(desk, coder):
    fussy = 'permit (principal, action, resource) unless { resource in Resource::"/srv/app/b" };'
    desk.configure(policies=[*SECTIONS["policies"], {"name": "fussy", "cedar": fussy}])
    [plain], other = judged(desk, A), "file:///srv/app/A"
    reached = replace(plain, target=replace(plain.target, id=other))
    alias = replace(reached, alias=True)
    assert by_policies(coder, [plain, alias, alias], [PERMIT, Answer(), Answer()]) == []
    for targets, first in [
        ([plain, reached], [PERMIT]),
        ([plain, alias], [Answer(permits=(Rule("fussy", "1"),))]),
        ([alias], []),
    ]:
        assert by_policies(coder, targets, [*first, Answer()]) == [NO_PERMIT(other)]


def test_a_hold_keeps_words_that_a_policy_computed_out_of_the_record(desk):
    rules = (Rule("all", "r", "permit"), Rule("all", "r", "Planted"), Rule("gone", "r", "Planted"))
    reasons = [*escalations(desk.rulebook, judged(desk, A), [Answer(escalates=rules)])]
    assert [reason.computed for reason in reasons] == ["", " Planted.", " Planted."]
    assert said(reason.for_the_record() for reason in reasons) == [
        f"principal/escalated [policies/{name}] Policy {name} (rule r) asks for a person,"
        f" for {A}.{why}"
        for name, why in (("all", " permit."), ("all", ""), ("gone", ""))
    ]


def test_every_target_must_have_its_answer(desk, coder):
    with pytest.raises(ValueError, match="shorter"):
        by_policies(coder, judged(desk, A), [])
    with pytest.raises(ValueError, match="shorter"):
        list(escalations(desk.rulebook, judged(desk, A), []))
