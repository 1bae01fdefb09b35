"""After any sequence of undoable calls, undoing them restores the workspace byte for byte."""

import random

import pytest

from remit.host.undo import snapshot
from remit.host.undo.copies import open_copies
from remit.host.undo.listings import process_watch
from tests.undo.changes import COMMANDS, FIRST, some_command


@pytest.mark.parametrize("seed", range(12))
async def test_undoing_any_sequence_restores_bytes_modes_and_links(desk, seed):
    chance = random.Random(seed)
    desk.sh(FIRST)
    history = []
    for n in range(15):
        command = some_command(chance, n)
        before = desk.state()
        history.append((await desk.call(command, check=False), before, command))
        assert not (desk.kept and desk.kept.problem), command
    last = desk.state()
    assert last != history[0][1]

    whole = desk.undo()
    assert (desk.state(), desk.failed) == (history[0][1], {}), [each[2] for each in history]
    desk.undo(whole)
    assert (desk.state(), desk.failed) == (last, {})
    for record, before, command in reversed(history):
        desk.undo(record)
        assert (desk.state(), desk.failed) == (before, {}), command


@pytest.mark.parametrize("seed", range(6))
async def test_a_watched_listing_is_never_stale(desk, seed, monkeypatch):
    monkeypatch.setattr(snapshot, "UNWATCHED_ENTRIES", -1)
    chance, targets = random.Random(seed), [snapshot.Extent(bytes(desk.project))]
    desk.sh(FIRST)
    for n in range(40):
        command = some_command(chance, n, COMMANDS[:-1])
        desk.sh(command, check=False)
        with open_copies(desk.shelf) as copies:
            watched = snapshot.Snapshot(copies, watch=process_watch()).take(targets)
            assert watched == snapshot.Snapshot(copies).take(targets), command
