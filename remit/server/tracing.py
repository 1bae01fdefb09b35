"""Sets up the export of traces, as the standard OTEL_ variables describe it."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import click

from remit.gateway.tracing import wanted_exporter
from remit.home import setting

PROTOCOL = "http/protobuf"


@contextmanager
def exporting() -> Iterator[bool]:
    """Gives whether traces are exported. Those still queued are sent at the end."""
    exporter = wanted_exporter()
    if exporter == "none":
        yield False
        return
    protocol = setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or setting(
        "OTEL_EXPORTER_OTLP_PROTOCOL"
    )
    way_out = "or set OTEL_TRACES_EXPORTER=none."
    if exporter != "otlp" or (protocol or PROTOCOL).lower() != PROTOCOL:
        raise click.ClickException(
            f"Remit exports traces only by otlp over {PROTOCOL}. Ask for that, {way_out}"
        )
    if not find_spec("opentelemetry.exporter") or not find_spec("opentelemetry.sdk"):
        raise click.ClickException(
            f"The OTEL_ variables ask for traces. Install `remit-gateway[otel]`, {way_out}"
        )
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create({"service.name": "remit"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    try:
        yield True
    finally:
        provider.shutdown()
