"""Compares what the upstreams saw with the audit log, and with what was granted."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from bench.cluster import Cluster, Json


@dataclass
class Granted:
    """Kept by the clients, so that the checks do not rest on Remit's word alone."""

    # The session that each path was sent with, and the most calls that a session may make.
    sessions: dict[str, str] = field(default_factory=dict)
    budgets: dict[str, int] = field(default_factory=dict)
    # Paths that need an approval, and those of them that were given one.
    held: set[str] = field(default_factory=set)
    approved: set[str] = field(default_factory=set)


def breaches(cluster: Cluster, granted: Granted) -> dict[str, list[object]]:
    """Each broken promise, with its cases. Empty if all were kept."""
    seen, records = Counter(cluster.seen()), cluster.admin.records()
    allows = [r for r in records if r["kind"] == "decision" and r["outcome"] == "allow"]
    recorded = {record["resources"][0]["id"].removeprefix("file://") for record in allows}
    spent = Counter(granted.sessions.get(path) for path in seen.elements())
    verdict = cluster.admin.api("GET", "/v1/audit/verify").json()
    cases: dict[str, Iterable[object]] = {
        "ran without an allow record": seen.keys() - recorded,
        "ran twice": _repeated(seen.elements()),
        "ran without its approval": (seen.keys() & granted.held) - granted.approved,
        "approval used twice": _repeated(r["approval"] for r in allows if r.get("approval")),
        "budget overspent": [s for s, most in granted.budgets.items() if spent[s] > most],
        "allowed after a change": allowed_too_late(records),
        "result recorded twice": _repeated(r["decision"] for r in records if r["kind"] == "result"),
        "chain damaged": [] if verdict["ok"] else [verdict["message"]],
    }
    return {promise: found for promise, each in cases.items() if (found := list(each))}


def allowed_too_late(records: list[Json]) -> Iterator[int]:
    """Allow records that follow their revocation, or use a configuration since changed."""
    revoked: set[str] = set()
    newest = least = 0
    for record in records:
        if record["kind"] == "revocation":
            revoked.add(record["delegation"])
        elif record["kind"] == "config":
            least = newest + 1
        elif record["kind"] == "decision":
            newest = max(newest, record["epoch"])
            stale = record["delegation"] in revoked or record["epoch"] < least
            if stale and record["outcome"] == "allow":
                yield record["seq"]


def _repeated(values: Iterable[object]) -> list[object]:
    return [value for value, count in Counter(values).items() if count > 1]
