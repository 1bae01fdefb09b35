"""One event: ask the gateway before a call, or report to it afterwards."""

import os
import sys
import time
from contextlib import suppress

from remit.hook.confining import HELPER, Confiner, drop_older
from remit.hook.conversation import ancestors_of, conversation_of
from remit.hook.events import CURSOR_MCP, READERS, Event, parse
from remit.hook.replacing import can_replace, replacement, with_remark
from remit.sdk import sessionfile
from remit.sdk.client import Client, Decision, Json, Post
from remit.sdk.errors import RemitError, Unreachable
from remit.sdk.light import dumps, loads
from remit.sdk.outage import Outage, fingerprint, now_and_then, read_json

MAX_INPUT_BYTES = 2**27
# Left for the gateway's last word to arrive before the deadline.
MARGIN_SECONDS = 2
NOTE_SECONDS = 24 * 3600
ECHO_SECONDS = 10
SUB_AGENT_SECONDS = 600
RESOURCE_READERS = ("ReadMcpResourceTool", "read_mcp_resource")


def handle(client: str, session_file: str, deadline: float) -> str | Json | None:
    """Why the call must not run, or else what to tell the client. Raising blocks it too."""
    if len(data := sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)) > MAX_INPUT_BYTES:
        raise RemitError(f"The hook's input is larger than {MAX_INPUT_BYTES >> 20} MiB.")
    raw = parse(data)
    # Cursor also runs the hooks that are set up for Claude Code.
    if client == "claude-code" and "cursor_version" in raw:
        if _cursor_asks_on(raw.get("hook_event_name", "")):
            return None
        client = "cursor"
    event = READERS[client](raw)
    path = os.path.expanduser(session_file) or sessionfile.default_path()
    if not event.status:
        return Hook(client, path, deadline).before(raw, event)
    try:
        return Hook(client, path, deadline).after(event)
    except (RemitError, OSError) as error:
        # The tool has run, and a refusal now would tell the model that it has not.
        _unreported(error)
    return None


def _unreported(error: Exception) -> None:
    print(f"Remit could not report this call's result. {error}", file=sys.stderr, flush=True)


class Hook:
    def __init__(self, client: str, path: str, deadline: float) -> None:
        credentials = sessionfile.load(path)
        self._client, self._path, self._deadline = client, path, deadline
        self._gateway = Client(credentials)
        self._outage = Outage(path, credentials.delegation)
        self._delegation = credentials.delegation
        # What one hook process leaves for a later one.
        self._notes = f"{sessionfile.state_folder(path)}/calls"

    def before(self, raw: Json, event: Event) -> str | Json | None:
        if self._is_asked_twice(raw, event):
            return None
        conversation = conversation_of(self._client, raw, event.cwd)
        if ancestors := ancestors_of(self._client, raw, self._note(["fork", conversation["id"]])):
            conversation["continues"] = ancestors
        if self._client == "cursor":
            self._link_sub_agent(conversation, event)
        if self._passes_through_gateway(raw, event):
            # If the gateway is away, the call will not get through it either.
            with suppress(Unreachable):
                self._gateway.send(_announcement(conversation, event))
            return None
        confiner = Confiner(self._client, self._path)
        has_launcher = confiner.can_confine(event)
        left = self._deadline - time.monotonic()
        margin = min(MARGIN_SECONDS, left / 2)
        question = {
            "upstream": self._client,
            "tool": event.tool,
            "arguments": event.arguments,
            "cwd": event.cwd or None,
            "wait": max(left - margin, 0),
            "private": sessionfile.private_paths(self._path),
            "conversation": conversation,
            "launcher": has_launcher,
        }
        decision = self._gateway.run(self._outage.deciding(question, max(left - margin / 4, 0.01)))
        if not decision:
            return decision.message or "Remit denied this call, and it did not run."
        # The call is allowed and recorded, whether or not its result can be matched to it later.
        with suppress(OSError):
            if decision.receipt:
                receipt = {"receipt": decision.receipt, "untrusted": decision.untrusted_output}
                said = " ".join(r.message for r in decision.reasons if r.code == "remark")
                self._leave(event.call, receipt | {"mask": decision.mask, "remark": said})
            else:
                self._leave(event.call, {"receipt": "", "untrusted": False, "mask": True})
            if raw.get("hook_event_name") == "preToolUse" and (echo := _echo(raw, event)):
                self._leave(echo, {"at": time.time()})
        if decision.confine:
            return confiner.answer(event, decision, conversation, self._gateway)
        return None

    def after(self, event: Event) -> Json | None:
        """What makes the client show the masked output, and an approver's reason, if any."""
        if not (note := self._take(event.call)):
            return None
        mask = note.get("mask", False) and can_replace(self._client, event)
        allowed = Decision(
            "allow", untrusted_output=note["untrusted"], receipt=note["receipt"], mask=mask
        )
        try:
            answer = self._gateway.run(self._outage.reporting(allowed, event.status, event.output))
        except (RemitError, OSError) as error:
            _unreported(error)
            answer = {}
        if mask and event.output and not answer:
            answer = _masked_here(event.output)
        reply = replacement(self._client, answer["output"]) if "output" in answer else None
        if note.get("remark") and event.status == "ok":
            return with_remark(self._client, reply or {}, f"From Remit: {note['remark']}")
        return reply

    def _link_sub_agent(self, conversation: Json, event: Event) -> None:
        """Cursor gives a sub-agent an id of its own, and does not say whose it is."""
        key = ["sub-agent", conversation["project"]]
        started = read_json(self._note(key))
        if 0 <= time.time() - started.get("at", 0) < SUB_AGENT_SECONDS:
            conversation["joins"] = started["by"]
        if event.tool == "Task":
            self._leave(key, {"at": time.time(), "by": conversation["id"]})

    def _is_asked_twice(self, raw: Json, event: Event) -> bool:
        name = raw.get("hook_event_name")
        if name in ("beforeShellExecution", "beforeReadFile"):
            allowed_at: float = self._take(_echo(raw, event)).get("at", 0)
            return 0 <= time.time() - allowed_at < ECHO_SECONDS
        if name == "preToolUse" and raw["tool_name"].startswith(CURSOR_MCP):
            return _cursor_asks_on("beforeMCPExecution")
        return False

    def _passes_through_gateway(self, raw: Json, event: Event) -> bool:
        if not (
            event.tool.startswith(("mcp_", CURSOR_MCP, *RESOURCE_READERS)) or "mcp_context" in raw
        ):
            return False
        from remit.hook.servers import passes_through_gateway

        self._gateway.follow_restart()
        origins = {self._gateway.transport.origin, self._gateway.credentials.gateway}
        return passes_through_gateway(self._client, raw, event, origins)

    def _note(self, key: object) -> str:
        return f"{self._notes}/{fingerprint(self._delegation, self._client, key)}"

    def _leave(self, key: object, note: Json) -> None:
        sessionfile.write_private(self._note(key), dumps(note))
        if now_and_then():
            drop_older(self._notes, NOTE_SECONDS)

    def _take(self, key: object) -> Json:
        """Each note goes to one process only."""
        note = read_json(self._note(key))
        try:
            os.unlink(self._note(key))
        except FileNotFoundError:
            return {}
        return note


def _masked_here(output: object) -> Json:
    """What the gateway would answer, when it is away or the output is too large for it."""
    import subprocess

    done = subprocess.run([*HELPER, "mask"], input=dumps(output), capture_output=True)
    if done.returncode:
        raise RemitError("Its output could not be masked.")
    return {} if (masked := loads(done.stdout)) == output else {"output": masked}


def _announcement(conversation: Json, event: Event) -> Post:
    arguments = {"uri": event.arguments.get("uri")} if event.tool in RESOURCE_READERS else None
    body = {"conversation": conversation, "arguments": arguments or event.arguments}
    return Post("/v1/announce", body)


def _echo(raw: Json, event: Event) -> object:
    """Cursor tells of a command or a read twice. This is equal for both events of one call."""
    turn, arguments = [raw.get("conversation_id"), raw.get("generation_id")], event.arguments
    if event.tool == "Shell":
        folder = arguments.get("cwd") or arguments.get("working_directory") or event.cwd
        return [turn, "Shell", arguments.get("command"), folder]
    if event.tool == "Read":
        return [turn, "Read", arguments.get("file_path") or arguments.get("path")]
    return None


def _cursor_asks_on(name: str) -> bool:
    from remit.hook.servers import cursor_asks_on

    return cursor_asks_on(name)
