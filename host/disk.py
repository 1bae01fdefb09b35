"""Check against the file system what a command line's text leaves open."""

import os
from collections.abc import Iterator
from dataclasses import replace as changed
from glob import escape, iglob
from stat import S_ISREG

from msgspec.structs import replace

from remit.catalog.analysis import Analysis, DiskQuery, Resource
from remit.catalog.findings import MAX_EVIDENCE
from remit.catalog.identities import ANY_FILE, file_identity, path_of
from remit.catalog.identities.reach import excludes_name
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.catalog.workspace import Workspace, can_be_workspace
from remit.host.git_hooks import confirmed_among
from remit.host.projects import repository_of
from remit.pdp.checks.hook_settings import names_hook_settings

MAX_ENTRIES = 50_000
MAX_QUESTIONS = 16


def runs_git(analysis: Analysis) -> bool:
    return any(program.startswith(("git ", "gh ", "glab ")) for program in analysis.programs)


def asks_about_environment(analysis: Analysis) -> bool:
    return any(question.kind == "environment" for question in analysis.questions)


def with_environment(setting: Setting) -> Setting:
    """The setting itself, if its project has a Python environment."""
    project = escape(setting.workspace.project)
    globs = (f"{project}/{'*/' * depth}bin/python" for depth in (1, 2, 3))
    found = any(next(iglob(each, include_hidden=True), None) for each in globs)
    return setting if found else changed(setting, lacks_environment=True)


def informed(setting: Setting, analysis: Analysis) -> Setting:
    """The setting with what the disk says of a call that runs git; itself if that is nothing."""
    if not runs_git(analysis):
        return setting
    top = repository_of(setting.cwd or "")
    repository = top if top != (setting.project or setting.cwd) else None
    existing: frozenset[str] = frozenset()
    # Another program of the same line could remove the file first.
    if analysis.tier <= ActionTier.READ_ONLY or len(analysis.programs) == 1:
        asked = [q.about for q in analysis.questions[:MAX_QUESTIONS] if q.kind == "exists"]
        existing = frozenset(each for each in asked if os.path.lexists(path_of(each)))
    folders = (q.about for q in analysis.questions if q.kind == "repository")
    foreign = frozenset(each for each in folders if _is_foreign(path_of(each), setting))
    confirmed = confirmed_among(analysis.questions, setting.home)
    if not (repository or existing or foreign or confirmed):
        return setting
    return changed(
        setting, repository=repository, existing=existing, foreign=foreign, confirmed=confirmed
    )


def _is_foreign(folder: str, setting: Setting) -> bool:
    """Whether git would find a repository, bare or not, before the top of the workspace."""
    folder = os.path.realpath(folder)
    while setting.workspace.contains(folder) and folder not in setting.workspace.folders:
        if os.path.lexists(f"{folder}/.git") or os.path.lexists(f"{folder}/HEAD"):
            return True
        folder = folder.rpartition("/")[0]
    return False


def with_true_places(analysis: Analysis, workspace: Workspace) -> Analysis:
    """Correct `in_workspace` for what the call changes, where links make its name mislead."""
    changes = ("write", "delete")
    linked = _linked_first(analysis)
    resources = tuple(
        replace(r, in_workspace=_is_inside(r, workspace))
        if r.access in changes and r.reach != "unknown" and r.id.startswith(ANY_FILE)
        else r
        for r in analysis.resources
    )
    resources += tuple(replace(r, access="write") for r in linked)
    return analysis if resources == analysis.resources else replace(analysis, resources=resources)


def _is_inside(resource: Resource, workspace: Workspace) -> bool:
    path = path_of(resource.id)
    if not resource.in_workspace:
        # Another name of a folder in the workspace. A link that merely points there is not one.
        folder, name = (path, "") if resource.glob else os.path.split(path)
        real = os.path.join(os.path.realpath(folder), name).rstrip("/") or "/"
        return workspace.covers(replace(resource, id=file_identity(real)))
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return True
    # A file with a second hard link is also somewhere else.
    return resource.access == "delete" or not (S_ISREG(status.st_mode) and status.st_nlink > 1)


def _linked_first(analysis: Analysis) -> list[Resource]:
    """What is guarded and a line links to, if it also changes files: the link is not there yet."""
    if "ln" not in analysis.programs and "link" not in analysis.programs:
        return []
    others = (e for e in analysis.evidence if e.source not in ("ln", "link", "mkdir"))
    if len(analysis.evidence) < MAX_EVIDENCE and not any(
        e.code in ("writes", "deletes") for e in others
    ):
        return []
    return [
        r
        for r in analysis.resources
        if r.access == "read" and r.id.startswith(ANY_FILE)
        if not r.in_workspace or names_hook_settings(r)
    ]


def folder_to_add(analysis: Analysis, setting: Setting) -> str:
    """The repository, or else the folder, that holds all that a call changes outside."""
    changes = [
        r for r in analysis.resources if not r.in_workspace and r.access in ("write", "delete")
    ]
    files = [r for r in changes if r.id.startswith(ANY_FILE)]
    if not files or any(
        r.reach == "unknown" or r.id.startswith("machine:") for r in analysis.resources
    ):
        return ""
    paths = (path_of(r.id) for r in files)
    folder = os.path.commonpath([p if os.path.isdir(p) else os.path.dirname(p) for p in paths])
    choices = (repository_of(folder) or "", folder)
    return next((each for each in choices if can_be_workspace(each, setting.workspace.homes)), "")


def presumptions(analysis: Analysis) -> list[DiskQuery]:
    """The exclusions that hold only for folders, or only for files."""
    return [question for question in analysis.questions if question.kind in ("folder", "file")]


def without_exclusions(analysis: Analysis, doubted: list[DiskQuery]) -> Analysis:
    names = {question.about for question in doubted}
    resources = (
        replace(r, excluded=tuple(each for each in r.excluded if each not in names))
        for r in analysis.resources
    )
    return replace(analysis, resources=tuple(dict.fromkeys(resources))) if names else analysis


def with_true_exclusions(analysis: Analysis) -> Analysis:
    """Drop each exclusion that something of the other kind, with the same name, would escape."""
    asked = presumptions(analysis)
    doubted = asked[MAX_QUESTIONS:]
    del asked[MAX_QUESTIONS:]
    try:
        for count, entry in enumerate(_entries(analysis, asked)):
            if count > MAX_ENTRIES:
                return without_exclusions(analysis, doubted + asked)
            escaped = [q for q in asked if _names(q, entry) and not _is_kind(q, entry)]
            doubted += escaped
            asked[:] = (question for question in asked if question not in escaped)
    except (OSError, UnicodeError):
        doubted += asked
    return without_exclusions(analysis, doubted)


def _entries(analysis: Analysis, asked: list[DiskQuery]) -> Iterator[os.DirEntry[str]]:
    """All that lies in the subtrees which the exclusions narrow."""
    for resource in analysis.resources:
        own = [question for question in asked if question.about in resource.excluded]
        pending = [path_of(resource.id)] if own else []
        while pending and asked:
            try:
                entries = os.scandir(pending.pop())
            except (FileNotFoundError, NotADirectoryError):
                continue
            with entries:
                for entry in entries:
                    yield entry
                    if entry.is_dir(follow_symlinks=resource.follows_links) and not any(
                        q.kind == "folder" and _names(q, entry) for q in own
                    ):
                        pending.append(entry.path)


def _names(question: DiskQuery, entry: os.DirEntry[str]) -> bool:
    if ":" in question.about:
        return question.about == file_identity(entry.path)
    return excludes_name(question.about, entry.name)


def _is_kind(question: DiskQuery, entry: os.DirEntry[str]) -> bool:
    if question.kind == "folder":
        return entry.is_dir(follow_symlinks=False)
    return not entry.is_dir()
