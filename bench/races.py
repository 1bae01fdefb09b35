"""Changes and budgets raced against calls on other replicas, which hear no notices."""

import asyncio
import random
from collections import Counter

from bench.cluster import Client, Cluster

RACERS = 4


async def race_changes(cluster: Cluster, count: int, seed: int) -> Counter[str]:
    """Counts races, and outcomes of the calls that began `during` and `after` a change."""
    dice, tally = random.Random(seed), Counter[str]()
    async with cluster.client() as client, cluster.injecting("notices"):
        for number in range(count):
            await _race(cluster, client, ("revocation", "forbid")[number % 2], dice, tally)
    return tally


async def _race(
    cluster: Cluster, client: Client, kind: str, dice: random.Random, tally: Counter[str]
) -> None:
    session, gateway = await client.session(), dice.randrange(2)
    folder = cluster.next_path("races")
    await client.until_allowed(session, gateway, "web__read_file")
    phase = "during"

    async def racer() -> None:
        began = ""
        while began != "after":
            began, path = phase, cluster.next_path(folder.removeprefix("/srv/"))
            answer = await client.call(session, gateway, "web__read_file", path)
            tally[f"{answer.outcome} {began}"] += 1

    racers = asyncio.gather(*(racer() for _ in range(RACERS)))
    await asyncio.sleep(dice.uniform(0, 0.01))
    try:
        if kind == "revocation":
            await client.revoke(session)
        else:
            cedar = f'forbid (principal, action, resource in Resource::"file://{folder}");'
            document = {"policies": [{"name": "race", "cedar": cedar}]}
            await client.admin("POST", "/v1/config/apply", {"document": document})
    finally:
        phase = "after"
        await racers
    tally[kind] += 1


async def race_budget(cluster: Cluster, budget: int = 100, clients: int = 64) -> int:
    """How many calls reach the upstream, when the clients try four each."""
    before = len(cluster.seen())
    async with cluster.client() as client:
        session = await client.session(budget={"calls": budget})

        async def spender(gateway: int) -> None:
            for _ in range(4):
                await client.call(session, gateway, "web__read_file", cluster.next_path())

        await asyncio.gather(*(spender(number % 2) for number in range(clients)))
    return len(cluster.seen()) - before
