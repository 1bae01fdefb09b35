"""Which hosted repository a git remote stands for, from the repository's own configuration."""

import os
import re

from msgspec.structs import replace

from remit.catalog.analysis import Analysis, Resource
from remit.catalog.services.commands import hosted_at
from remit.host.projects import git_folder, repository_of

MAX_BYTES = 200_000

_SECTION = re.compile(r'(?m)^[^\S\n]*+\[\s*+([\w-]++)[\s.]*+"?([^"\]\n]*+)"?\s*+\]')
_ADDRESS = re.compile(r'(?im)^[^\S\n]*+(?:push)?url\s*=\s*"?([^\s"]+)')


def with_remotes(analysis: Analysis, tool: str) -> Analysis:
    """`tool` is the identity of a call that turns out to name nothing."""
    if not any(resource.remote for resource in analysis.resources):
        return analysis
    resources = (each for resource in analysis.resources for each in _looked_up(resource))
    return replace(analysis, resources=tuple(dict.fromkeys(resources)) or (Resource(tool),))


def config_path(folder: str) -> str:
    """A worktree shares the configuration of the repository that it belongs to."""
    top = repository_of(os.path.realpath(folder))
    return re.sub(r"/worktrees/[^/]+$", "", git_folder(top)) + "/config" if top else ""


def _looked_up(resource: Resource) -> list[Resource]:
    if not resource.remote:
        return [resource]
    folder, name = resource.remote
    unknown = [replace(resource, remote=None)]
    if not os.path.isfile(path := config_path(folder)):
        return unknown
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            text = file.read(MAX_BYTES)
    except OSError:
        return unknown
    parts = _SECTION.split(text)[1:]
    sections = list(zip(map(str.lower, parts[::3]), parts[1::3], parts[2::3], strict=True))
    # These can rewrite an address, or keep it in another file.
    if len(text) == MAX_BYTES or any(
        kind.startswith(("url", "include")) for kind, _, _ in sections
    ):
        return unknown
    remotes = [(called, body) for kind, called, body in sections if kind == "remote"]
    bodies = [body for called, body in remotes if called == name] or [b for _, b in remotes]
    addresses = (address for body in bodies for address in _ADDRESS.findall(body))
    return [found for each in addresses if (found := hosted_at(each, resource.access))]
