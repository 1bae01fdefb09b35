"""Which files below a folder a search or listing really opens. `host.secrets` asks the disk."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from remit.catalog.analysis import History, Search
from remit.catalog.rows import Row

EVERYTHING = Search()
NOTHING = Search(only="none")
CHANGES = Search(only="changed")

# Ripgrep's types that take in more than their own extension. `sh` has `.env`.
_TYPES = {"yaml": "*.y*ml", "tf": "*.tf*", "sh": "*", "all": "*", "config": "*"}
_MAX_GLOBS = 64
_DOT_GLOBS = re.compile(r"shopt|setopt|GLOBIGNORE|dotglob|glob_?dots|\*\(\w*D")


def type_globs(types: Iterable[str]) -> tuple[str, ...]:
    return tuple(_TYPES.get(name, f"*.{name}") for name in types)


def expanded(globs: Iterable[str]) -> tuple[str, ...] | None:
    """With `{a,b}` spelled out. None if there are too many to follow."""
    done: list[str] = []
    left = list(globs)[::-1]
    while left:
        glob = left.pop()
        if len(done) + len(left) > _MAX_GLOBS or len(glob) > 512 or "\0" in glob:
            return None
        if found := re.search(r"\{([^{}]*)\}", glob):
            head, tail = glob[: found.start()], glob[found.end() :]
            left += (head + each + tail for each in reversed(found[1].split(",")))
        else:
            done.append(glob)
    return tuple(done)


def ripgrep(globs: Iterable[str], types: Iterable[str], *, hidden: bool, ignored: bool) -> Search:
    spelled = expanded(globs)
    if spelled is None:
        return EVERYTHING
    return Search(hidden, ignored, spelled, type_globs(types))


def globs_hidden_files(arguments: Mapping[str, Any]) -> bool:
    """Whether a command line may make the shell's wildcards match a leading dot."""
    return any(isinstance(text, str) and _DOT_GLOBS.search(text) for text in arguments.values())


def search_of_tool(upstream: str, tool: str, row: Row, arguments: Mapping[str, Any]) -> Search:
    """For the folders that a tool's own arguments name."""
    if "repository" in row.arguments.values():
        return CHANGES if tool == "git_diff_unstaged" else _git_tool(tool, arguments)
    if (upstream, tool) in (("claude-code", "Grep"), ("cursor", "Grep")):
        globs, types = _words(arguments.get("glob")), _words(arguments.get("type"))
        return ripgrep(globs, types, hidden=True, ignored=False)
    if upstream == "gemini" and tool in ("grep_search", "search_file_content"):
        globs = _words(arguments.get("include_pattern") or arguments.get("include"))
        return ripgrep(globs, (), hidden=True, ignored=bool(arguments.get("no_ignore")))
    if (upstream, tool) == ("gemini", "read_many_files"):
        return Search(ignored="file_filtering_options" in arguments)
    return EVERYTHING


def _git_tool(tool: str, arguments: Mapping[str, Any]) -> Search:
    if "diff" not in tool and "show" not in tool:
        return NOTHING
    named = (arguments.get(name) for name in ("revision", "target"))
    operands = tuple(each for each in named if isinstance(each, str) and each[:1] != "-")
    history = History("diff" if "diff" in tool else "show", operands=operands)
    return Search(only="committed", history=history)


def _words(value: object) -> list[str]:
    """Clients split a list of globs at blanks, and at commas outside braces."""
    if not isinstance(value, str):
        return ["*"] if value else []
    words = value.split() if len(value) < 4096 else ["*"]
    return [part for word in words for part in ([word] if "{" in word else word.split(",")) if part]
