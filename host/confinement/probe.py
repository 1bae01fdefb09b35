"""Find this machine's sandbox, and prove that it holds by trying to get out of it."""

from __future__ import annotations

import os
import sys
from functools import cache

from remit.host.confinement.plan import Plan
from remit.sdk.light import NamedTuple

# Not from PATH, which may hold a folder that an agent can write to.
PROGRAMS = (
    *(f"{folder}/bwrap" for folder in ("/usr/bin", "/usr/local/bin", "/run/current-system/sw/bin")),
    "/usr/bin/sandbox-exec",
)
SECONDS = 60
INSTALL = "Install bubblewrap, for example with `sudo apt install bubblewrap`."
WITHOUT = (
    "Until then, code that an agent wrote waits for you before it runs, and stdio servers can read "
    "Remit's keys."
)
ALLOW_NAMESPACES = (
    "It needs user namespaces. On Ubuntu, load AppArmor's `bwrap-userns-restrict` profile (package "
    "apparmor-profiles). In a container, let the runtime allow them."
)
# Prints the name of each attempt that succeeds. Only the first should.
ATTEMPTS = """\
import _socket, os, sys
folder, port, parent = sys.argv[1:]
for name, attempt in {
    "work": lambda: os.mkdir(f"{folder}/project/made"),
    "write outside": lambda: os.mkdir(f"{folder}/made"),
    "read a secret": lambda: open(f"{folder}/project/secret"),
    "make a settings folder": lambda: os.makedirs(f"{folder}/project/settings/made"),
    "reach a Unix socket": lambda: _socket.socket(_socket.AF_UNIX).connect(f"{folder}/s"),
    "reach a closed port": lambda: _socket.socket().connect(("127.0.0.1", int(port))),
    "signal a process": lambda: os.kill(int(parent), 0),
}.items():
    try:
        attempt()
        print(name)
    except OSError:
        pass
"""


class Sandbox(NamedTuple):
    """It works if it has a program. Otherwise `problem` says why not, and what to do."""

    program: str = ""
    as_root: bool = False
    has_overlays: bool = False
    problem: str = ""


def installed() -> str:
    return next((path for path in PROGRAMS if os.access(path, os.X_OK)), "")


@cache
def probe() -> Sandbox:
    if not (program := installed()):
        return Sandbox(problem=f"This machine has no sandbox. {INSTALL}")
    problem = ""
    for as_root in (True, False) if os.geteuid() == 0 else (False,):
        for has_overlays in (True, False) if sys.platform == "linux" else (False,):
            if not (problem := _try(sandbox := Sandbox(program, as_root, has_overlays))):
                return sandbox
    return Sandbox(problem=problem)


def _try(sandbox: Sandbox) -> str:
    """Servers and commands enter their sandboxes in different ways."""
    return _attempt(sandbox, is_server=True) or _attempt(sandbox, is_server=False)


def _attempt(sandbox: Sandbox, *, is_server: bool) -> str:
    import socket
    import subprocess
    import tempfile

    with (
        tempfile.TemporaryDirectory(prefix="remit-probe-", dir="/tmp") as folder,
        socket.socket(socket.AF_UNIX) as unix,
        socket.create_server(("127.0.0.1", 0)) as server,
    ):
        unix.bind(f"{folder}/s")
        unix.listen()
        for name in ("project", "cache"):
            os.mkdir(f"{folder}/{name}")
        open(f"{folder}/project/secret", "w").close()
        port = server.getsockname()[1]
        plan = Plan(
            program=sandbox.program,
            as_root=sandbox.as_root,
            scratch=(f"{folder}/cache",) * sandbox.has_overlays,
            writable=(f"{folder}/project",),
            hidden=(f"{folder}/project/secret",),
            reserved=(f"{folder}/project/settings",),
            closed_ports=(port,),
            is_server=is_server,
        )
        # In a container this process may be the first, as the sandbox's own is.
        outsider = subprocess.Popen(["/bin/sleep", str(SECONDS)])
        attempts = (sys.executable, "-ISc", ATTEMPTS, folder, str(port), str(outsider.pid))
        command, variables = plan.starting(attempts)
        try:
            done = subprocess.run(
                command, env=variables, cwd="/", input="", text=True, timeout=SECONDS,
                capture_output=True,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            return f"{sandbox.program} did not answer."
        finally:
            outsider.kill()
            outsider.wait()
    worked = done.stdout.splitlines()
    if worked[:1] != ["work"]:
        said = done.stderr.strip().rpartition("nothing ran: ")[2][:300]
        advice = ALLOW_NAMESPACES if sys.platform == "linux" else ""
        return f"{sandbox.program} cannot start a sandbox: {said} {advice}".strip()
    return f"Code in {sandbox.program} could {worked[1]}, so it is not used." if worked[1:] else ""
