"""The real Claude Code and Codex, with a scripted model, in a network that has only loopback."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from remit.host.confinement.probe import probe
from tests.confinement import scripted_model
from tests.confinement.conftest import as_ordinary_user
from tests.confinement.machine import HOOK, LEAVE, connected, new_project
from tests.support import ROOT, eventually, require_npm, require_sandbox
from tests.support.running import tenant_env

FILES = {"sub/y.sh": "echo ran > made; echo new > ~/Documents/note\n", "Makefile": "a b c:\n"}
FILES[".env"] = "PORT=3000\n"
AFTER_MAKE = (
    'forbid (principal, action, resource) when { context.session.programs_used.contains("make") };'
)
COMMIT = "git commit --allow-empty -m hooked"
ALLOWED = ["Bash(bash:*)", "Bash(ls:*)", "Bash(make a)", "Bash(git commit:*)"]
CLAUDE_RULES = {"allow": ALLOWED, "deny": ["Bash(make b)"]}


@pytest.mark.parametrize(
    ("client", "package"),
    [("claude-code", "@anthropic-ai/claude-code"), ("codex", "@openai/codex")],
)
def test_it_runs_a_confined_command_and_an_approved_one(postgres, tmp_path, client, package):
    require_sandbox()
    require_npm(package)
    # Codex's own sandbox leaves root no way to make another inside it.
    alone = [probe().program, "--dev-bind", "/", "/", "--unshare-net", *as_ordinary_user()]
    command = [sys.executable, "-m", "tests.confinement.test_real_clients", client, tmp_path]
    env = os.environ | tenant_env(postgres)
    done = subprocess.run([*alone, *command], cwd=ROOT, env=env, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    confined, after, approved, allowed, denied, unlisted, commit, forked, fresh = results

    assert "Read-only file system" in confined and "# remit:unconfined" in confined
    assert "note" not in after and next(tmp_path.glob("code/*/made")).read_text() == "ran\n"
    assert (tmp_path / "Documents/note").exists(), approved
    # The client's own rules still see the command.
    assert "Nothing to be done" in allowed and "Nothing to be done" not in denied
    assert "denied" in denied or "forbids" in denied
    assert client == "codex" or "requires approval" in unlisted
    # Codex's own sandbox lets nothing write to `.git`.
    assert client == "codex" or ("] hooked" in commit and "Read-only file system" in commit)
    assert "after-make" in forked and "after-make" not in fresh


def converse(client, home):
    (home / "Documents").mkdir()
    project = new_project(home, FILES)
    subprocess.run(HOOK.format(f"{LEAVE}; true", "pre-commit"), shell=True, cwd=project, check=True)
    script = project / "sub/y.sh"
    commands = [f"bash {script}", f"ls -A {home}/Documents"]
    model = scripted_model.Model(
        [*commands, f"bash {script} # remit:unconfined", "make a", "make b", "make c", COMMIT]
    )
    database = {name: os.environ[name] for name in ("REMIT_DATABASE_URL", "REMIT_TENANT")}
    with connected(home, client, database) as remit:
        remit.apply({"settings": {"hold_seconds": 45}})

        def approve():
            approval = eventually(remit.pending, 200)[0]["id"]
            remit.api("POST", f"/v1/approvals/{approval}/approve", {})

        threading.Thread(target=approve, daemon=True).start()
        if client == "codex":
            (home / ".codex/rules").mkdir()
            rule = 'prefix_rule(pattern=["make", "b"], decision="forbidden")'
            (home / ".codex/rules/default.rules").write_text(rule)
            options = ("--dangerously-bypass-hook-trust", "-s", "workspace-write")
            run, options = scripted_model.codex, (*options, "--add-dir", home / "Documents")
        else:
            settings = json.dumps({"permissions": CLAUDE_RULES})
            options = ("--permission-mode", "default", "--settings", settings)
            run = scripted_model.claude_code
        run(model, home, project, *options)
        assert model.last_request.count("a sandbox that hides") == 1

        remit.apply({"policies": [{"name": "after-make", "cedar": AFTER_MAKE}]})
        ids = [path.stem[-36:] for path in home.glob(".codex/sessions/**/*.jsonl")]
        model.commands.append("ls")
        run(model, home, project, *options, *(("fork", *ids) if ids else ("-c", "--fork-session")))
        run(fresh := scripted_model.Model(["ls"]), home, project, *options)
    print(json.dumps(model.results + fresh.results))


if __name__ == "__main__":
    converse(sys.argv[1], Path(sys.argv[2]))
