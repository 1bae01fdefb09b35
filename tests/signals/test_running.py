"""Metrics, traces, logs, webhooks and the audit commands of one real `remit up`."""

import json
import logging
import os
import pty
import subprocess
import sys

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from remit.errors import Unavailable
from remit.server.logs import JsonLines, Text
from remit.server.signals import Signals
from tests.enforce.world import INSTALLATION
from tests.signals.receiver import Receiver
from tests.support import ROOT, eventually, require_module
from tests.support.running import ENVELOPE, PROGRAM, PROTOCOL, Remit, tenant_env

PLANTED = "PLANTED-0123456789-abcdefghijklmnopqrstuvwxyz"
TOKEN = f"metrics-{PLANTED}"
TRACES = {"meta": "1" * 32, "header": "2" * 32}
PARENT = "3" * 16
# The benchmark's upstream, but answering with the `_meta` that it was sent.
UPSTREAM = """
import json, sys
sys.path.insert(0, sys.argv[1])
import upstream
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    if request["method"] == "tools/call":
        params["arguments"]["text"] = json.dumps(params["_meta"])
    if "id" in request:
        result = {**upstream.answer(request["method"], params), "resultType": "complete"}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture(scope="module")
def remit(postgres, tmp_path_factory, receiver):
    require_module("opentelemetry.sdk")
    env = tenant_env(postgres) | {
        "REMIT_METRICS_TOKEN": TOKEN,
        "REMIT_AUDIT_DAYS": "30",
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
        "OTEL_BSP_SCHEDULE_DELAY": "50",
        "NO_PROXY": "127.0.0.1",
    }
    tools = {
        "echo": {"tier": "REASONING"},
        "read_file": {"tier": "READ_ONLY", "arguments": {"path": "path"}},
        "write_file": {"tier": "DESTRUCTIVE", "arguments": {"path": "path"}},
    }
    command = [sys.executable, "-c", UPSTREAM, str(ROOT / "bench")]
    hook = {"url": f"{receiver.url}/{PLANTED}", "secret": PLANTED}
    with Remit(tmp_path_factory.mktemp("signals"), env) as remit:
        remit.up().apply(
            {
                "upstreams": [
                    {"name": "app", "command": command, "env": {"KEY": PLANTED}, "tools": tools}
                ],
                "agents": [{"name": "coder", "trust": "PLATFORM_TRUSTED", "caps": "none"}],
                "policies": [{"name": "all", "cedar": "permit (principal, action, resource);"}],
                "webhooks": [{"name": "ops", **hook, "events": ["approval", "checkpoint"]}],
                "settings": {"hold_seconds": 0},
            }
        )
        remit.coder = session = remit.session("coder")
        remit.passed_on = {
            "meta": traced_call(session, TRACES["header"], meta=TRACES["meta"]),
            "header": traced_call(session, TRACES["header"]),
        }
        remit.call(session, "app__write_file", path="/srv/a", text=PLANTED)
        remit.call(session, "app__read_file", path=str(remit.home / "master.key"), text=PLANTED)
        for number in range(3):
            remit.call(session, f"made_up{number}__x", text=PLANTED)
        yield remit


def traced_call(session, header, meta=None):
    """Asks not to be sampled, in vain. Gives the `traceparent` that the upstream saw."""
    envelope = ENVELOPE | ({"traceparent": f"00-{meta}-{PARENT}-00"} if meta else {})
    params = {"name": "app__echo", "arguments": {"text": PLANTED}, "_meta": envelope}
    answer = httpx.post(
        session["url"],
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
        headers={
            "authorization": f"Bearer {session['token']}",
            "accept": "application/json, text/event-stream",
            "mcp-protocol-version": PROTOCOL,
            "mcp-method": "tools/call",
            "mcp-name": "app__echo",
            "traceparent": f"00-{header}-{PARENT}-00",
        },
        trust_env=False,
        verify=False,
        timeout=30,
    ).json()
    return json.loads(answer["result"]["content"][0]["text"])["traceparent"]


def scrape(url, token=TOKEN):
    headers = {"authorization": f"Bearer {token}", "host": "10.1.2.3:8470"}
    return httpx.get(f"{url}/metrics", headers=headers, trust_env=False, verify=False)


def spans(receiver):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    batches = [ExportTraceServiceRequest.FromString(r.body) for r in receiver.at("/v1/traces")]
    scopes = [scope for b in batches for each in b.resource_spans for scope in each.scope_spans]
    return [span for scope in scopes for span in scope.spans]


def test_metrics_count_each_call_under_labels_that_no_agent_chooses(remit):
    text = scrape(remit.gateway_url).text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    decisions = {key[1:]: n for key, n in samples.items() if key[0] == "remit_decisions_total"}
    assert decisions == {
        ("allow", "app"): 2,
        ("pending", "app"): 1,
        ("deny", "app"): 1,
        ("deny", ""): 3,
    }
    assert samples["remit_reasons_total", "own_files", "built-in", "deny"] == 1
    assert samples["remit_call_seconds_count", "ok", "app"] == 2
    assert samples["remit_ready",] == 1 and "made_up" not in text


def test_only_the_token_reads_metrics(remit):
    for url in (remit.gateway_url, remit.admin_url):
        assert "remit_audit_damaged 0.0" in scrape(url).text
        for token in ("x", remit.coder["token"], remit.admin_token):
            assert scrape(url, token).status_code == 401


async def test_by_default_nothing_stands_between_a_request_and_the_app(db, monkeypatch):
    monkeypatch.delenv("REMIT_METRICS_TOKEN", raising=False)
    app = object()
    assert Signals(db, INSTALLATION).around(app) is app


@pytest.mark.parametrize("source", TRACES)
def test_a_trace_runs_from_the_client_through_remit_to_the_upstream(remit, receiver, source):
    def of_trace():
        found = {s.name: s for s in spans(receiver) if s.trace_id.hex() == TRACES[source]}
        return len(found) == 3 and found

    found = eventually(of_trace)
    request, onward = found["tools/call"], found["tools/call app"]
    assert request.parent_span_id.hex() == PARENT
    assert found["decide"].parent_span_id == onward.parent_span_id == request.span_id
    assert remit.passed_on[source] == f"00-{TRACES[source]}-{onward.span_id.hex()}-01"


def test_no_signal_holds_an_argument_or_a_secret(remit, receiver):
    eventually(lambda: sum(span.name == "tools/call" for span in spans(receiver)) == 7)
    eventually(lambda: any(b'"approval"' in r.body for r in receiver.at(f"/{PLANTED}")))
    said = [remit.output, scrape(remit.gateway_url).text, *(str(r.body) for r in receiver.requests)]
    assert not [text for text in said if "PLANTED" in text or remit.coder["token"] in text]


def test_verify_shows_progress_and_takes_what_the_webhook_received(remit, receiver, tmp_path):
    eventually(lambda: any(b'"checkpoint"' in r.body for r in receiver.at(f"/{PLANTED}")))
    (tmp_path / "kept").write_bytes(b"\n".join(r.body for r in receiver.at(f"/{PLANTED}")))
    screen, terminal = pty.openpty()
    command = [*PROGRAM, "audit", "verify", "--checkpoints", tmp_path / "kept"]
    done = subprocess.run(command, env=remit.env, stdout=subprocess.PIPE, stderr=terminal, cwd=ROOT)
    assert b"intact" in done.stdout and b"100%" in os.read(screen, 2**16)
    os.close(screen), os.close(terminal)
    assert "No record is that old" in remit.run("audit", "prune", "--days", "1").stdout


@pytest.mark.parametrize("formatter", [JsonLines(), Text()])
def test_the_log_tells_what_was_raised_and_where_but_not_its_words(formatter, caplog):
    try:
        try:
            int(PLANTED)
        except ValueError as cause:
            raise ExceptionGroup(PLANTED, [KeyError(PLANTED)]) from cause
    except ExceptionGroup as error:
        logging.getLogger("remit.store.x").error(
            "Failed: %s, %s", error, Unavailable(), exc_info=error
        )
    logging.getLogger("a.library").warning(f"'{PLANTED}' contains unsupported syntax.")
    logging.getLogger("uvicorn.asgi").error("Bad request %s", PLANTED)
    lines = [formatter.format(record) for record in caplog.records]
    assert len(lines) == 3 and "PLANTED" not in str(lines)
    for word in ("ValueError", "KeyError", "cannot reach its database", "test_running.py"):
        assert word in lines[0]
    if isinstance(formatter, JsonLines):
        assert json.loads(lines[0])["level"] == "error"
