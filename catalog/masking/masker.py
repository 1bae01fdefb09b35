"""Masks what an upstream returns. JSON in which nothing is found comes back as the same bytes."""

import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import cached_property, lru_cache, partial
from typing import Any
from urllib.parse import quote

import msgspec
import re2

from remit.catalog.credentials import MASK
from remit.catalog.masking import rules
from remit.catalog.masking.personal import PERSONAL_DATA, PersonalData
from remit.catalog.masking.rules import Finding
from remit.catalog.masking.search import Search

# A longer stored secret is searched for by its start, and then compared.
SEARCHED_BYTES = 64
_MASK = MASK.encode()
# Numbers keep all their digits.
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode
_QUIET = re2.Options()
_QUIET.log_errors = False


def pattern_problem(pattern: str) -> str | None:
    try:
        matches_nothing = re2.compile(pattern, _QUIET).search("")
    except re2.error as error:
        return f"It is not a regular expression that RE2 reads: {error.args[0].decode()}."
    return "It matches the empty text." if matches_nothing else None


class Masker:
    def __init__(
        self,
        stored: frozenset[str] = frozenset(),
        personal: Iterable[PersonalData] = (),
        patterns: Iterable[tuple[str, str]] = (),
        *,
        secrets: bool = True,
    ) -> None:
        """`stored` are secrets known by value. `patterns` are further kinds, with their names."""
        self._secrets = secrets
        self._known = stored if secrets else frozenset()
        chosen = [(str(kind), *PERSONAL_DATA[kind]) for kind in personal]
        chosen += [(kind, pattern, bool) for kind, pattern in patterns]
        self._further = [(kind, re2.compile(text, _QUIET), test) for kind, text, test in chosen]

    def knowing(self, secrets: Iterable[str]) -> "Masker":
        """The same, with more secrets that are known by value."""
        more = Masker(self._known.union(secrets), secrets=self._secrets)
        more._further = self._further
        return more

    @cached_property
    def _stored(self) -> Search | None:
        return _stored_search(self._known)[1] if self._known else None

    def is_clean(self, data: bytes) -> bool:
        """A quick test that most JSON passes. What fails it may still hold nothing to mask."""
        return not (
            self._further
            or (self._secrets and rules.search().hits(data))
            or (self._stored and self._stored.hits(data))
        )

    def json(self, data: bytes, kinds: set[str]) -> bytes:
        """Adds the kinds that it masked to `kinds`. Raises ValueError or RecursionError."""
        if self._secrets:
            data = self._without_secrets(data, kinds)
        if self._further:
            value = _decode(data)
            if (masked := self._without_further("", value, kinds)) != value:
                data = _encode(masked)
        return data

    def value(self, value: Any, kinds: set[str]) -> Any:
        data = _encode(value)
        masked = self.json(data, kinds)
        return value if masked is data else msgspec.json.decode(masked)

    def _without_secrets(self, original: bytes, kinds: set[str]) -> bytes:
        data, hits = original, rules.search().hits(original)
        if rules.is_oddly_escaped(hits):
            data = _encode(_decode(data))
            hits = rules.search().hits(data)
        found = [*self._stored_in(data), *rules.findings(data, hits)]
        masked = _spliced(data, found, kinds) if found else data
        return original if masked == data else masked

    def _stored_in(self, data: bytes) -> Iterator[Finding]:
        for number, end in self._stored.hits(data) if self._stored else ():
            spelling = _stored_search(self._known)[0][number]
            if data.startswith(spelling, start := end - min(len(spelling), SEARCHED_BYTES)):
                yield "stored-secret", start, start + len(spelling)

    def _without_further(self, key: str, value: Any, kinds: set[str]) -> Any:
        if isinstance(value, list):
            return [self._without_further(key, item, kinds) for item in value]
        if isinstance(value, dict):
            binary = "data" if value.get("type") in ("image", "audio") else "blob"
            return {
                name: item if name == binary else self._without_further(name, item, kinds)
                for name, item in value.items()
            }
        if not isinstance(value, str):
            return value
        # Some patterns look for a label, which in JSON is the key.
        label = f'"{key}":"'
        for kind, pattern, test in self._further:
            before = label if kind in PERSONAL_DATA else ""
            hide = partial(_hidden, kind, test, len(before), kinds)
            value = pattern.sub(hide, before + value)[len(before) :]
        return value


def _hidden(kind: str, test: Callable[[str], bool], first: int, kinds: set[str], found: Any) -> str:
    group = (found.lastindex or 0) if kind in PERSONAL_DATA else 0
    (start, end), whole = found.span(group), str(found[0])
    if start < first or start == end or not test(found[group]):
        return whole
    kinds.add(kind)
    return whole[: start - found.start()] + MASK + whole[end - found.start() :]


@lru_cache(maxsize=256)
def _stored_search(secrets: frozenset[str]) -> tuple[list[bytes], Search]:
    spellings = sorted({spelling for secret in secrets for spelling in _spellings(secret)})
    patterns = [b"".join(b"\\x%02x" % byte for byte in s[:SEARCHED_BYTES]) for s in spellings]
    return spellings, Search(patterns)


def _spellings(secret: str) -> Iterator[bytes]:
    encoded = b64encode(secret.encode()).decode().rstrip("=")
    for text in (secret, quote(secret, safe=""), encoded):
        for escaped in (text, json.dumps(text)[1:-1]):
            for spelling in (_encode(escaped)[1:-1], json.dumps(escaped)[1:-1].encode()):
                yield spelling
                yield re.sub(rb"[<>&]", lambda sign: b"\\u%04x" % ord(sign[0]), spelling)


def _spliced(data: bytes, found: list[Finding], kinds: set[str]) -> bytes:
    """Only the inside of a string is replaced, so the JSON keeps its structure and its types."""
    pieces: list[bytes] = []
    copied = counted = quotes = 0
    in_blob = False
    for kind, start, end in sorted(found, key=lambda finding: finding[1]):
        if start < copied:
            copied = max(copied, end)
            continue
        between = data[counted:start].replace(b"\\\\", b"")
        if between.endswith(b"\\"):
            start -= 1
        quotes += between.count(b'"') - between.count(b'\\"')
        counted = start
        if (opened := between.rfind(b'"')) >= 0:
            in_blob = between.endswith((b'"blob":', b'"blob": '), 0, opened)
        if quotes % 2 and not in_blob and data[start:end] != _MASK:
            pieces += data[copied:start], _MASK
            copied = end
            kinds.add(kind)
    return b"".join((*pieces, data[copied:]))
