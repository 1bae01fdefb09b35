"""`remit hook CLIENT`: a coding agent asks before each of its tools runs, and reports after.

These clients run the tool when a hook crashes or is late. So this module catches everything,
keeps its own deadline, and imports the rest only once it can do both.
"""

import _thread
import gc
import os
import time

from remit.sdk.light import dumps

CLIENTS = ("claude-code", "codex", "cursor", "gemini")
DEADLINE_SECONDS = 50
BLOCK = 2
USAGE = f"Usage: remit hook {'|'.join(CLIENTS)} [--session FILE] [--deadline SECONDS]"

_answering = _thread.allocate_lock()


def main(words: list[str]) -> None:
    """Ends the process."""
    gc.disable()
    client = words[0].lower() if words else ""
    try:
        session, seconds = _options(client, words[1:])
        deadline = time.monotonic() + seconds
        # A thread, since a signal cannot interrupt a name lookup.
        _thread.start_new_thread(_watch, (client, seconds))
        from remit.hook.handling import handle

        refusal = handle(client, session, deadline)
    except BaseException as error:
        refusal = f"Remit blocked this call, and it did not run. {str(error) or repr(error)}"
    _answer(client, refusal)


def _options(client: str, words: list[str]) -> tuple[str, float]:
    words = [
        part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    options = dict(zip(words[::2], words[1::2], strict=False))
    if client not in CLIENTS or len(words) % 2 or options.keys() - {"--session", "--deadline"}:
        raise ValueError(USAGE)
    seconds = options.get("--deadline", str(DEADLINE_SECONDS))
    if not seconds.replace(".", "", 1).isdecimal() or not 1 <= float(seconds) <= 3600:
        raise ValueError("--deadline takes from 1 to 3600 seconds.")
    return options.get("--session", ""), float(seconds)


def _watch(client: str, seconds: float) -> None:
    time.sleep(seconds)
    _answer(client, f"Remit blocked this call: no decision came within {seconds:g} s. Try again.")


def _answer(client: str, refusal: "str | dict[str, object] | None") -> None:
    """A refusal is given in every way that the client may look for one."""
    _answering.acquire()
    reply, refusal = (refusal, None) if isinstance(refusal, dict) else (None, refusal)
    status = BLOCK
    try:
        if refusal:
            _write(2, refusal.encode(errors="replace"))
        if (output := reply or _output(client, refusal)) is not None:
            _write(1, dumps(output))
        # Not before: without its reply, the client would run the command unconfined.
        status = BLOCK if refusal else 0
    finally:
        os._exit(status)


def _write(descriptor: int, line: bytes) -> None:
    with open(descriptor, "wb", closefd=False) as stream:
        stream.write(line + b"\n")


def _output(client: str, refusal: str | None) -> object:
    """Saying "allow" would skip the client's own prompt, so only Cursor, which needs it, hears."""
    if client == "cursor":
        if refusal:
            return {"permission": "deny", "user_message": refusal, "agent_message": refusal}
        return {"permission": "allow"}
    if not refusal:
        return None
    if client == "gemini":
        return {"decision": "deny", "reason": refusal}
    return {
        "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": "deny",
            "permissionDecisionReason": refusal,
        }
    }
