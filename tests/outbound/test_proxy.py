"""Every kind of request, through a proxy on loopback that leads only to the test's own site."""

import asyncio
import base64
import socket
import ssl
from contextlib import closing, suppress
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from aiohttp import web

from remit.admin.oidc import provider as oidc
from remit.errors import Refused
from remit.gateway.oauth.documents import fetch_document
from remit.gateway.upstreams.client import http_client
from remit.gateway.upstreams.http import Credentials, StreamableHttp
from remit.outbound import network
from remit.outbound.accounts.web import Web
from remit.wire.jsonrpc import Failure
from tests.oauth.test_documents import certificate
from tests.signals.test_webhooks import receiver, until, world  # noqa: F401

HOST = "site.invalid"
URL = f"https://{HOST}/x"


async def connect_request(reader, writer):
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    assert base64.b64encode(b"me:p@ss").decode() in head
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    return head.split()[1].removesuffix(":443")


async def socks_request(reader, writer):
    async def counted():
        return await reader.readexactly((await reader.readexactly(1))[0])

    await reader.readexactly(1), await counted()
    writer.write(b"\x05\x02")
    await reader.readexactly(1)
    assert (await counted(), await counted()) == (b"me", b"p@ss")
    writer.write(b"\x01\x00")
    assert await reader.readexactly(4) == b"\x05\x01\x00\x03"
    host, _ = await counted(), await reader.readexactly(2)
    writer.write(b"\x05\x00\x00\x01" + bytes(6))
    return host.decode()


async def pipe(reader, writer):
    with closing(writer), suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)


@pytest.fixture(params=["http", "socks5"])
async def site(request, tmp_path, monkeypatch):
    site = SimpleNamespace(tunnels=[], served=[], addresses=[])

    async def answer(request):
        site.served.append(request.host)
        return web.json_response({"a": 1}, status=202 if request.method == "POST" else 200)

    async def tunnel(reader, writer):
        opening = connect_request if request.param == "http" else socks_request
        site.tunnels.append(await opening(reader, writer))
        from_site, to_site = await asyncio.open_connection(*runner.addresses[0])
        await asyncio.gather(pipe(reader, to_site), pipe(from_site, writer))

    def look_up(_host):
        if not site.addresses:
            raise socket.gaierror
        return site.addresses

    pem, tls = certificate(tmp_path / "site.pem", HOST), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    runner = web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    proxy = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    port = proxy.sockets[0].getsockname()[1]
    monkeypatch.setattr("remit.outbound.addresses._addresses_of", look_up)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    monkeypatch.setenv(network.PROXY, f"{request.param}://me:p%40ss@127.0.0.1:{port}/")
    yield site
    proxy.close()
    await runner.cleanup()


async def upstream(url):
    async with http_client() as client:
        await StreamableHttp(client, url, Credentials({}), None).send(b"{}", {})


async def account(url):
    await (await Web.around(url)).document(url)


async def sign_in(url):
    await oidc._fetch(dict, url)


@pytest.mark.parametrize("ask", [upstream, account, sign_in, fetch_document])
async def test_one_proxy_and_one_trust_store_serve_all(site, ask, monkeypatch, tmp_path):
    await ask(URL)
    assert site.tunnels == site.served == [HOST]
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate(tmp_path / "other.pem", HOST)))
    with pytest.raises((Failure, Refused, oidc.ProviderFailed), match="certificate"):
        await ask(URL)
    assert site.served == [HOST]


async def test_webhooks_use_it_except_on_loopback(site, world, receiver, monkeypatch):  # noqa: F811
    monkeypatch.setenv("ALL_PROXY", f"socks4{receiver.url.removeprefix('http')}")
    far = {"name": "far", "url": URL, "events": ["checkpoint"], "secret": "s" * 24}
    await world.configure(webhooks=[far, far | {"name": "ops", "url": receiver.url}])
    await world.checkpoints.advance()
    world.dispatcher()
    await until(lambda: asyncio.sleep(0, site.served and receiver.requests))
    assert set(site.tunnels) == {HOST}


async def test_a_name_that_is_known_to_be_inside_is_not_given_to_the_proxy(site):
    site.addresses = [ip_address("127.0.0.1")]
    with pytest.raises(Refused, match="public address"):
        await fetch_document(URL)
    site.addresses = []
    with pytest.raises(Refused, match="public address"):
        await fetch_document("https://intranet/x")
    assert not site.tunnels


@pytest.mark.parametrize(
    ("listed", "host", "direct"),
    [
        ("", "localhost", True),
        ("", "[::1]", True),
        ("", "a.example", False),
        ("Corp.Example", "mcp.corp.example", True),
        (" *.corp.example, 10.0.0.0/8", "corp.example", True),
        (".corp.example", "notcorp.example", False),
        ("a.example 10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.1", "10.0.0.2", False),
        ("*", "a.example", True),
    ],
)
def test_which_hosts_are_reached_directly(monkeypatch, listed, host, direct):
    monkeypatch.setenv(network.PROXY, " proxy.example:3128 ")
    monkeypatch.setenv(network.NO_PROXY, listed)
    expected = None if direct else "http://proxy.example:3128"
    assert network.proxy_for(f"https://{host}:8443/") == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        (network.PROXY, "socks4://me:hush@proxy.example"),
        (network.PROXY, "http://me:hush/@proxy.example"),
        (network.PROXY, "http://proxy.example/hush.pac"),
        (network.NO_PROXY, "a.example:443"),
        ("SSL_CERT_FILE", "/no/such.pem"),
    ],
)
def test_a_faulty_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(Refused, match=name) as refusal:
        network.check()
    assert "hush" not in str(refusal.value)
