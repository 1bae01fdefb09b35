"""Whether a call to an MCP server will pass through the gateway anyway.

A server's name proves nothing: any project can call one of its own "remit". What counts is where
every server that could have given the tool its name leads.
"""

import os
import sys
from collections.abc import Iterator

from remit.hook.events import Event
from remit.sdk import sessionfile
from remit.sdk.client import Client, Json
from remit.sdk.errors import RemitError
from remit.sdk.light import loads
from remit.sdk.transport import Transport

CONFIGURED_SOURCES = ("user", "project", "local")
BRIDGE_VARIABLES = {"REMIT_HOME", "REMIT_SESSION"}
BRIDGE_OPTIONS = {"--session", "--url", "--upstream"}


def passes_through_gateway(client: str, raw: Json, event: Event, origins: set[str]) -> bool:
    """`origins` are the gateway's. In doubt the answer is no, and the hook asks."""
    try:
        entries = _entries(client, raw, event)
        return bool(entries) and all(_leads_to(origins, entry) for entry in entries)
    except (OSError, ValueError, TypeError, AttributeError, LookupError, RemitError):
        return False


def cursor_asks_on(name: str) -> bool:
    """Whether Cursor is set up to run this hook for every event of that name.

    Only the person's own file counts. A project's can say anything, and Cursor may not run it.
    """
    import re

    try:
        hooks = _document(os.path.expanduser("~/.cursor/hooks.json")).get("hooks", {})
        return any(
            re.search(r"remit\S* hook cursor\b", hook["command"]) and not hook.get("matcher")
            for hook in hooks.get(name, ())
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
    kept = "-" if client == "claude-code" else ""
    spelled = ("".join(c if c.isalnum() or c in kept else "_" for c in name) for name, _ in servers)
    if not any(_names(name, event.tool) for name in spelled):
        return []
    return [entry for name, entry in servers if _names(_loosely(name), _loosely(event.tool))]


def _names(server: str, tool: str) -> bool:
    return tool.startswith(f"mcp__{server}__")


def _loosely(name: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in name.lower())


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
    folders = (os.path.expanduser("~"), *raw.get("workspace_roots", ()))
    documents = (_document(f"{folder}/.cursor/mcp.json") for folder in folders)
    name, command = raw.get("mcp_server_name"), raw.get("command", "")
    if command and command != name:
        import shlex

        program, *words = shlex.split(command)
        return [{"command": program, "args": words}]
    return [d["mcpServers"][name] for d in documents if name in d.get("mcpServers", {})]


def _upwards(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = "" if os.path.dirname(folder) == folder else os.path.dirname(folder)


def _document(path: str) -> Json:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    if path.endswith(".toml"):
        import tomllib

        return tomllib.loads(text)
    return dict(loads(text))


def _leads_to(origins: set[str], entry: Json) -> bool:
    if entry.get("command"):
        return not entry.get("url") and _is_bridge(origins, entry)
    scheme, _, rest = (entry.get("url") or "").removesuffix("/").partition("://")
    authority, *path = rest.split("/")
    plain = all(name and all(c.isalnum() or c in "_-" for c in name) for name in path)
    origin = f"{scheme}://{authority}" if plain and path[:1] == ["mcp"] and len(path) < 3 else ""
    return bool({origin, origin.replace("//localhost:", "//127.0.0.1:")} & origins)


def _is_bridge(origins: set[str], entry: Json) -> bool:
    """Whether it starts this very installation's `remit mcp`, with a session of the gateway."""
    program, words = entry["command"], list(entry.get("args") or ())
    if not os.path.isabs(program):
        import shutil

        program = shutil.which(program) or ""
    environment = entry.get("env") or {}
    if not os.path.isabs(program) or environment.keys() - BRIDGE_VARIABLES:
        return False
    if program == sys.executable and "-m" in words[:2]:
        flags, words = words[: words.index("-m")], words[words.index("-m") + 1 :]
        # Without one of these flags, a project's own `remit` folder would be run.
        if not flags or set(flags) - {"-I", "-P", "-EP"} or words.pop(0) != "remit":
            return False
    else:
        ours = (sys.argv[0], os.path.join(os.path.dirname(sys.executable), "remit"))
        if os.path.realpath(program) not in map(os.path.realpath, ours):
            return False
    return words[:1] == ["mcp"] and _bridges_to(origins, _options(words[1:]), environment)


def _options(words: list[str]) -> dict[str, str]:
    """As `remit mcp` reads them: they end where the wrapped command begins."""
    options = {}
    while words and words[0].startswith("-") and words[0] != "--":
        name, joined, value = words.pop(0).partition("=")
        options[name] = value if joined else words.pop(0)
    return options


def _bridges_to(origins: set[str], options: dict[str, str], environment: Json) -> bool:
    named = options.get("--session", "")
    # The client decides where a relative path starts.
    paths = map(os.path.expanduser, filter(None, (named, *environment.values())))
    if options.keys() - BRIDGE_OPTIONS or not all(map(os.path.isabs, paths)):
        return False
    if url := options.get("--url"):
        if Transport(url).origin.lower() not in origins:
            return False
        if not named and not environment:
            return True
        named = named or sessionfile.named_path({**os.environ, **environment})
    else:
        named = named or sessionfile.default_path({**os.environ, **environment})
    bridge = Client(sessionfile.load(os.path.expanduser(named)))
    bridge.follow_restart()
    return bridge.transport.origin in origins
