"""Whether pip would change a Python that is not the project's own."""

import re

from remit.catalog.analysis import DiskQuery
from remit.catalog.identities import file_identity, path_of
from remit.catalog.programs.guesses import looks_like_path
from remit.catalog.programs.options import Reading
from remit.catalog.programs.site import Site

_IN_ENVIRONMENT = re.compile(r"(file:.+)/bin/(?:activate|(?:pip|python)[0-9.]*)")
_CHOOSES_ENVIRONMENT = re.compile(r"activate|workon|venv|virtualenv| (?:run|exec)\Z")
_INSTALLS_ELSEWHERE = frozenset({"-t", "--target", "--prefix", "--root", "--python", "--dry-run"})


def installs_outside(reading: Reading, site: Site) -> bool:
    """In the sandbox that could only fail, and people want to hear of it."""
    findings, setting = site.shell.findings, site.shell.setting
    if reading.entry.name not in ("pip install", "pip uninstall") or not setting.workspace.project:
        return False
    if "PATH" in site.environment or any(f.name in _INSTALLS_ELSEWHERE for f in reading.flags):
        return False
    site.shell.spend(len(findings.resources) + len(findings.programs))
    for resource in reversed(findings.resources):
        if resource.access == "use" and (found := _IN_ENVIRONMENT.fullmatch(resource.id)):
            return not setting.workspace.contains(path_of(found[1]))
    names_package = any(not looks_like_path(word.text) for word in reading.operands)
    if not names_package or any(map(_CHOOSES_ENVIRONMENT.search, findings.programs)):
        return False
    # The person may have activated one before they started the client.
    findings.questions[DiskQuery("environment", file_identity(setting.workspace.project))] = None
    return setting.lacks_environment
