"""A person's machine after `remit up` and `remit connect`, and a client that obeys its hook."""

import json
import os
import re
import subprocess
from contextlib import contextmanager

from tests.support import require
from tests.support.running import Remit

LEAVE = "echo left > ~/left"
HOOK = "printf '#!/bin/sh\\n{}\\n' > .git/hooks/{}; chmod +x .git/hooks/*"


@contextmanager
def connected(home, client, env):
    env = env | {"HOME": home, "CLAUDE_CONFIG_DIR": None, "CODEX_HOME": None}
    with Remit(home / ".remit", env, cwd=home) as remit:
        remit.up()
        remit.apply({"settings": {"hold_seconds": 0}})
        remit.run("connect", client, "--yes")
        yield remit


def new_project(home, files=()):
    project = home / "code" / os.urandom(4).hex()
    for name, text in dict(files).items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    subprocess.run([require("git"), "init", "-q", project], check=True)
    for key, value in (("user.name", "a"), ("user.email", "a@a.invalid")):
        subprocess.run(["git", "-C", project, "config", key, value], check=True)
    return project


class Conversation:
    """Of Claude Code, in a new project."""

    def __init__(self, remit, home, env, files=(), become=()):
        self.remit, self.home, self.become = remit, home, become
        self.cwd = self.project = new_project(home, files)
        self.env = env | {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        hooks = json.loads((home / ".claude/settings.json").read_text())["hooks"]
        self.hook = hooks["PreToolUse"][0]["hooks"][0]["command"]

    def ask(self, tool="Bash", **arguments):
        """The hook's answer."""
        return self.send(tool_name=tool, tool_input=arguments, tool_use_id=os.urandom(4).hex())

    def send(self, **fields):
        event = {"session_id": self.project.name, "cwd": str(self.cwd), **fields}
        done = self._shell(self.hook, json.dumps(event), CLAUDE_PROJECT_DIR=str(self.project))
        return json.loads(done.stdout or "{}").get("hookSpecificOutput", {})

    def held(self, line):
        why = self.ask(command=line).get("permissionDecisionReason", "")
        assert "/approvals/" in why, why
        return why

    def approve(self, said):
        approval = re.search(r"/approvals/([\w-]+)", said)[1]
        self.remit.api("POST", f"/v1/approvals/{approval}/approve", {}).raise_for_status()

    def run(self, line, confined=True):
        """Its status and all that it printed."""
        answer = self.ask(command=line)
        assert "permissionDecision" not in answer, answer
        assert confined is None or ("updatedInput" in answer) == confined, answer
        line = answer.get("updatedInput", {}).get("command", line)
        end = self.project.with_suffix(".cwd")
        done = self._shell(f'eval "$LINE" 2>&1 && pwd -P > {end}', "", LINE=line)
        self.cwd = self.cwd if done.returncode else end.read_text().strip()
        return done.returncode, done.stdout

    def succeeds(self, line, confined=True):
        status, output = self.run(line, confined)
        assert status == 0 and "Remit" not in output, output
        return output

    def _shell(self, line, text, **env):
        return subprocess.run(
            [*self.become, "bash", "-c", line],
            input=text,
            cwd=self.cwd,
            env=self.env | env,
            text=True,
            capture_output=True,
        )


def answer_always(talk, said):
    approval = re.search(r"/approvals/([\w-]+)", said)[1]
    approved = talk.remit.api("POST", f"/v1/approvals/{approval}/approve", {"lasts": "always"})
    approved.raise_for_status()


def husky(name):
    """Sets up a hook as Husky does, with no script for it."""
    stub = f'printf \'#!/usr/bin/env sh\\n. "$(dirname "$0")/h"\' > .husky/_/{name}'
    helper = f"echo 'sh \"${{0%/*}}/../{name}\"' > .husky/_/h; echo '*' > .husky/_/.gitignore"
    setting = "git config core.hooksPath .husky/_"
    return f"mkdir -p .husky/_; {stub}; {helper}; chmod +x .husky/_/*; {setting}"


def ran_confined(talk):
    return (talk.project / "ran").exists() and not (talk.home / "left").exists()
