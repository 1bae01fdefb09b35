"""How each client lets a hook replace what a tool returned, or add to it."""

from remit.hook.events import CURSOR_MCP, Event
from remit.sdk.client import Json

PREFACE = "The tool ran. This is its output, in which Remit has masked secrets:\n"


def can_replace(client: str, event: Event) -> bool:
    if client == "cursor" and not event.tool.startswith(CURSOR_MCP):
        return False
    return event.status == "ok" or client == "gemini"


def replacement(client: str, output: object) -> Json:
    if client == "claude-code":
        return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": output}}
    if client == "cursor":
        return {"updated_mcp_tool_output": output}
    # These two show the model a refusal's reason in place of the output.
    if isinstance(output, dict):
        output = output.get("llmContent", output)
    import json

    text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
    return {"decision": "deny" if client == "gemini" else "block", "reason": PREFACE + text}


def with_remark(client: str, reply: Json, text: str) -> Json:
    if client == "cursor":
        return reply | {"additional_context": text}
    event = "AfterTool" if client == "gemini" else "PostToolUse"
    added = {"hookEventName": event, "additionalContext": text}
    return reply | {"hookSpecificOutput": reply.get("hookSpecificOutput", {}) | added}
