"""Real processes, in the short form of `make bench ARGS="faults races"`."""

import asyncio
import sys

import pytest

from bench.cluster import Cluster
from bench.evidence import Granted, breaches
from bench.faults import KINDS, Faults, storm
from bench.races import race_budget, race_changes


@pytest.fixture(scope="module")
async def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield await cluster.start()


async def test_a_budget_of_100_lets_exactly_100_of_64_clients_calls_through(cluster):
    assert await race_budget(cluster) == 100


async def test_no_call_is_admitted_after_a_change_that_it_raced(cluster):
    tally = await race_changes(cluster, 4, seed=1)
    assert tally["deny after"] == 16 and tally["allow during"]
    assert breaches(cluster, Granted()) == {}


async def test_every_promise_holds_through_each_kind_of_fault(cluster):
    traffic, injected = await storm(cluster, len(KINDS), seed=1)
    assert breaches(cluster, traffic.granted) == {}
    assert len(injected) == len(KINDS) and traffic.outcomes["failed"]
    assert traffic.granted.held & set(cluster.seen())
    assert await cluster.value("SELECT last_value FROM lost_notices")
    assert await cluster.value("SELECT last_value FROM refused_writes")


async def test_the_harness_catches_a_broken_gateway(cluster):
    """It leaves the cluster broken, so it comes last."""
    await asyncio.gather(*(asyncio.to_thread(gateway.stop) for gateway in cluster.gateways))
    for index, gateway in enumerate(cluster.gateways):
        gateway.program = (sys.executable, "-m", "tests.ops.broken_gateway")
        cluster.start_gateway(index)
    await cluster.until_serving()
    traffic, _ = await storm(cluster, 2, seed=1, kinds=[Faults.refuse_audit, Faults.lose_notices])
    assert (await race_changes(cluster, 2, seed=1))["allow after"]
    await cluster.sql(
        "UPDATE audit SET hash = sha256(hash) WHERE seq = (SELECT max(seq) FROM audit) - 1"
    )
    assert breaches(cluster, traffic.granted).keys() >= {
        "ran without an allow record",
        "ran twice",
        "approval used twice",
        "budget overspent",
        "allowed after a change",
        "chain damaged",
    }
