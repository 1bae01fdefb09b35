"""Whom an answer that lasts serves, for how long, and who may give or end it."""

import pytest
from msgspec.structs import replace

from remit.catalog.workspace import Checkout, Workspace
from remit.errors import NotFound, Refused
from remit.pdp.approvals.settling import rights_over, settle
from remit.pdp.effects import Advance
from tests.pdp.desk import AGENT, SECTIONS

PUSH = "git push origin feature"
A, B, C = (f"https://docs.example/{page}" for page in "abc")


def fetch(holder, url):
    return holder.call("fetch", url=url)


def test_a_sub_agents_answer_serves_neither_its_parent_nor_its_sibling(desk, coder):
    child = coder.child()
    pending = child.run(PUSH)
    with pytest.raises(Refused, match=r"^What a sub-agent .* at most\.$"):
        desk.answer(pending, "always")
    assert desk.answer(pending, "session").question.offers == ("once", "session")
    holders = (child, child.child(), coder, coder.child())
    assert [each.run(PUSH).outcome for each in holders] == ["allow", "allow", "pending", "pending"]


@pytest.mark.parametrize("lasts", ["session", "always"])
def test_an_answer_serves_nobody_who_is_meant_to_ask_sooner(desk, lasts):
    desk.configure(
        agents=[{**AGENT, "name": n, "routine": ["localhost"]} for n in ("coder", "helper")]
    )
    coder = desk.session()
    desk.answer(coder.run(PUSH), lasts)
    assert coder.child().run(PUSH).outcome == "allow"
    assert coder.child(routine=[]).run(PUSH).outcome == "pending"
    desk.configure(agents=[AGENT, {**AGENT, "name": "helper", "escalate_at": "INTERNAL_MODIFY"}])
    assert coder.child().run(PUSH).outcome == "pending"


def test_a_waiting_call_that_another_sessions_answer_covers_ends_as_used(desk, coder):
    waiting, other = coder.run(PUSH), desk.session()
    asked = desk.find(waiting.approval)
    # The answer is settled in its own session, which does not know of the waiting call.
    desk.approvals.remove(asked)
    rule = desk.answer(other.run(PUSH), "always")
    desk.approvals.append(asked)
    again = coder.run(PUSH)
    assert (again.outcome, again.approval) == ("allow", rule.id)
    [ended] = [each.approval for each in again.effects if isinstance(each, Advance)]
    assert (ended.id, ended.state, ended.settled_by) == (asked.id, "used", "owner")
    assert not ended.standing and desk.standing() == [rule.id]


def test_a_child_minted_to_ask_sooner_asks(desk, coder):
    desk.answer(coder.run(PUSH), "session")
    assert coder.child(escalate_at="INTERNAL_MODIFY").run(PUSH).outcome == "pending"


def test_a_call_under_a_standing_approval_is_not_approved_by_name(desk, coder):
    rule = desk.answer(fetch(coder, A), "session")
    assert [fetch(coder, url).binding for url in (A, A, B)] == [rule.binding, "", ""]


def test_an_answer_is_for_one_tool(desk, coder):
    desk.answer(fetch(coder, A), "always")
    assert coder.call("post", url=A).outcome == "pending"


def test_what_was_approved_confined_does_not_run_unconfined(desk, coder):
    desk.answer(coder.run(PUSH, confined=True), "session")
    assert [coder.run(PUSH, confined=it).outcome for it in (True, False)] == ["allow", "pending"]


def test_an_answer_never_covers_what_a_policy_holds(desk, coder):
    desk.answer(fetch(coder, A), "session")
    asking = {"name": "ask", "cedar": "@escalate forbid (principal, action, resource);"}
    desk.configure(policies=[*SECTIONS["policies"], asking])
    asked = desk.find(fetch(coder, B).approval)
    assert (asked.question.offers, asked.acts) == (("once",), ())


def test_a_session_answer_stays_in_its_session_and_project(desk, coder):
    rule = desk.answer(coder.run("npm install"), "session")
    assert (rule.lasts, rule.lasts_until, rule.settled_by) == ("session", None, "owner")
    assert desk.session().run("npm install").outcome == "pending"
    assert coder.run("npm install", cwd="/srv/b").outcome == "pending"


def test_always_is_for_one_person_agent_and_project_and_expires(desk, coder):
    rule = desk.answer(fetch(coder, A), "always")
    assert (rule.question.scope.project, rule.question.offers[-1]) == ("/srv/app", "always")
    assert fetch(desk.session(), B).approval == rule.id
    assert fetch(desk.session(agent="helper").child("coder"), B).outcome == "pending"
    assert fetch(desk.session("member"), B).outcome == "pending"
    other = desk.session()

    def from_(**where):
        return other.admit(other.analysed("fetch", {"url": B}, **where)).outcome

    assert from_(cwd="/srv/b") == from_(workspace=Workspace("/srv/b")) == "pending"
    assert from_(cwd="/srv/app/src", checkout=Checkout("/srv/app")) == "allow"
    assert from_(cwd="/tmp", checkout=Checkout("/tmp"), workspace=Workspace("/srv/app")) == "allow"
    desk.wait(days=29, hours=23)
    later = desk.session()
    assert fetch(later, B).outcome == "allow"
    assert not rule.stands(rule.lasts_until)
    desk.wait(hours=1)
    assert fetch(later, B).outcome == "pending"


def test_a_call_that_runs_in_no_folder_has_no_project(desk, coder):
    question = desk.find(coder.admit(coder.analysed("attach", {}, None)).approval).question
    assert (question.folder, question.scope.project) == ("", "")


def test_a_call_rejected_by_name_asks_again_under_a_later_answer(desk, coder):
    desk.answer(fetch(coder, B), approve=False)
    desk.answer(fetch(coder, A), "always")
    assert [fetch(coder, B).outcome for _ in range(2)] == ["deny", "pending"]
    assert (fetch(coder.child(), B).outcome, fetch(coder, C).outcome) == ("pending", "allow")
    assert fetch(desk.session(), B).outcome == "allow"
    desk.answer(fetch(coder, B), "session")
    assert [fetch(coder, B).outcome for _ in range(2)] == ["allow"] * 2


def test_a_rejected_command_is_known_inside_another_line(desk, coder):
    desk.answer(coder.run("gh pr create --title b"), approve=False)
    desk.answer(coder.run("gh pr create --title a"), "session")
    lines = (f"gh pr create --title {title} | head" for title in "bc")
    assert [coder.run(line).outcome for line in lines] == ["pending", "allow"]


def test_an_answer_lasts_only_if_it_says_so(desk, coder):
    asked, owner = desk.find(fetch(coder, A).approval), desk.rulebook.config.people["owner"]
    [effect] = settle(asked, owner, [], desk.rulebook.config, desk.now, approve=True)
    assert (effect.approval.state, effect.approval.standing) == ("approved", False)
    assert [vote.reason for vote in effect.approval.votes] == [""]


def test_a_rejection_never_stands(desk, coder):
    assert desk.answer(fetch(coder, A), "always", approve=False).state == "rejected"
    assert desk.standing() == []


def test_an_answer_settles_the_waiting_calls_that_it_covers(desk, coder):
    stale = fetch(coder, f"{A}/stale")
    desk.wait(seconds=900)
    other = desk.session()
    desk.answer(fetch(coder, C), approve=False)
    fetch(coder, C)
    waiting = [fetch(coder, B), fetch(other, C), fetch(coder, C), fetch(coder, "b.io"), stale]
    last = fetch(coder, A)
    desk.now = desk.find(stale.approval).expires_at
    desk.answer(last, "always")
    found = [desk.find(each.approval) for each in waiting]
    assert [(each.state, each.settled_by, each.standing) for each in found] == [
        *[("approved", "owner", False)] * 2,
        *[("pending", None, False)] * 3,
    ]


def test_a_wider_answer_replaces_a_narrower_but_not_a_longer_one(desk, coder):
    first = desk.answer(coder.run("rm a"), "session")
    lasting = desk.answer(coder.run("rm b"), "always")
    wider = desk.answer(coder.run("rm a; rm b; rm c"), "session")
    assert (desk.standing(), desk.find(first.id).standing) == ([lasting.id, wider.id], False)
    widest = desk.answer(coder.run("rm a; rm b; rm c; rm d"), "always")
    assert desk.standing() == [widest.id]


def test_after_a_withdrawal_its_calls_do_ask_again(desk, coder):
    other = desk.session()
    theirs = desk.answer(other.run("rm b; rm x"), "session")
    unrelated = desk.answer(coder.run("rm y"), "session")
    once = coder.run("python -c 1")
    desk.answer(once)
    coder.run("rm a")
    rule = desk.answer(coder.run("rm a; rm b"), "session")
    desk.answer(coder.run("rm b; rm c"), "session")
    still_waiting = coder.run("rm b; rm z")
    desk.withdraw(rule)
    assert desk.standing() == [theirs.id, unrelated.id]
    assert [desk.find(each.approval).state for each in (once, still_waiting)] == [
        "approved",
        "pending",
    ]
    assert {coder.run(line).outcome for line in ("rm a", "rm b", "rm a; rm b")} == {"pending"}


@pytest.mark.parametrize("withdrawn", [0, 1])
def test_withdrawing_reaches_answers_of_either_length(desk, coder, withdrawn):
    rules = [desk.answer(coder.run("rm a; rm b"), "session")]
    rules.append(desk.answer(desk.session().run("rm a"), "always"))
    assert coder.run("rm a; rm b").outcome == "allow"
    assert [each.approval.standing for each in desk.withdraw(rules[withdrawn])] == [False] * 2
    assert coder.run("rm a").outcome == "pending"


def test_only_a_standing_approval_is_withdrawn(desk, coder):
    with pytest.raises(Refused, match=r"^This is not a standing approval\.$"):
        desk.withdraw(desk.answer(fetch(coder, A)))


def test_one_that_stands_without_a_scope_covers_nothing(desk, coder):
    rule = desk.answer(fetch(coder, A), "session")
    desk.approvals[:] = [replace(rule, question=replace(rule.question, scope=None))]
    assert fetch(coder, B).outcome == "pending"


@pytest.mark.parametrize(
    ("whose", "person", "rights"),
    [
        ("member", "member", {"see", "approve", "reject"}),
        ("member", "owner", {"see", "reject"}),
        ("member", "auditor", {"see"}),
        ("owner", "member", set()),
    ],
)
@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_who_may_settle(desk, whose, person, rights, answer):
    pending = fetch(desk.session(whose), A)
    config = desk.rulebook.config
    assert rights_over(desk.find(pending.approval), config.people[person], config) == rights
    if answer in rights:
        assert desk.answer(pending, approve=answer == "approve", person=person).settled_by == person
    else:
        error, text = (Refused, f"Only {whose}") if rights else (NotFound, pending.approval)
        with pytest.raises(error, match=text):
            desk.answer(pending, approve=answer == "approve", person=person)


def test_only_a_call_that_waits_is_answered(desk, coder):
    answered, late = fetch(coder, A), fetch(coder, B)
    desk.answer(answered)
    with pytest.raises(Refused, match="it was approved"):
        desk.answer(answered)
    desk.now = desk.find(late.approval).expires_at
    with pytest.raises(Refused, match=r"^This call .* has expired\.$"):
        desk.answer(late)
