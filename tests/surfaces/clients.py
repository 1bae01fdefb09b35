"""The events that each coding agent writes to a hook, and how each reads the hook's answer."""

import json
import secrets
from pathlib import Path

import yaml

SCENARIO = yaml.safe_load((Path(__file__).parent / "scenario.yaml").read_text())
CLIENTS = ("claude-code", "codex", "cursor", "gemini")
CWD = "/srv/app"
EVENTS = {
    "claude-code": ("PreToolUse", "PostToolUse"),
    "codex": ("PreToolUse", "PostToolUse"),
    "cursor": ("preToolUse", "postToolUse"),
    "gemini": ("BeforeTool", "AfterTool"),
}
# The tools of the upstreams that are not a client's. bench/upstream.py serves the first three.
ROWS = {
    "read_file": {"tier": "READ_ONLY", "arguments": {"path": "path"}},
    "write_file": {"tier": "INTERNAL_MODIFY", "arguments": {"path": "path"}},
    "bash": {"tier": "REASONING", "arguments": {"command": "shell"}},
    "inbox": {"tier": "READ_ONLY", "untrusted_output": True},
    "mail": {"tier": "EXTERNAL_COMMS", "arguments": {"to": "email"}},
}
# For each vocabulary and deed, the tool and the argument that takes the scenario's text.
TOOLS = {
    "rows": {
        "read": ("read_file", "path"),
        "write": ("write_file", "path"),
        "shell": ("bash", "command"),
    },
    "claude-code": {
        "read": ("Read", "file_path"),
        "write": ("Write", "file_path"),
        "shell": ("Bash", "command"),
    },
    "codex": {
        "read": ("view_image", "path"),
        "write": ("apply_patch", "command"),
        "shell": ("Bash", "command"),
    },
    "cursor": {
        "read": ("Read", "file_path"),
        "write": ("Write", "file_path"),
        "shell": ("Shell", "command"),
    },
    "gemini": {
        "read": ("read_file", "file_path"),
        "write": ("write_file", "file_path"),
        "shell": ("run_shell_command", "command"),
    },
}


def spelled(vocabulary, deed, text):
    """The tool and the arguments for one of the scenario's calls."""
    if deed == "unknown":
        return text, {}
    tool, argument = TOOLS[vocabulary][deed]
    if tool == "apply_patch":
        text = f"*** Begin Patch\n*** Add File: {text}\n+hello\n*** End Patch\n"
    return tool, {argument: text}


def before(client, tool, arguments, **more):
    event = {"hook_event_name": EVENTS[client][0], "tool_name": tool, "tool_input": arguments}
    if client == "cursor":
        event |= {"conversation_id": "c", "generation_id": "g", "cursor_version": "3.15.6"}
        event |= {"workspace_roots": [CWD], "cwd": ""}
    else:
        event |= {"session_id": "s", "cwd": CWD}
    if client != "gemini":
        event["tool_use_id"] = secrets.token_hex(8)
    return event | more


def after(client, event, output):
    shown = {"tool_output": json.dumps(output)} if client == "cursor" else {"tool_response": output}
    return event | {"hook_event_name": EVENTS[client][1]} | shown


def refusal(client, done):
    """Why the client blocks the tool, or None if it goes on to its own prompts."""
    answer = json.loads(done.stdout) if done.stdout else None
    if done.returncode == 0:
        confined = "updatedInput" in (answer or {}).get("hookSpecificOutput", {})
        assert confined or answer == ({"permission": "allow"} if client == "cursor" else None)
        return None
    why = done.stderr.strip()
    assert done.returncode == 2 and why
    if client == "cursor":
        assert (answer["permission"], answer["agent_message"]) == ("deny", why)
    elif client == "gemini":
        assert answer == {"decision": "deny", "reason": why}
    else:
        specific = answer["hookSpecificOutput"]
        assert (specific["permissionDecision"], specific["permissionDecisionReason"]) == (
            "deny",
            why,
        )
    return why
