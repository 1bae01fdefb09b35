"""The spans of a call: the request, its decision and its turn upstream.

They hold no arguments, resources or results. Nor do they hold the text of an error, which may
quote those.
"""

import os
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from msgspec import Raw
from msgspec.structs import replace
from opentelemetry import context, trace
from opentelemetry.trace import (
    NonRecordingSpan,
    Span,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
)
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from starlette.types import ASGIApp, Receive, Scope, Send

from remit.catalog.credentials import mask_text
from remit.gateway.decision import Decision
from remit.gateway.mcp.destinations import Destination
from remit.gateway.mcp.exchange import Exchange
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Fields, Json

FIELDS = ("traceparent", "tracestate")
MAX_FIELD = 512
MAX_NAME = 200

_tracer = trace.get_tracer("remit")
_w3c = TraceContextTextMapPropagator()


def continuing(app: ASGIApp) -> ASGIApp:
    """Makes the trace in a request's headers the current one, on every surface."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        headers = {k.decode("latin-1"): v.decode("latin-1") for k, v in scope.get("headers", ())}
        # From an empty context, since a connection's earlier request may have left its own.
        token = context.attach(_parent(headers, context.Context()))
        try:
            await app(scope, receive, send)
        finally:
            context.detach(token)

    return serve


async def call(step: Callable[[Exchange], Awaitable[Json]], exchange: Exchange) -> Json:
    parent = _parent(jsonrpc.object_at(exchange.params, "_meta"), context.get_current())
    with _span(exchange.method, SpanKind.SERVER, parent) as span:
        span.set_attribute("mcp.method.name", exchange.method)
        result = await step(exchange)
        if result.get("isError") in (True, Raw(b"true")):
            _fail(span, "tool_error")
        return result


async def enforce(step: Callable[..., Awaitable[Decision]], *given: Any, **more: Any) -> Decision:
    with _span("decide", SpanKind.INTERNAL) as span:
        decision = await step(*given, **more)
        span.set_attributes(
            {
                "remit.outcome": decision.outcome,
                "remit.reasons": sorted({reason.code for reason in decision.reasons}),
                "remit.record": decision.position,
                "remit.session": decision.caller.session,
                "gen_ai.agent.name": decision.caller.agent,
            }
        )
        if decided := decision.call:
            span.set_attribute("gen_ai.tool.name", mask_text(decided.action[:MAX_NAME]))
            span.set_attribute("remit.tier", decided.analysis.tier.name)
        return decision


async def send(
    step: Callable[..., Awaitable[Fields]], exchange: Exchange, target: Destination, turn: object
) -> Fields:
    with _span(f"{exchange.method} {target.upstream}", SpanKind.CLIENT) as span:
        span.set_attributes({"mcp.method.name": exchange.method, "remit.upstream": target.upstream})
        ours: dict[str, str] = {}
        _w3c.inject(ours)
        meta = {
            k: v for k, v in jsonrpc.object_at(target.params, "_meta").items() if k not in FIELDS
        }
        params = {**target.params, "_meta": meta | ours}
        onward = replace(target, params=params, headers=(target.headers or {}) | ours)
        return await step(exchange, onward, turn)


def _parent(carrier: Mapping[str, object], otherwise: context.Context) -> context.Context:
    fields = {k: v for k in FIELDS if isinstance(v := carrier.get(k), str) and len(v) <= MAX_FIELD}
    found = _w3c.extract(fields, otherwise)
    sent = trace.get_current_span(found).get_span_context()
    if not sent.is_remote or os.environ.get("OTEL_TRACES_SAMPLER", "").strip():
        return found
    # The default sampler obeys the parent's flag, with which an agent could hide its calls.
    flags = TraceFlags(sent.trace_flags | TraceFlags.SAMPLED)
    sampled = SpanContext(sent.trace_id, sent.span_id, True, flags, sent.trace_state)
    return trace.set_span_in_context(NonRecordingSpan(sampled), found)


@contextmanager
def _span(name: str, kind: SpanKind, parent: context.Context | None = None) -> Iterator[Span]:
    with _tracer.start_as_current_span(
        name, parent, kind, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield span
        except Exception as error:
            _fail(span, type(error).__name__)
            raise


def _fail(span: Span, cause: str) -> None:
    span.set_attribute("error.type", cause)
    span.set_status(StatusCode.ERROR)
