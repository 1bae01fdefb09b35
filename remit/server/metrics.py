"""`/metrics`, in Prometheus's format, for whoever holds REMIT_METRICS_TOKEN."""

import hmac
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import TypeVar

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.process_collector import ProcessCollector
from prometheus_client.registry import Collector
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from remit.audit.checkpoints import Checkpoints
from remit.gateway.metrics import BOUNDS, Durations
from remit.gateway.state import Gateway
from remit.outbound.webhooks.dispatcher import Dispatcher

Labels = tuple[str, ...]
Key = TypeVar("Key", bound=Labels)


class Readings(Collector):
    """Reads only this process's memory, so a scrape works while the database does not."""

    def __init__(
        self, gateway: Gateway | None, checkpoints: Checkpoints, dispatcher: Dispatcher
    ) -> None:
        self._gateway = gateway
        self._checkpoints = checkpoints
        self._dispatcher = dispatcher

    def collect(self) -> Iterator[Metric]:
        newest, damage = self._checkpoints.newest, self._checkpoints.damage
        signed = newest.seq if newest else 0
        yield _gauge("audit_signed_position", "The newest record that a checkpoint signs.", signed)
        yield _gauge("audit_damaged", "1 if damage stops the signing.", bool(damage))
        about = "Webhook deliveries, by how they ended."
        yield _counter("webhook_attempts", about, ("webhook", "result"), self._dispatcher.attempts)
        if self._gateway:
            yield from _of_gateway(self._gateway)


def _of_gateway(gateway: Gateway) -> Iterator[Metric]:
    tally, ledger = gateway.tally, gateway.ledger
    yield _counter("decisions", "Recorded decisions.", ("upstream", "outcome"), tally.decisions)
    about = "Why calls were denied or held."
    yield _counter("reasons", about, ("outcome", "leg", "code"), tally.reasons)
    about = "From an allowed call's admission to its end."
    yield _histogram("call_seconds", about, ("upstream", "status"), tally.calls)
    about = "Deciding one batch of calls and making it durable."
    yield _histogram("commit_seconds", about, (), {(): tally.commits})
    about = "Requests that failed because they could not be recorded."
    yield _counter("unrecorded", about, (), {(): ledger.unserved})
    yield _gauge("commit_backlog", "Jobs that wait for the next commit.", ledger.backlog)
    yield _gauge("held_calls", "Calls that wait for a person.", gateway.waiting_room.held)
    yield _gauge("ready", "1 if calls can be admitted.", gateway.ready)
    yield _gauge("config_epoch", "Of the configuration in use.", gateway.rulebook.config.epoch)


def with_metrics(app: ASGIApp, token: str, readings: Readings) -> ASGIApp:
    """Answers whatever the Host is, because a scraper reaches each replica by its own address."""
    registry = CollectorRegistry()
    registry.register(readings)
    ProcessCollector(registry=registry)

    def scrape(scope: Scope) -> Response:
        scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), token.encode()):
            challenge = {"www-authenticate": "Bearer"}
            return PlainTextResponse("Send REMIT_METRICS_TOKEN as a bearer token.", 401, challenge)
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        wanted = scope.get("path") in ("/metrics", "/metrics/")
        await (scrape(scope) if wanted else app)(scope, receive, send)

    return serve


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"remit_{name}", about, value)


def _counter(name: str, about: str, labels: Labels, counts: Mapping[Key, int]) -> Metric:
    family = CounterMetricFamily(f"remit_{name}", about, labels=labels)
    for values, count in counts.items():
        family.add_metric(values, count)
    return family


def _histogram(name: str, about: str, labels: Labels, series: Mapping[Key, Durations]) -> Metric:
    family = HistogramMetricFamily(f"remit_{name}", about, labels=labels)
    bounds = [*(str(float(bound)) for bound in BOUNDS), "+Inf"]
    for values, durations in series.items():
        buckets = list(zip(bounds, accumulate(durations.counts), strict=True))
        family.add_metric(values, buckets, durations.seconds)
    return family
