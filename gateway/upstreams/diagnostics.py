"""An upstream's own words about its troubles, kept short and free of its secrets."""

import re
from collections.abc import Callable
from urllib.parse import parse_qsl, quote, urlsplit

from remit.catalog.credentials import mask_text
from remit.pdp.config.model import Upstream
from remit.wire.jsonrpc import encode

TAIL_CHARACTERS = 4000
# Shorter values ("1", "true") are settings, and masking them would shred the text.
SHORTEST_SECRET = 6
SHORTEST_URL_SECRET = 16
MASKED = "[secret]"
_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


class Diagnostics:
    def __init__(self, upstream: Upstream, tokens: Callable[[], list[str]] = list) -> None:
        self._tokens = tokens
        self._secrets = sorted(_secrets(upstream), key=len, reverse=True)
        # Enough that a secret cut in two by the limit lies outside the part that is shown.
        self._margin = len(self._secrets[0].encode()) if self._secrets else 0
        self._stderr = b""
        self._cut = False

    def add_stderr(self, data: bytes) -> None:
        kept = TAIL_CHARACTERS + self._margin
        self._cut |= len(self._stderr) + len(data) > kept
        self._stderr = (self._stderr + data)[-kept:]

    def stderr(self) -> str:
        text = self._stderr.decode(errors="replace")
        hidden = bytearray(len(text))
        for secret in self._secrets:
            for found in re.finditer(re.escape(secret), text):
                hidden[found.start() : found.end()] = b"\1" * len(secret)
        start = self._margin if self._cut else 0
        shown = "".join("\0" if hide else c for c, hide in zip(text, hidden, strict=True))[start:]
        return self.mask(re.sub("\0+", MASKED, shown))

    def mask(self, text: str) -> str:
        text = _CONTROLS.sub("", text)
        for secret in (*self._tokens(), *self._secrets):
            text = text.replace(secret, MASKED)
        return mask_text(text)


def _secrets(upstream: Upstream) -> set[str]:
    values = [*upstream.env.values(), *upstream.headers.values()]
    values += [value.rpartition(" ")[2] for value in upstream.headers.values()]
    values += [line for value in upstream.env.values() for line in value.splitlines()]
    for text in (upstream.url, *upstream.command, *upstream.env.values()):
        values += re.findall(r"://[^/@:\s]*:([^/\s]+)@", text)
    url = urlsplit(upstream.url)
    values += [value for _, value in parse_qsl(url.query)]
    values += [part for part in url.path.split("/") if len(part) >= SHORTEST_URL_SECRET]
    for flag, value in zip(upstream.command, (*upstream.command[1:], ""), strict=False):
        name, equals, attached = flag.partition("=")
        if re.fullmatch(r"(?i)[\w-]*(key|token|secret|password)", name):
            values.append(attached if equals else value)
    return {
        form
        for value in values
        if len(value) >= SHORTEST_SECRET
        for form in (value, quote(value, safe=""), encode(value).decode()[1:-1])
    }
