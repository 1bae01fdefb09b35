"""What each client writes to a hook, in one form."""

from __future__ import annotations

import os
from collections.abc import Callable

from remit.sdk.client import Json, Status
from remit.sdk.errors import RemitError
from remit.sdk.light import NamedTuple, loads

TRANSCRIPT_TAIL_BYTES = 2**20
CURSOR_MCP = "MCP:"
_HEX = frozenset("0123456789abcdefABCDEF")


class Event(NamedTuple):
    tool: str
    arguments: Json
    cwd: str
    # Equal before and after one call.
    call: object
    # None before the call.
    status: Status | None = None
    output: object = None


def parse(raw: bytes | str) -> Json:
    try:
        value = loads(raw, _without_repeats)
    except (ValueError, RecursionError) as error:
        raise RemitError(f"The hook's input is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise RemitError("The hook's input is not a JSON object.")
    return value


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("a key appears twice")
    return value


def _text(event: Json, name: str) -> str:
    if not isinstance(value := event.get(name), str) or not value:
        raise RemitError(f"The hook's input has no {name}.")
    return value


def _name(event: Json, *known: str) -> str:
    name = event.get("hook_event_name", known[0])
    if name not in known:
        raise RemitError(f"This hook is for the events {', '.join(known)}, not {name!r:.60}.")
    return str(name)


def _call(event: Json) -> Event:
    tool, arguments = _text(event, "tool_name"), event.get("tool_input")
    if not isinstance(arguments, dict):
        raise RemitError("The hook's input has no tool_input object.")
    cwd = _text(event, "cwd") if event.get("cwd") else ""
    call = [event.get("session_id"), tool, event.get("tool_use_id") or arguments]
    return Event(tool, arguments, cwd, call)


def claude_code(event: Json) -> Event:
    name, call = _name(event, "PreToolUse", "PostToolUse", "PostToolUseFailure"), _call(event)
    if name == "PostToolUseFailure":
        status: Status = "cancelled" if event.get("is_interrupt") else "error"
        return call._replace(status=status, output=event.get("error"))
    if name == "PostToolUse":
        return call._replace(status="ok", output=event.get("tool_response"))
    return call


def codex(event: Json) -> Event:
    call = claude_code(event)
    if call.tool == "Bash" and not call.status and (workdir := _workdir(event)):
        return call._replace(arguments={"workdir": workdir} | call.arguments)
    return call


def _workdir(event: Json) -> str | None:
    """Older versions leave a command's own folder out of the event. The transcript has it.

    Newer ones give that folder as `cwd`, so a relative one starts from the turn's folder instead.
    """
    path, call_id = event.get("transcript_path"), event.get("tool_use_id")
    if not (isinstance(path, str) and isinstance(call_id, str) and os.path.isfile(path)):
        return None
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - TRANSCRIPT_TAIL_BYTES))
        lines = [line for line in file if call_id.encode() in line or b'"turn_context"' in line]
    start = workdir = ""
    for line in lines:
        try:
            item = (entry := loads(line))["payload"]
            if entry["type"] == "turn_context":
                start = item["cwd"]
            elif item["type"] == "function_call" and item["call_id"] == call_id:
                workdir = os.path.join(start, loads(item["arguments"])["workdir"])
        except (ValueError, LookupError, TypeError):
            continue
    return workdir if os.path.isabs(workdir) else None


def gemini(event: Json) -> Event:
    name, call = _name(event, "BeforeTool", "AfterTool"), _call(event)
    if name == "AfterTool":
        response = event.get("tool_response")
        failed = isinstance(response, dict) and response.get("error")
        return call._replace(status="error" if failed else "ok", output=response)
    if "mcp_context" not in event:
        _refuse_rewritten_paths(call)
    return call


def _refuse_rewritten_paths(call: Event) -> None:
    """Gemini CLI drops a leading @, decodes %XX, and searches for a file to edit that is absent."""
    for name in ("file_path", "dir_path"):
        if isinstance(path := call.arguments.get(name), str):
            searched = (
                call.tool == "replace"
                and not os.path.isabs(path)
                and not os.path.lexists(os.path.join(call.cwd, path))
            )
            escaped = any(
                len(rest) > 1 and _HEX.issuperset(rest[:2]) for rest in path.split("%")[1:]
            )
            if searched or escaped or path.startswith("@"):
                raise RemitError(
                    f"Gemini CLI may open another file than {name} names. Give the absolute path, "
                    "with no % escapes."
                )


def cursor(event: Json) -> Event:
    specific = ("beforeShellExecution", "beforeReadFile", "beforeMCPExecution")
    name = _name(event, "preToolUse", "postToolUse", "postToolUseFailure", *specific)
    plain = event | {"cwd": event.get("cwd") or _only_root(event)}
    if name == "beforeShellExecution":
        plain |= {"tool_name": "Shell", "tool_input": {"command": _text(event, "command")}}
    elif name == "beforeReadFile":
        plain |= {"tool_name": "Read", "tool_input": {"file_path": _text(event, "file_path")}}
    elif isinstance(encoded := event.get("tool_input"), str):
        plain["tool_input"] = parse(encoded or "{}")
    call = _call(plain)
    # An empty folder means that none was chosen.
    unset = {key for key in ("cwd", "working_directory") if call.arguments.get(key) == ""}
    if call.tool == "Shell" and unset:
        call = call._replace(arguments={k: v for k, v in call.arguments.items() if k not in unset})
    if name == "beforeMCPExecution" or call.tool.startswith(CURSOR_MCP):
        # Only one of an MCP call's events names its server, and only the others have an id.
        tool, server = call.tool.removeprefix(CURSOR_MCP), event.get("mcp_server_name")
        call = call._replace(
            tool=f"mcp__{server}__{tool}" if server else CURSOR_MCP + tool,
            call=[event.get("conversation_id"), tool, call.arguments],
        )
    if name == "postToolUseFailure":
        return call._replace(status="error", output=event.get("error_message"))
    if name == "postToolUse":
        return call._replace(status="ok", output=_decoded(event.get("tool_output")))
    return call


def _only_root(event: Json) -> object:
    roots = event.get("workspace_roots")
    return roots[0] if isinstance(roots, list) and len(roots) == 1 else ""


def _decoded(output: object) -> object:
    try:
        return loads(output) if isinstance(output, str) else output
    except (ValueError, RecursionError):
        return output


READERS: dict[str, Callable[[Json], Event]] = {
    "claude-code": claude_code,
    "codex": codex,
    "cursor": cursor,
    "gemini": gemini,
}
