"""Where each client keeps its servers and hooks, and what Remit writes there."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any, NamedTuple

import click

from remit.connect.documents import Place
from remit.home import setting
from remit.hook import DEADLINE_SECONDS

Json = dict[str, Any]
ENTRY = "remit"
# Above the hook's own deadline, since a hook that its client stops may not get to refuse.
HOOK_SECONDS = DEADLINE_SECONDS + 20


class Section(NamedTuple):
    """A list of servers."""

    file: Path
    place: Place
    # The project that they are for, if they are for only one.
    folder: Path | None = None


class App(NamedTuple):
    name: str
    title: str
    # Remit's entry goes into the first.
    sections: tuple[Section, ...]
    # The project's own file, which others may share.
    shared: Section
    hook_file: Path | None = None
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    # A setting, and the value of it that turns every hook off.
    switch: tuple[Path, Place, bool] | None = None
    last_step: str = ""

    def server_entry(self, session_file: Path) -> Json:
        program, *words = _command("mcp", "--session", str(session_file))
        kind = {"type": "stdio"} if self.name in ("claude-code", "vscode") else {}
        return {**kind, "command": program, "args": words}

    def hook_entries(self, session_file: Path) -> dict[str, Json]:
        """What is added to each event's list."""
        command = shlex.join(_command("hook", self.name, "--session", str(session_file)))
        events = (*self.before, *self.after)
        return {event: self._hook(command, guards=event in self.before) for event in events}

    def _hook(self, command: str, guards: bool) -> Json:
        if self.name == "cursor":
            return {
                "command": command,
                "timeout": HOOK_SECONDS,
                **({"failClosed": True} if guards else {}),
            }
        # Only status 2 blocks, and a program that is missing or killed ends with another.
        hook: Json = {"type": "command", "command": f"{command} || exit 2" if guards else command}
        if self.name == "gemini":
            hook |= {"name": ENTRY, "timeout": HOOK_SECONDS * 1000}
        else:
            hook |= {"timeout": HOOK_SECONDS, **({"onFailure": "block"} if guards else {})}
        return {"hooks": [hook]}


def _command(*words: str) -> list[str]:
    # Otherwise the working folder or PYTHONPATH would let an agent's own files answer for Remit.
    program = [sys.executable, "-EP", "-m", "remit"]
    for word in (*program, *words):
        if "$" in word or not word.isprintable():
            raise click.ClickException(f"Clients would misread the path {word!r}. Move it.")
    return [*program, *words]


def _folder(variable: str, usual: Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(setting(variable) or usual)))


def _claude_code(home: Path, here: Path) -> App:
    state = _folder("CLAUDE_CONFIG_DIR", home) / ".claude.json"
    settings = _folder("CLAUDE_CONFIG_DIR", home / ".claude") / "settings.json"
    # It files a folder's private servers under the repository that the folder is in.
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    private = (
        Section(state, ("projects", str(f), "mcpServers"), f) for f in dict.fromkeys((here, root))
    )
    return App(
        "claude-code",
        "Claude Code",
        (Section(state, ("mcpServers",)), *private),
        Section(root / ".mcp.json", ("mcpServers",), root),
        settings,
        ("PreToolUse",),
        ("PostToolUse", "PostToolUseFailure"),
        (settings, ("disableAllHooks",), True),
    )


def _codex(home: Path, here: Path) -> App:
    folder = _folder("CODEX_HOME", home / ".codex")
    return App(
        "codex",
        "Codex",
        (Section(folder / "config.toml", ("mcp_servers",)),),
        Section(here / ".codex/config.toml", ("mcp_servers",), here),
        folder / "hooks.json",
        ("PreToolUse",),
        ("PostToolUse",),
        (folder / "config.toml", ("features", "hooks"), False),
        "Then type /hooks in Codex and trust Remit's. Until you do, Codex skips them.",
    )


def _cursor(home: Path, here: Path) -> App:
    return App(
        "cursor",
        "Cursor",
        (Section(home / ".cursor/mcp.json", ("mcpServers",)),),
        Section(here / ".cursor/mcp.json", ("mcpServers",), here),
        home / ".cursor/hooks.json",
        ("preToolUse", "beforeMCPExecution", "beforeReadFile"),
        ("postToolUse", "postToolUseFailure"),
    )


def _gemini(home: Path, here: Path) -> App:
    settings = _folder("GEMINI_CLI_HOME", home) / ".gemini/settings.json"
    return App(
        "gemini",
        "Gemini CLI",
        (Section(settings, ("mcpServers",)),),
        Section(here / ".gemini/settings.json", ("mcpServers",), here),
        settings,
        ("BeforeTool",),
        ("AfterTool",),
        (settings, ("hooksConfig", "enabled"), False),
    )


def _vscode(home: Path, here: Path) -> App:
    on_mac = sys.platform == "darwin"
    base = (
        home / "Library/Application Support"
        if on_mac
        else _folder("XDG_CONFIG_HOME", home / ".config")
    )
    return App(
        "vscode",
        "VS Code",
        (Section(base / "Code/User/mcp.json", ("servers",)),),
        Section(here / ".vscode/mcp.json", ("servers",), here),
        last_step="Remit has no hook for VS Code, so its built-in tools are not checked.",
    )


APPS = {
    "claude-code": _claude_code,
    "codex": _codex,
    "cursor": _cursor,
    "vscode": _vscode,
    "gemini": _gemini,
}
