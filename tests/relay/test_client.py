"""What the HTTP client trusts, and where it lets credentials go."""

import ssl
import subprocess

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from remit.gateway.upstreams.client import http_client
from remit.gateway.upstreams.http import Credentials, StreamableHttp
from remit.wire.jsonrpc import Failure
from tests.support import require


async def authorization_seen(url, tls=None, headers=None):
    seen = []

    async def note(request):
        seen.append(request.headers.getall("Authorization", []))
        return web.Response(status=202)

    server = RawTestServer(note)
    await server.start_server(ssl=tls)
    try:
        async with http_client() as client:
            transport = StreamableHttp(
                client, url.format(port=server.port), Credentials(headers or {}), None
            )
            await transport.send(b"{}", {})
    finally:
        await server.close()
    return seen


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_proxy_in_the_environment_gets_nothing(monkeypatch, host):
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, "http://127.0.0.1:9")
    assert await authorization_seen(f"http://{host}:{{port}}/mcp") == [[]]


async def test_a_login_in_the_url_is_sent_unless_a_header_replaces_it():
    url = "http://me:p%40ss@127.0.0.1:{port}/mcp"
    assert await authorization_seen(url) == [["Basic bWU6cEBzcw=="]]
    assert await authorization_seen(url, headers={"Authorization": "Bearer t"}) == [["Bearer t"]]


async def test_a_certificate_must_be_trusted(tmp_path, monkeypatch):
    def openssl(name, *options):
        files = ("-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.pem")
        new = ("req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
        command = [require("openssl"), *new, "-subj", f"/CN={name}", *files, *options]
        subprocess.run(command, check=True, capture_output=True)

    openssl("authority")
    openssl(
        "localhost",
        *("-CA", tmp_path / "authority.pem", "-CAkey", tmp_path / "authority.key"),
        *("-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"),
    )
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "localhost.pem", tmp_path / "localhost.key")
    with pytest.raises(Failure, match=r"cannot be reached at localhost.*certificate") as refusal:
        await authorization_seen("https://localhost:{port}/mcp?key=planted", tls)
    assert "planted" not in str(refusal.value)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    assert await authorization_seen("https://localhost:{port}/mcp", tls) == [[]]
