"""Files of calls with the outcomes expected of them, and running those against a rulebook."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, inspect

from remit.configfile.nodes import Fault, Node, parse
from remit.configfile.scalars import VARIABLE, suggestion
from remit.configfile.shapes import Fitter
from remit.offline import HOME, Faults
from remit.pdp.config.model import Count, Model
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.minting import CannotGrant, GrantRequest
from remit.pdp.verdict import Verdict
from remit.pdp.workbench.rehearsal import Rehearsal, Touching

T = TypeVar("T")
Moment = Annotated[datetime, Meta(tz=True)]
_WORDS = {"allow": "allow", "pending": "hold", "deny": "deny"}


class Step(Model, frozen=True):
    tool: str
    # "pending" is what the audit log calls a hold.
    expect: Literal["allow", "hold", "deny", "pending"]
    arguments: dict[str, Any] = {}
    touching: Touching | None = None
    # The code of a reason that must be given, and a policy or "<policy>/<rule>" that must apply.
    reason: str = ""
    rule: str = ""
    output: str = ""
    # The size of the output, if it is not that of `output`.
    output_bytes: Count = 0
    approve: bool = False
    repeat: Annotated[int, Meta(ge=1, le=10_000)] = 1
    after_seconds: Annotated[float, Meta(ge=0, le=10**8)] = 0


class Case(Model, frozen=True):
    """One session."""

    calls: tuple[Step, ...]
    name: str = ""
    person: str = ""
    agent: str = ""
    at: Moment | None = None
    grant: GrantRequest = GrantRequest()


class Suite(Model, frozen=True):
    tests: tuple[Case, ...]
    config: str = "remit.yaml"
    home: Annotated[str, Meta(pattern="^/")] = HOME
    person: str = ""
    agent: str = ""
    at: Moment | None = None


class Result(NamedTuple):
    name: str
    failure: Fault | None


class _Literal(Fitter):
    def complain(self, node: Node, name: str, message: str) -> None:
        super().complain(node, name.removeprefix("."), message)

    def _scalar(self, node: Node, wanted: inspect.Type, name: str) -> Any:
        """`${HOME}` in a command line is part of the call, not something to fill in."""
        if isinstance(node.value, str):
            node = Node(node.file, node.line, VARIABLE.sub(r"$\g<0>", node.value), node.style)
        return super()._scalar(node, wanted, name)


def read_as(path: Path, kind: type[T]) -> tuple[T, Node]:
    """Raises Faults."""
    faults: list[Fault] = []
    try:
        root = parse(path, faults)
        if kind is Suite:
            _spell_out(root)
        data = _Literal(faults).fit(root, inspect.type_info(kind), "")
    except Fault as fault:
        faults.append(fault)
    if faults:
        raise Faults(faults)
    return msgspec.convert(data, kind), root


def _below(node: Node, key: str) -> list[Node]:
    found = node.value[key][1].value if isinstance(node.value, dict) and key in node.value else []
    return found if isinstance(found, list) else []


def _spell_out(root: Node) -> None:
    """A test of a single call may have that call's keys as its own."""
    for test in _below(root, "tests"):
        if isinstance(test.value, dict) and "calls" not in test.value:
            own = {key: pair for key, pair in test.value.items() if key in Case.__struct_fields__}
            rest = {key: pair for key, pair in test.value.items() if key not in own}
            calls = Node(test.file, test.line, [Node(test.file, test.line, rest)])
            test.value = {**own, "calls": (calls, calls)}


def run(suite: Suite, root: Node, rulebook: Rulebook) -> Iterator[Result]:
    if not suite.tests:
        raise Faults([root.fault("there are no tests in this file")])
    for case, node in zip(suite.tests, _below(root, "tests"), strict=True):
        name = case.name or (case.calls[0].tool if case.calls else "")
        try:
            _play(case, node, _session(suite, case, node, rulebook))
            yield Result(name, None)
        except Fault as failure:
            yield Result(name, failure)


def _session(suite: Suite, case: Case, node: Node, rulebook: Rulebook) -> Rehearsal:
    who = []
    for what, known in (("person", rulebook.config.people), ("agent", rulebook.config.agents)):
        name = (
            getattr(case, what) or getattr(suite, what) or (min(known) if len(known) == 1 else "")
        )
        if name not in known:
            cause = f"there is no {what} {name!r}" if name else f"say which `{what}`"
            raise node.fault(f"{cause}; {suggestion(name, known)}")
        who.append(name)
    now = (case.at or suite.at or datetime.now(UTC)).astimezone(UTC)
    try:
        return Rehearsal.start(rulebook, who[0], who[1], case.grant, now)
    except (CannotGrant, OverflowError) as error:
        raise node.fault(f"the session cannot start: {error}") from None


def _play(case: Case, node: Node, session: Rehearsal) -> None:
    if not case.calls:
        raise node.fault("this test has no calls")
    for step, place in zip(case.calls, _below(node, "calls"), strict=True):
        session.move_to(session.facts.now + timedelta(seconds=step.after_seconds))
        for turn in range(1, step.repeat + 1):
            done = session.call(
                step.tool,
                step.arguments,
                approved=step.approve,
                output=step.output,
                size=step.output_bytes,
                touching=step.touching,
            )
            # Otherwise a misspelt tool would pass every test that expects a denial.
            if done.call is None and step.reason != "unknown_tool":
                tools = [action for _, action, _ in session.facts.rulebook.tools()]
                raise place.fault(f"there is no tool `{step.tool}`; {suggestion(step.tool, tools)}")
            if problem := _mismatch(step, done.verdict):
                which = f" on call {turn} of {step.repeat}" * (step.repeat > 1)
                details = [f"{r.code}: {r.message}" for r in done.verdict.reasons]
                details += [f"rule {name}: {did}" for name, did in done.verdict.rules.items()]
                raise place.fault("\n    ".join([f"{step.tool}{which}: {problem}", *details]))


def _mismatch(step: Step, verdict: Verdict) -> str | None:
    expected, found = _WORDS.get(step.expect, step.expect), _WORDS[verdict.outcome]
    if expected != found:
        return f"expected {expected}, got {found}"
    if step.reason and step.reason not in (reason.code for reason in verdict.reasons):
        return f"expected the reason {step.reason}"
    if step.rule and step.rule not in verdict.rules and step.rule not in verdict.policies:
        return f"expected {step.rule} to apply"
    return None
