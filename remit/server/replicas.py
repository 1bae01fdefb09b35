"""Several gateway replicas on one port, each session kept on one of them.

Any replica accepts a connection. When a request's head names another replica's session, the
connection itself is handed over, so nothing is proxied and no address has to be believed.
"""

import asyncio
import os
import re
import signal
import socket
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

# Room for the longest head, and for what was read along with it.
INBOX_BYTES = 2**19
RETRY_SECONDS = 0.005
# A token's first claim is its session, which these 44 characters spell.
_SESSION = re.compile(rb"\r\n(?i:authorization):[ \t]*\S+ +[\w-]+\.([\w-]{44})")
_SCRAPE = re.compile(rb"GET /metrics/?(?:\?worker=(\d{1,4}))? ")
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Replica(NamedTuple):
    number: int
    inbox: socket.socket
    # What writes to each replica's inbox, by number.
    others: list[socket.socket]
    # A pipe that ends when the replicas should stop, or their parent has died.
    lifeline: int

    def owner_of(self, head: bytes) -> int:
        if scrape := _SCRAPE.match(head):
            return int(scrape[1] or 0) % len(self.others)
        session = _SESSION.search(head)
        return zlib.crc32(session[1]) % len(self.others) if session else self.number

    async def hand_over(self, owner: int, connection: int, received: bytes) -> bool:
        """False if it cannot be done, and so the request must be served here."""
        while True:
            try:
                return bool(socket.send_fds(self.others[owner], [received], [connection]))
            except BlockingIOError:
                await asyncio.sleep(RETRY_SECONDS)
            except OSError:
                return False

    def take_over(self, adopt: Callable[[socket.socket, bytes], None]) -> None:
        """From now on, `adopt` gets each connection that is handed here, and what it had sent."""

        def receive() -> None:
            with suppress(BlockingIOError):
                received, descriptors, *_ = socket.recv_fds(self.inbox, INBOX_BYTES, 1)
                for descriptor in descriptors:
                    os.set_inheritable(descriptor, False)
                    adopt(socket.socket(fileno=descriptor), received)

        asyncio.get_running_loop().add_reader(self.inbox, receive)

    def stop_with_parent(self) -> None:
        def stop() -> None:
            loop.remove_reader(self.lifeline)
            signal.raise_signal(signal.SIGTERM)

        loop = asyncio.get_running_loop()
        loop.add_reader(self.lifeline, stop)


def fork_replicas(count: int, listener: socket.socket) -> Replica:
    """Returns in each replica. This process stays their parent, and exits when they have."""
    pairs = [socket.socketpair(type=socket.SOCK_DGRAM) for _ in range(count)]
    ends = [end for pair in pairs for end in pair]
    for end in ends:
        end.setblocking(False)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, INBOX_BYTES)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, INBOX_BYTES)
    lifeline, held = os.pipe()
    for number, (inbox, _) in enumerate(pairs):
        if not os.fork():
            os.close(held)
            # So that writing to the inbox of a replica that has died fails.
            for other, _ in pairs[:number] + pairs[number + 1 :]:
                other.close()
            return Replica(number, inbox, [writer for _, writer in pairs], lifeline)
    for end in (listener, *ends):
        end.close()
    sys.exit(_supervise(count, held))


def _supervise(count: int, held: int) -> int:
    """When one replica ends they all stop, for whatever runs Remit to start them again."""
    with open(held, "wb", buffering=0) as lifeline:
        for number in _STOPS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: lifeline.close())
        failed = False
        for _ in range(count):
            process, status = os.wait()
            if os.WIFSIGNALED(status):
                name = signal.strsignal(os.WTERMSIG(status))
                print(f"Worker process {process} ended: {name}.", file=sys.stderr)
            failed |= bool(status)
            lifeline.close()
    return int(failed)
