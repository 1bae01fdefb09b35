"""The plan for a coding agent's command: the gateway's terms, laid over this machine's folders."""

from __future__ import annotations

import os
import sys
import time

from remit.host.confinement.caches import in_use, layers, left_in_place, own_cache, stand_ins, swaps
from remit.host.confinement.plan import RESERVED, Plan, RealPaths, is_within
from remit.host.projects import common_git_folder, git_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

# These run later too, but their tools ask first or must be set up, so making one is harmless.
RUN_LATER = (".envrc", ".husky", ".githooks", ".vscode")
GIT_SETTINGS = ("config", "config.worktree", "commondir", "gitdir", "hooks")
# Remotes that are not in the configuration, and other repositories to read objects from.
OTHER_SOURCES = ("remotes", "branches", "objects/info/alternates")
# Git commands that remove untracked folders, and fail at a placeholder.
CLEANERS = {"stash", "clean"}
# Hiding all of such a file would take its registry away with its token. These values are left out.
NPM, YARN = "/.npmrc", ("/.yarnrc", "/.yarnrc.yml")
NPM_LOGINS = ("_auth", "_password", "token", "key")
YARN_LOGINS = (
    r"""(?i)((?:authtoken|authident|_auth|password|\bkey)["']?:?)(?: +[>|][-+]?)?\s+"""
    r"""(?:"[^"]*"|'[^']*'|[^\s,}]+)|(?<=://)[^\s/]*@"""
)
# These hold only logins, and tools that need none fail or complain if they cannot read them.
EMPTIED = ("/.netrc", "/pypoetry/auth.toml")
# Maven stops if it cannot read this file, so it gets the parts that say where packages are.
MAVEN = "/.m2/settings.xml"
MAVEN_LOGINS = (
    r"(?is)<!--.*?-->|<(servers|proxies|properties|[\w.]*(?:pass|token|secret|key)[\w.]*)\b.*?</\1>"
    r"|(?<=://)[^\s/<]*@"
)
# Where clients list their MCP servers, often with the tokens for them.
CLIENTS_SERVERS = (
    *("~/.claude.json", "~/.claude.json.backup", "~/.claude/backups", "~/.codex/config.toml"),
    *("~/.cursor/mcp.json", "~/.gemini/settings.json", "~/.config/Code/User/mcp.json"),
    *("~/.config/Claude", "~/Library/Application Support/Claude"),
)
MAX_BLANKED, MAX_DRAFTS = 100, 20
# Where a package manager finds its settings, and how it gets out of the person's network.
OUTER_NAMES = (
    *("HOME", "PATH", "LANG", "GOPROXY", "GOENV", "CARGO_HOME"),
    *("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"),
)
OUTER_PREFIXES = ("NPM_CONFIG_", "PIP_", "UV_", "YARN_", "SSL_CERT_", "PYENV_", "ASDF_", "VOLTA_")
# A name that is looked up carries data to whoever serves it.
DNS_PORT = 53
# Each would wait for a person, for a host that the work does not need.
SILENCERS = (
    *("DO_NOT_TRACK", "NEXT_TELEMETRY_DISABLED", "NO_UPDATE_NOTIFIER", "CHECKPOINT_DISABLE"),
    *("ASTRO_TELEMETRY_DISABLED", "NUXT_TELEMETRY_DISABLED", "STORYBOOK_DISABLE_TELEMETRY"),
    *("DOTNET_CLI_TELEMETRY_OPTOUT", "DENO_NO_UPDATE_CHECK", "PIP_DISABLE_PIP_VERSION_CHECK"),
)
QUIET = dict.fromkeys(SILENCERS, "1") | {"npm_config_update_notifier": "false"}
# Its cache is another mount, so a link would fail with a warning.
QUIET["UV_LINK_MODE"] = "copy"


def command_plan(terms: dict[str, Any], private: list[str], has_overlays: bool) -> Plan:
    """`terms` is the `confine` of a decision, and `private` the hook's own files."""
    home = os.path.expanduser("~")
    folders, opened = terms["folders"], terms["opened"]
    temporary = [*terms["temporary"], *filter(os.path.isabs, [os.environ.get("TMPDIR", "")])]
    temporary = [each for folder in temporary if (each := folder.rstrip("/")) not in ("", home)]
    cache, environment = own_cache(home, folders[0] if folders else "")
    writable = [*folders, *temporary, *cache, *opened]
    writable = [path for path in writable if not _is_diverted(path, writable)]
    folders = [folder for folder in folders if folder in writable]
    read_only = [home, *terms["read_only"], *terms["nested"], *terms["linked"]]
    reserved: list[str] = []
    banned: list[str] = []
    watched: list[str] = []
    for folder in folders:
        if is_within(folder, home) and folder[len(home) :].startswith("/.") and not _is_top(folder):
            continue
        if folder not in temporary and "/.git/" not in f"{folder}/":
            watched.append(folder)
            reserved += (f"{folder}/{name}" for name in RESERVED)
            read_only += (f"{folder}/{name}" for name in RUN_LATER)
            reserved += [f"{folder}/.git"] * (not terms["writes_git"])
    tops = list(filter(_is_top, (*folders, *terms["repositories"])))
    for top in tops:
        _guard_git(top, terms["writes_git"], writable, read_only, reserved, banned)
    real = RealPaths()
    # Those of the repositories that git may write.
    records = [os.path.dirname(path) for path in banned if path.endswith("/commondir")]
    configs = {f"{real[folder]}/config" for folder in records if cache}
    configs = {path for path in configs if os.path.isfile(path) and real[path] == path}
    shown = {real[path] for path in (*terms["shown"], *opened)}
    hidden = [os.path.expanduser(path) for path in (*terms["hidden"], *CLIENTS_SERVERS)]
    hidden = [path for path in hidden if os.path.exists(path)]
    hidden = [path for path in hidden if real[path] not in shown]
    # By its real name: a link of that name could lead to any secret.
    files = {real[path] for path in hidden if os.path.isfile(path)}
    settings = (path for path in files if path.endswith((NPM, *YARN, MAVEN, *EMPTIED)))
    replaced = {path: _without_logins(path) for path in settings if os.access(path, os.R_OK)}
    for path, text in terms["redacted"].items():
        above = [real[each] for each in (*hidden, *private) if is_within(path, real[each])]
        if path not in shown and (not above or (not text and set(above) == {path})):
            replaced.setdefault(path, text.encode("latin-1"))
    # A search that cannot open a file fails, whatever it has found.
    near = (path for path in sorted(files) if any(is_within(path, each) for each in folders))
    blanked = list(near)[:MAX_BLANKED] if terms.get("searches") else []
    replaced = dict.fromkeys(blanked, b"") | replaced
    names = ", ".join(sorted({os.path.basename(path) for path in blanked})[:5])
    programs = (words[assignments] for assignments, words in terms["commands"])
    own, used = "".join(cache), in_use({*terms["manifests"], *programs})
    layered, kept = layers(home, own, used) if has_overlays else ([], {})
    moved, spares = ({}, {}) if has_overlays else stand_ins(home, own, used)
    swapped, more = ({}, {}) if has_overlays else swaps(home, own, used)
    moved = left_in_place(home, used) | moved
    # A draft would show what is hidden, and open what a rule keeps from being written.
    closed = [real[path] for path in (*hidden, *terms["read_only"]) if real[path] not in replaced]
    configs = {path for path in configs if not any(is_within(path, each) for each in closed)}
    configs -= {real[path] for path in opened}
    cleans = terms["writes_git"] and any(CLEANERS & {*words} for _, words in terms["commands"])
    if cleans and sys.platform == "linux":
        from remit.host.confinement.placeholders import git_exclusions

        for path, text in git_exclusions(reserved).items():
            if not any(is_within(path, real[each]) for each in (*hidden, *private)):
                replaced.setdefault(path, text)
    covered = [*(real[path] for path in (*hidden, *private)), *replaced]
    indexes = {} if terms["writes_git"] else _git_indexes({real[top] for top in tops}, covered)
    repositories = (f"{top}/.git" for top in terms["repositories"])
    if not terms["writes_git"] and any(path.endswith("/.husky/_") for path in read_only):
        # It is set up, and each install would fail to set it up again.
        environment |= {"HUSKY": "0"}
    return Plan(
        scratch=tuple(layered),
        layers=kept,
        spare_caches=spares | more,
        swapped=swapped,
        writable=tuple(writable),
        read_only=tuple(path for path in (*read_only, *terms["code"]) if path not in opened),
        hidden=(*(path for path in hidden if real[path] not in replaced), *private),
        shown=tuple(terms["shown"]),
        replaced=tuple(replaced.items()),
        remark=f"Remit left secret files out of this search: {names}." if names else "",
        fresh=folders[0] if folders and terms.get("generates") and not terms["writes_git"] else "",
        reserved=tuple(path for path in reserved if path not in opened),
        banned=tuple(banned),
        git_folders=(*records, *(f"{top}/.git" for top in watched)) if terms["writes_git"] else (),
        git_configs=tuple(sorted(configs, key=len)[:MAX_DRAFTS]),
        git_indexes=indexes,
        cache=own,
        watched=tuple(watched),
        surveyed=(*terms["nested"], *repositories, *terms["bare"]),
        surveyed_at=time.time(),
        closed_ports=(*terms["closed_ports"], *proxy_ports(), DNS_PORT),
        outer_environment=outer_environment(os.environ, (*folders, *temporary)),
        environment=QUIET | environment | moved,
        shown_variables=tuple(terms["variables"]),
    )


def outer_environment(variables: Mapping[str, str], unsafe: tuple[str, ...]) -> dict[str, str]:
    """For programs that run outside the sandbox, so with no `unsafe` folder on their PATH."""
    kept = {
        name: value
        for name, value in variables.items()
        if name in OUTER_NAMES
        or name.upper().startswith(OUTER_PREFIXES)
        or name.upper().endswith("_PROXY")
    }
    home, unsafe = os.path.expanduser("~"), tuple(map(os.path.realpath, unsafe))

    def is_safe(folder: str) -> bool:
        real = os.path.realpath(folder)
        holders = [each for each in unsafe if is_within(real, each)]
        return os.path.isabs(folder) and all(
            is_within(home, each) and is_within(folder, home) for each in holders
        )

    return kept | {"PATH": ":".join(filter(is_safe, os.get_exec_path(variables)))}


def proxy_ports() -> list[int]:
    """A proxy of the person's on this machine would lead anywhere, unasked."""
    ports = []
    for name, value in os.environ.items():
        host, _, port = value.rstrip("/").rpartition(":")
        local = "127." in host or host.endswith(("localhost", "[::1]"))
        if name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY") and local and port.isdigit():
            ports.append(int(port))
    return ports


def _is_diverted(path: str, writable: list[str]) -> bool:
    """Whether it leads through a link that confined code could have made."""
    return any(
        is_within(path, top) and os.path.realpath(path) != os.path.realpath(top) + path[len(top) :]
        for top in writable
        if top != path
    )


def _is_top(folder: str) -> bool:
    return os.path.isfile(f"{folder}/.git") or os.path.exists(f"{folder}/.git/HEAD")


def _guard_git(
    top: str,
    writes: bool,
    writable: list[str],
    read_only: list[str],
    reserved: list[str],
    banned: list[str],
) -> None:
    common = common_git_folder(top)
    for key, path in named_in_config(top, common):
        read_only.append(path)
        if key == "hookspath" and is_within(path := os.path.normpath(path), top):
            while not os.path.lexists(os.path.dirname(path)):
                path = os.path.dirname(path)
            reserved += [path] * (path != top)
    # A pointer in a nested repository may be confined code's own work, and lead anywhere.
    inside = any(is_within(common, os.path.realpath(folder)) for folder in writable)
    if os.path.isfile(f"{top}/.git") or not writes:
        read_only.append(f"{top}/.git")
    if not writes:
        read_only.append(common)
        # Git LFS copies a file there to see whether it has changed.
        drafts = f"{os.path.realpath(common)}/lfs/tmp"
        writable += [drafts] * (inside and os.path.realpath(drafts) == drafts)
    elif inside:
        for records in _git_records(common):
            read_only += (f"{records}/{name}" for name in GIT_SETTINGS)
            banned += (f"{records}/commondir", f"{records}/config.worktree")
            for sources in (read_only, banned):
                sources += (f"{records}/{name}" for name in OTHER_SOURCES)
        reserved.append(f"{common}/hooks")


def _git_indexes(tops: set[str], covered: list[str]) -> dict[str, tuple[str, list[str]]]:
    indexes = {}
    for top in tops:
        if names := [path[len(top) + 1 :] for path in covered if path.startswith(f"{top}/")]:
            index = f"{os.path.realpath(git_folder(top))}/index"
            if not any(is_within(index, path) for path in covered):
                indexes[index] = (top, names)
    return indexes


def _git_records(folder: str) -> list[str]:
    """A repository's folder, and those of its worktrees and submodules."""
    found = [folder] * os.path.exists(f"{folder}/HEAD")
    parents = [f"{folder}/worktrees", f"{folder}/modules"] if found else [folder]
    for parent in filter(os.path.isdir, parents):
        with os.scandir(parent) as entries:
            below = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
        found += (records for each in below for records in _git_records(each))
    return found


def named_in_config(top: str, common: str) -> list[tuple[str, str]]:
    """What the repository's configuration names: `core.hooksPath`, and files that it includes."""
    if not os.path.isfile(f"{common}/config"):
        return []
    with open(f"{common}/config", errors="replace") as file:
        pairs = [line.partition("=") for line in file]
    bases = {"hookspath": top, "path": common}
    return [
        (key, os.path.join(bases[key], value.strip().strip('"')))
        for name, _, value in pairs
        if (key := name.strip().lower()) in bases
    ]


def _without_logins(path: str) -> bytes:
    if path.endswith(EMPTIED):
        return b""
    with open(path, errors="replace") as file:
        if not path.endswith(NPM):
            import re

            if path.endswith(MAVEN):
                return re.sub(MAVEN_LOGINS, "", file.read()).encode()
            return re.sub(YARN_LOGINS, lambda m: f'{m[1]} ""' if m[1] else "", file.read()).encode()
        settings = [line.partition("=") for line in file]
    kept = (
        f"{name}={value}"
        for name, _, value in settings
        if value and "@" not in value and not any(word in name.lower() for word in NPM_LOGINS)
    )
    return "".join(kept).encode()
