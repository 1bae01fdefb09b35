"""A later command can signal a job by its pid file, if that is the same project's."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.support import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's namespaces")
JOB = "(trap 'touch {0}.hup' HUP; touch {0}.up; while test -e {0}.up; do sleep 0.05; done)"


def start(name):
    return f"{JOB.format(name)} >/dev/null 2>&1 & echo $! > {name}.pid"


def in_turn(bench, *steps):
    """As one user: two of the bench's ordinary users could not see each other's processes."""
    become, bench.become = bench.become, []
    plan = {"as_root": False} if become else {}
    lines = (
        shlex.join(bench.command(step[0], plan=plan, **step[1])) if step[1:] else step[0]
        for step in steps
    )
    script = "\n".join((*lines, "rm -f *.up"))
    words = [*become, "bash", "-c", script]
    done = subprocess.run(words, cwd=bench.project, env=bench.env, input=b"", capture_output=True)
    return done.stdout.decode().split()


def until(test):
    return f"for n in $(seq 400); do {test} && break; sleep 0.05; done"


def test_each_job_is_reached_by_its_own_number(bench):
    gone = until("! kill -0 $(cat b.pid)")
    said = in_turn(
        bench,
        (start("a"), {}),
        (start("b"), {}),
        (until("test -e a.up -a -e b.up"),),
        (f"kill -HUP $(cat a.pid); {until('test -e a.hup')}; ls *.hup", {}),
        (f"kill $(cat b.pid); {gone}; for n in a b; do kill -0 $(cat $n.pid); echo $?; done", {}),
        ("sleep 9 & kill $!; wait $!; echo $?; ls /proc | grep -cx $(cat a.pid)", {}),
    )
    assert said == ["a.hup", "0", "1", "143", "0"]
    eventually(lambda: not list(bench.home.glob(".cache/remit/*.jobs/*")))


def test_another_projects_job_is_not(bench):
    (other := bench.home / "other").mkdir()
    probe = "kill -0 $(cat a.pid); echo $?"
    elsewhere = {"folders": [str(other), str(bench.project)]}
    # Past the numbers that the later command has for itself.
    late = f"for n in $(seq 30); do (:); done; {start('a')}"
    assert in_turn(bench, (late, {}), (probe, elsewhere), (probe, {})) == ["1", "0"]


def test_a_note_from_before_a_crash_leads_to_no_process_outside(bench):
    bench.run("sleep 0.3")
    [folder] = bench.home.glob(".cache/remit/*.jobs")
    with subprocess.Popen(["sleep", "123"]) as other:
        for device in (0, os.stat("/proc").st_dev):
            (folder / f"{other.pid}-{device}").touch()
            assert in_turn(bench, (f"kill {other.pid}; echo $?", {})) == ["1"]
        assert other.poll() is None
        other.kill()
