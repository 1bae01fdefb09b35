"""Whether a call to an MCP server will pass through the gateway anyway.

A server's name proves nothing: any project can call one of its own "remit". What counts is where
every server that could have given the tool its name leads.
"""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from typing import Any

from remit import sessionfile
from remit.client import Json
from remit.errors import RemitError
from remit.hook.events import Event

CONFIGURED_SOURCES = ("user", "project", "local")
BRIDGE_VARIABLES = {"REMIT_HOME", "REMIT_SESSION"}


def passes_through_gateway(client: str, raw: Json, event: Event, origins: set[str]) -> bool:
    """`origins` are the gateway's. In doubt the answer is no, and the hook asks."""
    try:
        entries = _entries(client, raw, event)
        return bool(entries) and all(_leads_to(origins, entry) for entry in entries)
    except (OSError, ValueError, TypeError, AttributeError, LookupError, RemitError):
        return False


def cursor_asks_on(name: str, raw: Json) -> bool:
    """Whether Cursor is set up to run this hook for every event of that name."""
    try:
        return any(
            re.search(r"remit\S* hook cursor\b", hook["command"]) and not hook.get("matcher")
            for folder in _cursor_folders(raw)
            for hook in _document(f"{folder}/.cursor/hooks.json").get("hooks", {}).get(name, ())
        )
    except (OSError, ValueError, TypeError, AttributeError, KeyError):
        return False


def _entries(client: str, raw: Json, event: Event) -> list[Json]:
    if client == "gemini":
        return [raw["mcp_context"]] if "mcp_context" in raw else []
    if client == "cursor":
        return _cursor_entries(raw)
    origin = raw.get("mcp_server") or {"source": "user"}
    if origin.get("source") not in CONFIGURED_SOURCES:
        return []
    servers = list(_claude_servers(event.cwd) if client == "claude-code" else _codex(event.cwd))
    if not event.tool.startswith("mcp__"):
        return [entry for name, entry in servers if name == event.arguments.get("server")]
    if "name" in origin:
        return [entry for name, entry in servers if name == origin["name"]]
    kept = r"[^\w-]" if client == "claude-code" else r"\W"
    if not any(_names(re.sub(kept, "_", name), event.tool) for name, _ in servers):
        return []
    return [entry for name, entry in servers if _names(_loosely(name), _loosely(event.tool))]


def _names(server: str, tool: str) -> bool:
    return tool.startswith(f"mcp__{server}__")


def _loosely(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "_", name.lower())


def _claude_servers(cwd: str) -> Iterator[tuple[str, Json]]:
    home = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~")
    own = _document(f"{home}/.claude.json")
    yield from own.get("mcpServers", {}).items()
    for folder in {*_upwards(cwd), *_upwards(os.environ.get("CLAUDE_PROJECT_DIR", ""))}:
        yield from own.get("projects", {}).get(folder, {}).get("mcpServers", {}).items()
        yield from _document(f"{folder}/.mcp.json").get("mcpServers", {}).items()


def _codex(cwd: str) -> Iterator[tuple[str, Json]]:
    home = os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")
    for folder in (home, *(f"{above}/.codex" for above in _upwards(cwd))):
        yield from _document(f"{folder}/config.toml").get("mcp_servers", {}).items()


def _cursor_entries(raw: Json) -> list[Json]:
    if raw.get("hook_event_name") != "beforeMCPExecution":
        return []
    if raw.get("url"):
        return [{"url": raw["url"]}]
    documents = (_document(f"{folder}/.cursor/mcp.json") for folder in _cursor_folders(raw))
    name, command = raw.get("mcp_server_name"), raw.get("command", "")
    if command and command != name:
        program, *words = shlex.split(command)
        return [{"command": program, "args": words}]
    return [d["mcpServers"][name] for d in documents if name in d.get("mcpServers", {})]


def _cursor_folders(raw: Json) -> list[str]:
    return [os.path.expanduser("~"), *raw.get("workspace_roots", ())]


def _upwards(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = "" if os.path.dirname(folder) == folder else os.path.dirname(folder)


def _document(path: str) -> Any:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    if path.endswith(".toml"):
        import tomllib

        return tomllib.loads(text)
    return json.loads(text)


def _leads_to(origins: set[str], entry: Json) -> bool:
    if entry.get("command"):
        return not entry.get("url") and _is_bridge(origins, entry)
    address = re.fullmatch(r"(https?://[^/]+)/mcp(?:/[\w-]+)?/?", entry.get("url") or "")
    origin = address[1] if address else ""
    return bool({origin, origin.replace("//localhost:", "//127.0.0.1:")} & origins)


def _is_bridge(origins: set[str], entry: Json) -> bool:
    """Whether it starts this very installation's `remit mcp`, with a session of the gateway."""
    program, words = shutil.which(entry["command"]) or "", list(entry.get("args") or ())
    environment = entry.get("env") or {}
    if not os.path.isabs(program) or environment.keys() - BRIDGE_VARIABLES:
        return False
    if program == sys.executable and "-m" in words[:2]:
        flags, words = words[: words.index("-m")], words[words.index("-m") + 1 :]
        # Without one of these flags, a project's own `remit` folder would be run.
        shadowed = not {"-I", "-P"} & set(flags) and not sys.argv[0].endswith("__main__.py")
        if shadowed or set(flags) - {"-I", "-P"} or words.pop(0) != "remit":
            return False
    else:
        ours = (sys.argv[0], os.path.join(os.path.dirname(sys.executable), "remit"))
        if os.path.realpath(program) not in map(os.path.realpath, ours):
            return False
    if words[:1] != ["mcp"]:
        return False
    path = sessionfile.default_path({**os.environ, **environment})
    own = words[: words.index("--")] if "--" in words else words
    for word, following in zip(own, [*own[1:], ""], strict=True):
        if word.partition("=")[0] == "--session":
            path = os.path.expanduser(word.partition("=")[2] or following)
    return sessionfile.load(path).gateway in origins
