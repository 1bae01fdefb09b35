"""Two gateways under load, with approvals and budgets in play, while things break."""

import asyncio
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import aiohttp
import psutil

from bench.cluster import Client, Cluster, Json
from bench.evidence import Granted

TEAMS = 4
CLIENTS_PER_TEAM = 4
BUDGET = 40
HELD_SHARE = 0.05
# Calls that must get through between two faults, so that each fault meets live traffic.
RECOVERY_CALLS = 20
RECOVERY_SECONDS = 90
PAUSE_SECONDS = 0.05


class Traffic:
    """Each team shares a session over both gateways, and takes a new one when that is refused."""

    def __init__(self, cluster: Cluster, client: Client, seed: int) -> None:
        self.granted = Granted()
        self.outcomes: Counter[str] = Counter()
        self.sessions: dict[int, Json] = {}
        self._cluster, self._client, self._seed = cluster, client, seed
        self._renewing = asyncio.Lock()

    def workers(self) -> list[Awaitable[None]]:
        agents = [self._agent(n % TEAMS, n) for n in range(TEAMS * CLIENTS_PER_TEAM)]
        return [_persisting(step) for step in (*agents, self._approve)]

    async def flowing(self, calls: int = RECOVERY_CALLS) -> None:
        goal = self.outcomes["allow"] + calls
        async with asyncio.timeout(RECOVERY_SECONDS):
            while self.outcomes["allow"] < goal:
                await asyncio.sleep(PAUSE_SECONDS)

    def _agent(self, team: int, number: int) -> Callable[[], Awaitable[None]]:
        dice = random.Random(f"{self._seed}/{number}")

        async def step() -> None:
            session, path = await self._session(team), self._cluster.next_path()
            self.granted.sessions[path] = session["delegation"]
            tool, gateways = "read_file", [dice.randrange(2)]
            if dice.random() < HELD_SHARE:
                # The same call waits on both replicas, and they race for its one approval.
                tool, gateways = "write_file", [0, 1]
                self.granted.held.add(path)
            tool = f"{dice.choice(('web', 'local'))}__{tool}"
            calls = (self._client.call(session, gateway, tool, path) for gateway in gateways)
            for answer in await asyncio.gather(*calls):
                self.outcomes[answer.outcome] += 1
                ended = "budget" in answer.codes or "revoked" in answer.codes
                if ended and self.sessions.get(team) is session:
                    del self.sessions[team]
                if answer.outcome != "allow":
                    await asyncio.sleep(PAUSE_SECONDS)

        return step

    async def _session(self, team: int) -> Json:
        if team not in self.sessions:
            async with self._renewing:
                if team not in self.sessions:
                    session = await self._client.session(budget={"calls": BUDGET})
                    self.granted.budgets[session["delegation"]] = BUDGET
                    self.sessions[team] = session
        return self.sessions[team]

    async def _approve(self) -> None:
        """Say yes to each call once, and no when it asks again."""
        for waiting in await self._client.admin("GET", "/v1/approvals"):
            path = waiting["resources"][0].removeprefix("file://")
            verb = "reject" if path in self.granted.approved else "approve"
            self.granted.approved.add(path)
            await self._client.admin("POST", f"/v1/approvals/{waiting['id']}/{verb}", {})
        await asyncio.sleep(PAUSE_SECONDS)


async def _persisting(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await step()
        except aiohttp.ClientError:
            await asyncio.sleep(2 * PAUSE_SECONDS)


class Faults:
    """The seed fixes the faults' order, victims and timing, but not the scheduling."""

    def __init__(self, cluster: Cluster, client: Client, traffic: Traffic, seed: int) -> None:
        self._cluster, self._client, self._traffic = cluster, client, traffic
        self.dice = random.Random(seed)

    async def kill_gateway(self) -> None:
        """It starts again while the next faults come."""
        await self._cluster.until_ready()
        index = self.dice.randrange(2)
        self._cluster.gateways[index].process.kill()
        self._cluster.gateways[index].stop()
        self._cluster.start_gateway(index)

    async def kill_upstream(self) -> None:
        cluster, over_stdio = self._cluster, self.dice.random() < 0.5
        children = [
            child
            for gateway in cluster.gateways
            for child in psutil.Process(gateway.process.pid).children(recursive=True)
        ]
        if not (over_stdio and _kill(children, lambda child: child.cmdline()[-1:] == ["stdio"])):
            cluster.witness.kill()
            cluster.witness.wait()
            await asyncio.to_thread(cluster.start_witness)

    async def kill_postgres(self) -> None:
        pid = (self._cluster.postgres.data / "postmaster.pid").read_text().split()[0]
        server = psutil.Process(int(pid))
        _kill([server, *server.children()])

    async def drop_connections(self) -> None:
        await self._cluster.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename LIKE 'remit\\_%'"
        )

    async def lose_notices(self) -> None:
        """Meanwhile a session is revoked, and approvals are given."""
        async with self._cluster.injecting("notices"):
            for session in list(self._traffic.sessions.values())[:1]:
                with suppress(aiohttp.ClientError):
                    await self._client.revoke(session)
            await self._traffic.flowing()

    async def refuse_audit(self) -> None:
        count = "SELECT last_value FROM refused_writes"
        goal = await self._cluster.value(count) + self.dice.randint(5, 15)
        async with self._cluster.injecting("audit"), asyncio.timeout(RECOVERY_SECONDS):
            while await self._cluster.value(count) < goal:
                await asyncio.sleep(PAUSE_SECONDS)


KINDS = (
    *(Faults.kill_gateway, Faults.kill_upstream, Faults.kill_postgres),
    *(Faults.drop_connections, Faults.lose_notices, Faults.refuse_audit),
)


def _kill(processes: list[psutil.Process], chosen: Callable[[psutil.Process], bool] = bool) -> int:
    killed = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if chosen(process):
                process.kill()
                killed += 1
    return killed


async def storm(
    cluster: Cluster, count: int, seed: int, kinds: Sequence[Callable] = KINDS
) -> tuple[Traffic, Counter[str]]:
    """Inject faults, every kind in each round. Raises TimeoutError if calls do not resume."""
    injected: Counter[str] = Counter()
    async with cluster.client() as client, asyncio.TaskGroup() as group:
        traffic = Traffic(cluster, client, seed)
        faults, deck = Faults(cluster, client, traffic, seed), []
        workers = [group.create_task(worker) for worker in traffic.workers()]
        await traffic.flowing(TEAMS * BUDGET * 2)
        for _ in range(count):
            deck = deck or faults.dice.sample(kinds, len(kinds))
            fault = deck.pop()
            await asyncio.sleep(faults.dice.uniform(0, 0.2))
            cluster.supervise()
            await fault(faults)
            injected[fault.__name__] += 1
            # Answers that were already on their way prove no recovery.
            await asyncio.sleep(2 * PAUSE_SECONDS)
            await traffic.flowing()
        for worker in workers:
            worker.cancel()
    await cluster.until_serving()
    return traffic, injected
