"""The hosts, addresses and paths that a text mentions, and the ways a resource can be mentioned."""

import re
from collections.abc import Iterator
from contextlib import suppress
from html import unescape
from stringprep import b1_set
from unicodedata import normalize
from urllib.parse import unquote

from remit.catalog.identities import Unidentifiable, canonical_host, fold, host_of

_WORD = re.compile(r"[^\s\"'`<>(){}|,;\\*^=&?#]{3,2048}")
_HOST = re.compile(r"(?:[\w-]+\.)+[\w-]+|\[[0-9a-f:.]+\]")
_AUTHORITY = re.compile(r"://(?:[^/]*@)?(\[[^\]]*\]|[^/:]+)")
_ADDRESS = re.compile(r"(?<![\w.+%-])[\w.+%-]+@(?:[\w-]+\.)+[\w-]+")
_JSON_BLANK = re.compile(r"\\[nrt]")
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[/_.+@-])")
# Python refuses to read a number of thousands of digits, and no character has more than seven.
_LONG_REFERENCE = re.compile(r"&#0*+(?:([0-9]{1,7})(?![0-9])|[0-9]{8,}|(?<=0))")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_QUERY = re.compile(r"\?([^\s\"'`<>()#\\]{1,2048})")
_LONG_SEGMENT = 16
# A longer path is known by its end.
_PATH_SEGMENTS = 12
# Characters that a host name ignores, and another kind of dot.
_AS_IN_HOSTS = {**dict.fromkeys(b1_set), 0x3002: "."}
_PUNCTUATION = ".:!_[]"


def mentions(text: str) -> set[str]:
    found: set[str] = set()
    # Tools often answer with JSON inside their text.
    text = _JSON_BLANK.sub(" ", text)
    text = _MARKDOWN_ESCAPE.sub("", text)
    found.update(map(link_part, _QUERY.findall(text)))
    text = fold(unquote(unescape(_LONG_REFERENCE.sub(r"&#0\1", text))))
    if not text.isascii():
        # Many languages put no space, or their own punctuation, around an address.
        text += " " + _NOT_ASCII.sub(" ", text)
    for word in set(_WORD.findall(text)):
        if "." in word or "/" in word or "]:" in word:
            found.update(_in_word(word))
    return found


def is_destination(mention: str) -> bool:
    return mention.startswith(("host ", "address "))


def link_part(text: str) -> str:
    """How a link's query string, or a segment of it that could hold data, is mentioned."""
    return "part " + fold(unquote(text.replace("&amp;", "&"))).rstrip(_PUNCTUATION)


def ways_to_mention(identity: str) -> list[str]:
    """What `mentions` would find in a text that names this resource."""
    folded = fold(identity)
    scheme, _, rest = folded.partition(":")
    if scheme == "mailto":
        local, at, domain = rest.rpartition("@")
        return [f"address {local}{at}{each}" for each in _spellings(domain)]
    if host := host_of(folded):
        return [f"host {each}" for each in _spellings(host)]
    if scheme == "tool":
        return []
    segments = rest.strip("/").split("/")[-_PATH_SEGMENTS:]
    return [f"path {'/'.join(segments[start:])}" for start in range(len(segments))]


def _in_word(word: str) -> Iterator[str]:
    if "/" in word:
        yield from (link_part(part) for part in word.split("/") if len(part) >= _LONG_SEGMENT)
    if "@" in word:
        for address in _ADDRESS.findall(word):
            # Underscores around it are emphasis.
            for local, _, domain in {address.partition("@"), address.strip("_").partition("@")}:
                yield from _with_host(f"address {local}@", domain)
    if "://" in word:
        for host in _AUTHORITY.findall(word):
            yield from _with_host("host ", host if host[0] == "[" else host.rstrip(_PUNCTUATION))
        scheme, _, rest = word.partition("://")
        host, _, path = rest.partition("/")
        # A repository is named by the first two segments of its address.
        word = "/" + (path if scheme.endswith("file") else "/".join(path.split("/")[:2]))
        if host and not host.endswith("github.com"):
            return
    elif "@" not in word:
        for start in (word, *word.partition("/")[0].replace("[", ":").split(":")):
            if bare := _HOST.match(start.lstrip("_.")):
                yield from _with_host("host ", bare[0].rstrip("_"))
    path = word.rstrip(_PUNCTUATION).rpartition(":")[2].lstrip("[@")
    if "/" in path or path.startswith("."):
        segments = [s for s in path.split("/") if s not in ("", ".", "..", "~", "$home")]
        if segments:
            yield f"path {'/'.join(segments[-_PATH_SEGMENTS:])}"


def _with_host(start: str, host: str) -> Iterator[str]:
    """An international name stays as it is: unspaced prose looks like one, and punycode is slow."""
    host = host if host.isascii() else normalize("NFKC", host).translate(_AS_IN_HOSTS)
    if not host.isascii():
        yield start + host.removesuffix(".")
        return
    with suppress(Unidentifiable):
        yield start + canonical_host(host)


def _spellings(host: str) -> list[str]:
    with suppress(UnicodeError):
        if "xn--" in host:
            labels = (
                label[4:].encode().decode("punycode") if label.startswith("xn--") else label
                for label in host.split(".")
            )
            return [host, normalize("NFKC", fold(".".join(labels)))]
    return [host]
