"""Audit records as CSV, which a spreadsheet shows as text whatever an agent put in them."""

import csv
import io
import json
from collections.abc import Iterable

COLUMNS = (
    *("seq", "at", "kind", "outcome", "person", "agent", "actor", "session", "tool", "tier"),
    *("resources", "reasons", "decision", "details", "hash"),
)
FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def csv_head(columns: Iterable[str]) -> str:
    """Without the byte order mark, Excel would not read the file as UTF-8."""
    return "\ufeff" + csv_row(columns)


def csv_row(cells: Iterable[object]) -> str:
    row = io.StringIO()
    csv.writer(row, quoting=csv.QUOTE_ALL).writerow(map(_inert, map(str, cells)))
    return row.getvalue()


def cells_of(line: bytes) -> list[object]:
    """A line of an export, under COLUMNS."""
    record = json.loads(line)
    for name in ("previous", "pruned", "checkpoint"):
        record.pop(name, None)
    if record["kind"] == "decision":
        record["resources"] = "\n".join(each["id"] for each in record.get("resources", ()))
        record["reasons"] = "\n".join(each["code"] for each in record.get("reasons", ()))
    others = {name: value for name, value in record.items() if name not in COLUMNS}
    record["details"] = json.dumps(others, ensure_ascii=False)
    return ["" if record.get(name) is None else record[name] for name in COLUMNS]


def _inert(text: str) -> str:
    risky = text.lstrip().startswith(FORMULA_STARTS) or text.startswith(("\t", "\r", "\n"))
    return f"'{text}" if risky else text
