"""Join a sandbox's own network to this machine's loopback, port by port and in both directions."""

import _socket
import _thread
import os
import sys

from remit.host.confinement.plan import Plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

Socket = _socket.socket
Address = tuple[str, int]
V4, V6 = "127.0.0.1", "::1"
CHUNK_BYTES = 65_536
# How soon a port that opens or closes on one side does so on the other.
WATCH_SECONDS = 0.05
# A netlink request for all listening TCP sockets of one family: see sock_diag(7).
NETLINK, SOCK_DIAG, BY_FAMILY, DUMP, LISTENING = 16, 4, 20, 0x301, 1 << 10


class Side:
    """One of the two networks."""

    def __init__(self, make: "Callable[[int, int, int], Socket]") -> None:
        self._make = make
        self._diagnostics: Socket | None = None
        # The listeners here that stand for services of the other side.
        self.mirrors: dict[Address, Socket] = {}

    def listen(self, address: Address, serve: "Callable[[Socket], None]") -> Socket:
        listener = self._stream(address)
        listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(512)
        _thread.start_new_thread(_accept, (listener, serve))
        return listener

    def join(self, client: Socket, address: Address) -> None:
        server = self._stream(address)
        server.connect(address)
        relay(client, server)

    def services(self) -> set[Address]:
        """The loopback addresses at which something other than a mirror listens."""
        self._diagnostics = self._diagnostics or self._make(NETLINK, _socket.SOCK_DGRAM, SOCK_DIAG)
        own = {os.fstat(mirror.fileno()).st_ino for mirror in self.mirrors.values()}
        found: set[Address] = set()
        for family, size in ((_socket.AF_INET, 4), (_socket.AF_INET6, 16)):
            for entry in _dump(self._diagnostics, family):
                if int.from_bytes(entry[68:72], sys.byteorder) not in own:
                    host = _socket.inet_ntop(family, entry[8 : 8 + size]).removeprefix("::ffff:")
                    hosts = {"0.0.0.0": (V4,), "::": (V4, V6)}.get(host, (host,))
                    port = int.from_bytes(entry[4:6])
                    found.update((each, port) for each in hosts if is_loopback(each))
        return found

    def mirror(self, wanted: set[Address], other: "Side") -> None:
        for address in self.mirrors.keys() - wanted:
            self.mirrors.pop(address).shutdown(_socket.SHUT_RDWR)
        for address in wanted - self.mirrors.keys():

            def serve(client: Socket, address: Address = address) -> None:
                other.join(client, address)

            try:
                self.mirrors[address] = self.listen(address, serve)
            except OSError:
                continue

    def _stream(self, address: Address) -> Socket:
        family = _socket.AF_INET6 if ":" in address[0] else _socket.AF_INET
        return self._make(family, _socket.SOCK_STREAM, 0)


class Bridge:
    def __init__(self, plan: Plan, channel: Socket, outside: Side) -> None:
        self._plan, self._channel = plan, channel
        self._asking = _thread.allocate_lock()
        self.inside, self._outside = Side(self._made_inside), outside
        # Ports inside that are nobody else's to use.
        self.private: set[int] = set()

    def update(self) -> None:
        both_ways = self._plan.ports is None
        self.mirror(self._outside.services(), self.inside.services() if both_ways else set())

    def mirror(self, outer: set[Address], inner: set[Address]) -> None:
        """These are the services of each side."""
        plan = self._plan
        closed = {*plan.closed_ports, *self.private}
        outer = {each for each in outer if each[1] not in closed}
        if plan.ports is not None:
            self.inside.mirror({each for each in outer if each[1] in plan.ports}, self._outside)
            return
        inner = {each for each in inner if each[1] not in closed}
        self.inside.mirror(outer - inner, self._outside)
        self._outside.mirror(inner - outer, self.inside)

    def close(self) -> None:
        self._outside.mirror(set(), self.inside)

    def _made_inside(self, family: int, kind: int, protocol: int) -> Socket:
        with self._asking:
            self._channel.send(bytes((family, kind, protocol)))
            passed = self._channel.recvmsg(1, _socket.CMSG_LEN(4))[1]
        if not passed:
            raise OSError("the sandbox made no socket")
        descriptor = int.from_bytes(passed[0][2], sys.byteorder)
        os.set_inheritable(descriptor, False)
        return Socket(family, kind, protocol, descriptor)


def is_loopback(host: str) -> bool:
    return host == V6 or host.startswith("127.")


def relay(one: Socket, other: Socket) -> None:
    """Copy both ways, until both have ended."""
    for end in (one, other):
        end.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    _thread.start_new_thread(_copy, (other, one))
    _copy(one, other)


def _copy(source: Socket, target: Socket) -> None:
    """Each socket closes when the second of the two copies lets go of it."""
    try:
        while data := source.recv(CHUNK_BYTES):
            target.sendall(data)
        how = _socket.SHUT_WR
    except OSError:
        how = _socket.SHUT_RDWR
    try:
        target.shutdown(how)
    except OSError:
        return


def _accept(listener: Socket, serve: "Callable[[Socket], None]") -> None:
    try:
        while True:
            descriptor = listener._accept()[0]  # type: ignore[attr-defined]
            _thread.start_new_thread(_serve, (serve, Socket(fileno=descriptor)))
    except (OSError, RuntimeError):
        return


def _serve(serve: "Callable[[Socket], None]", client: Socket) -> None:
    try:
        serve(client)
    except OSError:
        client.close()


def _dump(diagnostics: Socket, family: int) -> list[bytes]:
    order = sys.byteorder
    header = (72).to_bytes(4, order) + BY_FAMILY.to_bytes(2, order) + DUMP.to_bytes(2, order)
    wanted = bytes((family, _socket.IPPROTO_TCP, 0, 0)) + LISTENING.to_bytes(4, order)
    diagnostics.send(header + bytes(8) + wanted + bytes(48))
    entries: list[bytes] = []
    while data := diagnostics.recv(CHUNK_BYTES):
        while data:
            length = int.from_bytes(data[:4], order)
            if length < 88 or int.from_bytes(data[4:6], order) != BY_FAMILY:
                return entries
            entries.append(data[16:length])
            data = data[length:]
    return entries
