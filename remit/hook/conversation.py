"""Which conversation an event belongs to, and where that began. The model can choose neither."""

import os
import time

from remit.host.confinement.memo import remembered
from remit.host.projects import project_folders
from remit.sdk.client import Json
from remit.sdk.light import loads

PROJECT_VARIABLES = {"claude-code": "CLAUDE_PROJECT_DIR", "gemini": "GEMINI_PROJECT_DIR"}
MAX_FIRST_LINE = 2**20
MAX_TAIL_BYTES = 2**24
MAX_ANCESTORS = 8
SAVING_SECONDS = 10


def conversation_of(client: str, raw: Json, cwd: str) -> Json:
    """As the decision API takes it. The gateway keeps the folders that it is told first."""
    home = os.path.expanduser("~")
    starts = [each for each in _starts(client, raw) if _is_path(each)] or [cwd] * _is_path(cwd)
    folders = [folder for start in starts for folder in project_folders(start, home)]
    own = _client_folders(client, raw, home, [*folders[:1], *starts[:1]])
    # With these clients, a sub-agent's events carry the id of the conversation that started it.
    id_ = raw.get("conversation_id" if client == "cursor" else "session_id")
    return {
        "id": id_ if isinstance(id_, str) else "",
        "project": folders[0] if folders else None,
        "folders": [*folders[1:], *_names(own, home)],
        "temporary": _names([os.environ.get("TMPDIR", "")], home),
    }


def _names(folders: list[str], home: str) -> list[str]:
    """Each as it is spelled and as it really is, unless that is the home folder or above it."""
    usable = (each for each in folders if _is_path(each) and project_folders(each, home))
    return list(dict.fromkeys(n for each in usable for n in (each, os.path.realpath(each))))


def _is_path(value: object) -> bool:
    return isinstance(value, str) and value.startswith("/") and value.isprintable()


def _starts(client: str, raw: Json) -> list[str]:
    if client == "cursor":
        return roots if isinstance(roots := raw.get("workspace_roots"), list) else []
    if client != "codex":
        return [os.environ.get(PROJECT_VARIABLES[client], "")]
    # An event's `cwd` may be one that the model chose for the command.
    return [_codex_header(raw).get("cwd", "")]


def _codex_header(raw: Json) -> Json:
    try:
        if not os.path.isfile(path := str(raw["transcript_path"])):
            return {}
        with open(path, "rb") as file:
            return dict(loads(file.readline(MAX_FIRST_LINE))["payload"])
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def ancestors_of(client: str, raw: Json, memo: str) -> list[str]:
    """The conversations that this one was forked from, the latest first. `memo` is its own file."""
    transcript, found = raw.get("transcript_path"), []
    if client == "codex":
        found = [_codex_header(raw).get("forked_from_id")]
    elif client == "claude-code" and isinstance(transcript, str):
        found = remembered(memo, transcript, lambda: _forked_from(transcript, raw))
    return [each for each in found if isinstance(each, str) and 0 < len(each) <= 200]


def _forked_from(transcript: str, raw: Json) -> list[object]:
    """Claude Code saves a transcript a moment late. One that is never saved may be a fork."""
    folder, call = os.path.dirname(transcript), raw.get("tool_use_id")
    is_usual = os.path.basename(projects := os.path.dirname(folder)) == "projects"
    # A sub-agent's calls are saved elsewhere.
    is_due = call and is_usual and os.path.isdir(projects) and not raw.get("agent_id")
    waits = is_due and not os.environ.get("CLAUDE_CODE_STARTER_SAVES_NOTHING")
    deadline = time.monotonic() + (SAVING_SECONDS if waits else 0)
    while f'"{call}"'.encode(errors="replace") not in (text := _tail(transcript)):
        if time.monotonic() >= deadline:
            return _sessions_in(text, raw.get("session_id")) or (
                _latest(transcript) if is_due else []
            )
        time.sleep(0.02)
    return _sessions_in(text, raw.get("session_id"))


def _tail(path: str) -> bytes:
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - MAX_TAIL_BYTES))
        return file.read()


def _latest(transcript: str) -> list[object]:
    """The project's other conversations."""
    try:
        with os.scandir(os.path.dirname(transcript)) as entries:
            others = (e for e in entries if e.name.endswith(".jsonl") and e.path != transcript)
            dated = sorted(((e.stat().st_mtime, e.name) for e in others), reverse=True)
    except OSError:
        return []
    return [name.removesuffix(".jsonl") for _, name in dated[:MAX_ANCESTORS]]


def _sessions_in(transcript: bytes, own: object) -> list[object]:
    """Claude Code copies the messages to a fork. Its versions differ in how they mark those."""
    found, its_own = [], f'"sessionId":"{own}"'.encode(errors="replace")
    for line in reversed(transcript.splitlines()):
        if its_own not in line or b'"requestSessionId"' in line or b'"forkedFrom"' in line:
            try:
                entry = loads(line)
                forked = entry.get("forkedFrom", {}).get("sessionId")
                named = (forked, entry.get("requestSessionId"), entry.get("sessionId"))
            except (ValueError, AttributeError):
                continue
            found += [each for each in named if each and each != own and each not in found]
    return found[:MAX_ANCESTORS]


def _client_folders(client: str, raw: Json, home: str, projects: list[str]) -> list[str]:
    """Where the client has its model keep plans, memories and a background job's files."""
    transcripts = os.path.dirname(str(raw.get("transcript_path") or ""))
    if client == "claude-code":
        base = os.environ.get("CLAUDE_CONFIG_DIR") or f"{home}/.claude"
        keys = ["".join(c if c.isascii() and c.isalnum() else "-" for c in p) for p in projects]
        if os.path.dirname(transcripts) == f"{base}/projects":
            keys.append(os.path.basename(transcripts))
        memories = (f"{base}/projects/{key}/memory" for key in dict.fromkeys(keys))
        job = os.environ.get("CLAUDE_JOB_DIR", "")
        scratch = [f"{job}/tmp"] * (os.path.dirname(job) == f"{base}/jobs")
        return [f"{base}/plans", f"{base}/agent-memory", *memories, *scratch]
    if client == "codex":
        base = os.environ.get("CODEX_HOME") or f"{home}/.codex"
        return [f"{base}/plans", f"{base}/memories"]
    if client == "cursor":
        return [f"{home}/.cursor/plans"]
    base = f"{home}/.gemini/tmp/"
    key, _, rest = transcripts.removeprefix(base).partition("/")
    return [base + key] if transcripts.startswith(base) and key and rest[:5] == "chats" else []
