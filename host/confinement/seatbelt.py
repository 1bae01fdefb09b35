"""A plan as a profile for `sandbox-exec`, the sandbox of macOS. The last rule that fits decides."""

import os

from remit.host.confinement.bubblewrap import HIDDEN, WRITABLE, access_by_path
from remit.host.confinement.plan import Plan

# Looking up users, time zones, certificates and file changes. No keychain, and no way to have
# another process start a program.
SERVICES = (
    "com.apple.system.opendirectoryd.libinfo",
    "com.apple.system.opendirectoryd.membership",
    "com.apple.system.notification_center",
    "com.apple.system.logger",
    "com.apple.logd",
    "com.apple.bsd.dirhelper",
    "com.apple.trustd.agent",
    "com.apple.FSEvents",
)
CLOSED = """\
(deny default)
(allow process-exec process-fork sysctl-read file-read* ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow file-write* file-ioctl (literal "/dev/null" "/dev/ptmx") (subpath "/dev/fd"))
(allow network-bind network-inbound (local ip "localhost:*"))"""
OPEN = """\
(allow default)
(deny signal process-info*)
(allow signal process-info* (target same-sandbox))"""


def arguments(plan: Plan, proxy_port: int) -> list[str]:
    rules = ["(version 1)", OPEN if plan.open_network else CLOSED]
    if not plan.open_network:
        rules += (f'(allow mach-lookup (global-name "{name}"))' for name in SERVICES)
        for port in ("*",) if plan.ports is None else (*plan.ports, proxy_port):
            rules.append(f'(allow network-outbound (remote ip "localhost:{port}"))')
        for closed in plan.closed_ports:
            rules.append(f'(deny network-outbound (remote ip "localhost:{closed}"))')
    modes = access_by_path(plan, []) | {path: HIDDEN for path, _ in plan.replaced}
    for path, mode in modes.items():
        if mode == WRITABLE:
            rules.append(f"(allow file-read* file-write* (subpath {_quoted(path)}))")
        elif mode == HIDDEN:
            rules.append(f"(deny file-read* file-write* network* (subpath {_quoted(path)}))")
        elif path != "/":
            rules.append(f"(allow file-read* (subpath {_quoted(path)}))")
            rules.append(f"(deny file-write* (subpath {_quoted(path)}))")
    absent = [os.path.realpath(path) for path in (*plan.reserved, *plan.banned)]
    rules += (f"(deny file-write* (subpath {_quoted(path)}))" for path in absent)
    # Rules go by path, so renaming a folder above a guarded path would free it.
    above = {path[:at] for path in (*modes, *absent) for at, c in enumerate(path) if c == "/"}
    rules += (f"(deny file-write-unlink (literal {_quoted(path)}))" for path in above if path)
    return [plan.program, "-p", "\n".join(rules)]


def _quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
