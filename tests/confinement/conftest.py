import os
import subprocess
import time

import pytest

from remit.host.confinement.commands import command_plan
from remit.host.confinement.plan import LAUNCHER
from remit.host.confinement.probe import probe
from remit.host.confinement.survey import survey
from tests.confinement.machine import Conversation, connected
from tests.support import require, require_sandbox
from tests.support.running import tenant_env

FILES = {"a": "1", "y.sh": "", ".vscode/settings.json": "{}", ".env.local": "API_KEY=abc\n"}


class Bench:
    """A scratch home with one project, and the launcher without a gateway."""

    def __init__(self, folder, become):
        self.home, self.become = folder / "home", become
        self.project, self.temporary = self.home / "project", folder / "tmp"
        for each in (self.project, self.temporary, self.home / "Documents", self.home / ".remit"):
            each.mkdir(parents=True)
        (self.home / "Documents/letter").write_text("dear")
        (self.home / ".remit/master.key").write_text("the master key")
        (self.project / ".env").write_text("API_KEY=in-the-file\n")
        self.env = {"HOME": str(self.home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        require("git")
        self.outside("git init -q && git config user.name a && git config user.email a@a.invalid")

    def outside(self, line):
        done = subprocess.run(
            ["bash", "-c", line], cwd=self.project, env=self.env, text=True, capture_output=True
        )
        assert done.returncode == 0, done
        return done.stdout

    def command(self, line, **changes):
        folders = [str(self.project)]
        terms = dict.fromkeys(("opened", "shown", "read_only", "code", "variables", "commands"), ())
        terms |= {"folders": folders, "temporary": [str(self.temporary)], "closed_ports": []}
        terms |= {"writes_git": False} | changes
        state, sandbox = self.home / ".remit", probe()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "environ", self.env)
            terms |= survey(folders, terms["writes_git"], str(state))
            terms["hidden"] = ["~/.ssh", "~/.npmrc", *terms["secrets"]]
            plan = command_plan(terms, [str(state)], changes.get("overlays", sandbox.has_overlays))
        plan.program, plan.as_root = sandbox.program, sandbox.as_root and not self.become
        plan.line, plan.shell, plan.state = line, "/bin/bash", str(state)
        plan.expires = time.time() + 300
        vars(plan).update(changes.get("plan", {}))
        ticket = state / os.urandom(8).hex()
        ticket.write_bytes(plan.dumps())
        return [*self.become, *LAUNCHER, str(ticket), line]

    def start(self, line, **changes):
        return self.spawn(self.command(line, **changes))

    def spawn(self, command):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, cwd=self.project, env=self.env, text=True, **pipes)

    def run(self, line, input="", **changes):
        done = finished(self.start(line, **changes), input)
        # A guard is not shown by a sandbox that never started.
        assert "plan" in changes or "nothing ran" not in done.stderr.lower(), done.stderr
        return done


def finished(process, input=""):
    stdout, stderr = process.communicate(input, timeout=200)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def as_ordinary_user():
    """What starts a command with no privilege at all."""
    if os.geteuid():
        return []
    return [require("unshare"), "--map-user=65534", "--map-group=65534"]


@pytest.fixture(params=["root", "user"] if os.geteuid() == 0 else ["user"])
def bench(request, tmp_path):
    require_sandbox()
    return Bench(tmp_path, as_ordinary_user() if request.param == "user" else [])


@pytest.fixture(scope="module")
def begin(postgres, tmp_path_factory):
    """Begins a conversation in a new repository with one commit, after a script has run there."""
    require_sandbox()
    home = tmp_path_factory.mktemp("home")

    def begin(setup):
        (home / "left").unlink(missing_ok=True)
        talk = Conversation(remit, home, {}, FILES)
        script = f"set -e; git add -A; git commit -qm a; {setup}"
        subprocess.run(script, shell=True, cwd=talk.project, env=talk.env, check=True)
        return talk

    with connected(home, "claude-code", tenant_env(postgres)) as remit:
        yield begin
