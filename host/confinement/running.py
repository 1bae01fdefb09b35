"""A sandbox's processes, and the supervisor's ends of the pipes to them."""

import _socket
import fcntl
import marshal
import os

from remit.host.confinement import init, joining
from remit.host.confinement.guards import Holder, close_all_but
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
        # The command's parent, if that has joined the sandbox from outside.
        self.joined, self.failure = 0, ""

    def start(self, words: list[str], skipped_ids: int) -> bool:
        """With a Python of its own as the first process."""
        words = [*words, *LAUNCHER, "--init", str(skipped_ids), *map(str, self._far_ends)]
        actions = [(os.POSIX_SPAWN_DUP2, self._complainer, 2)]
        self._processes.append(os.posix_spawn(words[0], words, {}, file_actions=actions))
        _close(*self._far_ends, self._complainer)
        return self._has_started()

    def join(self, holder: Holder, streams: set[int]) -> bool:
        """With a fork of this process, which is quicker."""
        handed = (holder.info, holder.ready, holder.lifeline, *self._far_ends)
        if not (fork := os.fork()):
            try:
                os.dup2(self._complainer, 2)
                close_all_but(0, 1, 2, *handed, *streams)
                joining.serve(holder, *self._far_ends)
            except Exception as error:
                os.write(2, f"{error}\n".encode(errors="replace"))
            finally:
                os._exit(0)
        self._processes.append(fork)
        _close(*handed, self._complainer)
        self.joined = fork * self._has_started()
        return bool(self.joined)

    def _has_started(self) -> bool:
        """If not, nothing is left running or open, and `failure` says why."""
        if os.read(self.reports, 1) == init.STARTED:
            return True
        self.failure = self.complaint() or "it ended early"
        self.wait()
        _close(self.orders, self.reports, self._complaints, self.channel.detach())
        return False

    def order(self, command: list[str], *details: object) -> None:
        command = joining.by_system_program(command) if self.joined else command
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
