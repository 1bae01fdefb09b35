"""What must be kept, beside its files, for a removed worktree to come back."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from remit.catalog.analysis import Analysis
from remit.catalog.findings import MAX_EVIDENCE
from remit.catalog.identities import path_of
from remit.host.projects import common_git_folder, git_folder, worktrees_in
from remit.host.undo.snapshot import Unkeepable

REMOVE = "git worktree remove"
# What these read is a `--git-dir` or a `GIT_DIR`, which has worktrees of its own.
_REDIRECTS = (REMOVE, "a variable")
_COMMITS = {f"git {verb}" for verb in ("commit", "merge", "rebase", "cherry-pick", "revert", "am")}
_RELOCATES = {"git worktree move", "git worktree repair"}


def records_of_removed(analysis: Analysis, repositories: Iterable[str]) -> list[str]:
    """Where git has the HEAD and the index of each. One that is not there loses nothing."""
    commons = set(map(common_git_folder, repositories))
    known = {path for common in commons for path in worktrees_in(common)}
    named = {e.resource for e in analysis.evidence if (e.code, e.source) == ("deletes", REMOVE)}
    removed = {os.path.realpath(path_of(each)) for each in named}
    records = sorted(map(git_folder, removed & known))
    # Git also takes the end of a worktree's path for it, wherever that lies.
    names = set(map(_last_name, removed))
    others = (name for common in commons for name in _names_in(common, records))
    if (
        not removed
        or any(map(os.path.lexists, removed - known))
        or not names.isdisjoint(others)
        or not _RELOCATES.isdisjoint(analysis.programs)
        or len(analysis.evidence) >= MAX_EVIDENCE
        or any(each.glob for each in analysis.resources if each.id in named)
        or any(each.code == "reads" and each.source in _REDIRECTS for each in analysis.evidence)
    ):
        raise Unkeepable("the call does not plainly name a worktree of this repository")
    commits = not _COMMITS.isdisjoint(analysis.programs)
    if not all(_holds_no_commits(record, commits) for record in records):
        raise Unkeepable("the worktree may have commits that are on no branch")
    if "git branch" in analysis.programs:
        # Its branch usually goes with it, and without that it would come back empty.
        return [*records, *filter(os.path.isfile, map(_branch_of, records))]
    return records


def _names_in(common: str, except_for: list[str]) -> Iterator[str]:
    """Of all that git has a record of, even if the folder has since been moved."""
    for link in Path(os.path.realpath(common)).glob("worktrees/*/gitdir"):
        if str(link.parent) not in except_for:
            yield _last_name(os.path.dirname(os.fsdecode(link.read_bytes().strip())))


def _branch_of(record: str) -> str:
    name = os.fsdecode(Path(record, "HEAD").read_bytes()).removeprefix("ref:").strip()
    return "" if ".." in name else f"{os.path.dirname(os.path.dirname(record))}/{name}"


def _last_name(path: str) -> str:
    return os.path.basename(path).casefold()


def _holds_no_commits(record: str, line_commits: bool) -> bool:
    """Whether it is on a branch, or has never left the commit that it was made at."""
    with suppress(OSError):
        head = Path(record, "HEAD").read_bytes().strip()
        if head.startswith(b"ref:"):
            # With the reftable format, this file is only a placeholder.
            return not head.endswith(b"/.invalid")
        made_at = Path(record, "logs/HEAD").read_bytes().split(b" ", 2)[1:2]
        return made_at == [head] and not line_commits
    return False
