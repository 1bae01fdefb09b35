"""The sandbox of a stdio upstream: kept from Remit by default, and narrowed by `confine`."""

import errno
import os
import random
import shutil
from collections.abc import Iterator
from functools import cache
from itertools import cycle

from remit.catalog.profiles import served_folders
from remit.catalog.secrets import SECRET_PLACES
from remit.gateway.upstreams.roots import command_of
from remit.host.confinement.caches import own_cache
from remit.host.confinement.commands import outer_environment
from remit.host.confinement.installation import own_folders, own_ports
from remit.host.confinement.plan import Plan, is_within
from remit.host.confinement.probe import probe
from remit.host.confinement.registries import registry_hosts
from remit.outbound.network import proxy, unproxied
from remit.pdp.checks.protection import PROGRAM_PATHS, Installation
from remit.pdp.config.model import Confine, Upstream

# They download the server before they start it.
FETCHERS = ("npx", "bunx", "pnpm", "pnpx", "yarn", "uvx", "uv", "pipx")
# A server that a daemon runs is beyond any sandbox around its client, which needs the daemon.
CONTAINER_CLIENTS = ("docker", "podman", "nerdctl", "container")
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")


def bounds_of(upstream: Upstream) -> Confine | None:
    """What it is narrowed to: as stated, or the folders of a server that only serves folders."""
    if not isinstance(upstream.confine, bool):
        return upstream.confine
    command = command_of(upstream)
    folders = served_folders(upstream.profile, command)
    if folders and os.path.basename(command[0]) not in CONTAINER_CLIENTS:
        return Confine(tuple(folders))
    return None


def plan_for(upstream: Upstream, installation: Installation, env: dict[str, str]) -> Plan | None:
    """None if it runs unconfined. Call this in a thread."""
    if upstream.confine is False or (sandbox := probe()).problem:
        return None
    start, path = upstream.cwd or os.getcwd(), env.get("PATH", os.defpath)
    command = command_of(upstream)
    named = command[0]
    named = os.path.join(start, named) if "/" in named else named
    if not (program := shutil.which(named, path=path)):
        cause = errno.EACCES if "/" in named and os.path.exists(named) else errno.ENOENT
        raise OSError(cause, os.strerror(cause))
    plan = Plan(program=sandbox.program, as_root=sandbox.as_root, is_server=True)
    plan.skipped_ids = next(_skipped_ids(upstream.name))
    plan.read_only, plan.hidden = PROGRAM_PATHS, tuple(own_folders(installation))
    if not (bounds := bounds_of(upstream)):
        plan.writable, plan.open_network = ("/",), True
        return plan

    home = env.get("HOME") or os.path.expanduser("~")
    folders = [os.path.join(start, _from_home(folder, home)) for folder in bounds.folders]
    cache_folder, plan.environment = own_cache(home, f"upstream {upstream.name}")
    plan.environment |= {"TMPDIR": cache_folder[0]} if cache_folder else {}
    plan.environment = {n: v for n, v in plan.environment.items() if n not in upstream.env}
    plan.writable = (*folders, *cache_folder)
    words = (os.path.join(start, word) for word in (program, *command[1:]))
    needed = (start, *path.split(":"), *words, *upstream.env.values(), *PROGRAM_PATHS)
    # Its calls are judged one by one, so nothing in its own folders is hidden.
    private = (*(_from_home(place, home) for place in SECRET_PLACES), *_documents(home, needed))
    plan.hidden += tuple(p for p in private if not any(is_within(p, f) for f in folders))
    onward = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), proxy() or "")
    onward["NO_PROXY"] = ",".join(unproxied())
    plan.outer_environment = outer_environment(onward | env, tuple(folders))
    plan.hosts = tuple(host.lower() for host in bounds.hosts)
    if os.path.basename(upstream.command[0]) in FETCHERS:
        plan.hosts += _registries(tuple(plan.outer_environment.items()))
        # A private registry needs its login, and that is the one host in reach.
        plan.hidden = tuple(each for each in plan.hidden if each != f"{home}/.npmrc")
    local = (host.rpartition(":") for host in plan.hosts)
    plan.ports = tuple(int(port) for name, _, port in local if name in LOOPBACK_NAMES)
    plan.closed_ports = tuple(own_ports(installation))
    return plan


@cache
def _skipped_ids(upstream: str) -> Iterator[int]:
    """A sandbox counts process ids from 1, so a stale pid file would name the new process."""
    return cycle(random.sample(range(0, 256, 32), 8))


def _from_home(path: str, home: str) -> str:
    return home + path[1:] if path[:2] in ("~", "~/") else path


def _documents(home: str, needed: tuple[str, ...]) -> list[str]:
    """The person's own folders, but for those that the server is started from."""
    names = os.listdir(home) if os.path.isdir(home) else []
    real = [os.path.realpath(path) for path in needed if os.path.isabs(path)] + list(needed)
    paths = (f"{home}/{name}" for name in names if not name.startswith("."))
    return [path for path in paths if not any(is_within(each, path) for each in real)]


@cache
def _registries(environment: tuple[tuple[str, str], ...]) -> tuple[str, ...]:
    return tuple(registry_hosts(dict(environment)))
