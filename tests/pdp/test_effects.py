"""What output and results do to a session's state."""

import pytest
from msgspec.structs import replace

from remit.pdp.effects import CountResult, NoteMask, NoteShown, Refund, Taint
from remit.pdp.session.meters import bill_for, meters_of
from remit.pdp.session.provenance import Marks, Sighting
from remit.pdp.session.state import MAX_ADDED_MARKS, MAX_ADDITIONS, SessionState
from tests.pdp.desk import AGENT

FIRST, SECOND = Sighting("a", 1, 1), Sighting("b", 2, 2)


def test_a_session_remembers_its_first_taint_and_who_said_what(desk, coder):
    state = coder.state
    desk.apply([Taint(FIRST)], state)
    assert (state.counts.history.taint, state.traces_changed) == (FIRST, False)
    desk.apply([Taint(SECOND, Marks([7])), Taint(SECOND, Marks([7]))], state)
    assert (state.counts.history.taint, len(state.resources.additions)) == (FIRST, 1)
    assert (state.traces.find(7), state.traces.find(8)) == (SECOND, False)


def test_untrusted_output_is_known_by_its_other_words_too(desk, coder):
    desk.apply([Taint(FIRST, Marks([7]), Marks([8]))], coder.state)
    assert [each.others for each in coder.state.resources.additions] == [Marks([8])]


def test_output_that_was_not_seen_may_have_named_anything(desk, coder):
    desk.apply([Taint(FIRST, None)], coder.state)
    assert (coder.state.traces.find(8), coder.state.traces_changed) == (True, True)


def test_words_that_were_shown_are_stored_when_they_are_new(desk, coder):
    desk.apply([NoteShown(Marks([7])), NoteShown(Marks())], coder.state)
    assert (coder.state.traces.shown, len(coder.state.resources.additions)) == ({7}, 1)


def test_results_add_up_in_every_meter(desk, coder):
    meters = meters_of(coder.child(budget={"calls": 1}).facts())
    desk.apply([CountResult(meters, 10, 0.5), CountResult(meters, 1, 1)], coder.state)
    assert [(m.usage.bytes_read, m.usage.active_seconds) for m in meters] == [(11, 1.5)] * 2
    assert coder.state.counts.history.bytes_read == 11


def test_a_mask_cannot_be_written_back_once_one_was_shown(desk, coder):
    assert coder.call("write", path="a", content="key=[redacted]").outcome == "allow"
    desk.apply([NoteMask()], coder.state)
    assert coder.call("write", path="a", content="key=[redacted]").reasons[0].code == "writes_mask"
    assert coder.call("write", path="a", content="key=").outcome == "allow"


def test_a_command_may_mask_what_it_prints_but_not_what_it_saves(desk, coder):
    desk.apply([NoteMask()], coder.state)
    printing = "node -e 'show()' | sed -E 's/TOKEN=.*/TOKEN=[redacted]/'"
    assert coder.call("bash", command=printing).outcome != "deny"
    for command in (f"{printing} > a", f"{printing}; node -e 'save(\"[redacted]\")'"):
        assert coder.call("bash", command=command).reasons[0].code == "writes_mask"


def test_a_command_with_a_masked_setting_waits_if_no_mask_was_shown(coder):
    held = coder.call("bash", command="echo 'API_KEY=[redacted]' > expected.txt")
    assert (held.outcome, held.reasons[0].code) == ("pending", "may_write_mask")


def test_a_refund_goes_to_the_session_and_the_daily_ceiling_that_still_count_the_call(desk):
    desk.configure(agents=[{**AGENT, "daily": {"calls": 5}}])
    coder, daily = desk.session(budget={"calls": 5}), {"agents/coder": SessionState()}
    bill = bill_for(coder.analysed("echo", {}), replace(coder.facts(), daily=daily))
    bill.pay()
    bill.pay()
    desk.apply([Refund(bill, daily)], coder.state)
    assert [meter.usage.calls for meter in bill.meters] == [1, 1]
    desk.apply([Refund(bill, daily)], SessionState())
    assert [meter.usage.calls for meter in bill.meters] == [1, 0]


@pytest.mark.parametrize(("size", "fit"), [(1, MAX_ADDITIONS), (100, MAX_ADDED_MARKS // 100)])
def test_traces_are_stored_whole_only_when_additions_have_piled_up(size, fit):
    def show(state, number):
        NoteShown(Marks(list(range(number * size, (number + 1) * size)))).apply(state, [])

    state = SessionState()
    for number in range(fit):
        show(state, number)
    assert not state.traces_changed
    state = SessionState(resources=state.resources)
    show(state, fit)
    assert state.traces_changed and not state.resources.additions
    show(state, fit + 1)
    assert len(state.resources.additions) == 1
