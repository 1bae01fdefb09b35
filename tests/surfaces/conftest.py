import subprocess
import sys
from functools import partial

import pytest

from tests.support import ROOT, eventually
from tests.support.ports import free_port, listens
from tests.support.running import Remit, tenant_env
from tests.surfaces.agents import Agent
from tests.surfaces.clients import CLIENTS, CWD, ROWS, SCENARIO

SERVER = [sys.executable, str(ROOT / "bench" / "upstream.py")]
TRUSTED = {"trust": "PLATFORM_TRUSTED", "caps": "none", "escalate_at": "never"}
CONFIG = {
    "upstreams": [
        *({"name": client, "profile": client} for client in CLIENTS),
        {"name": "own", "tools": ROWS},
        {"name": "web", "profile": "http"},
    ],
    "agents": [{"name": "free", **TRUSTED}],
}


@pytest.fixture(scope="session")
def installation(postgres, tmp_path_factory):
    """The scenario's rules, a server that the gateway runs, and those that callers run."""
    with Remit(tmp_path_factory.mktemp("surfaces"), tenant_env(postgres)) as remit:
        remit.up()
        remit.apply(SCENARIO["rules"])
        remit.apply(CONFIG)
        port = free_port()
        with subprocess.Popen([*SERVER, str(port)]) as server:
            try:
                eventually(lambda: listens(port))
                url = f"http://127.0.0.1:{port}/mcp"
                served = {"name": "served", "url": url, "cwd": CWD, "tools": ROWS}
                remit.apply({"upstreams": [served]})
                session = remit.session("coder")
                call = partial(remit.call, session, "served__read_file", path="a")
                eventually(lambda: not call()["result"]["isError"])
                yield remit
            finally:
                server.terminate()


@pytest.fixture
def new_agent(installation, tmp_path):
    return partial(Agent, installation, tmp_path)


@pytest.fixture
def coder(new_agent):
    """Asks from EXTERNAL_COMMS up, and is capped."""
    return new_agent()


@pytest.fixture
def free(new_agent):
    """Is held only by policies."""
    return new_agent("free")


@pytest.fixture
def holding(installation):
    """Held calls wait for their approval."""
    installation.apply({"settings": {"hold_seconds": 30}})
    yield
    installation.apply({"settings": {"hold_seconds": 0}})
