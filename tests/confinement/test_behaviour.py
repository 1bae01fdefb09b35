"""A confined command behaves like any other."""

import os
import pty
import shlex
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from tests.confinement.conftest import finished
from tests.support import descendants, eventually, send_signal
from tests.support.ports import free_port, listens

PYTHON = shlex.quote(sys.executable)


def test_streams_and_status(bench):
    done = bench.run("cat; echo two >&2; exit 3", input="one\n")
    assert (done.returncode, done.stdout, done.stderr) == (3, "one\n", "two\n")
    assert len(bench.run("head -c 5000000 /dev/zero").stdout) == 5_000_000
    assert bench.run("yes | head -1; echo ${PIPESTATUS[0]}").stdout == "y\n141\n"
    mixed = "for n in $(seq 200); do echo $n; echo $n >&2; done"
    assert bench.outside(f"{shlex.join(bench.command(mixed))} 2>&1") == bench.outside(
        f"({mixed}) 2>&1"
    )


def test_a_crash_is_named(bench):
    done = bench.run("ulimit -c 0; kill -SEGV $$")
    assert done.returncode == 139 and done.stderr.startswith("Segmentation fault")


def test_a_terminal_stays_one(bench):
    ours, theirs = pty.openpty()
    command = bench.command("test -t 0 -a -t 1 && echo terminal")
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    subprocess.run(command, cwd=bench.project, env=bench.env, check=True, **streams)
    assert os.read(ours, 100) == b"terminal\r\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's namespaces")
def test_nothing_in_the_sandbox_shares_the_clients_session(bench):
    # Seen from inside, a session that began outside has the number 0.
    assert bench.run("cut -d' ' -f6 /proc/1/stat").stdout == "1\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_arrive(bench, number):
    trapping = bench.start("trap 'exit 7' INT TERM; echo ready; while :; do sleep 0.1; done")
    plain = bench.start("echo ready; exec sleep 100")
    for process, status in ((trapping, 7), (plain, -number)):
        process.stdout.readline()
        process.send_signal(number)
        assert finished(process).returncode == status


def test_a_client_that_stops_each_descendant_lets_it_clean_up(bench):
    before = set(bench.project.iterdir())
    process = bench.start("trap 'touch tidy; exit 7' TERM; echo ready; while :; do sleep 0.1; done")
    process.stdout.readline()
    send_signal(descendants(process.pid), signal.SIGTERM)
    process.terminate()
    assert finished(process).returncode == 7
    assert set(bench.project.iterdir()) - before == {bench.project / "tidy"}


def test_a_background_server_is_reached_from_outside_and_from_the_next_sandbox(bench):
    port = free_port()
    (bench.project / "page").write_text("hello")
    done = bench.run(f"{PYTHON} -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 & echo $!")
    supervisor = int(done.stderr.split("`kill ")[1].split("`")[0])
    try:
        eventually(lambda: listens(port))
        assert httpx.get(f"http://127.0.0.1:{port}/page", trust_env=False).text == "hello"
        assert bench.run(f"curl -s localhost:{port}/page").stdout == "hello"
    finally:
        os.kill(supervisor, signal.SIGTERM)
    eventually(lambda: not listens(port) and not (bench.project / ".claude").exists())


def test_a_service_that_starts_later_is_reached(bench):
    port = free_port()
    waiting = bench.start(f"echo ready; until cat < /dev/tcp/127.0.0.1/{port}; do sleep 0.1; done")
    waiting.stdout.readline()
    with socket.create_server(("127.0.0.1", port)) as server, server.accept()[0] as client:
        client.sendall(b"late")
    assert finished(waiting).stdout == "late"


def test_files_move_freely_beside_a_secret(bench):
    bench.outside("mkdir -p a/b && echo A=1 > a/b/.env && touch a/b/file")
    done = bench.run(f"{PYTHON} -c \"import os; os.rename('a/b/file', 'file')\"")
    assert (done.returncode, done.stderr) == (0, "")


def test_npm_keeps_its_settings_without_the_login(bench):
    (bench.home / ".npmrc").write_text("fund=false\n//r.invalid/:_authToken=abc\n")
    assert bench.run("cat ~/.npmrc").stdout == "fund=false\n"


def test_what_a_person_agreed_to_is_open(bench):
    letter = str(bench.home / "Documents/letter")
    done = bench.run(f"cat .env > {letter}", shown=[str(bench.project / ".env")], opened=[letter])
    assert done.returncode == 0 and "in-the-file" in bench.outside(f"cat {letter}")


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("touch ~/Documents/x", "may write only in the workspace"),
        ("cat .env | wc -l", "may not read or move"),
        ("mv .git x", "may not change or move"),
        ("set -u; echo $GITHUB_TOKEN", "does not get the variable GITHUB_TOKEN"),
    ],
)
def test_the_agent_is_told_what_was_blocked_and_how_to_ask(bench, line, told):
    bench.env["GITHUB_TOKEN"] = "x"
    said = bench.run(line).stderr
    assert told in said and "# remit:unconfined" in said


def test_an_ordinary_failure_is_not_blamed_on_the_sandbox(bench):
    assert "Remit" not in bench.run("cat absent; false").stderr
