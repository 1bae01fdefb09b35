"""The HTTP client against servers that send exact bytes, on both event loops that Remit uses."""

import asyncio
import gzip
import ssl
from contextlib import asynccontextmanager, closing, suppress
from types import SimpleNamespace

import pytest
from yarl import URL

from remit.outbound import network
from remit.outbound.http import routes
from remit.outbound.http.client import HttpClient
from remit.outbound.http.connection import MAX_UNREAD_BYTES, NotHttp
from remit.outbound.http.routes import NotConnected
from tests.oauth.test_documents import certificate
from tests.outbound.test_proxy import pipe

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
HANG_UP = None


@pytest.fixture(params=[False, True], ids=["asyncio", "uvloop"])
def anyio_backend(request):
    return "asyncio", {"use_uvloop": request.param}


@pytest.fixture
def tls(tmp_path, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem := certificate(tmp_path / "site.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    return context


@asynccontextmanager
async def answering(*pieces, tls=None):
    """A server that answers each request with these pieces."""
    site = SimpleNamespace(heads=[], connections=0, ended=asyncio.Event())

    async def serve(reader, writer):
        site.connections += 1
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
            while True:
                site.heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
                for piece in filter(None, pieces):
                    writer.write(piece)
                    await writer.drain()
                    await asyncio.sleep(0)
                if HANG_UP in pieces:
                    break
        site.ended.set()

    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
    site.port = server.sockets[0].getsockname()[1]
    site.url = URL(f"{'https' if tls else 'http'}://localhost:{site.port}/a b?c=d")
    with closing(server), closing(HttpClient()) as site.client:
        site.request = site.client.request("GET", site.url)
        yield site


async def body_of(request):
    body = b""
    with await request.send() as response:
        while chunk := await response.read():
            assert len(chunk) <= 4 * MAX_UNREAD_BYTES
            body += chunk
    return body


def zipped(data):
    return OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(data), data)


KEPT = {
    "length": [HELLO],
    "byte by byte": [bytes([byte]) for byte in HELLO],
    "chunks": [CHUNKED, b"2\r\nhe\r\n3;x=y\r\nllo\r\n", b"0\r\nContent-Encoding: gzip\r\n\r\n"],
    "early hints": [b"HTTP/1.1 103 Early Hints\r\nContent-Encoding: gzip\r\n\r\n", HELLO],
    "gzip": [zipped(gzip.compress(b"hello"))],
}
NOT_KEPT = {
    "close": [OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nhello"],
    "old": [b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello"],
    "no length": [OK + b"\r\nhel", b"lo", HANG_UP],
    "two answers": [HELLO + HELLO.replace(b"hello", b"wrong")],
    "half of a second answer": [HELLO + OK],
}


@pytest.mark.parametrize("name", KEPT | NOT_KEPT)
async def test_a_connection_is_used_again_only_after_one_whole_answer(name):
    async with answering(*(KEPT | NOT_KEPT)[name]) as site:
        assert [await body_of(site.request) for _ in range(2)] == [b"hello"] * 2
        assert site.connections == (1 if name in KEPT else 2)
        assert site.heads[0].startswith(f"GET /a%20b?c=d HTTP/1.1\r\nhost: localhost:{site.port}\r")


BROKEN = {
    "silent": ([HANG_UP], ConnectionError),
    "short": ([HELLO[:-1], HANG_UP], ConnectionError),
    "no last chunk": ([CHUNKED + b"2\r\nhe\r\n", HANG_UP], ConnectionError),
    "another protocol": ([b"SSH-2.0-OpenSSH\r\n"], NotHttp),
    "two lengths": ([OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"], NotHttp),
    "upgrade": ([b"HTTP/1.1 101 X\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n"], NotHttp),
    "endless head": ([OK + b"A: ", b"a" * 2**21], NotHttp),
    "endless trailer": ([CHUNKED + b"0\r\nA: ", b"a" * 2**21], NotHttp),
    "endless hints": ([b"HTTP/1.1 103 X\r\n\r\n" * 2**17], NotHttp),
    "bad gzip": ([zipped(b"hello")], NotHttp),
}


@pytest.mark.parametrize("name", BROKEN)
async def test_a_broken_answer_fails_and_the_request_is_not_repeated(name):
    pieces, error = BROKEN[name]
    async with answering(*pieces) as site:
        with pytest.raises(error) as raised:
            await body_of(site.request)
        assert type(raised.value) is error and len(site.heads) == 1


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize("compressed", [False, True])
async def test_a_large_body_comes_in_bounded_parts(tls, secure, compressed):
    body = b"0123456789" * 500_000
    plain = OK + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
    answer = zipped(gzip.compress(body)) if compressed else plain
    async with answering(answer, tls=tls if secure else None) as site:
        assert await body_of(site.request) == await body_of(site.request) == body
        assert site.connections == 1


@pytest.mark.parametrize("pieces", [[], [CHUNKED]], ids=["before the head", "in the body"])
async def test_cancelling_hangs_up(pieces):
    async with answering(*pieces) as site:
        asking = asyncio.ensure_future(body_of(site.request))
        while not site.heads:
            await asyncio.sleep(0.01)
        asking.cancel()
        await site.ended.wait()


@pytest.mark.parametrize("secure", [False, True])
async def test_a_connection_that_the_server_has_closed_is_not_used(tls, secure):
    async with answering(HELLO, HANG_UP, tls=tls if secure else None) as site:
        await body_of(site.request)
        while any(each.is_open for each in site.request.route._idle):
            await asyncio.sleep(0.01)
        assert await body_of(site.request) == b"hello"


async def test_an_idle_connection_is_closed(monkeypatch):
    monkeypatch.setattr(routes, "KEEP_ALIVE_SECONDS", 0.01)
    async with answering(HELLO) as site:
        await body_of(site.request)
        await site.ended.wait()


async def test_the_certificate_must_name_the_host(tls):
    async with answering(HELLO, tls=tls) as site:
        with pytest.raises(NotConnected, match="certificate"):
            await body_of(site.client.request("GET", site.url.with_host("127.0.0.1")))
        assert not site.heads


@pytest.mark.parametrize(
    "headers", [{"A": "b\r\nC: d"}, {"A": "b\n"}, {"A b": "c"}, {"A: b": "c"}, {"": "c"}]
)
def test_no_header_can_add_another(headers):
    with pytest.raises(ValueError, match="header"):
        HttpClient().request("GET", URL("http://localhost/"), headers)


def test_no_header_changes_how_bodies_are_framed_or_packed():
    headers = {"Content-Length": "0", "transfer-encoding": "chunked", "HOST": "other"}
    url = URL("http://localhost/")
    head = HttpClient().request("POST", url, headers, {"Accept-Encoding": "br"}).head
    assert head == b"POST / HTTP/1.1\r\nhost: other\r\naccept-encoding: gzip\r\n"


async def test_a_plain_request_is_handed_to_the_proxy_whole(monkeypatch):
    async with answering(HELLO) as proxy:
        monkeypatch.setenv(network.PROXY, f"http://me:pw@127.0.0.1:{proxy.port}")
        assert await body_of(proxy.client.request("GET", URL("http://site.invalid/x"))) == b"hello"
        assert proxy.heads[0].startswith("GET http://site.invalid/x HTTP/1.1\r\n")
        assert "proxy-authorization: Basic bWU6cHc=\r\n" in proxy.heads[0]


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_tunnel_is_kept_and_its_login_stays_with_the_proxy(tls, monkeypatch, scheme):
    async def tunnel(reader, writer):
        assert b"bWU6cHc=" in await reader.readuntil(b"\r\n\r\n")
        from_site, to_site = await asyncio.open_connection("127.0.0.1", site.port)
        writer.write(OK + b"\r\n")
        await asyncio.gather(pipe(reader, to_site), pipe(from_site, writer))

    proxy = await asyncio.start_server(
        tunnel, "127.0.0.1", 0, ssl=tls if scheme == "https" else None
    )
    through = f"{scheme}://me:pw@localhost:{proxy.sockets[0].getsockname()[1]}"
    monkeypatch.setattr(network, "proxy_for", lambda _url: through)
    with closing(proxy):
        async with answering(HELLO, tls=tls) as site:
            assert [await body_of(site.request) for _ in range(2)] == [b"hello"] * 2
            assert site.connections == 1 and "bWU6cHc=" not in site.heads[0]


async def test_a_proxy_that_refuses_means_that_nothing_was_sent(monkeypatch):
    async with answering(b"HTTP/1.1 403 Forbidden\r\n\r\n") as proxy:
        monkeypatch.setenv(network.PROXY, f"http://127.0.0.1:{proxy.port}")
        with pytest.raises(NotConnected, match="403"):
            await body_of(proxy.client.request("GET", URL("https://site.invalid/")))
