"""Answering in the terminal, desktop notifications, and running as a service."""

import os
import plistlib
import pty
import re
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import pytest

from remit.errors import Refused
from remit.home import find_running
from remit.host import password, service
from remit.server.answers import READING_SECONDS
from tests.support import eventually, require
from tests.support.running import FREE_PORTS, PROGRAM, Remit, tenant_env

PASSWORD = "a long enough pässword"
CONFIG = """
    upstreams:
      - {name: app, tools: {mail: {tier: EXTERNAL_COMMS, arguments: {to: email}}}}
      - name: files
        cwd: /srv/app
        tools: {save: {tier: INTERNAL_MODIFY, arguments: {to: path}}}
    agents: [{name: mailer, trust: PLATFORM_TRUSTED, caps: none}]
    policies: [{name: all, cedar: "permit (principal, action, resource);"}]
    settings: {hold_seconds: 0}
"""
# Makes the terminal on its standard input its own, as a shell's job has it.
AT_TERMINAL = (
    "import fcntl, os, sys, termios; os.setsid(); fcntl.ioctl(0, termios.TIOCSCTTY, 0);"
    "os.execv(sys.argv[1], sys.argv[1:])"
)


def program(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


class Terminal:
    def __init__(self, descriptor):
        self.descriptor, self.unread = descriptor, ""
        os.set_blocking(descriptor, False)

    def until(self, text):
        def shown():
            with suppress(BlockingIOError):
                self.unread += os.read(self.descriptor, 2**16).decode()
            return text in self.unread

        eventually(shown, 60)
        before, _, self.unread = self.unread.partition(text)
        return before

    def answer(self, line):
        time.sleep(READING_SECONDS + 0.2)
        os.write(self.descriptor, f"{line}\n".encode())


def test_a_held_call_is_announced_and_answered_in_the_terminal(postgres, tmp_path):
    notes = tmp_path / "notes"
    notifier = "osascript" if sys.platform == "darwin" else "notify-send"
    path = program(tmp_path / "bin", notifier, f'echo "$@" >> {notes}')
    remit = Remit(tmp_path / "home", tenant_env(postgres) | {"PATH": path, "REMIT_NOTIFY": "on"})
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", AT_TERMINAL, *PROGRAM, "up", *FREE_PORTS]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=remit.env)
    try:
        terminal = Terminal(ours)
        terminal.until("Ctrl-C stops")
        running = find_running(remit.home)
        remit.admin_url = running.admin_url
        remit.apply(CONFIG)
        headers = {"authorization": f"Bearer {remit.session('mailer')['token']}"}

        def mail(to, body="", upstream="app", tool="mail"):
            call = {"upstream": upstream, "tool": tool, "arguments": {"to": to, "body": body}}
            answer = remit._http.post(
                f"{running.gateway_url}/v1/decide", json=call, headers=headers
            )
            return answer.json()["outcome"]

        assert mail("a@example.com", "one\x1b[2J\ntwo") == "pending"
        assert mail("b@example.com") == "pending"
        card = terminal.until("then Enter")
        assert "mailer wants to send mail to a@example.com" in card
        assert re.search(r"│ +one\[U\+001B\]\[2J\s+│ +two", card)
        eventually(lambda: notes.exists() and "a@example.com" in notes.read_text())
        assert mail("e@example.com") == "pending"
        terminal.answer("k")
        assert "b@example.com" in terminal.until("then Enter")
        terminal.answer("No")
        terminal.until("Rejected")
        assert "e@example.com" in terminal.until("then Enter")
        terminal.answer("a")
        told = terminal.until(f"{running.admin_url}/standing")
        assert re.search(r"Approved.*every session, for 30 days.*e@example.com", told)
        assert "a@example.com" in terminal.until("then Enter")
        terminal.answer("skip")
        terminal.until("No other call is waiting")
        terminal.answer("y")
        terminal.until("Approved.\r\n")
        assert mail("a@example.com", "one\x1b[2J\ntwo") == "allow"
        assert mail("b@example.com") == "deny"

        assert mail("d@example.com") == "pending"
        terminal.until("d@example.com")
        terminal.answer("s")
        assert re.search(r"Approved.*this session.*d@example.com", terminal.until("/standing"))
        assert [mail("d@example.com", body) for body in ("", "again")] == ["allow"] * 2

        save = partial(mail, upstream="files", tool="save")
        assert save("/srv/library/a") == "pending"
        assert "add /srv/library" in terminal.until("then Enter")
        terminal.answer("f")
        terminal.until("Approved")
        assert [save(f"/srv/library/{name}") for name in ("a", "b/c")] == ["allow"] * 2

        assert mail("c@example.com", "long\n" * 100) == "pending"
        assert "too long to show" in terminal.until("then Enter")
        terminal.answer("y")
        terminal.until("not offered")
        assert len(remit.pending()) == 1
    finally:
        process.terminate()
        process.wait(30)
        os.close(ours)
        os.close(theirs)


async def test_a_service_is_signed_in_to_with_a_password_that_is_not_on_disk(
    postgres, tmp_path, page
):
    """Its manager is a script, which leaves starting Remit to the test."""
    calls = tmp_path / "calls"
    manager = "launchctl" if sys.platform == "darwin" else "systemctl"
    path = program(tmp_path / "bin", manager, f'echo "$@" >> {calls}')
    own = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": None, "PATH": path}
    with Remit(tmp_path / "data", own) as remit:
        install = subprocess.Popen(
            [*PROGRAM, "service", "install", *FREE_PORTS],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=remit._environment(),
            text=True,
            start_new_session=True,
        )
        install.stdin.write(f"short\n{PASSWORD}\n{PASSWORD}\n")
        install.stdin.flush()
        eventually(lambda: calls.exists() and re.search("enable|bootstrap", calls.read_text()), 60)
        remit.env |= tenant_env(postgres)
        remit.launch("up", "--service", *FREE_PORTS)
        url = remit.admin_url = remit.wait_for(r"Admin app +(\S+)/")[1]
        assert url in install.communicate(timeout=60)[0]

        remit.type()
        await page.goto(f"{url}/activity")
        for typed, heading in (("wrong", "not the password"), (PASSWORD, "signed in")):
            await page.get_by_label("Password").fill(typed)
            await page.get_by_role("button", name="Sign in").click()
            await page.get_by_text(heading).first.wait_for()
        assert "/sign-in/" not in remit.output
        assert remit.api("GET", "/v1/approvals").status_code == 401
        files = [file for file in tmp_path.rglob("*") if file.is_file()]
        for secret in (PASSWORD, remit.admin_token):
            assert not [file for file in files if secret.encode() in file.read_bytes()]
        remit.stop()
        remit.run("service", "uninstall")
        assert not [*tmp_path.rglob("remit.service"), *tmp_path.rglob("*.plist")]


async def test_guessing_the_password_is_slow(tmp_path, monkeypatch):
    monkeypatch.setattr(password, "_hash", lambda text, salt: text.encode())
    password.set_password(tmp_path, PASSWORD)
    guarded = password.Password(tmp_path)
    for _ in range(password.FREE_TRIES):
        with pytest.raises(Refused, match="not the password"):
            await guarded.check("guess")
    with pytest.raises(Refused, match="Too many"):
        await guarded.check(PASSWORD)


ODD = {"REMIT_HOME": '/data/50% "odd" $HOME\\x'}


def test_systemd_accepts_the_unit(tmp_path):
    program(tmp_path / "a b%$c", "python", "")
    unit = service.manager(tmp_path)._replace(file=tmp_path / "remit.service")
    unit.file.write_bytes(service.definition(unit, [f"{tmp_path}/a b%$c/python", "up"], ODD))
    env = {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path), "PATH": os.environ["PATH"]}
    command = [require("systemd-analyze"), "verify", "--user", "--man=no", unit.file]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, "remit.service" in done.stderr) == (0, False), done.stderr


def test_launchd_gets_the_command_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    agent = plistlib.loads(service.definition(service.manager(tmp_path), ["/a <b>", "up"], ODD))
    assert (agent["ProgramArguments"], agent["EnvironmentVariables"]) == (["/a <b>", "up"], ODD)
    assert agent["RunAtLoad"]
