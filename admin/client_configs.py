"""The configuration of MCP clients: what to paste into one, and reading the servers out of one."""

import json
import re
import shlex
import tomllib
from typing import Any

from msgspec import Struct

from remit.pdp.config.model import Upstream

# Editors allow comments and trailing commas in these files. Strings are matched to skip them.
_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+"?)|//[^\n]*+|/\*.*?(?:\*/|\Z)', re.DOTALL)
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*+(?:[}\]]|\Z))', re.DOTALL)
_TOML_TABLE = re.compile(r"^[ \t]*\[mcp_servers\b", re.MULTILINE)
_VARIABLE = re.compile(r"\$\{[^{}]*\}|^\$[A-Z_][A-Z0-9_]*$|(?<=Bearer )\$\w+$")
_SECTIONS = ("mcpServers", "servers", "mcp_servers", "context_servers")
_URL_KEYS = ("httpUrl", "url", "serverUrl")
_HEADER_KEYS = ("headers", "http_headers")
# The client's own business: Remit detects the transport, and has its own timeouts and approvals.
_CLIENT_KEYS = frozenset(
    {"type", "transport", "transportType", "description", "name", "source", "gallery", "version"}
    | {"timeout", "startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec", "dev"}
    | {"trust", "autoApprove", "alwaysAllow", "disabled", "enabled"}
)
_KNOWN_KEYS = _CLIENT_KEYS | {"command", "args", "env", "cwd", *_URL_KEYS, *_HEADER_KEYS}
MAX_NAME_LENGTH = 40


class Snippet(Struct):
    client: str
    instruction: str
    text: str


def snippets(url: str, token: str = "") -> list[Snippet]:
    """Without a token, the client signs in with OAuth."""
    bearer = f"Bearer {token}"
    headers = {"headers": {"Authorization": bearer}} if token else {}

    def as_json(section: str, **server: object) -> str:
        return json.dumps({section: {"remit": {**server, **headers}}}, indent=2)

    def then(sign_in: str) -> str:
        return "" if token else f" Then sign in with `{sign_in}`."

    claude = ["claude", "mcp", "add", "--transport", "http", "remit", url]
    return [
        Snippet(
            "Claude Code",
            "Run this in your project's folder." + then("claude mcp login remit"),
            shlex.join([*claude, "--header", f"Authorization: {bearer}"] if token else claude),
        ),
        Snippet(
            "Codex",
            "Add this to `~/.codex/config.toml`." + then("codex mcp login remit"),
            f"[mcp_servers.remit]\nurl = {json.dumps(url)}"
            + (token and f"\nhttp_headers = {{ Authorization = {json.dumps(bearer)} }}"),
        ),
        Snippet("Cursor", "Add this to `~/.cursor/mcp.json`.", as_json("mcpServers", url=url)),
        Snippet(
            "VS Code",
            "Run “MCP: Open User Configuration” and add this.",
            as_json("servers", type="http", url=url),
        ),
        Snippet(
            "Gemini CLI",
            "Add this to `~/.gemini/settings.json`." + then("/mcp auth remit"),
            as_json("mcpServers", httpUrl=url),
        ),
        Snippet(
            "Any other client",
            "Use streamable HTTP, with this header." if token else "Use streamable HTTP.",
            f"{url}\nAuthorization: {bearer}" if token else url,
        ),
    ]


class Pasted(Struct):
    servers: list[Upstream]
    # Entries that were passed over, each with the reason.
    skipped: list[str]


def read_servers(text: str, gateway_url: str) -> Pasted:
    """The servers in a client's configuration, or in a part of one. Raises ValueError."""
    pasted = Pasted([], [])
    for name, entry in _entries(_parse(text.removeprefix("\ufeff"))).items():
        if not isinstance(entry, dict):
            raise ValueError(f"{name} is not a server: it needs a `command` or a `url`.")
        if entry.get("disabled") is True or entry.get("enabled") is False:
            pasted.skipped.append(f"{name} is disabled")
        elif any(str(entry.get(key)).startswith(f"{gateway_url}/") for key in _URL_KEYS):
            pasted.skipped.append(f"{name} is this gateway")
        else:
            server = _server(name, entry)
            if any(server.name == other.name for other in pasted.servers):
                raise ValueError(f"Two servers would be called {server.name}. Rename one.")
            pasted.servers.append(server)
    return pasted


def _parse(text: str) -> dict[str, Any]:
    try:
        if _TOML_TABLE.search(text):
            return tomllib.loads(text)
        # Comments leave their line ends behind, so that errors name the right line.
        text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
        text = _TRAILING_COMMA.sub(lambda found: found[1] or "", text)
        whole = f"{{{text}}}" if text.lstrip().startswith('"') else text
        document = json.loads(whole, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"This is not JSON. Line {error.lineno}: {error.msg}.") from None
    except RecursionError:
        raise ValueError("This is nested too deeply.") from None
    if not isinstance(document, dict):
        raise ValueError("Paste an object with an `mcpServers` section.")
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"{key} appears twice. Keep one of them.")
        members[key] = value
    return members


def _entries(document: dict[str, Any]) -> dict[str, Any]:
    if any(isinstance(document.get(key), str) for key in ("command", *_URL_KEYS)):
        raise ValueError('Include the server\'s name, as in `"files": {"command": …}`.')
    for holder in (document, document.get("mcp")):
        for section in _SECTIONS:
            if isinstance(holder, dict) and isinstance(entries := holder.get(section), dict):
                return entries
    return document


def _server(name: str, entry: dict[str, Any]) -> Upstream:
    urls = [entry[key] for key in _URL_KEYS if entry.get(key)]
    if len(urls) + bool(entry.get("command")) != 1:
        raise ValueError(f"{name} needs either a `command` or a `url`.")
    if unknown := [key for key, value in entry.items() if key not in _KNOWN_KEYS and value]:
        raise ValueError(f"{name} has `{unknown[0]}`, which Remit cannot carry over. Remove it.")
    arguments = entry.get("args") or []
    if not isinstance(arguments, list):
        raise ValueError(f"The `args` of {name} must be a list.")
    command = [_text(name, word) for word in (entry["command"], *arguments)] if not urls else []
    # Cursor takes a whole command line in `command`.
    if len(command) == 1 and "/" not in command[0].partition(" ")[0]:
        command = shlex.split(command[0])
    return Upstream(
        name=server_name(name),
        url=_text(name, urls[0]) if urls else "",
        command=tuple(command),
        cwd=_text(name, entry.get("cwd") or ""),
        env=_texts(name, entry, "env"),
        headers={k: v for key in _HEADER_KEYS for k, v in _texts(name, entry, key).items()},
    )


def server_name(name: str) -> str:
    """The nearest name that can begin a tool's: "github.com/acme/my server" gives "my-server"."""
    last = name.rstrip("/").rpartition("/")[2]
    plain = re.sub(r"[_-]{2,}", "-", re.sub(r"[^A-Za-z0-9_-]", "-", last))
    if not (plain := plain.strip("_-")[:MAX_NAME_LENGTH].rstrip("_-")):
        raise ValueError(f"Give {name!r} a name with Latin letters or digits.")
    return plain


def _texts(server: str, entry: dict[str, Any], key: str) -> dict[str, str]:
    values = entry.get(key) or {}
    if not isinstance(values, dict):
        raise ValueError(f"The `{key}` of {server} must be an object.")
    return {name: _text(server, value) for name, value in values.items()}


def _text(server: str, value: object) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError(f"{server} has a list, an object or null where text belongs.")
    text = value if isinstance(value, str) else json.dumps(value)
    if variable := _VARIABLE.search(text):
        raise ValueError(
            f"{server} uses `{variable[0]}`, which only its client can fill in. "
            "Put the value in its place; secrets are stored encrypted."
        )
    return text
