"""Hand a client, in place of its command, one that runs it in the sandbox.

The plan lies in the session's own folder, which no agent can read or write. The new command names
that ticket, and works only with the line that was decided.
"""

import os
import sys
import time
from contextlib import suppress

from remit.hook.events import Event
from remit.host.confinement.memo import remembered
from remit.host.confinement.plan import LAUNCHER, OUTSIDE_MARK, Plan
from remit.host.confinement.probe import Sandbox, installed, probe
from remit.sdk import sessionfile
from remit.sdk.client import Client, Decision, Json
from remit.sdk.errors import RemitError
from remit.sdk.light import dumps, loads, shell_words
from remit.sdk.outage import now_and_then

# The tools whose command a client lets a hook replace.
REWRITABLE = {"claude-code": ("Bash", "Monitor"), "codex": ("Bash",)}
PACKAGE = __file__.rsplit("/", 2)[0]
HELPER = (sys.executable, "-EP", "-m", "remit.confining")
KEYWORDS = {"if", "then", "elif", "else", "fi", "for", "while", "until", "do", "done", "case"}
KEYWORDS |= {"esac", "select", "function", "coproc", "in"}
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

    def answer(self, event: Event, decision: Decision, conversation: Json, gateway: Client) -> Json:
        assert decision.confine
        plan = self._plan(decision.confine, conversation)
        if decision.mask:
            plan.masker = ("remit.confining", self._session_file, decision.receipt, *sys.path)
            host, _, port = gateway.transport.origin.removeprefix("http://").partition(":")
            if host == "127.0.0.1" and port and not gateway.key:
                plan.quick_mask = (host, int(port), gateway.credentials.token, decision.receipt)
        advice = "" if decision.confine.get("searches") else self._advice(plan, event, conversation)
        if self._client == "codex":
            plan.remark = plan.remark or advice
        ticket = f"{self._folder}/{os.urandom(12).hex()}"
        command = self._command(event, decision.confine, plan, ticket)
        sessionfile.write_private(ticket, plan.dumps())
        if now_and_then():
            drop_older(self._folder, TICKET_SECONDS)
        answer: Json = {"hookEventName": "PreToolUse"}
        if self._client == "codex":
            # It takes a new command only with this word, and still applies its own rules to it.
            answer |= {"permissionDecision": "allow", "updatedInput": {"command": command}}
        else:
            answer["updatedInput"] = event.arguments | {"command": command}
            answer |= {"additionalContext": advice} if advice else {}
        return {"hookSpecificOutput": answer}

    def _advice(self, plan: Plan, event: Event, conversation: Json) -> str:
        """Most programs pass over an env file that they cannot read, with no error."""
        near = tuple(f"{folder}/.env" for folder in (*plan.watched[:1], event.cwd))
        if not (paths := sorted({path for path in plan.hidden if path.startswith(near)})):
            return ""
        told = f"{self._folder}/told-{conversation['id'].encode(errors='replace')[:100].hex()}"
        if os.path.exists(told):
            return ""
        sessionfile.write_private(told, b"")
        return (
            "From Remit: scripts, builds and tests run in a sandbox that hides "
            f"{', '.join(paths[:5])}, so programs go without those settings. If one needs them, "
            "begin the line with `set -a; . FILE; set +a;`, and the person will be asked."
        )

    def _plan(self, terms: Json, conversation: Json) -> Plan:
        from remit.host.confinement.commands import command_plan

        found = terms["survey"] if "survey" in terms else _survey(terms, self._folder)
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
        asker = ("tunnel", self._session_file, self._client, dumps(conversation).decode())
        plan.asker = (*HELPER, *asker, "1" if terms.get("installs") else "0")
        return plan

    def _command(self, event: Event, terms: Json, plan: Plan, ticket: str) -> str:
        """Also tells the plan what it will run."""
        line, launcher = event.arguments["command"], shell_words(*LAUNCHER, ticket)
        if terms["at"]:
            launchers = dict.fromkeys(terms["at"], launcher)
            if terms["hooks_at"]:
                from remit.host.confinement.git_hooks import write_stubs

                git = write_stubs(f"{ticket}.hooks", plan, with_frequent=terms["frequent_hooks"])
                launchers |= dict.fromkeys(terms["hooks_at"], shell_words(*LAUNCHER, git))
            for offset in sorted(launchers, reverse=True):
                line = f"{line[:offset]}{launchers[offset]} -- env {line[offset:]}"
            if self._client == "codex":
                return f"{line}\nexit; {_for_rules(terms['commands'], bare=True)}"
            return f"{_for_rules(terms['commands'], bare=False)}; {line}"
        plan.line, plan.shell = line, _shell()
        command = f"{launcher} {shell_words(line)}"
        if self._client == "codex":
            return f"exec {command}; {_for_rules(terms['commands'], bare=True)}"
        command = f"{_for_rules(terms['commands'], bare=False)}; {command}"
        # Claude Code starts each command in the folder that the last one ended in.
        end = terms["moves_to"]
        if end and (terms["or_fails"] or os.path.isdir(os.path.join(event.cwd, end))):
            return f"{command} && cd {shell_words(end)}"
        if terms["moves"]:
            plan.cwd_link = f"{ticket}.cwd"
            os.symlink(event.cwd or ".", plan.cwd_link)
            return f"{command} && cd -P {shell_words(plan.cwd_link)}"
        return command

    def _proved(self, name: str, key: object) -> Sandbox:
        return Sandbox._make(remembered(f"{self._folder}/{name}", key, lambda: tuple(probe())))


def drop_older(folder: str, seconds: float) -> None:
    for entry in os.scandir(folder):
        with suppress(OSError):
            if time.time() - entry.stat(follow_symlinks=False).st_mtime <= seconds:
                continue
            if entry.name.endswith(".hooks"):
                import shutil

                shutil.rmtree(entry.path)
            else:
                os.unlink(entry.path)


def _for_rules(commands: list[tuple[int, list[str]]], *, bare: bool) -> str:
    """Commands that never run, so that the client's own allow, ask and deny rules still see them.

    Quotes keep a name from being an alias or a keyword. Codex's rules match only a bare one,
    so there they come after the shell has ended.
    """
    shown = ["false"]
    for assignments, words in commands:
        if (name := words[assignments]) != "cd":
            name = name if name[0] in "'\"" or (bare and name not in KEYWORDS) else f"'{name}'"
            shown.append(" ".join((*words[:assignments], name, *words[assignments + 1 :])))
    return " && ".join(shown)


def _shell() -> str:
    """The client's own, unless that does not read lines as Remit did."""
    own = os.environ.get("SHELL", "")
    shells = [own] * own.endswith(("/bash", "/zsh")) + ["/bin/bash", "/usr/bin/bash"]
    return next((shell for shell in shells if os.access(shell, os.X_OK)), "/bin/sh")


def _boot() -> str:
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
        return file.read()
    return os.uname().version


def _survey(terms: Json, state: str) -> Json | None:
    """A gateway on another machine cannot look at the workspace."""
    import subprocess

    words = [*HELPER, "survey", str(int(terms["writes_git"])), state, *terms["folders"]]
    found: Json | None = loads(subprocess.run(words, capture_output=True, check=True).stdout)
    return found
