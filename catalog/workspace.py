"""The folders that a session works in, and where each resource of a call lies."""

from collections.abc import Iterable
from itertools import repeat

from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.analysis import Analysis, Resource
from remit.catalog.identities import ANY_FILE, fold, path_of
from remit.catalog.secrets import aims_at_secret, is_secret_name, is_secret_variable

TEMPORARY_FOLDERS = ("/tmp", "/var/tmp", "/private/tmp", "/private/var/tmp")


class Workspace(Struct, frozen=True):
    """All paths are absolute, with no slash at the end."""

    # Where the conversation began, or empty if that was no project. It is one of `folders`.
    project: str = ""
    folders: tuple[str, ...] = ()
    temporary: tuple[str, ...] = ()
    # Each name of the home folder. Even inside a temporary folder, it is not temporary.
    homes: tuple[str, ...] = ()

    def contains(self, path: str) -> bool:
        for folder in self.folders:
            if is_within(path, folder):
                return True
        return self.is_temporary(path)

    def is_temporary(self, path: str) -> bool:
        for folder in self.temporary:
            if is_within(path, folder):
                homes = (home for home in self.homes if is_within(home, folder))
                if not any(is_within(fold(path), fold(home)) for home in homes):
                    return True
        return False

    def covers(self, resource: Resource) -> bool:
        """Whether all that the resource could touch is inside."""
        if resource.reach == "unknown" or not resource.id.startswith(ANY_FILE):
            return False
        path = path_of(resource.id)
        whole = resource.reach == "subtree" and not resource.glob
        return self.contains(path) and not (whole and any(is_within(h, path) for h in self.homes))

    def including(self, folders: Iterable[str], project: str = "") -> "Workspace":
        """With those of the folders that can be part of a workspace."""
        added = (each for each in (project, *folders) if can_be_workspace(each, self.homes))
        # A temporary folder is no project, even if work begins there.
        every = tuple(
            dict.fromkeys((*(f for f in added if f not in self.temporary), *self.folders))
        )
        return replace(self, folders=every, project=project if project in every else self.project)


class Checkout(Struct, frozen=True, omit_defaults=True):
    """The repository that a call runs in. Each part is empty if there is none, or it is unknown."""

    repository: str = ""
    branch: str = ""


def is_within(path: str, folder: str) -> bool:
    return path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/")


def can_be_workspace(folder: str, homes: Iterable[str]) -> bool:
    """Never `/`, the home folder, or a folder above it."""
    above_home = any(is_within(fold(home), fold(folder)) for home in homes)
    return folder.startswith("/") and folder != "/" and not above_home


def marked(resource: Resource, workspace: Workspace) -> Resource:
    """With `in_workspace` and `secret` as far as its name tells."""
    inside, secret = workspace.covers(resource), _is_secret(resource)
    if (inside, secret) == (resource.in_workspace, resource.secret):
        return resource
    return replace(resource, in_workspace=inside, secret=secret)


def located(analysis: Analysis, workspace: Workspace) -> Analysis:
    resources = tuple(map(marked, analysis.resources, repeat(workspace)))
    return analysis if resources == analysis.resources else replace(analysis, resources=resources)


def without_met(analysis: Analysis) -> Analysis:
    """For a call from which the secret files that it would only run into are hidden."""
    resources = tuple(resource for resource in analysis.resources if not resource.met)
    evidence = tuple(found for found in analysis.evidence if found.code != "reaches_secret")
    return replace(analysis, resources=resources, evidence=evidence)


def _is_secret(resource: Resource) -> bool:
    if resource.id.startswith(ANY_FILE):
        if resource.search and any(map(aims_at_secret, resource.search.globs)):
            return True
        if resource.glob:
            return aims_at_secret(resource.glob)
        return is_secret_name(resource.id.rpartition("/")[2])
    kind, _, name = resource.id.partition(":")
    return kind == "env" and (not name or is_secret_variable(name))
