"""A `kill` of whatever holds a port, or has a name, is routine if those are the project's jobs."""

from dataclasses import replace

import pytest

from tests.routine.session import Session


def outcome(line, *own):
    session = Session()
    session.setting = replace(session.setting, own_jobs=frozenset(own))
    return session.run(line).outcome


@pytest.mark.parametrize(
    ("line", "choice"),
    [
        ("lsof -ti:3000 | xargs kill", "port 3000"),
        ("lsof -ti :3000 2>/dev/null | xargs -r kill -9 2>/dev/null || true", "port 3000"),
        ("lsof -t -i tcp:3000 -sTCP:LISTEN | head -1 | xargs kill", "port 3000"),
        ("kill -9 $(lsof -ti:3000,3001)", "port 3000,3001"),
        ("PID=$(lsof -ti:3000); kill $PID", "port 3000"),
        ("lsof -ti:3000 | xargs kill; npm run dev", "port 3000"),
        ("fuser -k 3000/tcp", "port 3000"),
        ("kill $(pgrep -f vite)", "line vite"),
        ("pgrep vite | xargs kill", "name vite"),
    ],
)
def test_it_runs_only_if_the_machine_says_that_they_are_jobs(line, choice):
    assert (outcome(line, choice), outcome(line)) == ("allow", "pending")


@pytest.mark.parametrize(
    "line",
    [
        "lsof -i:3000 | xargs kill",
        "lsof -t -i:3000 -i:22 | xargs kill",
        "lsof -ti:3000 -u root | xargs kill",
        "lsof -ti:3000 | xargs kill 1",
        "lsof -ti:3000 | xargs kill -- -1",
        "lsof -ti:3000 | head -c 2 | xargs kill",
        "lsof -ti:3000 | grep -o 1 | xargs kill",
        "lsof -ti:3000 | cat -n | xargs kill",
        "lsof -ti:3000 | uniq -c | xargs kill",
        "lsof -ti:3000 | xargs -I{} kill 1{}",
        "lsof -ti:3000 | xargs -I{} kill -9 -{}",
        "PID=$(lsof -ti:3000); kill ${PID%?}",
        "PID=$(lsof -ti:3000); kill ${PID:-1}",
        "IFS=1; kill $(lsof -ti:3000)",
        "kill $(lsof -ti:3000)1",
        "kill $(lsof -ti:3000) $(lsof -ti:22)",
    ],
)
def test_it_waits_if_the_line_could_reach_another_process(line):
    assert outcome(line, "port 3000") == "pending"
