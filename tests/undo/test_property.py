"""After any sequence of undoable calls, undoing them restores the workspace byte for byte."""

import random

import pytest

from remit.host.undo import snapshot
from remit.host.undo.copies import open_copies
from remit.host.undo.listings import process_watch

NAMES = ["a", "b", "d", "d/a", "d/e", "d/e/f", "l", "n/m/o", ".env", "'s p'", "é", "k/a"]
COMMANDS = [
    "echo {n} > {x}",
    "echo {n} >> {x}",
    ": > {x}",
    "touch {x}",
    "rm {x}",
    "rm -rf {x}",
    "rm -f d/*",
    "rmdir {x}",
    "mkdir -p {x}",
    "mv {x} {y}",
    "cp {x} {y}",
    "cp -r {x} {y}",
    "ln -sfn {name} {y}",
    "chmod {mode} {x}",
    "chmod -R go-r {x}",
    "sed -i.bak s/1/2/ {x}",
    "find . -name a -delete",
    "rm -rf {x} && mkdir {x} && echo {n} > {x}/a",
    "ln -sfn {name} {y} && echo {n} > {y}",
    "mv l {y} && echo {n} > {y}",
    "rm -rf {x} && echo {n} > {x}",
    'python3 -c \'import os; os.rename("d", "z{n}"); open("a", "wb").write(os.urandom(9))\'',
]
FIRST = r"""
mkdir -p d/e empty; printf '1\r\n\0\377' > a; echo 1 > d/a; echo 1 > d/e/f; echo KEY=1 > .env
head -c 2500000 /dev/urandom > b; ln -s a l; ln -s d k; ln -s nowhere dangling
chmod 600 .env; chmod 755 d/a; chmod 700 d/e
"""


@pytest.mark.parametrize("seed", range(12))
async def test_undoing_any_sequence_restores_bytes_modes_and_links(desk, seed):
    chance = random.Random(seed)
    desk.sh(FIRST)
    history = []
    for n in range(15):
        x, y = chance.sample(NAMES, 2)
        values = {"name": chance.choice("abd"), "mode": chance.choice(["700", "755", "2750"])}
        command = chance.choice(COMMANDS).format(n=n, x=x, y=y, **values)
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
    chance, targets = random.Random(seed), [snapshot.Target(bytes(desk.project))]
    desk.sh(FIRST)
    for n in range(40):
        x, y = chance.sample(NAMES, 2)
        command = chance.choice(COMMANDS[:-1]).format(n=n, x=x, y=y, name="a", mode="700")
        desk.sh(command, check=False)
        with open_copies(desk.shelf) as copies:
            watched = snapshot.Snapshot(copies, watch=process_watch()).take(targets)
            assert watched == snapshot.Snapshot(copies).take(targets), command
