"""Whether a signal would reach only what the workspace's confined commands started."""

import os
from contextlib import suppress
from dataclasses import replace
from glob import iglob
from pathlib import Path

import re2

from remit.catalog.analysis import Analysis
from remit.catalog.setting import Setting
from remit.catalog.workspace import is_within

MAX_QUESTIONS = 16
MAX_ANCESTORS = 64
# A server's launcher has no ticket.
_LAUNCHED = re2.compile(rb"/confinement/launch\.py.{1,1000}\.state/sandbox/")


def asks_about_jobs(analysis: Analysis) -> bool:
    return any(question.kind == "jobs" for question in analysis.questions)


def with_own_jobs(setting: Setting, analysis: Analysis) -> Setting:
    """The setting with the choices of processes that are harmless; itself if there are none."""
    if not (os.path.isdir("/proc/self") and os.path.isdir(setting.workspace.project)):
        return setting
    folders = tuple(map(os.path.realpath, setting.workspace.folders))
    asked = [question.about for question in analysis.questions if question.kind == "jobs"]
    own = frozenset(
        choice
        for choice in asked[:MAX_QUESTIONS]
        if all(_is_job(process, folders) for process in _chosen(choice))
    )
    return replace(setting, own_jobs=own) if own else setting


def _chosen(choice: str) -> list[str]:
    how, _, what = choice.partition(" ")
    if how == "id":
        return [what]
    if how == "port":
        return _on_ports({int(port) for port in what.split(",")})
    pattern, found = re2.compile(what.encode()), []
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(FileNotFoundError, ProcessLookupError):
            text = (how == "line" and _line(process)) or Path(f"/proc/{process}/comm").read_bytes()
            found += [process] * bool(pattern.search(text))
    return found


def _on_ports(ports: set[int]) -> list[str]:
    """Clients count as well as servers, as they do for `lsof -i`."""
    sockets = set()
    for table in ("tcp", "tcp6", "udp", "udp6"):
        with suppress(FileNotFoundError):
            for row in map(str.split, Path(f"/proc/net/{table}").read_text().splitlines()[1:]):
                if any(int(end[-4:], 16) in ports for end in row[1:3]):
                    sockets.add(f"socket:[{row[9]}]")
    found = []
    for descriptor in iglob("/proc/[0-9]*/fd/*") if sockets else ():
        with suppress(OSError):
            found += [descriptor.split("/")[2]] * (os.readlink(descriptor) in sockets)
    return found


def _line(process: str) -> bytes:
    return Path(f"/proc/{process}/cmdline").read_bytes().replace(b"\0", b" ")


def _is_job(process: str, folders: tuple[str, ...]) -> bool:
    with suppress(OSError):
        for _ in range(MAX_ANCESTORS):
            if _LAUNCHED.search(_line(process)):
                start = os.readlink(f"/proc/{process}/cwd")
                return any(is_within(start, folder) for folder in folders)
            status = Path(f"/proc/{process}/stat").read_bytes()
            process = status.rpartition(b")")[2].split()[1].decode()
    return False
