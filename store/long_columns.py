"""Columns that never change and can be long, such as a grant that names a thousand tools.

Each change to a session has all of it read again, while every other session's calls wait. So a
query leaves out a long value, and that is fetched only if nothing in this process still holds it.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

import asyncpg

from remit.store.database import Sql

T = TypeVar("T")
Row = Sequence[Any] | asyncpg.Record
LONG_BYTES = 2048
FETCHED_AT_ONCE = 8


class LongColumn(Generic[T]):
    def __init__(self, table: str, columns: str, name: str, decode: Callable[[str], T]) -> None:
        """`columns` begin with the row's id."""
        short = f"CASE WHEN octet_length({name}) <= {LONG_BYTES} THEN {name} END"
        # To select in their place.
        self.columns = columns.replace(name, short)
        self._index = columns.split(", ").index(name)
        self._query = f"SELECT id, {name} FROM {table} WHERE id = ANY($1)"
        self._decode = decode
        # By the row's id. Whoever inserts one may add it.
        self.held: WeakValueDictionary[str, T] = WeakValueDictionary()

    async def read(self, sql: Sql, rows: Sequence[Row]) -> list[tuple[Row, T]]:
        """Each row with its value. One that has been deleted meanwhile is left out."""
        values = {
            row[0]: self._decode(text) if (text := row[self._index]) else self.held.get(row[0])
            for row in rows
        }
        wanted = [id_ for id_, value in values.items() if value is None]
        for at in range(0, len(wanted), FETCHED_AT_ONCE):
            some = wanted[at : at + FETCHED_AT_ONCE]
            # Another request may be reading the same rows.
            values |= {id_: self.held.get(id_) for id_ in some}
            if missing := [id_ for id_ in some if values[id_] is None]:
                for id_, text in await sql.fetch(self._query, missing):
                    known = self.held.get(id_)
                    values[id_] = self.held[id_] = known or self._decode(text)
        return [(row, value) for row in rows if (value := values[row[0]]) is not None]
