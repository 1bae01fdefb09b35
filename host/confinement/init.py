"""The first process in the sandbox. It starts the command, and reaps what the command leaves.

Confined code can take it over, so the supervisor trusts nothing that it says.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import io
import marshal
import sys

# All that is needed of `os`, and loaded already.
import posix as os  # isort: skip


def main(words: list[str]) -> None:
    orders, reports, sockets = descriptors = tuple(map(int, words[2:]))
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    if os.getpid() == 1:
        os.setsid()
        for _ in range(int(words[1])):
            _thread.start_new_thread(int, ())
    # Sockets come first, so that the command finds the proxy and the loopback services in place.
    _thread.start_new_thread(_make_sockets, (sockets,))
    with open(orders, "rb", closefd=False) as stream:
        command, environment, streams, limit_sockets = marshal.load(stream)
        if limit_sockets:
            from remit.host.confinement import landlock

            landlock.limit_unix_sockets()
        child = _start(command, environment, streams)
        _thread.start_new_thread(_pass_signals, (stream, child))
        _reap(child, reports)


def _start(command: list[str], environment: dict[str, str], streams: dict[int, int]) -> int:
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


def _reap(child: int, reports: int) -> None:
    """Reports the command's status, and whether it has left anything running."""
    try:
        while (ended := os.wait())[0] != child:
            pass
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            lingers = True
        except ChildProcessError:
            lingers = False
        os.write(reports, b"%d %d" % (os.waitstatus_to_exitcode(ended[1]), lingers))
        while True:
            os.wait()
    finally:
        os._exit(0)


def _pass_signals(stream: io.BufferedReader, child: int) -> None:
    while number := stream.read(1):
        try:
            os.killpg(child, number[0])
        except OSError:
            continue
    # The end of the first process takes all others with it. macOS has no such rule.
    try:
        os.killpg(child, _signal.SIGKILL)
    finally:
        os._exit(0)


def _make_sockets(channel: int) -> None:
    """A socket stays in the network where it was made, whoever holds it."""
    supervisor = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, channel)
    while request := os.read(channel, 3):
        try:
            made = _socket.socket(*request)
        except OSError:
            os.write(channel, b"-")
            continue
        passed = made.fileno().to_bytes(4, sys.byteorder)
        supervisor.sendmsg([b"+"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, passed)])
        made.close()
