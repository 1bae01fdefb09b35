"""Add the files that a patch on disk would change, where git is told to apply it."""

import os
from contextlib import suppress

from msgspec.structs import replace

from remit.catalog.analysis import Analysis
from remit.catalog.findings import MAX_RESOURCES, Findings
from remit.catalog.identities import path_of
from remit.catalog.patches import classify_patch
from remit.catalog.setting import Setting
from remit.catalog.workspace import located
from remit.host.confinement.git_drafts import read_plain
from remit.host.projects import repository_of

_APPLIERS = ("git apply", "git am")


def with_patched_files(analysis: Analysis, setting: Setting) -> Analysis:
    sources = {(each.code, each.resource) for each in analysis.evidence if each.source in _APPLIERS}
    found = Findings()
    for folder in (path_of(identity) for code, identity in sources if code == "writes"):
        for patch in (path_of(identity) for code, identity in sources if code == "reads"):
            with suppress(OSError):
                text = read_plain(os.path.realpath(patch)).decode(errors="replace")
                classify_patch(text, repository_of(folder) or folder, setting.home, found)
    # Git passes over a header that names a file elsewhere.
    named = (r for r in found.resources if setting.workspace.contains(path_of(r.id)))
    files = [replace(r, access="write") for r in named if r.reach == "exact"]
    resources = (*analysis.resources, *files[: MAX_RESOURCES - len(analysis.resources)])
    return located(replace(analysis, resources=resources), setting.workspace) if files else analysis
