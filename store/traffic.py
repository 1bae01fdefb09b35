"""Counts over the newest stretch of the audit log. Its fixed length keeps them quick."""

import json
from collections import Counter
from datetime import datetime

from msgspec import Struct, field

from remit.store.database import Database

WINDOW_RECORDS = 100_000
WINDOW_DAYS = 30

# Cutting the text is several times quicker than parsing it. Inside a string, quotes are escaped.
_QUERY = """
SELECT outcome, agent, split_part(body, ',"rules":{', 2) AS rules,
    CASE WHEN outcome = 'deny' THEN date_trunc('minute', at) END AS minute,
    CASE WHEN outcome = 'deny' THEN split_part(
        split_part(split_part(body, ',"reasons":[', 2), '"code":"', 2), '"', 1
    ) END AS code,
    count(*), min(at), max(seq)
FROM audit
WHERE seq > (SELECT seq FROM heads) - $1 AND kind = 'decision'
    AND at > now() - make_interval(days => $2)
GROUP BY 1, 2, 3, 4, 5
"""


class Traffic(Struct):
    since: datetime | None = None
    decisions: int = 0
    allowed: int = 0
    # By "<policy>/<rule>": every rule that applied, and how many allowed calls each permitted.
    applied: set[str] = set()
    permitted: Counter[str] = field(default_factory=Counter)
    # By agent and first reason, then by minute: how many, and the latest record.
    denials: dict[tuple[str, str], dict[datetime, tuple[int, int]]] = {}


async def recent_traffic(db: Database) -> Traffic:
    rows = await db.fetch(_QUERY, WINDOW_RECORDS, WINDOW_DAYS)
    traffic = Traffic(min((row["min"] for row in rows), default=None))
    for outcome, agent, text, minute, code, count, _, latest in rows:
        rules = _rules(text)
        traffic.decisions += count
        traffic.applied.update(rules)
        if outcome == "allow":
            traffic.allowed += count
            traffic.permitted.update({name: count for name in rules if rules[name] == "permit"})
        elif outcome == "deny":
            minutes = traffic.denials.setdefault((agent, code), {})
            earlier, record = minutes.get(minute, (0, 0))
            minutes[minute] = (earlier + count, max(record, latest))
    return traffic


def _rules(text: str) -> dict[str, str]:
    try:
        return dict(json.JSONDecoder().raw_decode("{" + text)[0]) if text else {}
    except ValueError:
        return {}
