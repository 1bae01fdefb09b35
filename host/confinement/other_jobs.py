"""Let a command signal what the project's earlier commands left running, as by a pid file.

Each sandbox numbers its own processes. One that starts beside others begins above their numbers,
and the kernel hands each `kill` of a lower number to its parent, which passes the signal on.
Nothing but signals crosses. This is loaded only while there are such jobs.
"""

import _ctypes
import errno
import fcntl
import os
import sys
import time

from remit.host.confinement.guards import HOLDER_PROCESSES
from remit.host.confinement.network import WATCH_SECONDS
from remit.host.libc import call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remit.host.confinement.init import Pause

# How many more processes the others can start before their numbers meet this sandbox's.
ROOM = 1000
# SIGINT, SIGQUIT, SIGKILL and SIGTERM, and how long their sender waits to see the process end.
ENDING, ENDING_SECONDS = (2, 3, 9, 15), 2
# The kernel's name for each kind of processor, and its numbers for `kill` and `seccomp`.
MACHINES = {"x86_64": (0xC000003E, 62, 317), "aarch64": (0xC00000B7, 129, 277)}
# See seccomp(2) and seccomp_unotify(2).
LOAD, IF_EQUAL, IF_GREATER, RETURN = 0x20, 0x15, 0x25, 0x06
CALL, MACHINE, FIRST_ARGUMENT = 0, 4, 16
ALLOW, ASK = 0x7FFF0000, 0x7FC00000
SET_FILTER, NEW_LISTENER, KEEP_SPECULATING, NO_INTERRUPTS = 1, 8, 4, 32
RECEIVE, SEND, REQUEST_BYTES, CARRY_ON = 0xC0502100, 0xC0182101, 80, 1
PIDFD_SEND_SIGNAL = 424


def announce(folder: str, parent: int) -> str:
    """Gives the file that tells later commands of the sandbox that `parent` has joined."""
    os.makedirs(folder, 0o700, exist_ok=True)
    file = f"{folder}/{parent}-{os.stat(f'/proc/{parent}/root/proc').st_dev}"
    open(file, "w").close()
    return file


class OtherJobs:
    def __init__(self, folder: str) -> None:
        """Make this outside the sandbox. Raises OSError if no job can be reached."""
        tables = (_processes_of(folder, name) for name in os.listdir(folder))
        self._tables = [table for table in tables if table is not None]
        names = (name for table in self._tables for name in os.listdir(table))
        numbers = [int(name) for name in names if name.isdecimal()]
        if not numbers or os.uname().machine not in MACHINES:
            raise OSError("there are none")
        self._last = max(numbers) + ROOM
        self._signalled: set[int] = set()
        self._counter = os.open("/proc/sys/kernel/ns_last_pid", os.O_WRONLY)

    def skip_numbers(self) -> None:
        """Only a privileged process in the sandbox can. No confined code runs yet."""
        if not (child := os.fork()):
            try:
                os.write(self._counter, b"%d" % self._last)
                os._exit(0)
            finally:
                os._exit(1)
        os.close(self._counter)
        if os.waitpid(child, 0)[1]:
            self._last = 0

    def listen(self) -> int:
        """Gives a descriptor that is readable when there is something to `answer`."""
        machine, kill, seccomp = MACHINES[os.uname().machine]
        # Each test says how many steps to pass over if it holds, and how many if not.
        steps = (
            (LOAD, 0, 0, MACHINE),
            (IF_EQUAL, 0, 6, machine),
            (LOAD, 0, 0, CALL),
            (IF_EQUAL, 0, 4, kill),
            (LOAD, 0, 0, FIRST_ARGUMENT),
            (IF_GREATER, 0, 2, HOLDER_PROCESSES),
            (IF_GREATER, 1, 0, self._last),
            (RETURN, 0, 0, ASK),
            (RETURN, 0, 0, ALLOW),
        )
        code = b"".join(_packed(step, (2, 1, 1, 4)) for step in steps)
        program = _packed((len(steps),), (8,)) + bytes(_Pointer(code))
        flags = NEW_LISTENER | KEEP_SPECULATING
        try:
            return call("syscall", seccomp, SET_FILTER, flags | NO_INTERRUPTS, program)
        except OSError:
            # Before Linux 5.19.
            return call("syscall", seccomp, SET_FILTER, flags, program)

    def answer(self, listener: int, pause: "Pause") -> None:
        try:
            request = fcntl.ioctl(listener, RECEIVE, bytes(REQUEST_BYTES))
            process, signal = (
                int.from_bytes(request[at : at + 4], sys.byteorder) for at in (32, 40)
            )
            is_own = os.path.exists(f"/proc/{process}")
            error = 0 if is_own else self._signal(process, signal)
            if signal in ENDING and not (is_own or error):
                self._signalled.add(process)
            self._let_ports_close(process, ENDING_SECONDS if signal in ENDING else 0, pause)
            verdict = _packed((0, -error % 2**32, CARRY_ON * is_own), (8, 4, 4))
            fcntl.ioctl(listener, SEND, request[:8] + verdict)
        except OSError:
            # The caller was interrupted, or has ended.
            return

    def _let_ports_close(self, process: int, patience: float, pause: "Pause") -> None:
        """Whoever stops a server may start one at once, so its port must close in both bridges."""
        if process in self._signalled:
            end = time.monotonic() + patience
            while (lives := self._tables_with(process)) and time.monotonic() < end:
                pause(0.005)
            if not lives:
                self._signalled.remove(process)
                pause(3 * WATCH_SECONDS)

    def _tables_with(self, process: int) -> list[int]:
        return [table for table in self._tables if os.access(str(process), os.F_OK, dir_fd=table)]

    def _signal(self, process: int, signal: int) -> int:
        """Gives the error's number. If two jobs have such a process, neither is meant for sure."""
        if len(tables := self._tables_with(process)) != 1:
            return errno.ESRCH
        try:
            with_number = os.open(str(process), os.O_RDONLY | os.O_DIRECTORY, dir_fd=tables[0])
            try:
                call("syscall", PIDFD_SEND_SIGNAL, with_number, signal, None, 0)
            finally:
                os.close(with_number)
        except OSError:
            return errno.ESRCH
        return 0


class _Pointer(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "z"


def _processes_of(folder: str, name: str) -> int | None:
    """That sandbox's /proc. After a crash, the number in the name may be any process's."""
    parent, _, device = name.partition("-")
    try:
        table = os.open(f"/proc/{parent}/root/proc", os.O_RDONLY | os.O_DIRECTORY)
        if str(os.fstat(table).st_dev) == device != str(os.stat("/proc").st_dev):
            return table
        os.close(table)
    except PermissionError:
        return None
    except OSError:
        pass
    os.unlink(f"{folder}/{name}")
    return None


def _packed(numbers: tuple[int, ...], sizes: tuple[int, ...]) -> bytes:
    pairs = zip(numbers, sizes, strict=True)
    return b"".join(number.to_bytes(size, sys.byteorder) for number, size in pairs)
