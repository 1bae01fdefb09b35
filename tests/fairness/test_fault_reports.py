"""For each fault of the harness, the agent, /readyz, `remit doctor` and the log tell one story."""

import asyncio
from contextlib import asynccontextmanager

import httpx
import pytest

from bench.cluster import Cluster
from bench.faults import KINDS
from remit.home import KILLED
from remit.store.errors import GONE, SHUT_OUT
from remit.store.ledger import REFUSING
from remit.store.notices import DEAF
from tests.support import eventually

DISCONNECT = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{}'"
RUNTIME_ROLE = "SELECT rolname::text FROM pg_roles WHERE rolname LIKE 'remit\\_%\\_default'"


@pytest.fixture(scope="module")
async def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), together=True) as cluster:
        yield await cluster.start()


class Reports:
    def __init__(self, cluster):
        self._remit, self._url = cluster.admin, f"http://127.0.0.1:{cluster.ports[0]}"
        self._session = self._remit.session("coder")
        self._logged = len(self._remit.output)
        eventually(lambda: not self.agent())

    def agent(self):
        answer = self._remit.call(self._session, "web__read_file", path="/srv/a")
        return "" if answer.get("result", {}).get("isError") is False else str(answer)

    def ready(self):
        return httpx.get(f"{self._url}/readyz", trust_env=False, timeout=60).json()["status"]

    def doctor(self):
        done = self._remit.run("doctor", check=False)
        faults = [line for line in done.stdout.splitlines() if line.startswith("fault")]
        assert done.returncode == bool(faults)
        return "\n".join(faults)

    def log(self):
        return self._remit.output[self._logged :]


@asynccontextmanager
async def kill_upstream(cluster):
    cluster.witness.kill()
    cluster.witness.wait()
    yield
    cluster.start_witness()


@asynccontextmanager
async def kill_postgres(cluster):
    """Killed, it would be started again before anyone could be asked."""
    cluster.postgres.stop()
    yield
    cluster.postgres.start()


@asynccontextmanager
async def drop_connections(cluster):
    """Likewise, they must not come back at once."""
    role = await cluster.value(RUNTIME_ROLE)
    await cluster.sql(f"ALTER ROLE {role} NOLOGIN")
    await cluster.sql(DISCONNECT.format(role))
    yield
    await cluster.sql(f"ALTER ROLE {role} LOGIN")


def refuse_audit(cluster):
    return cluster.injecting("audit")


# A replica whose upstream is down is still the right place for other calls.
CAUSES = {
    kill_upstream: ("cannot be reached at 127.0.0.1", "ok"),
    kill_postgres: (GONE, GONE),
    drop_connections: (SHUT_OUT, SHUT_OUT),
    refuse_audit: (REFUSING, REFUSING),
}


def test_every_fault_of_the_harness_is_here():
    here = {"lose_notices", "kill_gateway", *(fault.__name__ for fault in CAUSES)}
    assert here == {kind.__name__ for kind in KINDS}


@pytest.mark.parametrize("fault", CAUSES, ids=lambda fault: fault.__name__)
async def test_all_four_name_the_cause(cluster, fault):
    (cause, readiness), reports = CAUSES[fault], Reports(cluster)
    async with fault(cluster):
        for report in (reports.agent, reports.log, reports.doctor):
            eventually(lambda report=report: cause in report(), 120)
        eventually(lambda: reports.ready() == readiness)
    await cluster.until_serving()


async def test_lost_notices_stop_no_call_and_the_doctor_and_the_log_tell_of_them(cluster):
    reports = Reports(cluster)
    async with cluster.injecting("notices"):
        assert DEAF in reports.doctor()
        eventually(lambda: DEAF in reports.log(), 120)
        eventually(lambda: not reports.agent() and reports.ready() == "ok")


async def test_a_killed_gateway_answers_nobody_and_is_known_to_have_been_killed(cluster):
    reports, remit = Reports(cluster), cluster.admin
    remit.process.kill()
    await asyncio.to_thread(remit.stop)
    for report in (reports.agent, reports.ready):
        with pytest.raises(httpx.TransportError):
            report()
    assert KILLED in reports.doctor()
    cluster.start_gateway(0)
    remit.admin_url = remit.wait_for(r"Admin app +(\S+)/")[1]
    assert KILLED in remit.output
    await cluster.until_serving()
