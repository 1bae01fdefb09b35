"""Client metadata documents. The only server that these tests can reach is their own."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta
from functools import partial
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from remit.errors import Refused
from remit.gateway.oauth import authorization, documents
from remit.gateway.oauth.documents import fetch_document
from remit.outbound.addresses import is_public
from tests.oauth.replica import CALLBACK


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254"),
        *("100.64.0.1", "192.0.0.192", "168.63.129.16", "224.0.0.1", "255.255.255.255"),
        *("::1", "::", "fe80::1", "fd00:ec2::254", "fec0::1", "ff02::1", "::ffff:10.0.0.1"),
        *("::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "2001:0:a00:1::", "2001:db8::1"),
    ],
)
def test_internal_addresses_are_not_public(address):
    assert not is_public(ip_address(address))


def test_ordinary_addresses_are_public():
    assert is_public(ip_address("93.184.216.34"))
    assert is_public(ip_address("2606:2800:220:1::1"))


def certificate(path, host="localhost"):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    names = x509.SubjectAlternativeName([x509.DNSName(host)])
    signed = builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    secret = key.private_bytes(pem, form, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + secret)
    return path


@pytest.fixture
async def site(tmp_path, monkeypatch):
    """`fetch` trusts this site and takes its one address for public."""
    seen, over = [], asyncio.Event()

    async def answer(request):
        seen.append(request.path)
        if request.path == "/moved":
            raise web.HTTPFound("/client")
        if request.path == "/slow":
            await over.wait()
        name = "x" * 20_000 if request.path == "/large" else "Editor"
        client_id = f"https://{request.host}/client"
        return web.json_response(
            {"client_id": client_id, "client_name": name, "redirect_uris": [CALLBACK]}
        )

    pem, tls = certificate(tmp_path / "site.pem"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    fetch = partial(fetch_document, permitted=ip_address("127.0.0.1").__eq__)
    yield SimpleNamespace(url=f"https://localhost:{runner.addresses[0][1]}", seen=seen, fetch=fetch)
    over.set()
    await runner.cleanup()


async def test_a_client_known_by_its_document_connects(site, local, monkeypatch):
    monkeypatch.setattr(authorization, "fetch_document", site.fetch)
    local.client_id = f"{site.url}/client"
    assert "Named by localhost" in (await local.browser.get(await local.consent_page())).text
    assert await local.outcome((await local.connect())["access_token"]) == "allow"
    assert "not the URL" in (await local.authorize(client_id=f"{site.url}/copy")).text


async def test_only_the_address_check_keeps_a_fetch_from_loopback(site):
    with pytest.raises(Refused, match="public address"):
        await site.fetch(f"{site.url}/client", permitted=is_public)
    assert not site.seen
    assert b"Editor" in await site.fetch(f"{site.url}/client")


async def test_the_gateway_applies_that_check(site, local, monkeypatch):
    monkeypatch.setattr("remit.outbound.fetch.client_for", lambda *_: pytest.fail("it went on"))
    assert "public address" in (await local.authorize(client_id=f"{site.url}/client")).text


async def test_the_name_is_looked_up_once(site, monkeypatch):
    monkeypatch.setattr(
        "remit.outbound.addresses._addresses_of", lambda _: [ip_address("127.0.0.1")]
    )
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("a second lookup"))
    assert b"Editor" in await site.fetch(f"{site.url}/client")


async def test_redirects_size_time_and_certificates_are_checked(site, monkeypatch):
    for path, complaint in (("/moved", "not followed"), ("/large", "over 16 KiB")):
        with pytest.raises(Refused, match=complaint):
            await site.fetch(site.url + path)
    with monkeypatch.context() as patch, pytest.raises(Refused, match="valid certificate"):
        patch.delenv("SSL_CERT_FILE")
        await site.fetch(f"{site.url}/client")
    for url in (site.url, f"{site.url}/a/../client", site.url.replace("//", "//a@") + "/client"):
        with pytest.raises(Refused, match="plain path"):
            await site.fetch(url)
    assert "/client" not in site.seen
    monkeypatch.setattr(documents, "FETCH_SECONDS", 0.1)
    with pytest.raises(Refused, match="answer within"):
        await site.fetch(f"{site.url}/slow")
