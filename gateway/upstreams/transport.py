"""What a link needs of the thing that carries its messages."""

from collections.abc import Callable
from typing import Protocol

from remit.wire.jsonrpc import Failure, Message

Headers = dict[str, str]


class Receiver(Protocol):
    def receive(self, message: Message, stream_of: int | None = None) -> bool:
        """Take a message, and tell whether it was an answer that was awaited.

        `stream_of` is the request on whose HTTP response it came.
        """

    def weigh(self, messages: list[Message], size: int) -> Callable[[], bool]:
        """Told of a large line before its messages. Gives the test of whether reading must wait."""

    def settle(self, request_id: int, outcome: Failure) -> bool:
        """One request will get no answer."""

    def doubt(self) -> None:
        """The upstream may have restarted, and forgotten this conversation."""

    def lose(self, failure: Failure) -> None:
        """The transport is of no further use."""


class Transport(Protocol):
    async def open(self) -> None: ...

    async def send(self, body: bytes, headers: Headers, request_id: int | None = None) -> None:
        """Send one message, at most once. What comes back goes to the receiver."""

    async def listen(self, headers: Headers) -> None:
        """Receive what a legacy upstream sends outside any request, if that takes asking."""

    async def close(self) -> None: ...


TransportFactory = Callable[[Receiver], Transport]
