"""From an upstream's 401 to its authorization server (RFC 9728, RFC 8414, OpenID Discovery)."""

import re
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from remit.errors import Refused
from remit.outbound.accounts.quirks import Quirks, is_issuer, quirks_of
from remit.outbound.accounts.web import Web, joined
from remit.outbound.addresses import Zone

T = TypeVar("T", bound=Struct)
RESOURCE = "/.well-known/oauth-protected-resource"
OAUTH = "/.well-known/oauth-authorization-server"
OPENID = "/.well-known/openid-configuration"
PING = {"jsonrpc": "2.0", "id": 0, "method": "ping"}
_PARAMETER = re.compile(r'(?<![\w-])([\w-]++)\s*+=\s*+(?:"((?:[^"\\]|\\.)*+)"|([^\s,]*+))')


class Metadata(Struct, frozen=True):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    registration_endpoint: str | None = None
    revocation_endpoint: str | None = None
    scopes_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    authorization_response_iss_parameter_supported: bool | None = None
    client_id_metadata_document_supported: bool | None = None


class Provider(Struct, frozen=True):
    metadata: Metadata
    # What tokens are asked for (RFC 8707), and the scopes that the upstream says it needs.
    resource: str
    scopes: list[str]
    zone: Zone

    @property
    def quirks(self) -> Quirks:
        return quirks_of(self.metadata.issuer)

    @property
    def audience(self) -> dict[str, str]:
        return {} if self.quirks.entra else {"resource": self.resource}


class _Resource(Struct):
    resource: str
    authorization_servers: list[str] | None = None
    scopes_supported: list[str] | None = None


async def discover(url: str) -> Provider:
    """Raises Refused."""
    web = await Web.around(url)
    challenge = await _challenge(web, url)
    origin, path = _split(url)
    places = [origin + RESOURCE + path, origin + RESOURCE]
    if named := challenge.get("resource_metadata"):
        places = [joined(origin, named)]
    # Servers of protocol 2025-03-26 publish none, and are their own authorization servers.
    resource = await _first(web, places, _Resource) or _Resource(origin + path, [origin])
    if not _covers(web.check(resource.resource), url):
        # It would be given tokens that are good at that other server.
        raise Refused(f"The server's OAuth metadata is for another, {resource.resource[:200]}.")
    metadata = await _metadata(web, web.check((resource.authorization_servers or [origin])[0]))
    scopes = challenge.get("scope", "").split() or resource.scopes_supported or []
    return Provider(metadata, resource.resource, scopes, web.zone)


async def _challenge(web: Web, url: str) -> dict[str, str]:
    accept = {"Accept": "application/json, text/event-stream"}
    answer = await web.send("POST", url, accept, json=PING)
    if answer.status in (404, 405):
        answer = await web.send("GET", url, accept)
    found = _PARAMETER.findall(answer.challenge)
    return {name.lower(): quoted or bare for name, quoted, bare in reversed(found)}


async def _metadata(web: Web, issuer: str) -> Metadata:
    origin, path = _split(issuer)
    places = [origin + OAUTH + path, origin + OPENID + path, origin + path + OPENID]
    metadata = await _first(web, places, Metadata)
    if metadata is None:
        raise Refused(f"There is no OAuth metadata at {origin}. Give the server a key as a header.")
    if not is_issuer(issuer, metadata.issuer):
        raise Refused(f"The metadata of {issuer[:200]} is that of {metadata.issuer[:200]!r}.")
    has_pkce = "S256" in (metadata.code_challenge_methods_supported or ())
    if not (has_pkce or quirks_of(issuer).entra):
        raise Refused(f"{origin} does not offer PKCE with S256, which MCP requires.")
    web.check(metadata.authorization_endpoint)
    web.check(metadata.token_endpoint)
    return metadata


async def _first(web: Web, places: list[str], shape: type[T]) -> T | None:
    """Some sites answer every path with JSON, so a document is known by its first field."""
    for place in dict.fromkeys(places):
        document = await web.document(place)
        if shape.__struct_fields__[0] in document:
            try:
                return msgspec.convert(document, shape)
            except msgspec.ValidationError as error:
                raise Refused(f"The server's OAuth metadata is malformed: {error}.") from None
    return None


def _split(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"
    default_port = ":443" if parts.scheme == "https" else ":80"
    return origin.removesuffix(default_port), parts.path.rstrip("/")


def _covers(resource: str, url: str) -> bool:
    return ("".join(_split(url)) + "/").startswith("".join(_split(resource)) + "/")
