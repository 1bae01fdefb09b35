"""Which upstream gave a session the address of a resource. Such resources are often in no list."""

import re

import msgspec

from remit.catalog.masking.search import Search
from remit.gateway.load import LARGE_RESULT_BYTES

MAX_REMEMBERED = 50_000
MAX_PER_RESULT = 1000
_URI = re.compile(rb'"uri"\s*:\s*("(?:[^"\\]|\\.){1,16384}+")')


class Links:
    def __init__(self) -> None:
        # Oldest first. Keys are hashes, so that long addresses take no room.
        self._givers: dict[int, frozenset[str]] = {}
        # Over a long text, this is six times as quick as `in`.
        self._key = Search([b'"uri"'], once=True)

    def note(self, session: str, upstream: str, result: bytes) -> None:
        is_long = len(result) > LARGE_RESULT_BYTES
        if not (self._key.hits(result) if is_long else b'"uri"' in result):
            return
        for _, found in zip(range(MAX_PER_RESULT), _URI.finditer(result), strict=False):
            try:
                key = hash((session, msgspec.json.decode(found[1])))
            except ValueError:
                continue
            self._givers[key] = self._givers.pop(key, frozenset()) | {upstream}
            if len(self._givers) > MAX_REMEMBERED:
                del self._givers[next(iter(self._givers))]

    def givers(self, session: str, uri: str) -> frozenset[str]:
        return self._givers.get(hash((session, uri)), frozenset())
