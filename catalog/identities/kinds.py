"""The parts of a canonical identity."""

import re
from collections.abc import Iterable
from functools import lru_cache
from unicodedata import normalize

ANY_FILE = "file:///"
ANY_URL = "https://"
ANY_TABLE = "table:"

NETWORK_SCHEMES = frozenset(
    """http https ws wss ftp ftps sftp scp ssh git rsync tcp udp telnet smtp smtps imap imaps pop3
    pop3s ldap ldaps smb gopher dict tftp git+ssh git+http git+https""".split()  # noqa: SIM905
)
# Some file systems skip these when they compare names.
_IGNORABLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
# Normalising sorts a run of accents in quadratic time. A joiner after thirty ends the run.
_LONG_RUN = re.compile(r"[^\w\x00-\x7f\u034f]{30}(?=[^\w\x00-\x7f\u034f])")


def fold(identity: str) -> str:
    """Remove letter case and Unicode form. Separators are neither made nor lost."""
    if identity.isascii():
        return identity.lower()
    identity = _LONG_RUN.sub("\\g<0>\u034f", _IGNORABLE.sub("", identity))
    return normalize("NFC", normalize("NFD", identity).casefold())


def kind_of(identity: str) -> str:
    """`url` for any network scheme; otherwise the scheme: `file`, `table`, `s3`, `tool`."""
    scheme = identity.partition(":")[0]
    return "url" if scheme in NETWORK_SCHEMES else scheme


def host_of(identity: str) -> str | None:
    """The host of a URL, without its port, or the domain of a mail address."""
    scheme, _, rest = identity.partition(":")
    if scheme == "mailto":
        return rest.rpartition("@")[2] if "@" in rest else None
    if not rest.startswith("//"):
        return None
    authority = rest[2:].partition("/")[0]
    if authority.startswith("["):
        return authority.partition("]")[0] + "]"
    return authority.partition(":")[0] or None


def lineage(identity: str) -> list[str]:
    """The identity, then each whole-segment ancestor up to the root of its kind."""
    line = [identity]
    start = identity.find(":") + 1
    roots = [identity[:start]]
    separator = "/"
    if identity.startswith("//", start):
        top = identity.find("/", start + 2) + 1
        roots = [identity[:top]] if top else []
        if not identity.startswith(ANY_FILE):
            roots.append(identity[: start + 2])
        start = top or len(identity)
    elif roots[0] == ANY_TABLE:
        separator = "."
    elif roots[0] == "mailto:" and "@" in identity:
        roots.insert(0, "mailto:" + identity[identity.rfind("@") :])
        start = len(identity)
    end = identity.rfind(separator, start)
    while end > start:
        line.append(identity[:end])
        end = identity.rfind(separator, start, end)
    for root in roots:
        if root != identity:
            line.append(root)
    return line


class Ancestors:
    """Finds which of some identities lie above another. A folder's files share the answer."""

    def __init__(self, identities: Iterable[str]) -> None:
        self._identities = frozenset(identities)
        self._remembered = lru_cache(1024)(self._find)

    def of(self, identity: str) -> tuple[str, ...]:
        """Nearest first."""
        folder, _, name = identity.rpartition("/")
        if name and identity.startswith(ANY_FILE):
            return self._remembered(f"{folder}/_")
        return self._find(identity)

    def _find(self, identity: str) -> tuple[str, ...]:
        return tuple(filter(self._identities.__contains__, lineage(identity)[1:]))
