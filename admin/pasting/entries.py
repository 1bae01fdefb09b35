"""One server, as any of the well-known clients describes it."""

import json
import os
import re
import shlex
from itertools import pairwise
from typing import Any
from urllib.parse import urlsplit

from remit.admin.pasting.variables import FILE, FOLDER, VARIABLE, Variables, read_assignments
from remit.pdp.config.commands import left_to_program, with_values
from remit.pdp.config.model import Upstream, UpstreamOAuth

Entry = dict[str, Any]
MAX_NAME_LENGTH = 40
# Of several, Gemini CLI takes the first.
URL_KEYS = ("httpUrl", "url", "serverUrl", "baseUrl", "uri")
_ENV_KEYS = ("env", "environment")
_HEADER_KEYS = ("headers", "http_headers")
_INCLUDE_KEYS = ("includeTools", "enabled_tools", "enabledTools")
_EXCLUDE_KEYS = ("excludeTools", "disabled_tools", "disabledTools")
_CARRIED = frozenset(
    {"command", "args", "cwd", "envFile", "env_vars", "tools", "oauth", "auth", "scopes"}
    | {"bearer_token", "bearer_token_env_var", "env_http_headers"}
    | {*URL_KEYS, *_ENV_KEYS, *_HEADER_KEYS, *_INCLUDE_KEYS, *_EXCLUDE_KEYS}
)
# The client's own business: Remit detects the transport, and has its own timeouts and approvals.
_IGNORED = re.compile(
    r"type|transport(Type)?|description|name|title|icon|source|gallery|version|dev|watchPaths"
    r"|trust|autoApprove|alwaysAllow|\w*approval_mode|disabled|enabled|isActive|required"
    r"|alwaysLoad|autoStart|supports_parallel_tool_calls|\w*[tT]imeout\w*|comments?|notes?|[_$/#].*"
)
_LOOPBACK = re.compile(
    r"(.*\.)?localhost\.?|127(\.\d+){1,3}|0\.0\.0\.0|::1?|host\.docker\.internal"
)
# Every server's process has these.
_INHERITED = ("HOME", "PATH", "USER", "SHELL", "TMPDIR", "PWD")


def is_disabled(entry: Entry) -> bool:
    return entry.get("disabled") is True or False in (entry.get("enabled"), entry.get("isActive"))


def leads_to(gateway_url: str, upstream: Upstream) -> bool:
    """Whether it is the gateway itself: by any of its local names, or through a bridge."""
    words = [os.path.basename(word) for word in upstream.command]
    bridges = ("remit", "mcp") in pairwise(words)
    if bridges and not any(word.startswith("--url") for word in words):
        return True
    addresses = (upstream.url, *(word.removeprefix("--url=") for word in upstream.command))
    return _origin(gateway_url) in map(_origin, addresses)


def _origin(url: str) -> tuple[str, int] | None:
    try:
        parts = urlsplit(url.strip())
        host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return None
    return ("localhost" if _LOOPBACK.fullmatch(host) else host.rstrip("."), port) if host else None


def server_name(name: str) -> str:
    """The nearest name that can begin a tool's: "github.com/acme/my server" gives "my-server"."""
    last = name.rstrip("/").rpartition("/")[2]
    plain = re.sub(r"[_-]{2,}", "-", re.sub(r"[^A-Za-z0-9_-]", "-", last))
    if not (plain := plain.strip("_-")[:MAX_NAME_LENGTH].rstrip("_-")):
        raise ValueError("It needs a name with Latin letters or digits.")
    return plain


def read_entry(name: str, entry: Entry, variables: Variables) -> Upstream:
    """Incomplete if it leaves any of `variables` missing. Raises ValueError."""
    if isinstance(nested := entry.get("command"), dict):
        entry = {**entry, **nested, "command": nested.get("path")}
        entry.pop("path", None)
    url = next((entry[key] for key in URL_KEYS if entry.get(key)), "")
    if bool(url) == bool(entry.get("command")):
        raise ValueError("It needs either a `command` or a `url`.")
    for key, value in entry.items():
        if value and key not in _CARRIED and not _IGNORED.fullmatch(key):
            raise ValueError(f"Remit has no setting like its `{key}`.")
    included, excluded = _filters(entry)
    shared: dict[str, Any] = {"include_tools": included, "exclude_tools": excluded}
    if url:
        headers = _headers(entry, variables)
        oauth = None if "authorization" in map(str.lower, headers) else _oauth(entry, variables)
        url = variables.filled(_text(url))
        return Upstream(server_name(name), url, headers=headers, oauth=oauth, **shared)
    env = _environment(entry, variables)
    cwd = variables.filled(_text(entry.get("cwd") or ""))
    if cwd and cwd[0] not in "/~" and not variables.missing:
        cwd = os.path.normpath(os.path.join(variables.value(FOLDER), cwd))
    command = _command(entry, env, variables)
    return Upstream(server_name(name), command=command, cwd=cwd, env=env, **shared)


def _command(entry: Entry, env: dict[str, str], variables: Variables) -> tuple[str, ...]:
    """May add to `env`."""
    program = entry["command"]
    words = _words(entry, "command") if isinstance(program, list) else [_text(program)]
    # Cursor takes a whole command line in `command`.
    first, _, rest = words[0].partition(" ")
    if len(words) == 1 and ("/" not in first or re.match(r"[-/~.$]|.* -", rest)):
        words = shlex.split(words[0])
    # A secret stays in `env`, and is filled in as the process starts. A folder must be seen.
    folders = {name: value for name, value in env.items() if value[:1] in ("/", "~")}
    command = with_values([*words, *_words(entry, "args")], folders)
    left = left_to_program(command)
    return tuple(
        _for_program(word, env, variables) if at in left else variables.filled(word, env)
        for at, word in enumerate(command)
    )


def _for_program(script: str, env: dict[str, str], variables: Variables) -> str:
    """The program fills in its variables, so they only have to reach it."""

    def fill(found: re.Match[str]) -> str:
        own = re.fullmatch(r"\$\{?(\w+)(?:(?::?[-=?+]|[#%/])[^{}]*)?\}?", found[0])
        if not own or own[1] in (FOLDER, "userHome"):
            return variables.filled(found[0])
        name = own[1]
        inherited = name.isupper() and name not in (*env, *_INHERITED) and f"{name}=" not in script
        if inherited and (value := variables.value(name, optional=True)):
            env[name] = value
        return found[0]

    return VARIABLE.sub(fill, script)


def _environment(entry: Entry, variables: Variables) -> dict[str, str]:
    env = {}
    if path := entry.get("envFile"):
        path = _text(path).removeprefix(f"${{{FOLDER}}}/")
        env = read_assignments(variables.value(FILE + path))
    forwarded = entry.get("env_vars") or []
    if not isinstance(forwarded, list):
        raise ValueError("Its `env_vars` must be a list.")
    stated = {n: v for key in _ENV_KEYS for n, v in _texts(entry, key).items()}
    for each in forwarded:
        name = _text(each.get("name") if isinstance(each, dict) else each)
        if name not in (*stated, *_INHERITED) and (value := variables.value(name, optional=True)):
            env[name] = value
    return env | {name: variables.filled(value) for name, value in stated.items()}


def _headers(entry: Entry, variables: Variables) -> dict[str, str]:
    stated = {n: v for key in _HEADER_KEYS for n, v in _texts(entry, key).items()}
    headers = {name: variables.filled(value) for name, value in stated.items()}
    for name, variable in _texts(entry, "env_http_headers").items():
        if value := variables.value(variable, optional=True):
            headers[name] = value
    named, token = entry.get("bearer_token_env_var"), entry.get("bearer_token")
    if named or token:
        token = variables.value(_text(named)) if named else variables.filled(_text(token))
        headers = {name: v for name, v in headers.items() if name.lower() != "authorization"}
        headers["Authorization"] = f"Bearer {token}"
    return headers


def _oauth(entry: Entry, variables: Variables) -> UpstreamOAuth | None:
    """Remit finds the provider's endpoints by itself, and has its own redirect URI."""
    given = entry.get("oauth") or entry.get("auth") or {}
    if not isinstance(given, dict):
        if given in (True, "oauth"):
            return UpstreamOAuth()
        raise ValueError("Its `oauth` or `auth` must be an object.")
    fields = {key.replace("_", "").lower(): value for key, value in given.items()}
    if fields.get("type", "oauth") not in ("oauth", "oauth2"):
        raise ValueError("Remit has no setting like its `auth`.")
    scopes = fields.get("scopes") or fields.get("scope") or entry.get("scopes") or []
    if not (fields or scopes) or fields.get("enabled") is False:
        return None
    return UpstreamOAuth(
        client_id=variables.filled(_text(fields.get("clientid") or "")),
        client_secret=variables.filled(_text(fields.get("clientsecret") or "")),
        scopes=tuple(map(_text, scopes) if isinstance(scopes, list) else _text(scopes).split()),
    )


def _filters(entry: Entry) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
    lists = [_words(entry, key) for key in _INCLUDE_KEYS if entry.get(key) is not None]
    excluded = [name for key in _EXCLUDE_KEYS for name in _words(entry, key)]
    # Copilot's `tools` lists names, and Codex's has settings for each.
    if isinstance(tools := entry.get("tools"), dict):
        excluded += [
            name
            for name, one in tools.items()
            if one is False or (isinstance(one, dict) and is_disabled(one))
        ]
    elif isinstance(tools, list) and not any(isinstance(one, dict) for one in tools):
        lists.append(_words(entry, "tools"))
    elif isinstance(tools, str):
        lists.append(tools.replace(",", " ").split())
    # Gemini CLI allows a name to be followed by its parameters.
    lists = [[name.partition("(")[0] for name in names] for names in lists if "*" not in names]
    if any("*" in name for names in (*lists, excluded) for name in names):
        raise ValueError("Remit filters tools by their whole names, and it has a pattern.")
    included = tuple(n for n in lists[0] if all(n in other for other in lists)) if lists else None
    return included, tuple(excluded)


def _words(entry: Entry, key: str) -> list[str]:
    if not isinstance(words := entry.get(key) or [], list):
        raise ValueError(f"Its `{key}` must be a list.")
    return [_text(word) for word in words]


def _texts(entry: Entry, key: str) -> dict[str, str]:
    if not isinstance(values := entry.get(key) or {}, dict):
        raise ValueError(f"Its `{key}` must be an object.")
    return {name: _text(value) for name, value in values.items() if value is not None}


def _text(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError("It has a list, an object or null where text belongs.")
    return value if isinstance(value, str) else json.dumps(value)
