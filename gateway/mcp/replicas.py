"""A legacy client's answer, cancellation or goodbye may reach another replica than its call did."""

import base64
from collections.abc import Callable

import msgspec

from remit.store.database import Database
from remit.wire.jsonrpc import Json, encode

TOPIC = "visit"
# Postgres takes notices of under 8,000 bytes.
PIECE = 7000


class Replicas:
    def __init__(self, db: Database, deliver: Callable[[str, Json | None], None]) -> None:
        self._db = db
        self._deliver = deliver
        self._pieces: list[str] = []

    async def tell(self, session_id: str, message: Json | None) -> None:
        """Deliver on every replica. No message means that the MCP session has ended."""
        text = base64.b64encode(self._db.keys.seal(TOPIC, encode((session_id, message)))).decode()
        async with self._db.connection() as connection, connection.transaction():
            for start in range(0, len(text), PIECE):
                mark = "+" if start + PIECE < len(text) else "."
                await self._db.notices.send(connection, TOPIC, text[start : start + PIECE] + mark)

    def hear(self, notice: str) -> None:
        """One transaction's notices arrive together and in order."""
        self._pieces.append(notice[:-1])
        if notice.endswith("+"):
            return
        text, self._pieces = "".join(self._pieces), []
        if notice:
            session_id, message = msgspec.json.decode(
                self._db.keys.unseal(TOPIC, base64.b64decode(text))
            )
            self._deliver(session_id, message)
