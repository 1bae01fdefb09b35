"""Puts recorded decisions to the policies again, as far as records allow."""

from datetime import datetime

import msgspec
from msgspec import Struct

from remit.pdp.audit.records import DecisionRecord
from remit.pdp.checks.protection import Installation
from remit.pdp.config.model import Config
from remit.pdp.policy.cedar.tree import Path
from remit.pdp.policy.request import Provenance, Request, SessionFacts
from remit.pdp.workbench.candidates import Asked, Comparison, Difference, Flip, note_flip

# The version of each live policy, and when that was saved.
Saved = dict[str, tuple[int, float]]

MAX_LISTED = 500
# What a record does not keep, and the word for it in a report.
_NEVER_KEPT: dict[Path, str] = {
    ("context", "arguments"): "arguments",
    ("context", "programs"): "arguments",
    ("context", "carries_data"): "arguments",
    ("context", "session"): "session",
    ("context", "agent", "depth"): "session",
    ("resource", "relations"): "relations",
}
_OF_A_SEND: dict[Path, str] = {("context", "has_credential"): "arguments"}
_SOURCE: dict[Path, str] = {("context", "provenance", "source"): "session"}
_IDENTITIES: dict[Path, str] = {("resource",): "identities"}
_decode = msgspec.json.Decoder(DecisionRecord).decode


class Unjudged(Struct):
    tool: str
    # Any of "arguments", "session" and "identities"; or "record", if that cannot be read.
    missing: tuple[str, ...]
    calls: int
    # The latest of them.
    record: int


class Replay(Struct):
    calls: int = 0
    since: datetime | None = None
    same: int = 0
    flipped: int = 0
    cannot_judge: int = 0
    flips: list[Flip] = []
    unjudged: list[Unjudged] = []


class Replayer:
    def __init__(
        self, tried: Config, installation: Installation, callers: Config, saved: Saved
    ) -> None:
        self._comparison, self._callers, self._saved = (
            Comparison(tried, installation),
            callers,
            saved,
        )
        self._report = Replay()
        self._flips: dict[str, Flip] = {}
        self._unjudged: dict[tuple[str, tuple[str, ...]], Unjudged] = {}

    def take(self, newest_first: list[tuple[int, str]]) -> None:
        for seq, body in newest_first:
            self._take(seq, body)

    def report(self) -> Replay:
        report = self._report
        report.flips = sorted(self._flips.values(), key=lambda f: -f.calls)[:MAX_LISTED]
        report.unjudged = sorted(self._unjudged.values(), key=lambda u: -u.calls)[:MAX_LISTED]
        return report

    def _take(self, seq: int, body: str) -> None:
        report = self._report
        report.calls += 1
        try:
            record = _decode(body)
        except msgspec.DecodeError:
            return self._cannot_judge(seq, "", ("record",))
        report.since, lost = record.at, _lost(record)
        asked = self._asked(record)
        found = asked and self._comparison.difference_without(
            frozenset(lost), asked, self._applied(record)
        )
        if asked and isinstance(found, Difference):
            report.flipped += 1
            note_flip(self._flips, found, asked, seq, record.at, record.outcome)
        elif isinstance(found, frozenset):
            self._cannot_judge(seq, record.tool, tuple(sorted({lost[part] for part in found})))
        else:
            report.same += 1
        return None

    def _cannot_judge(self, seq: int, tool: str, missing: tuple[str, ...]) -> None:
        self._report.cannot_judge += 1
        self._unjudged.setdefault((tool, missing), Unjudged(tool, missing, 0, seq)).calls += 1

    def _asked(self, record: DecisionRecord) -> Asked | None:
        """None for a call that was never analysed, so that no policy has a say in it."""
        if record.tier is None:
            return None
        person, agent = (
            self._callers.people.get(record.person),
            self._callers.agents.get(record.agent),
        )
        request = Request(
            person=record.person,
            groups=self._callers.groups_of(record.person),
            attributes=person.attributes if person else {},
            upstream=record.tool.partition("__")[0],
            action=record.tool,
            tier=record.tier,
            effects=record.effects,
            reversible=record.reversible,
            arguments={},
            agent=record.agent,
            trust=agent.trust.rank if agent else 0,
            depth=1,
            now=record.at.timestamp(),
            session=SessionFacts(),
            provenance=msgspec.convert({"state": record.provenance}, Provenance),
        )
        return Asked(request, record.resources)

    def _applied(self, record: DecisionRecord) -> dict[str, set[str]]:
        """For the policies that were then as they are now, the rules that the record names."""
        if not record.rules:
            return {}
        applied = {
            name: set[str]()
            for name, (version, saved_at) in self._saved.items()
            if saved_at < record.at.timestamp() and record.policies.get(name, version) == version
        }
        for name in record.rules:
            policy, _, rule = name.partition("/")
            if policy in applied:
                applied[policy].add(rule)
        return applied


def _lost(record: DecisionRecord) -> dict[Path, str]:
    return (
        _NEVER_KEPT
        | (_OF_A_SEND if "sends" in record.effects else {})
        | (_SOURCE if record.provenance != "clean" else {})
        | (_IDENTITIES if record.abridged else {})
    )
