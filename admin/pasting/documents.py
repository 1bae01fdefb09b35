"""The servers in a client's configuration. One that cannot be taken never holds up the others."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from remit.admin.pasting.entries import URL_KEYS, is_disabled, leads_to, read_entry
from remit.admin.pasting.variables import Lookup, Variables
from remit.pdp.config.model import Upstream

# Editors allow comments and trailing commas in these files. Strings are matched to skip them.
_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+"?)|//[^\n]*+|/\*.*?(?:\*/|\Z)', re.DOTALL)
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*+(?:[}\]]|\Z))', re.DOTALL)
_TOML_TABLE = re.compile(r"^[ \t]*\[?[ \t]*mcp_servers\b", re.MULTILINE)
_ODD_SPACE = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|\xa0')
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")
_SECTIONS = ("mcpServers", "servers", "mcp_servers", "context_servers")


class Pasted(Struct):
    servers: list[Upstream] = []
    # The rest are by the entry's name. Those that are not meant to be added, with the reason:
    skipped: dict[str, str] = {}
    # Those that cannot be:
    refused: dict[str, str] = {}
    # Those that lack the values of variables, each with whether it may be left empty:
    waiting: dict[str, dict[str, bool]] = {}


def read_servers(text: str, gateway_url: str, lookup: Lookup = lambda _: None) -> Pasted:
    """From a whole file or a part of one. Raises ValueError if the text cannot be read at all."""
    document = _parse(_FENCE.sub("", re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))))
    pasted = Pasted()
    for name, entry, off in _entries(document):
        variables = Variables(lookup)
        try:
            if off or is_disabled(entry):
                pasted.skipped[name] = "is disabled"
            elif leads_to(gateway_url, server := read_entry(name, entry, variables)):
                pasted.skipped[name] = "is this gateway"
            elif variables.missing:
                pasted.waiting[name] = variables.missing
            elif server not in pasted.servers:
                if any(server.name == other.name for other in pasted.servers):
                    raise ValueError(f"Two servers would be called {server.name}. Rename one.")
                pasted.servers.append(server)
        except ValueError as error:
            pasted.refused[name] = str(error)
    return pasted


def _parse(text: str) -> dict[str, Any]:
    if not text.strip():
        raise ValueError("There is nothing in this.")
    # Web pages indent with no-break spaces.
    text = _ODD_SPACE.sub(lambda found: found[1] or " ", text)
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
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"This is not TOML. {error}.") from None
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


def switched_off(names: list[str], gemini: Any, claude: Any) -> list[Any]:
    """Given Gemini CLI's `mcp` setting and Claude Code's `disabledMcpServers`."""
    settings = gemini if isinstance(gemini, dict) else {}
    lists = (settings.get("excluded"), claude)
    off = [name for each in lists if isinstance(each, list) for name in each]
    if isinstance(allowed := settings.get("allowed"), list):
        off += [name for name in names if name not in allowed]
    return off


def _entries(document: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], bool]]:
    """Each with whether a setting elsewhere in the file switches it off."""
    if any(isinstance(document.get(key), str) for key in ("command", *URL_KEYS)):
        raise ValueError('Include the server\'s name, as in `"files": {"command": …}`.')
    mcp, projects = document.get("mcp"), document.get("projects")
    holders = (document, mcp, *(projects.values() if isinstance(projects, dict) else ()))
    sections = [
        (holder, holder[key])
        for holder in holders
        for key in _SECTIONS
        if isinstance(holder, dict) and isinstance(holder.get(key), dict)
    ]
    bare = mcp if isinstance(mcp, dict) and not _is_server(mcp) else document
    for holder, entries in sections or [({}, {n: e for n, e in bare.items() if _is_server(e)})]:
        off = switched_off(list(entries), mcp, holder.get("disabledMcpServers"))
        # Text in the place of a server is someone's comment.
        yield from ((n, e, n in off) for n, e in entries.items() if isinstance(e, dict))


def _is_server(entry: Any) -> bool:
    return isinstance(entry, dict) and not entry.keys().isdisjoint(("command", *URL_KEYS))
