"""Enter a sandbox that bubblewrap has made, as `nsenter` does, to spare starting Python in it.

The sandbox's first process is then a shell that only waits. The process that joins takes on all
its namespaces and exactly its privileges, or gives up. It stays out of confined code's sight.
"""

import _signal  # type: ignore[import-not-found]
import fcntl
import os
import select
import sys

from remit.host.confinement import init
from remit.host.confinement.guards import HOLDER_PROCESSES, Holder
from remit.host.libc import call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remit.host.confinement.other_jobs import OtherJobs

USER_NAMESPACE, GET_OWNER, BIND = 0x10000000, 0xB701, 0x1000
# Mounts, IPC, process ids and the network.
OTHER_NAMESPACES = 0x20000 | 0x8000000 | 0x20000000 | 0x40000000
DROP_FROM_BOUNDING_SET, NO_NEW_PRIVILEGES, AMBIENT, RAISE = 24, 38, 47, 2
# Portable builds of Python leave these two out.
PIDFD_SEND_SIGNAL, PIDFD_OPEN = 424, 434
OPEN_TREE, MOVE_MOUNT, HERE, CLONE_LINK, FROM_DESCRIPTOR = 428, 429, -100, 0x101, 4
CAPABILITY_VERSION = 0x20080522
PRIVILEGES = ("Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp")


def serve(holder: Holder, orders: int, reports: int, channel: int) -> None:
    """Like `init.serve`, whose pipes these are."""
    os.setsid()
    first = _join(holder, jobs := _other_jobs(holder.jobs))
    try:
        init.serve(orders, reports, channel, _has_orphans, _readers(jobs))
    finally:
        # The sandbox cannot end while one of its processes waits to be reaped.
        try:
            call("syscall", PIDFD_SEND_SIGNAL, first, _signal.SIGKILL, None, 0)
            while True:
                os.wait()
        except OSError:
            # The first process is the last to end.
            select.select([first], [], [])


def by_system_program(command: list[str]) -> list[str]:
    """A script could name /proc/self/exe as its interpreter: this Python, by a mount outside."""
    return command if command[0].startswith(("/bin/", "/usr/bin/")) else ["/usr/bin/env", *command]


def _other_jobs(folder: str) -> "OtherJobs | None":
    try:
        if os.listdir(folder):
            from remit.host.confinement.other_jobs import OtherJobs

            return OtherJobs(folder)
    except OSError:
        pass
    return None


def _readers(jobs: "OtherJobs | None") -> "init.Readers":
    try:
        return {jobs.listen(): jobs.answer} if jobs else {}
    except OSError:
        return {}


def _join(holder: Holder, jobs: "OtherJobs | None") -> int:
    """Gives a descriptor for the sandbox's first process."""
    said = os.read(holder.info, 4096).partition(b'"child-pid":')[2]
    number, folder = int(said.partition(b",")[0].partition(b"}")[0]), os.getcwd()
    first = call("syscall", PIDFD_OPEN, number, 0)
    own, theirs = (os.open(f"/proc/{each}/status", os.O_RDONLY) for each in ("self", number))
    if not os.read(holder.ready, 1) or int((wanted := _status(theirs))["PPid"]) != holder.process:
        raise OSError("there is no sandbox to join")
    _enter(first, f"/proc/{number}/ns", holder, jobs)
    _take_privileges(wanted, int(_status(own)["CapBnd"], 16))
    got = _status(own)
    if any(got[name] != wanted[name] for name in wanted if name.startswith(PRIVILEGES)):
        raise OSError("its privileges differ")
    os.close(own)
    os.close(theirs)
    os.chdir(folder)
    return first


def _enter(first: int, namespaces: str, holder: Holder, jobs: "OtherJobs | None") -> None:
    """By way of the user namespace that owns the mounts. The holder may be in one below that."""
    with open(f"{namespaces}/mnt", "rb") as mounts, open(fcntl.ioctl(mounts, GET_OWNER)) as owner:
        own, final = (os.stat(f"{each}/user").st_ino for each in ("/proc/self/ns", namespaces))
        if (owning := os.fstat(owner.fileno()).st_ino) != own:
            call("setns", owner.fileno(), USER_NAMESPACE)
    call("setns", first, OTHER_NAMESPACES)
    for path, cover in holder.covers.items():
        call("mount", os.fsencode(cover), os.fsencode(path), None, BIND, None)
    for path, link in holder.links.items():
        # `mount` would follow the link.
        tree = call("syscall", OPEN_TREE, HERE, os.fsencode(link), CLONE_LINK)
        call("syscall", MOVE_MOUNT, tree, b"", HERE, os.fsencode(path), FROM_DESCRIPTOR)
        os.close(tree)
    if jobs:
        jobs.skip_numbers()
    if final != owning:
        call("setns", first, USER_NAMESPACE)


def _status(file: int) -> dict[str, str]:
    lines = os.pread(file, 2**16, 0).decode(errors="replace").splitlines()
    return {name: value for name, _, value in (line.partition(":") for line in lines)}


def _take_privileges(wanted: dict[str, str], bounding: int) -> None:
    for number in _bits(bounding & ~int(wanted["CapBnd"], 16)):
        call("prctl", DROP_FROM_BOUNDING_SET, number, 0, 0, 0)
    sets = [int(wanted[name], 16) for name in ("CapEff", "CapPrm", "CapInh")]
    halves = (each >> shift & 0xFFFFFFFF for shift in (0, 32) for each in sets)
    call("capset", _words(CAPABILITY_VERSION, 0), _words(*halves))
    for number in _bits(int(wanted["CapAmb"], 16)):
        call("prctl", AMBIENT, RAISE, number, 0, 0)
    call("prctl", NO_NEW_PRIVILEGES, 1, 0, 0, 0)


def _bits(mask: int) -> list[int]:
    return [number for number in range(mask.bit_length()) if mask >> number & 1]


def _words(*numbers: int) -> bytes:
    return b"".join(number.to_bytes(4, sys.byteorder) for number in numbers)


def _has_orphans() -> bool:
    """It looks twice, since a process may start another and end meanwhile."""
    listed = _processes()
    return sum(map(_is_running, listed)) > HOLDER_PROCESSES or not _processes() <= listed


def _processes() -> set[str]:
    return set(filter(str.isdecimal, os.listdir("/proc")))


def _is_running(process: str) -> bool:
    try:
        with open(f"/proc/{process}/stat", "rb") as file:
            fields = file.read().rpartition(b") ")[2].split()
    except OSError:
        return False
    # Its state, and its count of threads: the first thread may end before the others.
    return fields[:1] != [b"Z"] or fields[17] != b"1"
