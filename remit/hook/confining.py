"""Hand a client, in place of its command, one that runs it in the sandbox.

The plan lies in the session's own folder, which no agent can read or write. The new command names
that ticket, and works only with the line that was decided.
"""

import json
import os
import shlex
import sys
import time
from contextlib import suppress

from remit.hook.events import Event
from remit.host.confinement.memo import remembered
from remit.host.confinement.plan import LAUNCHER, OUTSIDE_MARK
from remit.host.confinement.probe import Sandbox, installed, probe
from remit.sdk import sessionfile
from remit.sdk.client import Json
from remit.sdk.errors import RemitError
from remit.sdk.outage import now_and_then, remove

# The tools whose command a client lets a hook replace.
REWRITABLE = {"claude-code": ("Bash", "Monitor"), "codex": ("Bash",)}
PACKAGE = __file__.rsplit("/", 2)[0]
HELPER = (sys.executable, "-I", "-m", "remit.confining")
# The person may be away while their client asks them.
TICKET_SECONDS = 24 * 3600
# A machine without a sandbox is tried again after this long.
RETRY_SECONDS = 60


class Confiner:
    def __init__(self, client: str, session_file: str) -> None:
        self._client, self._session_file = client, os.path.abspath(session_file)
        self._folder = f"{sessionfile.state_folder(session_file)}/sandbox"
        self._sandbox = Sandbox()

    def can_confine(self, event: Event) -> bool:
        line = event.arguments.get("command")
        if event.tool not in REWRITABLE.get(self._client, ()) or not isinstance(line, str):
            return False
        if self._folder in line:
            raise RemitError("Only Remit starts its launcher. Give the plain command.")
        if "\0" in line or not (program := installed()):
            return False
        key = (program, os.stat(program).st_ctime_ns, _boot(), os.getuid())
        self._sandbox = self._proved("probe", key)
        if self._sandbox.problem:
            self._sandbox = self._proved("retry", (key, time.time() // RETRY_SECONDS))
        return not self._sandbox.problem

    def rewritten(self, event: Event, terms: Json, conversation: Json) -> str:
        from remit.host.confinement.commands import command_plan

        line, ticket = event.arguments["command"], f"{self._folder}/{os.urandom(12).hex()}"
        found = terms["survey"] if "survey" in terms else _survey(terms)
        if found is None:
            raise RemitError(
                "The workspace has too many folders to search for secrets, so it cannot be "
                f"confined. Repeat the command with a last line `{OUTSIDE_MARK}`."
            )
        terms |= found | {
            "hidden": terms["hidden"] + found["secrets"],
        }
        terms["code"] += [PACKAGE, *(each for each in sys.path if each.endswith("-packages"))]
        private = sessionfile.private_paths(self._session_file)
        plan = command_plan(terms, private, self._sandbox.has_overlays)
        plan.program, plan.as_root = self._sandbox.program, self._sandbox.as_root
        plan.state, plan.expires = self._folder, time.time() + TICKET_SECONDS
        asker = ("tunnel", self._session_file, self._client, json.dumps(conversation))
        plan.asker = (*HELPER, *asker)
        launcher = shlex.join((*LAUNCHER, ticket))
        if terms["at"]:
            # Rules of the client's own see a wrapped command only if it is also named plainly.
            for offset in sorted(terms["at"], reverse=True):
                line = f"{line[:offset]}{launcher} -- env {line[offset:]}"
            command = f"{self._shown(terms['commands'], skip_cd=True)}\n{line}"
        else:
            plan.line, plan.shell = line, _shell()
            command = f"{launcher} {shlex.quote(line)}"
            if self._client == "codex":
                command = f"exec {command}; {self._shown(terms['commands'], skip_cd=False)}"
            else:
                command = f"{self._shown(terms['commands'], skip_cd=True)}; {command}"
                if terms["moves_to"] and os.path.isdir(os.path.join(event.cwd, terms["moves_to"])):
                    command += f" && cd {shlex.quote(terms['moves_to'])}"
                elif terms["moves"]:
                    plan.cwd_link = f"{ticket}.cwd"
                    os.symlink(event.cwd or ".", plan.cwd_link)
                    command += f" && cd -P {shlex.quote(plan.cwd_link)}"
        sessionfile.write_private(ticket, plan.dumps())
        if now_and_then():
            self._drop_old_tickets()
        return command

    def _shown(self, commands: list[tuple[int, list[str]]], *, skip_cd: bool) -> str:
        """Commands that never run, for the client's own allow, ask and deny rules to judge.

        Quoting keeps a name from being an alias or a keyword. Codex's rules need it bare.
        """
        shown = ["false"]
        for assignments, words in commands:
            name = words[assignments]
            bare = self._client == "codex" and not skip_cd
            if not (skip_cd and name == "cd"):
                name = name if bare or name[0] in "'\"" else f"'{name}'"
                shown.append(" ".join((*words[:assignments], name, *words[assignments + 1 :])))
        return " && ".join(shown)

    def _proved(self, name: str, key: object) -> Sandbox:
        return Sandbox._make(remembered(f"{self._folder}/{name}", key, lambda: tuple(probe())))

    def _drop_old_tickets(self) -> None:
        for entry in os.scandir(self._folder):
            with suppress(FileNotFoundError):
                if time.time() - entry.stat(follow_symlinks=False).st_mtime > TICKET_SECONDS:
                    remove(entry.path)


def _shell() -> str:
    """The client's own, unless that does not read lines as Remit did."""
    own = os.environ.get("SHELL", "")
    shells = [own] * own.endswith(("/bash", "/zsh")) + ["/bin/bash", "/usr/bin/bash"]
    return next((shell for shell in shells if os.access(shell, os.X_OK)), "/bin/sh")


def _boot() -> str:
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
        return file.read()
    return os.uname().version


def _survey(terms: Json) -> Json | None:
    """A gateway on another machine cannot look at the workspace."""
    import subprocess

    words = [*HELPER, "survey", str(int(terms["writes_git"])), *terms["folders"]]
    found: Json | None = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)
    return found
