"""Decorators that put the steps of a call in OpenTelemetry spans.

Unless the environment asks for traces, each returns its function as it is, and so costs nothing.
"""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Step = TypeVar("Step", bound=Callable[..., Any])


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def wanted_exporter() -> str:
    """The name of the exporter that the standard variables ask for, or "none"."""
    if _variable("SDK_DISABLED") == "true":
        return "none"
    endpoint = _variable("EXPORTER_OTLP_TRACES_ENDPOINT") or _variable("EXPORTER_OTLP_ENDPOINT")
    return _variable("TRACES_EXPORTER") or ("otlp" if endpoint else "none")


def traced(step: Step) -> Step:
    """Run the step inside the function of the same name in `gateway.spans`."""
    if wanted_exporter() == "none":
        return step

    @wraps(step)
    def in_span(*arguments: Any, **options: Any) -> Any:
        # Late, so that a gateway without traces never loads OpenTelemetry.
        from remit.gateway import spans

        return getattr(spans, step.__name__)(step, *arguments, **options)

    return cast(Step, in_span)
