"""Hostile and unusual metadata. Every address here is that of the test's own server."""

import ssl
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from aiohttp import web

from remit.errors import Refused
from remit.outbound.accounts.discovery import OAUTH, OPENID, RESOURCE, discover
from remit.outbound.accounts.web import Web
from remit.outbound.addresses import Zone, zone_of
from tests.oauth.test_documents import certificate


@pytest.fixture
async def site():
    site = SimpleNamespace(documents={}, challenge="Bearer", seen=[])

    async def answer(request):
        site.seen.append(request.path)
        if isinstance(document := site.documents.get(request.path), str):
            raise web.HTTPFound(document)
        if document:
            return web.json_response(document)
        return web.Response(status=401, headers={"WWW-Authenticate": site.challenge})

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    site.url = url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    site.metadata = {
        "issuer": url,
        "authorization_endpoint": f"{url}/authorize",
        "token_endpoint": f"{url}/token",
        "code_challenge_methods_supported": ["S256"],
    }
    yield site
    await runner.cleanup()


async def test_metadata_is_found_wherever_servers_put_it(site):
    site.documents = {OAUTH: site.metadata}
    assert (await discover(f"{site.url}/mcp/?key=1")).resource == f"{site.url}/mcp"

    issuer = f"{site.url}/realm"
    resource = {"resource": site.url, "authorization_servers": [issuer + "/"]}
    site.documents = {RESOURCE: "/moved", "/moved": resource | {"scopes_supported": ["all"]}}
    site.documents[f"/realm{OPENID}"] = site.metadata | {"issuer": issuer}
    provider = await discover(f"{site.url}/mcp")
    assert (provider.metadata.issuer, provider.scopes) == (issuer, ["all"])

    site.documents["/named"] = resource
    site.challenge = f'bearer realm="scope=x", Scope="a b", resource_metadata={site.url}/named'
    assert (await discover(f"{site.url}/mcp")).scopes == ["a", "b"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"issuer": "https://other.invalid"}, "is that of"),
        ({"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        ({"authorization_endpoint": "javascript:alert(1)"}, "no https URL"),
        ({"authorization_endpoint": "https://a.invalid/\r\nx: y"}, "no https URL"),
        ({"token_endpoint": 7}, "malformed"),
        ({"padding": "x" * 2**20}, "no OAuth metadata"),
    ],
)
async def test_unfit_metadata_is_refused(site, change, complaint):
    site.documents = {OAUTH: site.metadata | change}
    with pytest.raises(Refused, match=complaint):
        await discover(f"{site.url}/mcp")


async def test_a_server_cannot_ask_for_anothers_tokens(site):
    site.documents = {OAUTH: site.metadata, RESOURCE: {"resource": f"{site.url}/mc"}}
    with pytest.raises(Refused, match="is for another"):
        await discover(f"{site.url}/mcp")


async def test_metadata_leads_no_further_inside_than_its_server(site):
    site.documents = {OAUTH: site.metadata}
    for zone, scheme in ((Zone.PUBLIC, "https"), (Zone.PRIVATE, "https"), (Zone.PRIVATE, "http")):
        with pytest.raises(Refused, match="further inside"):
            await Web(zone).document(site.url.replace("http", scheme) + OAUTH)
    assert not site.seen
    assert await (await Web.around(site.url)).document(site.url + OAUTH) == site.metadata


async def test_a_certificate_is_checked_against_the_name_though_the_address_is_pinned(
    tmp_path, monkeypatch
):
    async def answer(request):
        return web.json_response({"host": request.url.host})

    pem, tls = certificate(tmp_path / "site.pem"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    port, fetch = runner.addresses[0][1], Web(Zone.LOOPBACK).document
    assert await fetch(f"https://localhost:{port}/") == {"host": "localhost"}
    with pytest.raises(Refused, match="certificate"):
        await fetch(f"https://127.0.0.1:{port}/")
    await runner.cleanup()


def test_zones():
    addresses = ("93.184.216.34", "10.0.0.1", "::1", "169.254.0.1")
    assert [zone_of(ip_address(address)) for address in addresses] == list(Zone)
