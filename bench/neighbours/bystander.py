"""The bystander, in a process of its own so that making a neighbour's requests cannot delay it."""

import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from itertools import count
from multiprocessing.connection import Connection
from typing import NamedTuple

from msgspec.json import encode

from bench.cluster import Json, last_message, modern_request

COMMIT = "git commit -m '" + "A long message. " * 100 + "'"
THINKING_SECONDS = 0.005


class Watched(NamedTuple):
    milliseconds: list[float]
    failures: int


def stand_by(pipe: Connection) -> None:
    """Given a port and a token, it calls until it is told to stop, and answers with the times."""
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            port, token = pipe.recv()
            with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as http:
                # A session's first calls load its state and open its links.
                _commit(http, token), _read(http, token)
                pipe.send("begun")
                pipe.send(_watch(pipe, http, token))


def _watch(pipe: Connection, http: HTTPConnection, token: str) -> Watched:
    times, failures = [], 0
    for number in count(1):
        began = time.perf_counter()
        failures += not (_read if number % 10 else _commit)(http, token)
        times.append((time.perf_counter() - began) * 1e3)
        if pipe.poll(THINKING_SECONDS):
            break
    pipe.recv()
    return Watched(sorted(times), failures)


def _read(http: HTTPConnection, token: str) -> bool:
    arguments = {"path": f"/srv/calls/{time.monotonic_ns()}"}
    request = modern_request(token, "tools/call", name="web__read_file", arguments=arguments)
    return _post(http, "/mcp", **request).get("result", {}).get("isError") is False


def _commit(http: HTTPConnection, token: str) -> bool:
    """It is only decided, so that the bystander shares no server with its neighbour."""
    arguments = {"command": f"{COMMIT} # {time.monotonic_ns()}"}
    question = {"upstream": "shell", "tool": "bash", "arguments": arguments, "wait": 0}
    answer = _post(http, "/v1/decide", question, {"authorization": f"Bearer {token}"})
    return answer.get("outcome") == "allow"


def _post(http: HTTPConnection, path: str, json: Json, headers: Json) -> Json:
    http.request("POST", path, encode(json), headers | {"content-type": "application/json"})
    return last_message(http.getresponse().read().decode())
