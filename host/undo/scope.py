"""From a call's analysis to the paths that must be kept before it runs."""

import os
from collections.abc import Iterator
from glob import escape, iglob
from itertools import islice
from stat import S_ISDIR, S_ISLNK, S_ISREG

from msgspec import Struct

from remit.catalog.analysis import Analysis, Resource
from remit.catalog.identities import ANY_FILE, path_of
from remit.catalog.tiers import ActionTier
from remit.catalog.workspace import Workspace, is_within
from remit.host.projects import git_folder, repository_of
from remit.host.undo.outputs import NAMES, Outputs
from remit.host.undo.snapshot import Extent, Unkeepable
from remit.host.undo.worktrees import REMOVE, records_of_removed

# These change only what they are given. Any other program that writes gets a checkpoint.
PLAIN_PROGRAMS = frozenset({
    "rm", "rmdir", "unlink", "mv", "cp", "install", "mkdir", "touch", "chmod", "tee",
    "truncate", "shred", "dd", "find",
})  # fmt: skip
# What these destroy lies in the work tree and the index. Branches and stashes are not kept.
WORK_TREE_COMMANDS = frozenset(
    {"reset", "checkout", "restore", "switch", "clean", "rm", "apply", "worktree"}
)
# Git refuses these unless every commit stays on another branch. Forcing is evidence of its own.
LOSE_NOTHING = ("git branch -d", "git branch --delete")
FETCH_AND_CHECK_OUT = frozenset({"git pull", "gh pr checkout"})
# Build output that a call names is kept if it is no larger than this.
SMALL_OUTPUT = (1000, 2**24)
MAX_MATCHES = 1000
_CHANGES = ("write", "delete")


class Scope(Struct):
    # What the call names in the workspace, and outside it.
    named: list[Extent] = []
    outside: list[Extent] = []
    # The workspace's folders, if the call may change more than it names.
    checkpoint: list[Extent] = []
    # Why keeping these would still not make the call undoable.
    problem: str = ""
    # The size of the largest file that it names and writes to.
    largest_replaced: int = 0


def may_change_files(analysis: Analysis) -> bool:
    for resource in analysis.resources:
        if resource.access in _CHANGES and resource.id.startswith(ANY_FILE):
            return True
    return _is_unbounded(analysis)


def _is_unbounded(analysis: Analysis) -> bool:
    if analysis.tier <= ActionTier.READ_ONLY:
        return False
    if (
        analysis.needs_confinement
        or "opaque" in analysis.effects
        or not FETCH_AND_CHECK_OUT.isdisjoint(analysis.programs)
    ):
        return True
    # It may put a link where the rest of the line then writes.
    if len(analysis.programs) > 1 and not {"cp", "mv"}.isdisjoint(analysis.programs):
        return True
    return bool(analysis.programs) and any(
        found.code in ("modifies", "destroys")
        and found.source.partition(" ")[0] not in PLAIN_PROGRAMS
        for found in analysis.evidence
    )


def scope_of(analysis: Analysis, workspace: Workspace, cwd: str) -> Scope:
    scope, outputs = Scope(), Outputs()
    roots = _roots(workspace)
    changed = [r for r in analysis.resources if r.access in _CHANGES and r.id.startswith(ANY_FILE)]
    anywhere = any(resource.reach == "unknown" for resource in changed)
    if anywhere or _is_unbounded(analysis):
        scope.checkpoint = _checkpoint(roots)
    if workspace.project and not os.path.isdir(workspace.project):
        return Scope(problem=f"{workspace.project} is not on the machine that Remit runs on")

    inside: dict[Extent, None] = {}
    outside: dict[Extent, None] = {}
    only_git = bool(analysis.programs) and all(p.startswith("git ") for p in analysis.programs)
    for resource in changed:
        if resource.reach == "unknown":
            continue
        for path, names in _places(resource):
            if resource.access == "write" and not resource.glob and path in workspace.temporary:
                # It unpacks there, among every other program's files. A project may lie below.
                scope.checkpoint = _checkpoint(roots)
                continue
            if resource.access == "write":
                scope.largest_replaced = max(scope.largest_replaced, _largest(path, resource.glob))
            is_top = path in roots or (only_git and os.path.lexists(f"{path}/.git"))
            spare_git = is_top and (only_git or resource.access == "write")
            target = _target(path, names, spare_git, outputs)
            if target and target not in scope.checkpoint:
                (inside if resource.in_workspace else outside)[target] = None
    scope.named, scope.outside = list(inside), list(outside)
    _mind_git(scope, analysis, workspace, roots, cwd)
    return scope


def worth_preparing(workspace: Workspace) -> list[Extent]:
    """What a checkpoint would cover, unless the project is so small that it takes no time."""
    return [] if _is_small(workspace.project) else _checkpoint(_roots(workspace))


def _roots(workspace: Workspace) -> list[str]:
    return [r for r in dict.fromkeys(map(os.path.realpath, workspace.folders)) if not _is_git(r)]


def _checkpoint(roots: list[str]) -> list[Extent]:
    outermost = (r for r in roots if not any(r != o and is_within(r, o) for o in roots))
    return [Extent(os.fsencode(root), spare_git=True) for root in outermost]


def _is_git(folder: str) -> bool:
    """A workspace includes the git folder of its submodule, or of its bare repository."""
    return all(os.path.exists(f"{folder}/{name}") for name in ("HEAD", "objects", "refs"))


def _mind_git(
    scope: Scope, analysis: Analysis, workspace: Workspace, roots: list[str], cwd: str
) -> None:
    """A git command that destroys need not name a file: it works on the repository around it."""
    commands = [
        found.source.split()[1:]
        for found in analysis.evidence
        if found.code in ("destroys", "deletes") and found.source.startswith("git ")
        if found.source not in LOSE_NOTHING
    ]
    if not commands and REMOVE not in analysis.programs:
        return
    if any(words[0] not in WORK_TREE_COMMANDS or {"-B", "-C"} & set(words) for words in commands):
        scope.problem = "git's branches, stashes and history are not kept"
    entered = (r.id for r in analysis.resources if r.access == "list" and r.id.startswith(ANY_FILE))
    folders = map(os.path.realpath, filter(None, (cwd, *map(path_of, entered))))
    tops = dict.fromkeys(filter(None, map(repository_of, folders)))
    if REMOVE in analysis.programs:
        try:
            scope.named += (Extent(os.fsencode(r)) for r in records_of_removed(analysis, tops))
        except Unkeepable as why:
            scope.problem = str(why)
    for top in tops:
        # Staged work is in no working file. The index names it, and git keeps its content.
        targets = [Extent(os.fsencode(f"{os.path.realpath(git_folder(top))}/index"))]
        in_checkpoint = any(is_within(top, root) for root in roots)
        if not in_checkpoint:
            targets.append(Extent(os.fsencode(top), spare_git=True))
        if in_checkpoint or workspace.is_temporary(top):
            scope.named += targets
        else:
            scope.outside += targets
            scope.problem = f"the repository {top} lies outside the workspace"


def _places(resource: Resource) -> Iterator[tuple[str, str]]:
    """Real paths, each with the glob that bounds the names directly in it."""
    above, _, name = path_of(resource.id).rpartition("/")
    path = os.path.join(os.path.realpath(above or "/"), name)
    if not (resource.empty_folder and os.path.isdir(path)):
        first = resource.glob.partition("/")[0]
        # A call may replace a link, or what it leads to.
        for each in dict.fromkeys((path, os.path.realpath(path) if resource.glob else path)):
            yield each, "" if "**" in first else first


def _largest(path: str, glob: str) -> int:
    """Of the file, or of those that a glob picks without searching every folder."""
    if "**" in glob:
        return 0
    paths = islice(iglob(f"{escape(path)}/{glob}"), MAX_MATCHES) if glob else ()
    return max(
        (os.lstat(each).st_size for each in (path, *paths) if os.path.isfile(each)), default=0
    )


def _target(path: str, names: str, spare_git: bool, outputs: Outputs) -> Extent | None:
    if not os.path.lexists(path):
        # The call may make the folders above it too.
        while not os.path.lexists(above := os.path.dirname(path)):
            path = above
        return Extent(os.fsencode(path))
    mode = os.lstat(path).st_mode
    if not (S_ISDIR(mode) or S_ISREG(mode) or S_ISLNK(mode)) or path.startswith(
        ("/dev/", "/proc/", "/sys/")
    ):
        return None
    if S_ISDIR(mode) and _lies_in_output(path, outputs):
        return Extent(os.fsencode(path), names, whole=True) if _is_small(path) else None
    return Extent(os.fsencode(path), names, spare_git)


def _lies_in_output(folder: str, outputs: Outputs) -> bool:
    """Looks no higher than the repository's top: a project may itself lie in a folder `build`."""
    top = repository_of(folder) or os.path.dirname(folder)
    while len(folder) > len(top):
        if os.path.basename(folder) in NAMES and outputs.include(folder):
            return True
        folder = os.path.dirname(folder)
    return False


def _is_small(folder: str) -> bool:
    most, room = SMALL_OUTPUT
    paths = (f"{at}/{name}" for at, folders, files in os.walk(folder) for name in folders + files)
    sizes = [os.lstat(path).st_size for path in islice(paths, most + 1)]
    return len(sizes) <= most and sum(sizes) <= room
