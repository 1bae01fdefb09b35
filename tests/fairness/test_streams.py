"""A streamed answer that fails cannot be taken for a whole one."""

import asyncio
import json
import socket

import httpx
import pytest

from remit.admin.streaming import PIECE_BYTES, Streamed, json_array
from remit.api import Api, ApiError
from remit.errors import Unavailable
from remit.home import Running
from remit.server import web
from tests.relay.rig import until

FAILURE = {"error": str(Unavailable()), "problems": []}


async def failing_after(count, item):
    for _ in range(count):
        yield item
    raise Unavailable


@pytest.fixture
async def address():
    answers = {
        "/short": lambda: json_array(failing_after(3, "a")),
        "/long": lambda: json_array(failing_after(3, "a" * PIECE_BYTES)),
        "/lines": lambda: failing_after(2, b'{"kind":"a"}\n'),
    }

    async def app(scope, receive, send):
        if scope["type"] == "http":
            pieces = answers[scope["path"]]()
            await Streamed(pieces, media_type="application/json")(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    server = web.WebServer(web.Service(listener, app), ())
    serving = asyncio.create_task(server.serve([listener]))
    await until(lambda: server.started)
    yield f"127.0.0.1:{listener.getsockname()[1]}"
    server.should_exit = True
    await serving


async def test_a_failure_before_the_first_piece_has_its_status(address):
    async with httpx.AsyncClient(trust_env=False) as http:
        answer = await http.get(f"http://{address}/short")
    assert (answer.status_code, answer.json()) == (503, FAILURE)


async def test_a_later_failure_is_the_last_line_of_a_broken_answer(address):
    body = b""
    async with (
        httpx.AsyncClient(trust_env=False) as http,
        http.stream("GET", f"http://{address}/long") as answer,
    ):
        with pytest.raises(httpx.RemoteProtocolError):
            async for chunk in answer.aiter_bytes():
                body += chunk
    assert json.loads(body.splitlines()[-1]) == FAILURE
    with pytest.raises(json.JSONDecodeError):
        json.loads(body)


async def test_a_command_names_the_cause_and_takes_it_for_no_record(address):
    api, lines = Api(Running("", f"http://{address}", address, "", "default", False), "a"), []
    with pytest.raises(ApiError, match="database"):
        await asyncio.to_thread(lines.extend, api.lines("/lines"))
    assert lines == [b'{"kind":"a"}\n'] * 2
