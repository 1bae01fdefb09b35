"""One spelling for each host name and IP address."""

import re
from ipaddress import IPv4Address, IPv6Address
from unicodedata import normalize
from urllib.parse import unquote

from remit.catalog.identities.errors import Unidentifiable

_NAME = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")
_NUMBER = re.compile(r"0x[0-9a-f]*|[0-9]+")
# The 2003 and 2008 standards for international names send these to different hosts.
_DISPUTED = re.compile("[\u00df\u1e9e\u03c2\u200c\u200d]")


def canonical_host(text: str) -> str:
    """Lower case, punycode, no final dot; addresses in their usual form, IPv6 in brackets."""
    if len(text) > 1024:
        raise Unidentifiable("bad_host")
    try:
        if ":" in text:
            return _ipv6(text.removeprefix("[").removesuffix("]"))
        host = unquote(text, errors="strict")
        if not host.isascii():
            if _DISPUTED.search(host):
                raise ValueError
            host = normalize("NFKC", host)
            # The encoder takes quadratic time to find that a label is too long.
            if len(host) > 254 or max(map(len, re.split("[.\u3002]", host))) > 63:
                raise ValueError
            host = host.encode("idna").decode()
        host = host.lower().removesuffix(".")
        if not _NAME.fullmatch(host):
            raise ValueError
        return _ipv4(host) if _NUMBER.fullmatch(host.rpartition(".")[2]) else host
    except ValueError:
        raise Unidentifiable("bad_host") from None


def _ipv6(text: str) -> str:
    address = IPv6Address(text.partition("%")[0])
    return str(address.ipv4_mapped or f"[{address}]")


def _ipv4(host: str) -> str:
    """Read an address as `inet_aton` does: one to four numbers, in any of three bases."""
    *leading, last = map(_number, host.split("."))
    if len(leading) > 3 or last >= 256 ** (4 - len(leading)):
        raise ValueError
    return str(IPv4Address(bytes(leading) + last.to_bytes(4 - len(leading))))


def _number(part: str) -> int:
    if not _NUMBER.fullmatch(part):
        raise ValueError
    if part.startswith("0x"):
        return int(part[2:] or "0", 16)
    return int(part, 8 if part.startswith("0") else 10)
