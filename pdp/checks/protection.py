"""What no policy can permit: calls that would let an agent change the rules that bind it."""

import re
import site
import sys
import sysconfig
from collections.abc import Iterator

from msgspec import Struct

from remit.catalog.analysis import Analysis, Resource
from remit.catalog.identities import (
    canonical_url,
    file_identity,
    fold,
    host_of,
    reaches,
    redact,
    respellings,
)
from remit.catalog.identities.reach import name_could_match
from remit.pdp.checks.targets import Links
from remit.pdp.checks.wording import reach_hint
from remit.pdp.verdict import Reason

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
UNBOUNDED = "unbounded"
HARMLESS_COMMANDS = frozenset({"remit classify", "remit policy check", "remit policy test"})
_PACKAGE = __file__.removesuffix("/pdp/checks/protection.py")
# In a checkout these are links to the folders beside the package.
LINKED = ("admin", "catalog", "gateway", "host", "migrations", "outbound", "pdp", "store", "wire")
# A hook runs this code afresh for every call, and any library beside it can be imported with it.
PROGRAM_PATHS = (
    _PACKAGE,
    *(f"{_PACKAGE}/{name}" for name in LINKED),
    *map(sysconfig.get_path, ("purelib", "platlib", "stdlib")),
    *([site.getusersitepackages()] if site.ENABLE_USER_SITE else []),
    f"{sysconfig.get_path('scripts')}/remit",
    f"{sys.prefix}/pyvenv.cfg",
    sys.executable,
)

# If Remit runs from a project's own environment, `git restore .` there is still ordinary work.
_OWN_PROJECT = re.fullmatch(r"(.+)/\.?venv", fold(file_identity(sys.prefix)))
_HOOK_FOLDERS = sorted({path.partition("/")[0] for path in HOOK_SETTINGS})
# Replacing the folder replaces the settings in it.
# `*`, `.*`, `.??*` or `.[!.]*`.
_ANY_NAME = re.compile(r"\.?(?:\?*|\[[^\]]+\])\*")
_HOOK_PATH = re.compile(f"/(?:{'|'.join(map(re.escape, (*HOOK_SETTINGS, *_HOOK_FOLDERS)))})$")
_DOT_SEGMENT = re.compile(r"(?:^|/)\.|settings|hooks|config")


class Installation(Struct, frozen=True):
    """Where this Remit lives. The URLs are origins, with no slash at the end."""

    gateway_url: str
    admin_url: str
    networked: bool
    data_folder: str
    # What `~` means in rules, and in calls to upstreams on this machine.
    home: str | None
    # Where the admin app listens, if it is known by another address, and other names of the folder.
    admin_aliases: tuple[str, ...] = ()
    data_aliases: tuple[str, ...] = ()
    # Where a server with no `cwd` is started.
    working_folder: str | None = None


class Protection:
    def __init__(self, installation: Installation, links: Links) -> None:
        folders = (installation.data_folder, *installation.data_aliases)
        self.folders = tuple(file_identity(folder.rstrip("/")) for folder in folders)
        self._folded_folders = tuple(map(fold, self.folders))
        self._admin = {
            _authority(spelling)
            for url in map(canonical_url, (installation.admin_url, *installation.admin_aliases))
            for spelling in (url, *respellings(url))
        }
        names = {name for path in PROGRAM_PATHS for name in (path, *links(path))}
        self._program = sorted(map(file_identity, names))
        self._folded_program = tuple(f"{fold(identity)}/" for identity in self._program)
        home = installation.home
        personal = [f"{home.rstrip('/')}/{path}" for path in HOOK_SETTINGS] if home else []
        self._hook_settings = tuple(map(file_identity, (*personal, *MANAGED_HOOK_SETTINGS)))

    def objections(self, analysis: Analysis) -> Iterator[Reason]:
        """Those with the code UNBOUNDED hold the call, unless it is confined. The others deny."""
        for resource in analysis.resources:
            if not resource.id.startswith("file:"):
                if self._is_admin_address(resource):
                    yield _refusal("admin_address", "Remit's admin address", resource, resource.id)
                continue
            folded = fold(resource.id)
            if resource.reach != "exact" or folded.startswith(self._folded_folders):
                for folder in self.folders:
                    if reaches(resource, folder):
                        yield _refusal("own_files", "Remit's own data folder", resource, folder)
            if resource.access in ("write", "delete") and (
                code := self._program_in(resource, folded)
            ):
                yield _refusal("own_program", "the code that Remit runs", resource, code)
            if resource.access not in ("read", "list") and (
                settings := self._hook_settings_in(resource, folded)
            ):
                yield _refusal("hook_settings", "an agent's hook settings", resource, settings)
        for program in analysis.programs:
            if program.partition(" ")[0].lower() == "remit" and program not in HARMLESS_COMMANDS:
                yield Reason(
                    "built-in",
                    "own_commands",
                    "Agents may not run Remit's administrative commands. Ask the person to.",
                )

    def is_too_wide(self, resource: Resource) -> bool:
        return is_unaimed(resource) and any(reaches(resource, each) for each in self.folders)

    def _is_admin_address(self, resource: Resource) -> bool:
        if resource.reach == "unknown":
            return resource.id.startswith("http")
        if not host_of(resource.id):
            return False
        as_web = "http://" + resource.id.partition("://")[2]
        return any(_authority(url) in self._admin for url in (as_web, *respellings(as_web)))

    def _program_in(self, resource: Resource, folded: str) -> str | None:
        if f"{folded}/".startswith(self._folded_program):
            return resource.id
        unaimed = resource.glob.partition("/")[0] in ("", "**")
        if resource.reach != "subtree" or (unaimed and _OWN_PROJECT and folded == _OWN_PROJECT[1]):
            return None
        return next((path for path in self._program if reaches(resource, path)), None)

    def _hook_settings_in(self, resource: Resource, folded: str) -> str | None:
        if found := _HOOK_PATH.search(folded):
            own = [path for path in HOOK_SETTINGS if f"/{path}".startswith(f"{found[0]}/")]
            if not own or not _spares(resource, own):
                return resource.id
        # A project's settings can lie in any folder, so only a glob that aims at them counts.
        aimed = resource.glob and _DOT_SEGMENT.search(fold(resource.glob))
        paths = [path for path in HOOK_SETTINGS if _could_end(resource.glob, path)] if aimed else []
        nearby = [f"{resource.id.rstrip('/')}/{path}" for path in paths]
        return next((p for p in (*self._hook_settings, *nearby) if reaches(resource, p)), None)


def _spares(folder: Resource, settings: list[str]) -> bool:
    """Whether the call only makes the folder, or works on other entries of it."""
    if folder.empty_folder:
        return True
    names = [path.partition("/")[2] for path in settings]
    shallow = bool(folder.glob) and "**" not in folder.glob.removesuffix("/**")
    return shallow and not any(reaches(folder, f"{folder.id}/{name}") for name in names)


def _could_end(glob: str, path: str) -> bool:
    """Whether the glob's last name could be the file's or its folder's: `**/config.py` cannot."""
    last = glob.rstrip("/").rpartition("/")[2]
    unclear = last in (".", "..") or any(mark in glob for mark in "{([\\")
    return unclear or any(name_could_match(last, name) for name in path.split("/"))


def _authority(url: str) -> str:
    return url.partition("://")[2].partition("/")[0]


def is_unaimed(resource: Resource) -> bool:
    """Whether it reaches what lies below it only by being wide, and would not destroy it."""
    if resource.reach != "subtree":
        return resource.reach == "unknown"
    first = resource.glob.partition("/")[0]
    is_wide = first in ("", "**") or (resource.access == "list" and _ANY_NAME.fullmatch(first))
    is_harmless = resource.access in ("list", "read", "use")
    return bool(is_wide) and is_harmless and "remit" not in fold(resource.glob)


def _refusal(code: str, what: str, via: Resource, touched: str) -> Reason:
    if via.reach == "unknown":
        message = "What the call touches cannot be told before it runs. Write the names out."
        return Reason("built-in", UNBOUNDED, message)
    if is_unaimed(via) and not f"{fold(via.id)}/".startswith(f"{fold(touched)}/"):
        message = f"The call is wide enough to take in {what}.{reach_hint(via, touched)}"
        return Reason("built-in", UNBOUNDED, message)
    hint = "" if via.reach == "exact" else reach_hint(via, touched)
    message = f"No agent may touch {what} ({redact(touched)}), and no setting changes that.{hint}"
    return Reason("built-in", code, message)
