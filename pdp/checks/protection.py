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
from remit.catalog.rows import UNDESCRIBED
from remit.catalog.tiers import ActionTier
from remit.catalog.workspace import Workspace
from remit.pdp.checks.hook_settings import HookSettings
from remit.pdp.checks.targets import Links
from remit.pdp.checks.wording import reach_hint
from remit.pdp.verdict import Reason

UNBOUNDED = "unbounded"
NEAR_HOOKS = "near_hook_settings"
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
_HARMLESS = ("list", "read", "use")
# `*`, `.*`, `.??*` or `.[!.]*`.
_ANY_NAME = re.compile(r"\.?(?:\?*|\[[^\]]+\])\*")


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
        self.hook_settings = HookSettings(installation.home)

    def objections(self, analysis: Analysis, workspace: Workspace) -> Iterator[Reason]:
        """Those with the code UNBOUNDED or NEAR_HOOKS hold the call at most. The others deny."""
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
            if _may_change(resource, analysis) and (
                settings := self.hook_settings.reached_by(resource, folded)
            ):
                reason = _refusal("hook_settings", "an agent's hook settings", resource, settings)
                if reason.code != UNBOUNDED and (
                    _is_in_passing(resource, analysis)
                    or not self.hook_settings.are_changed_by(resource, workspace)
                ):
                    message = f"It could change a coding client's hooks ({redact(settings)})."
                    reason = Reason("built-in", NEAR_HOOKS, message)
                yield reason
        for program in analysis.programs:
            if program.partition(" ")[0].lower() == "remit" and not _is_harmless(program, analysis):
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


def _may_change(resource: Resource, analysis: Analysis) -> bool:
    """A tool that only reads does not change the folder that it starts in."""
    if resource.access == "use":
        return analysis.tier is not ActionTier.READ_ONLY or bool(analysis.programs)
    return resource.access not in ("read", "list")


def _is_in_passing(resource: Resource, analysis: Analysis) -> bool:
    """Whether a program is only given it, or git restores it as it does with a whole project.

    A described tool is different: its `use` may well be a change.
    """
    sources = {each.source for each in analysis.evidence if each.resource == resource.id}
    if resource.access in ("use", "send"):
        return bool(analysis.programs) or UNDESCRIBED in sources
    return bool(sources) and sources <= {"git checkout", "git restore"}


def _is_harmless(program: str, analysis: Analysis) -> bool:
    asks_for_help = program == "remit" and analysis.tier <= ActionTier.READ_ONLY
    return asks_for_help or program in HARMLESS_COMMANDS


def _authority(url: str) -> str:
    return url.partition("://")[2].partition("/")[0]


def is_unaimed(resource: Resource) -> bool:
    """Whether it reaches what lies below it only by being wide, and would not destroy it."""
    if resource.reach != "subtree":
        return resource.reach == "unknown"
    first = resource.glob.partition("/")[0]
    is_wide = first in ("", "**") or (resource.access == "list" and _ANY_NAME.fullmatch(first))
    return bool(is_wide) and resource.access in _HARMLESS and "remit" not in fold(resource.glob)


def _refusal(code: str, what: str, via: Resource, touched: str) -> Reason:
    if via.reach == "unknown":
        message = "What the call touches cannot be told before it runs. Write the names out."
        return Reason("built-in", UNBOUNDED, message)
    if via.met:
        message = f"The search would open {what} ({redact(touched)}). Search a narrower folder."
        return Reason("built-in", code, message)
    # `cat ~/.*/config` and `ls ~/[Dd]ev*` only happen to match.
    happens = via.glob and via.access in _HARMLESS and "rem" not in fold(via.glob)
    if (happens or is_unaimed(via)) and not f"{fold(via.id)}/".startswith(f"{fold(touched)}/"):
        message = f"The call is wide enough to take in {what}.{reach_hint(via, touched)}"
        return Reason("built-in", UNBOUNDED, message)
    hint = "" if via.reach == "exact" else reach_hint(via, touched)
    message = f"No agent may touch {what} ({redact(touched)}), and no setting changes that.{hint}"
    return Reason("built-in", code, message)
