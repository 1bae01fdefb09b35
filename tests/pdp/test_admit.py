"""What `admit` makes of a verdict, and the effects that it asks for."""

import copy
import re
from datetime import timedelta

import pytest
from msgspec.structs import replace

from remit.catalog.analysis import Evidence, Resource
from remit.catalog.tiers import ActionTier
from remit.catalog.workspace import Checkout, Workspace
from remit.pdp.admit import admit, turn_away, unknown_tool
from remit.pdp.approvals.model import MAX_PENDING_PER_SESSION, redacted_evidence, redacted_resources
from remit.pdp.effects import MAX_SUSPENDED, ROUND_SECONDS, Suspend
from remit.pdp.policy.request import Answer
from tests.enforce.world import codes
from tests.pdp.desk import SECTIONS, digest

URL = "https://docs.example/a"
RESET = "git reset --hard"


def counts(holder):
    history = holder.state.counts.history
    return sum(history.calls_by_tier.values()), history.denials


def ticket_for(holder, call, admission, name="ticket"):
    now = holder.desk.now.timestamp()
    effect = Suspend(name, holder.chain[-1].id, call.digest, admission.binding, now)
    holder.desk.apply([effect], holder.state)
    return name


@pytest.fixture
def fetch(coder):
    return coder.analysed("fetch", {"url": URL})


def test_admitting_changes_nothing_by_itself(desk, coder, fetch):
    desk.answer(coder.admit(fetch))
    before = copy.deepcopy((coder.state.counts.history, desk.approvals))
    assert admit(fetch, coder.facts(), desk.approvals, digest).outcome == "allow"
    assert (coder.state.counts.history, desk.approvals) == before


def test_a_call_is_paid_for_when_allowed_and_counted_when_denied(desk):
    coder = desk.session(budget={"calls": 1})
    assert (coder.call("fetch", url=URL).outcome, counts(coder)) == ("pending", (0, 0))
    allowed = coder.call("read", path="a")
    assert (allowed.outcome, allowed.binding, allowed.approval) == ("allow", "", "")
    assert allowed.bill.charge.action == "app__read"
    assert coder.state.resources.distinct_read() == 1
    assert [codes(coder.call("echo")) for _ in range(2)] == [{"budget"}] * 2
    assert counts(coder) == (1, 2)


def test_a_call_that_is_turned_away_counts_as_denied(desk, coder):
    admission = turn_away(reason := unknown_tool("app"), coder.facts())
    desk.apply(admission.effects, coder.state)
    verdict = admission.verdict
    assert (admission.outcome, admission.reasons, counts(coder)) == ("deny", (reason,), (0, 1))
    assert (verdict.outcome, verdict.reasons, verdict.epoch) == ("deny", (reason,), 1)
    assert (reason.leg, reason.code, reason.setting) == ("catalog", "unknown_tool", "upstreams/app")
    assert re.fullmatch(r"No such tool .* Servers page\.", reason.message)


def test_targets_that_were_found_beforehand_are_the_ones_judged(desk, coder):
    other = desk.rulebook.targets.of([Resource("file:///other", "read")])
    admission = coder.admit(coder.analysed("read", {"path": "a"}), judged=other)
    assert [target.id for target in admission.verdict.targets] == ["file:///other"]


def test_answers_that_were_found_elsewhere_stand_in_for_the_policies(coder):
    admission = coder.admit(
        coder.analysed("echo", {}), evaluate=lambda _, each: [Answer()] * len(each)
    )
    assert codes(admission) == {"no_permit"}


def test_the_question_says_who_asks_what_and_where(desk, coder):
    child, checkout = coder.child(), Checkout("/srv/app", "main")
    line = {"command": "curl -d a https://u:Zx81kQpL0aVw7mTn3RbY5uJc@docs.example/a?k=v"}
    call = child.analysed("bash", line, "/srv/app/src", checkout=checkout)
    admission = child.admit(call)
    approval, analysis = desk.find(admission.approval), call.analysis
    question = approval.question
    assert (approval.session, approval.delegation) == tuple(hop.id for hop in child.chain)
    assert (approval.created_at, approval.standing) == (desk.now, False)
    assert approval.expires_at == desk.now + timedelta(seconds=900)
    assert (approval.id[:4], len(approval.id)) == ("apr_", 24)
    assert (question.agent, question.tool, question.tier) == ("helper", "app__bash", analysis.tier)
    assert (question.effects, question.reversible) == (analysis.effects, False)
    assert (question.resources, question.evidence) == (analysis.resources, analysis.evidence)
    assert (question.reasons, question.carries_data) == (admission.reasons, True)
    assert (question.folder, question.checkout) == ("/srv/app/src", checkout)
    assert admission.effects[0].arguments == line


def test_what_is_shown_and_recorded_holds_no_secret(fetch):
    secret = "https://hooks.example/T1/Zx81kQpL0aVw7mTn3RbY5uJc"
    resources = (Resource(secret, "send", "subtree"), Resource(URL))
    found = (Evidence("sends", "curl", secret), Evidence("sends"))
    analysis = replace(fetch.analysis, resources=resources, evidence=found)
    [resource], [evidence] = redacted_resources(analysis, 1), redacted_evidence(analysis, 1)
    assert (resource.access, resource.reach, evidence.resource) == ("send", "subtree", resource.id)
    assert resource.id.startswith("https://hooks.example/T1/")
    assert "Zx81" not in resource.id
    assert redacted_evidence(analysis)[1] == found[1]


def test_what_is_shown_keeps_where_a_resource_lies_and_whether_it_is_secret(fetch):
    resources = (Resource("file:///a", in_workspace=True, secret=True),)
    assert redacted_resources(replace(fetch.analysis, resources=resources)) == resources


def test_the_same_call_joins_one_approval_which_is_used_once(desk, coder, fetch):
    first = coder.admit(fetch)
    assert (coder.admit(fetch).approval, len(desk.approvals)) == (first.approval, 1)
    desk.answer(first)
    used = coder.admit(fetch)
    assert (used.outcome, used.approval, desk.approvals) == ("allow", first.approval, [])
    assert counts(coder) == (1, 0)
    assert coder.admit(fetch).approval != first.approval


@pytest.mark.parametrize(
    "change",
    [
        {"cwd": "/srv/b"},
        {"workspace": Workspace("/srv/b")},
        {"checkout": Checkout("/srv")},
        {"checkout": Checkout("", "main")},
        {"confined": True},
    ],
)
def test_an_approval_is_for_where_the_call_runs(desk, coder, change):
    desk.answer(coder.run(RESET))
    assert (coder.run(RESET, **change).outcome, coder.run(RESET).outcome) == ("pending", "allow")


def test_an_approval_is_for_the_caller_arguments_analysis_and_reasons(desk, coder):
    call = coder.analysed("bash", {"command": RESET})
    desk.answer(coder.admit(call))
    relinked = replace(call.analysis, resources=(Resource("file:///elsewhere", "delete"),))
    assert coder.admit(replace(call, analysis=relinked)).outcome == "pending"
    assert coder.child().admit(call).outcome == coder.run(f"{RESET} v1").outcome == "pending"
    asking = {"name": "ask", "cedar": "@escalate forbid (principal, action, resource);"}
    desk.configure(policies=[*SECTIONS["policies"], asking])
    assert coder.admit(call).outcome == "pending"
    desk.configure()
    assert coder.admit(call).outcome == "allow"


@pytest.mark.parametrize("answer", [None, True, False])
def test_an_approval_expires_whether_answered_or_not(desk, coder, fetch, answer):
    first = coder.admit(fetch)
    if answer is not None:
        desk.answer(first, approve=answer)
    desk.now = desk.find(first.approval).expires_at - timedelta(microseconds=1)
    again = coder.admit(fetch)
    assert (again.outcome, [each.id for each in desk.approvals if each.open]) == (
        "pending",
        [again.approval],
    )
    assert again.approval != first.approval
    assert (desk.find(first.approval) is None) == (answer is not False)


def test_a_rejection_is_told_once_and_then_the_call_may_ask_again(desk, coder, fetch):
    first = coder.admit(fetch)
    desk.answer(first, approve=False)
    told = coder.admit(fetch)
    assert (told.outcome, codes(told), told.approval) == ("deny", {"rejected"}, first.approval)
    assert coder.admit(fetch).outcome == "pending"


def test_a_request_whose_approval_was_rejected_never_runs(desk, coder, fetch):
    told = coder.admit(fetch, rejected=True)
    assert (told.outcome, codes(told), told.approval, desk.approvals) == (
        "deny",
        {"rejected"},
        "",
        [],
    )
    desk.answer(coder.admit(fetch))
    assert coder.admit(fetch, rejected=True).outcome == "deny"
    assert coder.admit(fetch).outcome == "allow"
    no_longer_held = coder.admit(coder.analysed("echo", {}), rejected=True)
    assert (no_longer_held.outcome, codes(no_longer_held)) == ("deny", {"rejected"})


def test_a_waiting_call_that_an_answer_comes_to_cover_stops_waiting(desk, coder, fetch):
    rule = desk.answer(coder.call("fetch", url=f"{URL}/b"), "session")
    desk.approvals.clear()
    coder.admit(fetch)
    desk.approvals.append(rule)
    admission = coder.admit(fetch)
    assert (admission.approval, desk.approvals) == (rule.id, [rule])
    assert admission.effects[0].approval.settled_by == "owner"


def test_only_so_many_calls_wait(desk, coder):
    desk.answer(coder.call("attach", n="answered"))
    first, *_, last = (coder.call("attach", n=n) for n in range(MAX_PENDING_PER_SESSION))
    refused = coder.call("attach", n="more")
    assert (last.outcome, refused.outcome, refused.approval) == ("pending", "deny", "")
    assert codes(refused) == {"too_many_pending"}
    assert coder.call("attach", n=0).outcome == "pending"
    desk.now = desk.find(first.approval).expires_at - timedelta(microseconds=1)
    assert coder.call("attach", n="more").outcome == "pending"


def test_a_ticket_is_good_for_one_more_round_of_one_call(desk):
    coder = desk.session(budget={"calls": 1})
    fetch = coder.analysed("fetch", {"url": URL})
    desk.answer(coder.admit(fetch))
    ticket = ticket_for(coder, fetch, coder.admit(fetch))
    other = coder.analysed("fetch", {"url": f"{URL}/b"})
    assert codes(coder.admit(other, ticket=ticket)) == {"stale_round"}
    assert codes(coder.child().admit(fetch, ticket=ticket)) == {"stale_round"}
    assert coder.admit(fetch, ticket=ticket).outcome == "allow"
    assert codes(coder.admit(fetch, ticket=ticket)) == {"stale_round"}
    assert counts(coder) == (1, 3)


def test_a_ticket_expires(desk, coder):
    call = coder.analysed("echo", {})
    early, late = (ticket_for(coder, call, coder.admit(call), name) for name in "ab")
    desk.wait(seconds=ROUND_SECONDS - 1)
    assert coder.admit(call, ticket=early).outcome == "allow"
    desk.wait(seconds=1, microseconds=-2)
    assert codes(coder.admit(call, ticket=late)) == {"stale_round"}


def test_a_round_that_is_held_keeps_its_ticket(desk, coder, fetch):
    ticket = ticket_for(coder, fetch, coder.call("echo"))
    desk.answer(coder.admit(fetch, ticket=ticket))
    assert coder.admit(fetch, ticket=ticket).outcome == "allow"


def test_a_session_keeps_only_its_newest_live_tickets(desk, coder, fetch):
    admission = coder.call("echo")
    names = [ticket_for(coder, fetch, admission, str(n)) for n in range(MAX_SUSPENDED + 1)]
    assert list(coder.state.counts.suspended) == names[1:]
    desk.wait(seconds=ROUND_SECONDS)
    ticket_for(coder, fetch, admission, "new")
    assert list(coder.state.counts.suspended) == ["new"]


def test_the_tier_that_a_session_asks_from_is_the_lowest_of_its_chain(desk):
    child = desk.session(escalate_at="INTERNAL_MODIFY").child()
    scope = desk.find(child.call("attach").approval).question.scope
    assert scope.asks_from is ActionTier.INTERNAL_MODIFY


def test_a_ticket_does_not_outweigh_a_rejection(desk, coder, fetch):
    desk.answer(coder.admit(fetch))
    ticket = ticket_for(coder, fetch, coder.admit(fetch))
    assert codes(coder.admit(fetch, ticket=ticket, rejected=True)) == {"rejected"}
