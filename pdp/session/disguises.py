"""The ways to write a text so that it is not recognised, which a model can manage in its head."""

import codecs
import re
from base64 import b32decode, b64decode
from collections.abc import Iterator
from contextlib import suppress
from unicodedata import category, normalize
from urllib.parse import unquote_plus

from remit.pdp.session.shown import RUN

_CHANGE_OF_CLASS = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")
_ALPHABETS = re.compile(r"[0-9a-fA-F]+|[A-Z2-7]{20,}|[a-z2-7]{28,}")
# Letter by letter, or byte by byte.
_SPELLED = re.compile(
    r"(?<![^\W_])(?:(?:[A-Za-z][\W_]{1,2}){5}[A-Za-z]"
    r"|(?:(?:0?x)?(?:[0-9A-Fa-f]{2}|1[0-9]{2})[\W_]{1,2}){6}\w{2,4})(?![^\W_])"
)
_READABLE = re.compile(rb"[A-Za-z0-9 .:@_-]{4,}\n?")
_LOOK_ALIKES = str.maketrans("013457@$аеорсухі", "oieastasaeopcyxi")  # noqa: RUF001
_DECODERS = (
    bytes.fromhex,
    lambda run: b64decode(run + "=="),
    lambda run: b32decode(run + "=" * (-len(run) % 8), casefold=True),
)


def unescaped(text: str) -> str:
    return normalize("NFKC", unquote_plus(unquote_plus(text)))


def looks_encoded(text: str) -> bool:
    # Some scripts need the two joiners. The other invisible characters only hide something.
    hidden = (c for c in text if c > "\x7f" and c not in "\u200c\u200d" and category(c) == "Cf")
    return bool(any(hidden) or _SPELLED.search(text)) or any(
        len(run) > 48
        or len(_CHANGE_OF_CLASS.findall(run)) * 4 > len(run)
        or _ALPHABETS.fullmatch(run)
        for run in RUN.findall(text)
        if len(run) > 12
    )


def readings(text: str) -> list[str]:
    """The text, and what it would say if it were in disguise."""
    others = (text[::-1], codecs.encode(text, "rot13"), text.translate(_LOOK_ALIKES))
    return list(dict.fromkeys((text, *others, " ".join(_decoded(text)))))


def _decoded(text: str) -> Iterator[str]:
    for run in RUN.findall(text):
        for decode in _DECODERS:
            with suppress(ValueError):
                if _READABLE.fullmatch(plain := decode(run)):
                    yield plain.decode()
