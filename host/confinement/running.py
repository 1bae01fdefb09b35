"""A sandbox's processes, and the supervisor's ends of the pipes to them."""

import _socket
import fcntl
import marshal
import os

from remit.host.confinement import init, joining
from remit.host.confinement.output import write_all
from remit.host.confinement.plan import LAUNCHER

# Shells name the descriptors below, and those of `<(...)` up to 63.
FIRST_FREE_DESCRIPTOR = 64


class Running:
    def __init__(self) -> None:
        (orders, self.orders), (self.reports, reporter) = os.pipe(), os.pipe()
        (self._complaints, self._complainer), (self.channel, far) = os.pipe(), _socket.socketpair()
        self._far_ends = [inheritable(each) for each in (orders, reporter, far.detach())]
        self._processes: list[int] = []
        self._is_joined = False

    def start(self, words: list[str], skipped_ids: int) -> None:
        """With a Python of its own as the first process."""
        words = [*words, *LAUNCHER, "--init", str(skipped_ids), *map(str, self._far_ends)]
        self._spawn(words, [])
        _close(*self._far_ends, self._complainer)

    def join(self, words: list[str], streams: set[int], covers: list[str]) -> bool:
        """With a fork of this process, which is quicker. If that fails, nothing is left running."""
        (info, informer), (ready, announcer), (holding, lifeline) = (os.pipe() for _ in range(3))
        informer = inheritable(informer)
        actions = [(os.POSIX_SPAWN_DUP2, holding, 0), (os.POSIX_SPAWN_DUP2, announcer, 1)]
        closed = [(os.POSIX_SPAWN_CLOSE, each) for each in (*streams, *self._far_ends)]
        words = [words[0], "--info-fd", str(informer), *words[1:], *joining.HOLDER]
        bubblewrap = self._spawn(words, [*actions, *closed])
        if not (fork := os.fork()):
            try:
                os.dup2(self._complainer, 2)
                _close_all_but(0, 1, 2, info, ready, lifeline, *streams, *self._far_ends)
                joining.serve(bubblewrap, info, ready, covers, *self._far_ends)
            except Exception as error:
                os.write(2, f"{error}\n".encode(errors="replace"))
            finally:
                os._exit(0)
        self._processes.append(fork)
        _close(info, informer, ready, announcer, holding, lifeline)
        _close(*self._far_ends, self._complainer)
        self._is_joined = os.read(self.reports, 1) == joining.JOINED
        if not self._is_joined:
            self.wait()
            _close(self.orders, self.reports, self._complaints, self.channel.detach())
        return self._is_joined

    def order(self, command: list[str], *details: object) -> None:
        command = joining.by_system_program(command) if self._is_joined else command
        order = marshal.dumps((command, *details))  # type: ignore[arg-type]
        write_all(self.orders, len(order).to_bytes(init.LENGTH_BYTES) + order)

    def complaint(self) -> str:
        return os.read(self._complaints, 4000).decode(errors="replace").strip().rpartition("\n")[2]

    def kill(self) -> None:
        """The sandbox ends when its orders do. The number stays taken, for whoever still writes."""
        silence(self.orders)

    def wait(self) -> None:
        while self._processes:
            os.waitpid(self._processes.pop(), 0)

    def _spawn(self, words: list[str], actions: list[tuple[int, ...]]) -> int:
        actions = [*actions, (os.POSIX_SPAWN_DUP2, self._complainer, 2)]
        self._processes.append(os.posix_spawn(words[0], words, {}, file_actions=actions))
        return self._processes[-1]


def inheritable(descriptor: int) -> int:
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD, FIRST_FREE_DESCRIPTOR)
    os.close(descriptor)
    return moved


def silence(*descriptors: int) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(nothing, descriptor, inheritable=descriptor <= 2)
    os.close(nothing)


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _close_all_but(*kept: int) -> None:
    for descriptor in {*map(int, os.listdir("/dev/fd"))} - {*kept}:
        # One of them was the listing's own, and this does not mind.
        os.closerange(descriptor, descriptor + 1)
