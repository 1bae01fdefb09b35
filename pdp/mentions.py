"""The hosts, addresses and paths that a text mentions, and the ways a resource can be mentioned."""

import re
from collections.abc import Iterator
from contextlib import suppress
from html import unescape
from urllib.parse import unquote

from catalog.identities import Unidentifiable, canonical_host, fold, host_of

_WORD = re.compile(r"[^\s\"'`<>(){}|,;\\*^=&?#]{3,2048}")
_HOST = re.compile(r"(?:[\w-]+\.)+[\w-]+|\[[0-9a-f:.]+\]")
_AUTHORITY = re.compile(r"://(?:[^/]*@)?(\[[^\]]*\]|[^/:]+)")
_ADDRESS = re.compile(r"(?<![\w.+%-])[\w.+%-]+@(?:[\w-]+\.)+[\w-]+")
_JSON_BLANK = re.compile(r"\\[nrt]")
_QUERY = re.compile(r"\?([^\s\"'`<>()#\\]{1,2048})")
_LONG_SEGMENT = 16
_PUNCTUATION = ".:!_[]"


def mentions(text: str) -> set[str]:
    found: set[str] = set()
    # Tools often answer with JSON inside their text.
    text = _JSON_BLANK.sub(" ", text).replace("\\/", "/")
    found.update(map(link_part, _QUERY.findall(text)))
    for word in set(_WORD.findall(fold(unquote(unescape(text))))):
        if "." in word or "/" in word:
            found.update(_in_word(word))
    return found


def link_part(text: str) -> str:
    """How a link's query string, or a segment of it that could hold data, is mentioned."""
    return "part " + fold(unquote(text.replace("&amp;", "&"))).rstrip(_PUNCTUATION)


def ways_to_mention(identity: str) -> list[str]:
    """What `mentions` would find in a text that names this resource."""
    folded = fold(identity)
    scheme, _, rest = folded.partition(":")
    if scheme == "mailto":
        return [f"address {rest}"]
    if host := host_of(folded):
        return [f"host {host}"]
    if scheme == "tool":
        return []
    segments = rest.strip("/").split("/")
    return [f"path {'/'.join(segments[start:])}" for start in range(len(segments))]


def _in_word(word: str) -> Iterator[str]:
    if "/" in word:
        yield from (link_part(part) for part in word.split("/") if len(part) >= _LONG_SEGMENT)
    if "@" in word:
        yield from (f"address {address}" for address in _ADDRESS.findall(word))
    if "://" in word:
        for host in _AUTHORITY.findall(word):
            yield from _host(host.rstrip(".!"))
        scheme, _, rest = word.partition("://")
        host, _, path = rest.partition("/")
        # A repository is named by the first two segments of its address.
        word = "/" + (path if scheme.endswith("file") else "/".join(path.split("/")[:2]))
        if host and not host.endswith("github.com"):
            return
    elif "@" not in word and (bare := _HOST.match(word.lstrip("_"))):
        yield from _host(bare[0])
    path = word.rstrip(_PUNCTUATION).rpartition(":")[2].lstrip("[@")
    if "/" in path or path.startswith("."):
        segments = [s for s in path.split("/") if s not in ("", ".", "..", "~", "$home")]
        if segments:
            yield f"path {'/'.join(segments)}"


def _host(text: str) -> Iterator[str]:
    with suppress(Unidentifiable):
        yield f"host {canonical_host(text)}"
