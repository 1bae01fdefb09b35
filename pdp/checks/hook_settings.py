"""The files in which coding clients keep their hooks, Remit's own among them.

A call that changes the person's own or this project's is denied. One that only might, or that
changes others such as a test's, waits, unless the sandbox guards them or they lie in a temporary
folder.
"""

import re

from remit.catalog.analysis import Analysis, Resource
from remit.catalog.identities import file_identity, fold, path_of, reaches
from remit.catalog.identities.reach import name_could_match
from remit.catalog.workspace import Workspace, is_within

HOOK_SETTINGS = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".cursor/hooks.json",
    ".gemini/settings.json",
)
MANAGED_HOOK_SETTINGS = (
    "/etc/claude-code",
    "/etc/codex",
    "/etc/cursor",
    "/etc/gemini-cli",
    "/Library/Application Support/ClaudeCode",
    "/Library/Application Support/Cursor",
    "/Library/Application Support/GeminiCli",
)
# Replacing the folder replaces the settings in it.
_FOLDERS = sorted({path.partition("/")[0] for path in HOOK_SETTINGS})
_HOOK_PATH = re.compile(f"/(?:{'|'.join(map(re.escape, (*HOOK_SETTINGS, *_FOLDERS)))})$")
_DOT_SEGMENT = re.compile(r"(?:^|/)\.|settings|hooks|config")


class HookSettings:
    def __init__(self, home: str | None) -> None:
        personal = [f"{home.rstrip('/')}/{path}" for path in HOOK_SETTINGS] if home else []
        self._everywhere = tuple(map(file_identity, (*personal, *MANAGED_HOOK_SETTINGS)))

    def reached_by(self, resource: Resource, folded: str) -> str | None:
        if found := _HOOK_PATH.search(folded):
            own = [path for path in HOOK_SETTINGS if f"/{path}".startswith(f"{found[0]}/")]
            if not own or not _spares(resource, own):
                return resource.id
        # A project's settings can lie in any folder, so only a glob that aims at them counts.
        aimed = resource.glob and _DOT_SEGMENT.search(fold(resource.glob))
        paths = [path for path in HOOK_SETTINGS if _could_end(resource.glob, path)] if aimed else []
        nearby = [f"{resource.id.rstrip('/')}/{path}" for path in paths]
        return next((p for p in (*self._everywhere, *nearby) if reaches(resource, p)), None)

    def are_changed_by(self, resource: Resource, workspace: Workspace) -> bool:
        """For a change that reaches some settings: whether it is aimed at those in force."""
        # Without a project, nothing tells which are.
        if not workspace.project:
            return True
        if any(reaches(resource, each) for each in self._everywhere):
            return "**" not in resource.glob.removesuffix("/**")
        found = _HOOK_PATH.search(fold(resource.id))
        if resource.glob or not found or not _apply_in(workspace, fold(resource.id)):
            return False
        removes = resource.access == "delete" and resource.reach == "subtree"
        return removes or found[0][1:] in HOOK_SETTINGS


def names_hook_settings(resource: Resource) -> bool:
    return bool(_HOOK_PATH.search(fold(resource.id)))


def are_scratch(resource: Resource, analysis: Analysis, workspace: Workspace) -> bool:
    """Whether they lie in a temporary folder, away from all that the session works on."""
    path, own = fold(path_of(resource.id)), fold(resource.id)
    owner = _HOOK_PATH.sub("", path)
    # What the same line puts above them could be a link to the project.
    put = (fold(r.id) for r in analysis.resources if r.access == "write" and not r.empty_folder)
    return (
        bool(workspace.project)
        and not any(each != own and is_within(own, each) for each in put)
        and workspace.is_temporary(path_of(resource.id))
        and not any(
            is_within(path, each) or is_within(each, owner) for each in map(fold, workspace.folders)
        )
    )


def _apply_in(workspace: Workspace, folded: str) -> bool:
    owner = _HOOK_PATH.sub("", folded)
    return any(is_within(fold(file_identity(each)), owner) for each in workspace.folders)


def _spares(folder: Resource, settings: list[str]) -> bool:
    """Whether the call only makes the folder, or works on other entries of it."""
    if folder.empty_folder:
        return True
    if "**" in folder.glob.removesuffix("/**"):
        return not any(_could_end(folder.glob.removesuffix("/**"), path) for path in settings)
    names = [path.partition("/")[2] for path in settings]
    return bool(folder.glob) and not any(reaches(folder, f"{folder.id}/{name}") for name in names)


def _could_end(glob: str, path: str) -> bool:
    """Whether the glob's last name could be the file's or its folder's: `**/config.py` cannot."""
    last = glob.rstrip("/").rpartition("/")[2]
    unclear = last in (".", "..") or any(mark in glob for mark in "{([\\")
    return unclear or any(name_could_match(last, name) for name in path.split("/"))
