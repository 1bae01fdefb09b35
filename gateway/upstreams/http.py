"""Upstreams over HTTP: the streamable transport, and the HTTP+SSE one that came before it."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress
from http.client import responses
from time import perf_counter

import pyqwest
from pyqwest import Response
from yarl import URL

from remit.gateway.load import LARGE_RESULT_BYTES, SHARE
from remit.gateway.upstreams.client import BROKEN, HttpClient, failure_of, read_body, usual_headers
from remit.gateway.upstreams.floods import SLICE_BYTES, SLICE_SECONDS, rest_after
from remit.gateway.upstreams.tasks import Tasks
from remit.gateway.upstreams.transport import Headers, Receiver
from remit.wire.jsonrpc import (
    METHOD_NOT_FOUND,
    Failure,
    Message,
    Rejected,
    SessionGone,
    decode_messages,
    object_at,
)
from remit.wire.sse import EventReader

FAREWELL_SECONDS = 1
MAX_REDIRECTS = 3
MAX_HEADER_SETS = 16
EVENT_STREAM = "text/event-stream"
POSTING = {"Content-Type": "application/json", "Accept": f"application/json, {EVENT_STREAM}"}
LISTENING = {"Accept": EVENT_STREAM}
GONE = (404, 410)
# Servers built from the SDKs' examples say these with a 400, where they should answer 404.
_NO_SESSION = re.compile(r"session|not initiali[sz]ed", re.IGNORECASE)
# In an answer to the call itself, only words that cannot be a tool's own.
_NO_MCP_SESSION = re.compile(r"mcp-session-id|server not initiali[sz]ed", re.IGNORECASE)


class Credentials:
    """How one link proves itself to its upstream. These never change; a subclass's may."""

    def __init__(self, headers: Headers) -> None:
        self._headers = headers

    async def headers(self) -> Headers:
        """Asked before every request. A Failure raised here is what the agent is told."""
        return self._headers

    async def renew(self, refused: Headers) -> bool:
        """These headers got a 401. True means that there are better ones to try, once."""
        return False


class Http:
    """What the two transports share."""

    def __init__(
        self, client: HttpClient, url: str, credentials: Credentials, receiver: Receiver
    ) -> None:
        self._client = client
        try:
            given = URL(url.strip())
            self._go_to(given.with_user(None))
        except ValueError as error:
            raise failure_of(error) from None
        self._usual = usual_headers(given)
        self._built: dict[tuple[tuple[str, str], ...], pyqwest.Headers] = {}
        self._credentials = credentials
        self._receiver = receiver
        self._tasks = Tasks()

    def _go_to(self, url: URL) -> None:
        self._url, self._address = url, str(url)

    async def _request(self, method: str, headers: Headers, body: bytes | None = None) -> Response:
        """Sent again only after a 401 or a redirect, which both say that it was not acted on."""
        renewed = False
        for _ in range(MAX_REDIRECTS + 1):
            proof = await self._credentials.headers()
            try:
                request = pyqwest.Request(method, self._address, self._lines(proof, headers), body)
                response = await self._client.execute(request)
            except BROKEN as error:
                raise failure_of(error, self._url) from None
            if 300 <= (status := response.status) < 400:
                self._go_to(self._redirected(response))
            elif status != 401 or renewed or not (renewed := await self._credentials.renew(proof)):
                return response
        raise Failure("redirects too often")

    def _lines(self, proof: Headers, headers: Headers) -> pyqwest.Headers:
        """A request copies them, so those of one tool's calls are built once."""
        key = (*proof.items(), *headers.items())
        if (lines := self._built.get(key)) is None:
            if len(self._built) >= MAX_HEADER_SETS:
                self._built.clear()
            lines = self._built[key] = pyqwest.Headers()
            # Unlike a dict's, this update replaces a name in any letter case.
            for some in (self._usual, proof, headers):
                lines.update(some.items())
        return lines

    def _redirected(self, response: Response) -> URL:
        target = self._within_origin(response.headers.get("Location", ""))
        if response.status not in (307, 308):
            raise Failure(f"answered HTTP {response.status}, pointing to {target.path}")
        return target

    def _within_origin(self, reference: str) -> URL:
        try:
            target = self._url.join(URL(reference))
            origin = target.origin()
        except ValueError:
            raise Failure("points to an address that is not a URL") from None
        if origin != self._url.origin():
            raise Failure(f"points to {origin}, and Remit takes no credentials to another origin")
        return target

    async def _read_events(
        self, response: Response, events: EventReader, request_id: int | None = None
    ) -> bool:
        """Pass events on until the stream ends (False) or the request has its answer (True)."""
        answered, held, spent = False, 0, 0.0
        # A stream that outlives its request belongs to no share.
        share = None if request_id is None else SHARE.get()
        events.restart()
        with suppress(*BROKEN):
            async for chunk in response.content:
                for piece in _slices(bytes(chunk)):
                    began = perf_counter()
                    for kind, data in events.feed(piece):
                        answered |= self._read_event(kind, data, request_id)
                    spent += perf_counter() - began
                    if spent > SLICE_SECONDS and not answered:
                        await asyncio.sleep(rest_after(spent))
                        spent = 0
                if answered:
                    break
                if share and events.unfinished > max(held, LARGE_RESULT_BYTES):
                    more, held = events.unfinished - held, events.unfinished
                    await share.make_room(more)
        return answered

    def _read_event(self, kind: bytes, data: bytes, request_id: int | None) -> bool:
        if kind != b"message":
            return False
        messages = decode_messages(data)
        if request_id is None and len(data) > LARGE_RESULT_BYTES:
            self._receiver.weigh(messages, len(data))
        return self._deliver(messages, request_id)

    def _deliver(self, messages: list[Message], request_id: int | None) -> bool:
        answered = False
        for message in messages:
            if not message.method and request_id is not None:
                # An answer belongs to the request it came back on, whatever else it claims.
                if message.id != request_id and not (message.id is None and message.error):
                    continue
                message.id, answered = request_id, True
            self._receiver.receive(message, request_id)
        return answered


class StreamableHttp(Http):
    _session: Headers = {}

    async def open(self) -> None:
        """Each request finds or makes its own connection."""

    async def send(self, body: bytes, headers: Headers, request_id: int | None = None) -> None:
        response = await self._request("POST", POSTING | self._session | headers, body)
        try:
            if response.status >= 400:
                await self._read_refusal(response, request_id)
            elif request_id is not None:
                if not headers:
                    self._note_session(response)
                if not _streams(response):
                    if not self._deliver(decode_messages(await read_body(response)), request_id):
                        raise Failure("sent a response that does not answer the request")
                else:
                    await self._follow(response, headers, request_id)
                    # The stream is about to end. Waiting for that keeps the connection.
                    self._tasks.start(_drain(response))
        except BaseException:
            await response.aclose()
            raise

    async def listen(self, headers: Headers) -> None:
        events, has_streamed = EventReader(), False
        while True:
            with suppress(Failure):
                async with await self._get(headers, events) as response:
                    if response.status != 200 or not _streams(response):
                        if has_streamed and self._session and response.status in GONE:
                            self._receiver.lose(SessionGone("no longer knows Remit's session"))
                        elif has_streamed:
                            self._receiver.doubt()
                        return
                    has_streamed = True
                    await self._read_events(response, events)
                    self._receiver.doubt()
            await asyncio.sleep(events.retry_seconds)

    async def close(self) -> None:
        self._tasks.cancel()
        if self._session:
            with suppress(Failure, TimeoutError):
                async with asyncio.timeout(FAREWELL_SECONDS):
                    await self._request("DELETE", self._session)

    def _note_session(self, response: Response) -> None:
        """Only `initialize` goes without protocol headers, and its response names the session."""
        if session := response.headers.get("Mcp-Session-Id"):
            self._session = {"Mcp-Session-Id": session}

    async def _get(self, headers: Headers, events: EventReader) -> Response:
        resume = {"Last-Event-ID": events.last_id} if events.last_id else {}
        try:
            return await self._request("GET", LISTENING | self._session | headers | resume)
        except SessionGone as gone:
            # The call that this would resume has been sent, and must not count as unread.
            raise Failure(str(gone)) from None

    async def _follow(self, response: Response, headers: Headers, request_id: int) -> None:
        """Read a request's stream. A legacy upstream may cut it and expect us to resume it."""
        events = EventReader()
        answered = await self._read_events(response, events, request_id)
        while not answered:
            if not (events.last_id and self._session):
                raise Failure("closed the connection before it answered")
            await asyncio.sleep(events.retry_seconds)
            async with await self._get(headers, events) as resumed:
                if resumed.status != 200:
                    raise Failure("closed the connection before it answered")
                answered = await self._read_events(resumed, events, request_id)

    async def _read_refusal(self, response: Response, request_id: int | None) -> None:
        """An error status may still carry the request's JSON-RPC answer."""
        message, body = Message(), b""
        with suppress(Failure, ValueError):
            (message,) = decode_messages(body := await read_body(response))
        error = object_at({"error": message.error}, "error")
        status = response.status
        answers = bool(error) and request_id is not None and message.id == request_id
        words = _NO_MCP_SESSION if answers else _NO_SESSION
        unknown = status in GONE or (status == 400 and words.search(str(body[:1000])))
        if self._session and unknown and error.get("code") != METHOD_NOT_FOUND:
            raise SessionGone("no longer knows Remit's session")
        if answers and status != 401:
            self._receiver.receive(message, request_id)
            return
        raise _rejected(response, str(error.get("message", "")))


class HttpWithSse(Http):
    """One long GET carries everything the upstream says. Its first event names where to POST."""

    async def open(self) -> None:
        self._announced = asyncio.Event()
        response = await self._request("GET", LISTENING)
        if response.status != 200 or not _streams(response):
            await response.aclose()
            raise _rejected(response)
        self._tasks.start(self._read_all(response))
        await self._announced.wait()

    async def send(self, body: bytes, headers: Headers, request_id: int | None = None) -> None:
        async with await self._request("POST", POSTING | headers, body) as response:
            if response.status >= 400:
                raise _rejected(response)

    async def listen(self, headers: Headers) -> None:
        """Its stream is always being read."""

    async def close(self) -> None:
        self._tasks.cancel()

    async def _read_all(self, response: Response) -> None:
        try:
            await self._read_events(response, EventReader())
            self._receiver.lose(Failure("closed its event stream"))
        except Failure as failure:
            self._receiver.lose(failure)
        finally:
            self._announced.set()
            await response.aclose()

    def _read_event(self, kind: bytes, data: bytes, request_id: int | None) -> bool:
        if kind == b"endpoint":
            self._go_to(self._within_origin(data.decode(errors="replace").strip()))
            self._announced.set()
        return super()._read_event(kind, data, request_id)


def _slices(chunk: bytes) -> Iterable[bytes]:
    """Many lines take long to read. One long line does not."""
    if len(chunk) <= SLICE_BYTES or not (b"\n" in chunk or b"\r" in chunk):
        return (chunk,)
    return (chunk[at : at + SLICE_BYTES] for at in range(0, len(chunk), SLICE_BYTES))


def _streams(response: Response) -> bool:
    return response.headers.get("content-type", "").lower().startswith(EVENT_STREAM)


async def _drain(response: Response) -> None:
    async with response, asyncio.timeout(FAREWELL_SECONDS):
        await read_body(response)


def _rejected(response: Response, detail: str = "") -> Rejected:
    if response.status in (401, 403) and not detail:
        detail = "check its credentials"
    summary = f"answered HTTP {response.status} {responses.get(response.status, '')}".rstrip()
    return Rejected(response.status, f"{summary}: {detail[:300]}" if detail else summary)
