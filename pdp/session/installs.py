"""Whether the session may have shaped what an install says to its registry.

The connection is encrypted, so a lookup cannot be told from an upload. What can be told is whether
the agent has had both a reason and the means to change what runs.
"""

import re

from remit.catalog.analysis import Analysis
from remit.catalog.tunnels import TUNNEL_ROWS
from remit.pdp.facts import Call
from remit.pdp.session.state import History

_FETCHERS = frozenset(
    {"gh", "glab", "hub", "tea", "jira", "acli", "linear", "curl", "wget", "http", "https", "xh"}
)
_INSTALL_SCRIPT = re.compile(
    r"/(?:setup\.py|build\.rs|binding\.gyp|extconf\.rb|\.pnpmfile\.\w+|(?:gnu)?makefile|justfile"
    r"|gradlew|mvnw|activate)\Z|/(?:site-packages|node_modules)/",
    re.I,
)
_INSTALL_HOOK = re.compile(r"""(?:"|scripts\.)(?:(?:pre|post)?install|prepare)\\?"?\s*[:=]""")


def reads_strangers(call: Call) -> bool:
    """Whether its output is a page, an issue or the like. A build's is not, nor is git's."""
    programs = call.analysis.programs
    if not programs:
        return call.row not in TUNNEL_ROWS.values()
    return any(each.partition(" ")[0] in _FETCHERS for each in programs)


def writes_install_script(call: Call) -> bool:
    written = [each.id for each in call.analysis.resources if each.access == "write"]
    is_manifest = call.analysis.programs or any(each.endswith("/package.json") for each in written)
    return any(map(_INSTALL_SCRIPT.search, written)) or bool(
        is_manifest and _INSTALL_HOOK.search(str(call.arguments))
    )


def may_reach_registry(analysis: Analysis, history: History) -> bool:
    """To a build of code that the session has changed, the registry is a host like any other."""
    return analysis.installs and not (analysis.builds and history.edited)


def why_steered(analysis: Analysis, history: History) -> str:
    """For a call that `dependencies` would excuse. One that runs no program is the connection."""
    return "" if analysis.programs else why_registry_waits(history)


def why_registry_waits(history: History) -> str:
    if history.wrote_install_script:
        return "The session wrote a script that an install runs, which could send to the registry."
    if history.edited and (history.read_prose or history.holds_secrets()):
        return (
            "The session has changed the project, and has read a page, an issue, notes or a "
            "secret. Remit cannot see what the install then says to the registry."
        )
    return ""
