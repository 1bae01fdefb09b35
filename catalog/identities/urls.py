"""URL identities: no credentials, default port, query or fragment."""

import re
from urllib.parse import quote, unquote

from remit.catalog.analysis import Access, Resource
from remit.catalog.identities.errors import Unidentifiable
from remit.catalog.identities.hosts import canonical_host
from remit.catalog.identities.kinds import NETWORK_SCHEMES
from remit.catalog.identities.names import mail_identities
from remit.catalog.identities.paths import check_name, path_resource

DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21, "ssh": 22, "sftp": 22}

# `localhost:3000/a` is a host and a port. To a browser, `http:2130706433` is a scheme and a host.
SCHEME = re.compile(
    r"((?i:https?|wss?|ftp|file)(?=:)|[A-Za-z][A-Za-z0-9+.-]*(?=:(?![0-9]+(?:[/?#]|$)))):", re.ASCII
)
_ANY_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*):")
_HOST_AND_PORT = re.compile(r"(\[[^\]]*\]|[^:]*)(?::(.*))?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_ESCAPE = re.compile(r"%([0-9A-Fa-f]{2})?")
_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]")
_ON_GITHUB = re.compile(
    r"[a-z+]+://(?:(?:www\.|codeload\.)?github\.com|raw\.githubusercontent\.com"
    r"|api\.github\.com/repos)/([\w-]+/[\w.-]+?)(?:\.git)?(?![\w.-])",
    re.ASCII,
)
_BLANKS = "".join(map(chr, range(1, 33)))


def url_resource(text: str, file_access: Access = "read") -> Resource:
    """What a client reaches when it is given `text`. Without a scheme it is http."""
    address = _address(text)
    if address[:12].lower() == "view-source:":
        address = _address(address[12:])
    scheme = SCHEME.match(address)
    name = scheme[1].lower() if scheme else ""
    if name == "file":
        return path_resource(file_url_path(address), None, None, file_access)
    if name == "view-source":
        raise Unidentifiable("bad_url")
    if name in ("about", "data"):
        return Resource(name + ":")
    if not scheme or (name not in NETWORK_SCHEMES and _has_credentials(address, name)):
        address = "http://" + address.removeprefix("//")
    return Resource(_identity(address), "send")


def repository_at(url: str) -> str | None:
    """A rule on a repository also covers its pages, archives and API."""
    found = _ON_GITHUB.match(url)
    return f"github:{found[1].lower()}" if found else None


def canonical_url(text: str) -> str:
    return url_resource(text).id


def canonical_uri(text: str) -> str:
    """The identity of a URI of any scheme."""
    return _identity(_address(text))


def _identity(address: str) -> str:
    match = _ANY_SCHEME.match(address)
    if not match:
        raise Unidentifiable("bad_url")
    scheme, rest = match[1].lower(), address[match.end() :]
    if scheme == "file":
        return path_resource(file_url_path(address), None, None).id
    if scheme == "mailto":
        first, *others = mail_identities(unquote(rest))
        if others:
            raise Unidentifiable("bad_address")
        return first
    if scheme in NETWORK_SCHEMES:
        # Clients disagree on whether a backslash is a slash, and so on which host is meant.
        if "\\" in rest or not rest.startswith("/"):
            raise Unidentifiable("bad_url")
        authority, _, path = rest.lstrip("/").partition("/")
        return f"{scheme}://{_authority(scheme, authority)}{canonical_url_path(path)}"
    if not rest.startswith("//"):
        return f"{scheme}:{canonical_url_path(rest.lstrip('/'))[1:].lstrip('/')}"
    authority, _, path = rest[2:].partition("/")
    try:
        authority = _authority(scheme, authority)
    except Unidentifiable:
        authority = _escaped(_escaped(authority.rpartition("@")[2]).lower())
    return f"{scheme}://{authority}{canonical_url_path(path)}"


def file_url_path(url: str) -> str:
    """The path of a `file:` URL that has no query or fragment."""
    path = url[5:]
    if path.startswith("//"):
        host, _, path = path[2:].partition("/")
        if host.lower() not in ("", "localhost", "127.0.0.1"):
            raise Unidentifiable("remote_file")
        path = "/" + path
    if "\\" in path:
        raise Unidentifiable("bad_url")
    return unquote(path, errors="surrogateescape")


def canonical_url_path(path: str) -> str:
    """Normalise what follows the slash after the host."""
    kept: list[str] = []
    for segment in _escaped(path).split("/"):
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    return "/" + "/".join(kept).rstrip("/")


def _address(text: str) -> str:
    address = text.strip(_BLANKS).partition("#")[0].partition("?")[0]
    if address[:5].lower() == "data:":
        return "data:"
    check_name(address)
    if _CONTROL.search(address):
        raise Unidentifiable("bad_character")
    return address


def _has_credentials(address: str, scheme: str) -> bool:
    """Whether what looks like a scheme is the user in `user:password@host`."""
    return scheme != "mailto" and "@" in address.partition("/")[0]


def _authority(scheme: str, authority: str) -> str:
    match = _HOST_AND_PORT.fullmatch(authority.rpartition("@")[2])
    if not match:
        raise Unidentifiable("bad_host")
    host, port = canonical_host(match[1]), match[2]
    if not port:
        return host
    if not (port.isascii() and port.isdigit() and len(port) < 20 and int(port) < 65536):
        raise Unidentifiable("bad_port")
    return host if int(port) == DEFAULT_PORTS.get(scheme) else f"{host}:{int(port)}"


def _escaped(text: str) -> str:
    text = quote(text, safe="/%!$&'()*+,;=:@[]{}|^")
    return _ESCAPE.sub(_one_escape, text) if "%" in text else text


def _one_escape(match: re.Match[str]) -> str:
    if not match[1]:
        return "%25"
    character = chr(int(match[1], 16))
    return character if _UNRESERVED.match(character) else match[0].upper()
