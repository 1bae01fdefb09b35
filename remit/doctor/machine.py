"""Checks of the environment and the data folder."""

import os
import resource
import shutil
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from remit.admin.oidc import settings as oidc
from remit.doctor.findings import Finding, Level
from remit.home import setting
from remit.host.confinement.probe import WITHOUT, probe
from remit.host.datafolder import is_full, master_key
from remit.outbound import network
from remit.server.proxies import trusted_proxies
from remit.store.errors import FULL

VARIABLES = (
    *("REMIT_HOME", "REMIT_SESSION", "REMIT_DATABASE_URL", "REMIT_TENANT", "REMIT_SECRET_KEY"),
    *("REMIT_ADMIN_TOKEN", "REMIT_RUNTIME_USER", "REMIT_RUNTIME_PASSWORD", "REMIT_PROXIES"),
    *("REMIT_METRICS_TOKEN", "REMIT_AUDIT_DAYS", "REMIT_LOG_FORMAT", "REMIT_ADMIN_URL"),
    *("REMIT_API_KEY", "REMIT_SCIM_TOKEN", network.PROXY, network.NO_PROXY),
)
MIN_FREE_BYTES = 2**30
MIN_OPEN_FILES = 4096


def environment() -> Iterator[Finding]:
    # Configuration files may name variables of their own, so only a near miss is suspect.
    for name in sorted(os.environ.keys() - VARIABLES):
        if name.upper().startswith("REMIT") and (
            near := get_close_matches(name.upper(), VARIABLES, 1, 0.8)
        ):
            yield "warning", f"Remit does not read {name}. Did you mean {near[0]}?"
    if setting("REMIT_ADMIN_TOKEN"):
        yield (
            "warning",
            "REMIT_ADMIN_TOKEN is set. An agent that runs code as this user can read it, and "
            "approve its own calls. Unset it unless scripts need it.",
        )
    trusted_proxies(networked=True)
    network.check()
    if not network.proxy() and (setting("HTTPS_PROXY") or setting("https_proxy")):
        yield "warning", f"Remit ignores HTTPS_PROXY. To use that proxy, set {network.PROXY}."
    if provider := oidc.read_settings(os.environ):
        yield "ok", f"People sign in through {provider.issuer}."
        if not provider.rules["admin"]:
            yield "warning", "REMIT_OIDC_ADMINS is empty, so the provider makes no administrator."


def data_folder(folder: Path) -> Iterator[Finding]:
    if not folder.exists():
        yield "ok", f"{folder} does not exist yet. Remit makes it when it starts."
        return
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        yield "fault", f"{folder} is not a folder that this user can write to. Check REMIT_HOME."
        return
    key = folder / "master.key"
    if setting("REMIT_SECRET_KEY") or key.exists():
        master_key(folder)
    elif (folder / "postgres").exists():
        yield "fault", f"{key} is missing. Put it back, or set REMIT_SECRET_KEY."
    exposed = [path for path in (folder, key) if path.exists() and path.stat().st_mode & 0o077]
    for path in exposed:
        level: Level = "fault" if len(exposed) == 2 else "warning"
        yield level, f"Other users have access to {path}. Take it away with `chmod go=`."
    if not exposed:
        yield "ok", f"{folder} is private."
    for left in sorted((*folder.glob("backup-*.tar"), *folder.glob(".unfinished-*"))):
        yield "warning", f"{left} is left from a backup or restore that was cut off. Delete it."
    if is_full(folder) and (folder / "postgres").exists():
        yield "fault", f"{FULL}. Make room in {folder}."
    elif (free := shutil.disk_usage(folder).free) < MIN_FREE_BYTES:
        yield "warning", f"Only {free >> 20} MiB are free in {folder}. A full disk stops all calls."


def open_files() -> Iterator[Finding]:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if 0 <= limit < MIN_OPEN_FILES:
        yield (
            "warning",
            f"A process may open {limit} files, one for each client. Raise `ulimit -n`.",
        )


def sandbox() -> Iterator[Finding]:
    if problem := probe().problem:
        yield "warning", f"{problem} {WITHOUT}"
    else:
        yield "ok", f"Scripts and stdio servers are confined by {probe().program}."
