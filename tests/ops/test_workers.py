"""`remit serve gateway --workers`: one port, and each session on one replica."""

import json
import re
import socket
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from types import SimpleNamespace

import psutil
import pytest

from bench.cluster import configuration, stdio_witness
from tests.support import eventually
from tests.support.ports import listens
from tests.support.running import ENVELOPE, PROTOCOL, Remit, tenant_env

METRICS_TOKEN = "m" * 32


@pytest.fixture(scope="module")
def admin(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    env = tenant_env(postgres) | {"REMIT_METRICS_TOKEN": METRICS_TOKEN}
    with Remit(folder / "home", env) as admin:
        admin.launch("serve", "admin", "--port", "0")
        admin.admin_url = admin.wait_for(r"Admin app +(\S+)/")[1]
        admin.apply(configuration(stdio_witness(folder / "seen.txt")))
        yield admin


@contextmanager
def two_workers(admin):
    with Remit(admin.home, admin.env) as remit:
        remit.launch("serve", "gateway", "--port", "0", "--workers", "2")
        port = int(remit.wait_for(r"ready at \S+:(\d+)/mcp")[1])
        for worker in range(2):
            scraped(port, worker)
        yield SimpleNamespace(
            remit=remit, port=port, workers=psutil.Process(remit.process.pid).children()
        )


def scraped(port, worker):
    with closing(HTTPConnection("127.0.0.1", port, timeout=90)) as scraper:
        headers = {"authorization": f"Bearer {METRICS_TOKEN}"}
        scraper.request("GET", f"/metrics?worker={worker}", headers=headers)
        return scraper.getresponse().read().decode()


@pytest.fixture(scope="module")
def gateway(admin):
    with two_workers(admin) as gateway:
        # One session for each worker. Which one a session gets is chance.
        gateway.sessions = {}
        while len(gateway.sessions) < 2:
            session = admin.session("coder")
            with connected(gateway) as connection:
                server = eventually(lambda: call(connection, session), 90)  # noqa: B023
            gateway.sessions[psutil.Process(server).ppid()] = session, server
        yield gateway


def connected(gateway):
    return socket.create_connection(("127.0.0.1", gateway.port), timeout=90)


def call(connection, session, padding=0, piece=2**30):
    """The process id of the stdio server that answered."""
    params = {"name": "local__read_file", "arguments": {"path": "/srv/a"}, "_meta": ENVELOPE}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    body = json.dumps(message) + " " * padding
    request = (
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"Accept: application/json\r\nMCP-Protocol-Version: {PROTOCOL}\r\n"
        "Mcp-Method: tools/call\r\nMcp-Name: local__read_file\r\n"
        f"Content-Length: {len(body)}\r\nAuthorization: Bearer {session['token']}\r\n\r\n{body}"
    ).encode()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for start in range(0, len(request), piece):
        connection.sendall(request[start : start + piece])
    with HTTPResponse(connection) as response:
        response.begin()
        text = json.load(response)["result"]["content"][0]["text"]
    return int(text) if text.isdigit() else None


def test_each_session_has_one_server_under_one_worker(gateway):
    assert gateway.sessions.keys() == {worker.pid for worker in gateway.workers}
    for session, server in [*gateway.sessions.values()] * 10:
        with connected(gateway) as connection:
            assert call(connection, session) == server


@pytest.mark.parametrize("shape", [{}, {"piece": 7}, {"padding": 3_000_000}])
def test_a_proxys_connection_follows_each_request_to_its_session(gateway, shape):
    with connected(gateway) as connection:
        for session, server in [*gateway.sessions.values()] * 3:
            assert call(connection, session, **shape) == server


def test_each_worker_is_scraped_apart(gateway):
    def allowed(worker):
        counter = r'remit_decisions_total{.*"allow".*} (\S+)'
        return float(re.search(counter, scraped(gateway.port, worker))[1])

    before = [allowed(worker) for worker in range(2)]
    with connected(gateway) as connection:
        call(connection, next(iter(gateway.sessions.values()))[0])
    assert sorted(allowed(worker) - before[worker] for worker in range(2)) == [0, 1]


@pytest.mark.parametrize(
    ("ending", "status"), [("stopped", 0), ("a worker is killed", 1), ("the parent is killed", -9)]
)
def test_all_end_together(admin, ending, status):
    def have_ended():
        try:
            return all(not w.is_running() or w.status() == "zombie" for w in gateway.workers)
        except psutil.NoSuchProcess:
            return False

    with two_workers(admin) as gateway:
        parent = gateway.remit.process
        {
            "stopped": parent.terminate,
            "a worker is killed": gateway.workers[0].kill,
            "the parent is killed": parent.kill,
        }[ending]()
        assert parent.wait(90) == status
        eventually(have_ended, 90)
        assert not listens(gateway.port)
        assert "Traceback" not in gateway.remit.output
