"""What chains, DPoP and a crowd of sessions cost, as shares of the headline throughput."""

import json
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from bench.rig import Rig, print_table
from remit.dpop import Key
from remit.sdk.client import Client, exchanging
from remit.sdk.sessionfile import Credentials
from tests.support.keys import P256Key
from tests.support.running import Remit

DEPTH = 5
LIVE_SESSIONS = 10_000
TURNOVER_PER_SECOND = 20
Run = Callable[[], dict[str, float]]


def chain(rig: Rig) -> None:
    """Calls by the last of five delegations, each narrower than the one before."""
    token = rig.remit.token
    for hop in range(1, DEPTH):
        bounds = {"scope": "bench__*", "max_tier": "READ_ONLY", "hours": 12 / hop}
        parent = Credentials(rig.remit.url, token)
        token = Client(parent).run(exchanging(parent, bounds))["token"]
    _compare(rig, {f"depth {DEPTH}": partial(rig.load, rig.remit._replace(token=token))})


def dpop(rig: Rig) -> None:
    """Every call has a proof of its own, made before the clock starts."""
    # More than a run can use, with its second of warming up. A repeat would be a wrong answer.
    count = int(rig.load(rig.remit)["calls_per_s"] * (rig.seconds + 1) * 2)

    def run(key: Key | P256Key) -> dict[str, float]:
        session = rig.installation.session("coder", dpop_jkt=key.thumbprint)
        url, token = session["url"], session["token"]
        proofs = [{"DPoP": key.proof("POST", url, token)} for _ in range(count)]
        return _load(rig, proofs, f"Authorization: DPoP {token}")

    _compare(rig, {"ES256": partial(run, P256Key()), "Ed25519": partial(run, Key.generate())})


def sessions(rig: Rig) -> None:
    """A second installation has 10,000 live sessions, and 20 more start and end each second."""
    with rig.variant() as crowded:
        remit = crowded.installation
        tokens = [remit.session("coder")["token"] for _ in range(LIVE_SESSIONS)]
        everyone = [{"Authorization": f"Bearer {token}"} for token in tokens]
        spread = partial(_load, crowded, everyone, f"Authorization: Bearer {tokens[0]}")
        # A session's first call reads it from the database. This measures the later ones.
        seconds = rig.seconds
        while spread(seconds=seconds)["calls_per_s"] * seconds < LIVE_SESSIONS:
            seconds *= 2
        rates: list[float] = []

        def with_turnover(run: Run) -> dict[str, float]:
            with _turnover(remit, rates):
                return run()

        one = partial(crowded.load, crowded.remit)
        runs = {"one session calls": one, "all call in turn": spread}
        _compare(rig, {name: partial(with_turnover, run) for name, run in runs.items()})
        print(f"\nAt the least, {min(rates):.1f} sessions started and ended each second.")


def _load(rig: Rig, credentials: list[dict[str, str]], header: str, **options) -> dict[str, float]:
    path = rig.folder / "credentials.json"
    path.write_text(json.dumps(credentials))
    return rig.load(rig.remit, header=header, credentials=path, **options)


@contextmanager
def _turnover(remit: Remit, rates: list[float]) -> Iterator[None]:
    over, began = threading.Event(), time.perf_counter()

    def start_and_end() -> None:
        session = remit.session("coder")["delegation"]
        remit.api("POST", f"/v1/delegations/{session}/revoke", {}).raise_for_status()

    def keep_pace() -> int:
        started = []
        while not over.wait(began + len(started) / TURNOVER_PER_SECOND - time.perf_counter()):
            started.append(pool.submit(start_and_end))
        return len([turn.result() for turn in started])

    with ThreadPoolExecutor(16) as pool:
        turns = pool.submit(keep_pace)
        try:
            yield
        finally:
            over.set()
        rates.append(turns.result() / (time.perf_counter() - began))


def _compare(rig: Rig, runs: dict[str, Run]) -> None:
    runs = {"headline": partial(rig.load, rig.remit), **runs}
    rounds = [{name: run() for name, run in runs.items()} for _ in range(rig.rounds)]

    def median(name: str, figure: str) -> float:
        return statistics.median(figures[name][figure] for figures in rounds)

    rows = [
        (
            name,
            f"{median(name, 'calls_per_s') / median('headline', 'calls_per_s'):.0%}",
            *(round(median(name, f)) for f in ("calls_per_s", "p99_ms", "cpu_us_per_call")),
        )
        for name in runs
    ]
    print_table(("Load", "Of the headline", "Calls/s", "p99 ms", "CPU µs/call"), *rows)
