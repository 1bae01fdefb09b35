"""The command's parent. It starts the command, passes signals on, and makes the sandbox's sockets.

It is the sandbox's first process, unless it has joined one. As the first it can be taken over by
confined code, so the supervisor trusts nothing that it says.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import marshal
import select
import sys
import time

# All that is needed of `os`, and loaded already.
import posix as os  # isort: skip

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Pause = Callable[[float], None]
    Readers = dict[int, Callable[[int, Pause], None]]

STARTED = b"+"
LENGTH_BYTES = 8
LINGER_SECONDS = 0.05


def main(words: list[str]) -> None:
    if os.getpid() == 1:
        os.setsid()
        for _ in range(skipped := int(words[1])):
            _thread.start_new_thread(int, ())
        # A thread's id answers a signal until it has ended.
        while skipped and len(os.listdir("/proc/self/task")) > 1:
            time.sleep(0.001)
    orders, reports, channel = map(int, words[2:])
    serve(orders, reports, channel, lambda: False, {})
    # The end of the first process takes all others with it.
    os._exit(0)


def serve(
    orders: int, reports: int, channel: int, has_orphans: "Callable[[], bool]", readers: "Readers"
) -> None:
    """Until nothing is left running, or the orders end. `readers` serve further descriptors.

    The first order is the command, and each later one a signal's number. The first report is
    STARTED. The second is the command's status, and whether it has left anything running.
    """
    os.write(reports, STARTED)
    for descriptor in (orders, reports, channel):
        os.set_inheritable(descriptor, False)
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    _signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    for number in (_signal.SIGCHLD, _signal.SIGINT, _signal.SIGTERM):
        _signal.signal(number, lambda *_: None)
    supervisor = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, channel)
    sources, child, reported = [orders, channel, woken, *readers], 0, False
    while True:
        ready = select.select(sources, [], [], LINGER_SECONDS if reported else None)[0]
        if channel in ready and not _make_socket(supervisor):
            sources.remove(channel)
        for source in readers.keys() & ready:
            readers[source](source, lambda seconds: _pause(supervisor, seconds))
        if woken in ready:
            os.read(woken, 4096)
        if orders in ready and not child:
            child = _start(*marshal.loads(_read(orders, _length(orders))))
        elif orders in ready and not _pass_signal(orders, child):
            return
        status, has_children = _reap(child)
        if reported or status is not None:
            lingers = has_children or has_orphans()
            if not reported:
                os.write(reports, b"%d %d" % (status or 0, lingers))
            if not lingers:
                return
            reported = True


def _pause(supervisor: _socket.socket, seconds: float) -> None:
    """The bridge must not stand still meanwhile."""
    end = time.monotonic() + seconds
    while select.select([supervisor], [], [], max(end - time.monotonic(), 0))[0]:
        if not _make_socket(supervisor):
            return


def _length(orders: int) -> int:
    return int.from_bytes(_read(orders, LENGTH_BYTES))


def _read(descriptor: int, size: int) -> bytes:
    data = b""
    while len(data) < size and (more := os.read(descriptor, size - len(data))):
        data += more
    return data


def _start(
    command: list[str], environment: dict[str, str], streams: dict[int, int], limit_sockets: bool
) -> int:
    if limit_sockets:
        from remit.host.confinement import landlock

        landlock.limit_unix_sockets()
    moves = [(os.POSIX_SPAWN_DUP2, passed, wanted) for wanted, passed in streams.items()]
    for descriptor in streams.values():
        os.set_inheritable(descriptor, False)
    os.putenv("PATH", environment.get("PATH", "/bin:/usr/bin"))
    usual = (_signal.SIGPIPE, _signal.SIGXFSZ)
    child = os.posix_spawnp(
        command[0], command, environment, file_actions=moves, setpgroup=0, setsigdef=usual
    )
    for descriptor in set(streams.values()):
        os.close(descriptor)
    return child


def _reap(child: int) -> tuple[int | None, bool]:
    """The command's status if it has just ended, and whether any child is left."""
    status = None
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(ended[1]) if ended[0] == child else status
    except ChildProcessError:
        return status, False
    return status, True


def _pass_signal(orders: int, child: int) -> bool:
    """False if the orders have ended. On macOS, only this then ends the command."""
    number = os.read(orders, 1)
    try:
        os.killpg(child, number[0] if number else _signal.SIGKILL)
    except OSError:
        return bool(number)
    return bool(number)


def _make_socket(supervisor: _socket.socket) -> bool:
    """A socket stays in the network where it was made, whoever holds it."""
    if not (request := supervisor.recv(3)):
        return False
    try:
        made = _socket.socket(*request)
    except OSError:
        supervisor.send(b"-")
        return True
    passed = made.fileno().to_bytes(4, sys.byteorder)
    supervisor.sendmsg([b"+"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, passed)])
    made.close()
    return True
