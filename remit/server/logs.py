"""The process's log: text at a terminal, and otherwise one JSON object a line.

An exception's message or a library's warning can quote a call's arguments or a secret. So the log
says what was raised and where, and repeats only the words that Remit wrote.
"""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

import click

from remit.api import printable
from remit.home import setting

OURS = ("remit",)
# These keep what varies in a record's arguments, so the first line of its template is safe.
TEMPLATED = ("uvicorn", "opentelemetry")


def configure_logs() -> None:
    form = (setting("REMIT_LOG_FORMAT") or ("text" if sys.stderr.isatty() else "json")).lower()
    if form not in ("json", "text"):
        raise click.ClickException(f"REMIT_LOG_FORMAT is {form!r}, but must be json or text.")
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines() if form == "json" else Text())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_fields(record))


class Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        lines = [f"{self.formatTime(record, '%H:%M:%S')} {record.levelname} {fields['message']}"]
        for error in fields.get("errors", ()):
            lines += [f"  {error['type']}", *(f"    {frame}" for frame in error["stack"])]
        return printable("\n".join(lines))


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "logger": record.name,
        "message": _message(record),
    }
    if record.exc_info and (error := record.exc_info[1]):
        fields["errors"] = [{"type": _name(e), "stack": _stack(e)} for e in _with_causes(error)]
    tracing = sys.modules.get("opentelemetry.trace")
    if tracing and (span := tracing.get_current_span().get_span_context()).is_valid:
        fields["trace_id"] = f"{span.trace_id:032x}"
    return fields


def _message(record: logging.LogRecord) -> str:
    package = record.name.partition(".")[0]
    if package in OURS:
        values = record.args if isinstance(record.args, tuple) else ()
        return str(record.msg) % tuple(map(_quotable, values)) if values else str(record.msg)
    if package in TEMPLATED and isinstance(record.msg, str):
        return record.msg.partition("\n")[0].replace("%s", "…")
    return f"{record.name} reported something at {record.filename}:{record.lineno}"


def _quotable(value: object) -> object:
    foreign = isinstance(value, BaseException) and type(value).__module__.split(".")[0] not in OURS
    return _name(value) if foreign and isinstance(value, BaseException) else value


def _name(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno:
        return f"{type(error).__name__} (errno {error.errno})"
    return type(error).__name__


def _stack(error: BaseException) -> list[str]:
    frames = traceback.walk_tb(error.__traceback__)
    return [f"{f.f_code.co_filename}:{line} in {f.f_code.co_name}" for f, line in frames]


def _with_causes(error: BaseException) -> list[BaseException]:
    errors = [error]
    for known in errors:
        members = known.exceptions if isinstance(known, BaseExceptionGroup) else ()
        related = (*members, known.__cause__ or known.__context__)
        errors += [other for other in related if other and other not in errors]
    return errors
