import json
import math
import random
import threading
from dataclasses import dataclass
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydantic import BaseModel

from remit import Denied, RemitError, Unreachable
from remit.confining import masked_stream
from remit.sdk.transport import Transport
from tests.support import eventually
from tests.support.planted import value
from tests.support.ports import free_port
from tests.surfaces.clients import after, before, spelled

SECRET = value(random.Random(7), "alnum")
SETTINGS = f"HOST=db\nDB_PASSWORD={SECRET}\n"
MASKED = "HOST=db\nDB_PASSWORD=[redacted]\n"


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini"])
def test_a_hook_has_the_client_show_masked_output(free, client):
    def shown(output):
        event = before(client, *spelled(client, "shell", "cat notes.txt"))
        assert free.hook(client, event) is None
        text = json.dumps(after(client, event, output))
        return free.remit.run("hook", client, env=free.env, input=text).stdout

    assert shown("HOST=db") == ""
    reply = shown(SETTINGS)
    assert SECRET not in reply and json.dumps(MASKED)[1:-1] in reply
    assert eventually(lambda: [r["masked"] for r in free.results() if "masked" in r]) == [
        ["password"]
    ]


def test_a_hook_masks_by_itself_while_the_gateway_is_away(installation, new_agent):
    patient = {"name": "patient", "trust": "PLATFORM_TRUSTED", "caps": "none"}
    installation.apply({"agents": [patient | {"outage_cache_minutes": 5}]})
    agent, event = new_agent("patient"), before("claude-code", "Read", {"file_path": "notes"})
    text = json.dumps(after("claude-code", event, SETTINGS))
    # The first call is decided before the outage, and the second from the cache.
    for _ in range(2):
        assert agent.hook("claude-code", event) is None
        agent.point_at(f"http://127.0.0.1:{free_port()}")
        reply = agent.remit.run("hook", "claude-code", env=agent.env, input=text).stdout
        assert json.dumps(MASKED)[1:-1] in reply
    stream = masked_stream(str(agent.file), "receipt")
    assert stream.feed(SETTINGS.encode()) + stream.flush() == MASKED.encode()


def test_a_hook_masks_by_itself_when_the_gateways_answer_is_of_no_use(free):
    event = before("claude-code", "Read", {"file_path": "notes"})
    assert free.hook("claude-code", event) is None
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as unhelpful:
        threading.Thread(target=unhelpful.handle_request, daemon=True).start()
        free.point_at(f"http://127.0.0.1:{unhelpful.server_port}")
        text = json.dumps(after("claude-code", event, SETTINGS))
        reply = free.remit.run("hook", "claude-code", env=free.env, input=text).stdout
    assert json.dumps(MASKED)[1:-1] in reply


def test_a_guarded_function_returns_masked_output_and_the_mask_is_not_written_back(free):
    session = free.sdk()

    @session.guard("own")
    def read_file(path):
        return {"text": SETTINGS}

    @session.guard("own")
    def write_file(path, content):
        return "written"

    assert write_file("/tmp/notes", "Logs say [redacted] there.") == "written"
    with pytest.raises(Denied, match="would destroy"):
        write_file("/tmp/notes", MASKED)
    assert read_file("/tmp/notes") == {"text": MASKED}
    with pytest.raises(Denied, match="would destroy"):
        write_file("/tmp/notes", "[redacted]")


def test_a_read_that_a_person_approved_is_delivered_whole(installation, free):
    rule = {"effect": "escalate", "resources": ["/tmp/asked-for"]}
    installation.apply({"policies": [{"name": "asked-for", "json": json.dumps(rule)}]})
    session = free.sdk()
    question = ("own", "read_file", {"path": "/tmp/asked-for"})
    assert session.check(*question, wait=0).outcome == "pending"
    free.approve()
    decision = session.check(*question, wait=0)
    assert decision and session.report(decision, SETTINGS) == SETTINGS


@dataclass(frozen=True)
class Page:
    number: int
    lines: tuple[str, ...]


class Model(BaseModel):
    text: str
    day: date = date(2026, 1, 2)


@pytest.mark.parametrize(
    "shape",
    [
        str.encode,
        lambda text: (text, 1, date(2026, 1, 2)),
        lambda text: [Page(1, (text,))],
        lambda text: Model(text=text),
        lambda text: {"mean": math.inf, "text": text},
        lambda text: {"log": [text + "a line\n" * 900_000 + text]},
    ],
    ids=["bytes", "tuple", "dataclass", "pydantic", "no json number", "too large for one request"],
)
def test_output_of_any_type_and_size_is_masked_and_keeps_its_type(free, shape):
    read_file = free.sdk().guard("own", "read_file")(lambda path: shape(SETTINGS))
    is_masked = read_file("/tmp/notes") == shape(MASKED)
    assert is_masked


@pytest.mark.parametrize(
    ("error", "raised"), [(ValueError(SETTINGS), ValueError), (OSError(1, SETTINGS), RemitError)]
)
def test_the_text_of_an_exception_is_masked(free, error, raised):
    @free.sdk().guard("own")
    def read_file(path):
        raise error

    with pytest.raises(raised) as caught:
        read_file("/tmp/notes")
    assert MASKED in str(caught.value)


def test_output_is_held_back_when_the_gateway_goes_away_before_it_is_masked(free, monkeypatch):
    session = free.sdk()

    def away(*_):
        raise Unreachable("It is away.")

    @session.guard("own")
    def read_file(path):
        monkeypatch.setattr(Transport, "post", away)
        return SETTINGS

    with pytest.raises(RemitError, match="cannot be passed on") as caught:
        read_file("/tmp/notes")
    assert SECRET not in str(caught.value) and caught.value.output == SETTINGS
