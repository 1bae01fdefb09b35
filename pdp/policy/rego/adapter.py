"""A Rego policy as one of a tenant's policies: its rules `allow`, `deny` and `escalate`."""

import graphlib
import re
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from remit.pdp.config.model import Policy
from remit.pdp.policy.approvers import approvers_from
from remit.pdp.policy.document import Document
from remit.pdp.policy.engine import Reference
from remit.pdp.policy.rego.builtins import EXTENSIONS, MAX_STEPS, PRELUDE, STEPS_PER_RESOURCE, Meter
from remit.pdp.policy.rego.index import Index
from remit.pdp.policy.rego.literals import read_literals
from remit.pdp.policy.rego.module import VERDICTS, Module
from remit.pdp.policy.rego.numbers import LIMIT
from remit.pdp.policy.rego.references import references
from remit.pdp.policy.rego.rewrite import Rewrite
from remit.pdp.policy.rego.syntax import (
    Panic,
    Path,
    fault,
    located,
    new_engine,
    unpack,
    without_panics,
)
from remit.pdp.policy.request import Answer, PolicyError, Rule
from remit.pdp.policy.shape import example_at

MAX_RULE_DEPTH = 24
MAX_MESSAGES = 10
MAX_MESSAGE_LENGTH = 500
# For one policy and thread. Further requests share an engine that has every rule.
_MAX_ENGINES = 128

_LONG_NUMBER = re.compile(rb"[:,\[]-?\d{19}")
# Only these parts of an error are repeated: the rest can quote the call's arguments.
_CAUSE = re.compile(r"Python error: (?:Value|Overflow)Error: (.*)|(`[\w.]+` expects [a-z /]+)")

# The keys to keep of an object, each with what to keep of its value. None keeps everything.
Selection = dict[str, "Selection"] | None


class _Definition(NamedTuple):
    name: str
    text: str
    line: int
    need: str | None
    reads: frozenset[Path]


class _ThreadState(threading.local):
    """Only the thread that made an engine may use or free it, so each thread has its own."""

    def __init__(self) -> None:
        self.meter = Meter()
        self.engines: dict[weakref.ref[RegoPolicy], dict[frozenset[str], Any]] = {}


_thread = _ThreadState()


def _check_dependencies(rewrites: Sequence[Rewrite]) -> None:
    uses: dict[str, set[str]] = {}
    for rewrite in rewrites:
        uses.setdefault(rewrite.name, set()).update(rewrite.uses)
    try:
        order = list(graphlib.TopologicalSorter(uses).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        rule = next(r.rule for r in rewrites if r.name == cycle[0] and cycle[1] in r.uses)
        raise fault(rule, f"recursion is not allowed: {' -> '.join(cycle)}") from None
    depths: dict[str, int] = {}
    for name in order:
        depths[name] = 1 + max((depths[used] for used in uses[name]), default=0)
    for rewrite in rewrites:
        if depths[rewrite.name] > MAX_RULE_DEPTH:
            raise fault(rewrite.rule, f"rules use one another more than {MAX_RULE_DEPTH} deep")


def _selection(paths: set[Path]) -> Selection:
    if () in paths:
        return None
    keys = {path[0] for path in paths}
    return {key: _selection({path[1:] for path in paths if path[0] == key}) for key in keys}


def _select(value: Any, selection: Selection) -> Any:
    if selection is None or not isinstance(value, dict):
        return value
    return {key: _select(value[key], inner) for key, inner in selection.items() if key in value}


def _has_long_integer(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_long_integer, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and abs(value) >= LIMIT


def _messages(verdict: str, value: Any) -> Iterable[Any]:
    if isinstance(value, bool):
        return [""] * value
    if isinstance(value, list) and all(item is not False and item is not None for item in value):
        return value
    if isinstance(value, dict) and all(item is True for item in value.values()):
        return value
    if isinstance(value, str) and verdict != "allow":
        return [value]
    raise ValueError(f"`{verdict}` must be a boolean or a set of messages")


def _wording(message: Any) -> str:
    if isinstance(message, dict):
        message = message.get("msg", message)
    text = message if isinstance(message, str) else msgspec.json.encode(message).decode()
    return text[:MAX_MESSAGE_LENGTH]


class RegoPolicy:
    def __init__(self, policy: Policy, home: str | None) -> None:
        self._name, self._text = policy.name, policy.source
        module = Module(policy.source)
        self._verdicts = [name for name in VERDICTS if name in module.names - set(module.functions)]
        if not self._verdicts:
            raise PolicyError("the policy has no rule named `allow`, `deny` or `escalate`")
        rewrites = [Rewrite(module, rule) for rule in module.rules]
        _check_dependencies(rewrites)
        paths = set()
        for path, node in (read for rewrite in rewrites for read in rewrite.reads):
            try:
                example_at(path)
            except ValueError as error:
                raise fault(node, str(error)) from None
            paths.add(path)
        self._selection = _selection(paths)
        self.reads_session = any(path[:2] == ("context", "session")[: len(path)] for path in paths)
        self._reads_resource = any(path[:1] in ((), ("resource",)) for path in paths)
        mentions = read_literals(module, home)
        self.identities = frozenset(mentions.identities)
        self.patterns = frozenset(mentions.patterns)
        optional = set(self._verdicts).difference(*(rewrite.uses for rewrite in rewrites))
        self._index = Index(module, [r.rule if r.name in optional else None for r in rewrites])
        self._definitions = [
            _Definition(
                r.name,
                r.text,
                unpack(r.rule)[1]["span"]["line"],
                need,
                frozenset(path for path, _ in r.reads),
            )
            for r, need in zip(rewrites, self._index.needs, strict=True)
        ]
        self.rules = {
            d.name: (VERDICTS[d.name], d.line)
            for d in reversed(self._definitions)
            if d.name in self._verdicts
        }
        self._handle = weakref.ref(self)
        self._prepare()

    def _source(self, passing: frozenset[str]) -> str:
        """Definition n is on line n + 2, whichever others are left out."""
        lines = [d.text if d.need is None or d.need in passing else "" for d in self._definitions]
        kept = {d.name for d, line in zip(self._definitions, lines, strict=True) if line}
        parts = (f'"{name}": [remit_0 | remit_0 := {name}]' for name in VERDICTS if name in kept)
        return "\n".join(("package policy", *lines, f"remit_answer := {{{', '.join(parts)}}}"))

    def _engine(self, passing: frozenset[str]) -> Any:
        engine = new_engine()
        try:
            for name, arity in EXTENSIONS.items():
                engine.add_extension(f"remit_{name}", arity, getattr(_thread.meter, name))
            engine.add_policy("prelude", PRELUDE)
            engine.add_policy("policy", self._source(passing))
            # The first query finds unsafe variables and clashing definitions.
            engine.eval_query("true")
            return engine
        finally:
            del engine

    def _prepare(self) -> None:
        try:
            with without_panics():
                self._engine(self._index.literals)
        except RuntimeError as error:
            raise PolicyError(located(error)[0], self._line(error)) from None

    def _line(self, error: Exception) -> int | None:
        lines = [int(line) - 2 for line in re.findall(r"--> policy:(\d+)", str(error))]
        known = [self._definitions[n].line for n in lines if 0 <= n < len(self._definitions)]
        return known[0] if known else None

    def references(self) -> Iterable[Reference]:
        return references(Module(self._text))

    def reads(self, document: Document | None) -> frozenset[Path]:
        passing = self._index.passing(document) if document else self._index.literals
        kept = (d for d in self._definitions if d.need is None or d.need in passing)
        return frozenset().union(*(definition.reads for definition in kept))

    def answers(self, documents: Iterable[Document]) -> list[Answer]:
        """All the resources of a call share one allowance, so that many cannot multiply it."""
        _thread.meter.left = MAX_STEPS
        found: list[Answer] = []
        for document in documents:
            if found and (_thread.meter.left < 0 or not self._reads_resource):
                found.append(found[-1])
            else:
                _thread.meter.left += STEPS_PER_RESOURCE
                found.append(self._answer(document))
        return found

    def evaluate(self, document: Document) -> Answer:
        return self.answers([document])[0]

    def _answer(self, document: Document) -> Answer:
        try:
            found = {
                verdict: tuple(rule for value in values for rule in self._rules(verdict, value))
                for verdict, values in self._run(document).items()
            }
        except (UnicodeError, RecursionError, msgspec.MsgspecError):
            return self._failure("Rego cannot hold an argument that the policy reads")
        except (ValueError, OverflowError) as error:
            return self._failure(str(error))
        except RuntimeError as error:
            cause, line = _CAUSE.search(located(error)[0]), self._line(error)
            reason = (cause[1] or cause[2]).strip() if cause else "a rule could not be evaluated"
            return self._failure(f"line {line}: {reason}" if line else reason)
        return Answer(found.get("allow", ()), found.get("deny", ()), found.get("escalate", ()))

    def _rules(self, verdict: str, value: Any) -> Iterable[Rule]:
        for number, message in enumerate(_messages(verdict, value)):
            if verdict == "escalate" and isinstance(message, dict) and message.keys() - {"msg"}:
                if stray := [k for k in message if k != "approvers" and "approver" in k.lower()]:
                    raise ValueError(f"write `approvers`, not `{stray[0][:20]}`")
                if "approvers" in message:
                    approvers = (approvers_from(message["approvers"]),)
                    yield Rule(self._name, verdict, _wording(message.get("msg", "")), approvers)
                    continue
            if number < MAX_MESSAGES:
                yield Rule(self._name, verdict, _wording(message))

    def _failure(self, reason: str) -> Answer:
        return Answer(errors=(Rule(self._name, self._verdicts[0], reason),))

    def _run(self, document: Document) -> Any:
        # What the policy never reads costs nothing and cannot fail it.
        selected = _select(document, self._selection)
        encoded = msgspec.json.encode(selected)
        _thread.meter.parse(encoded)
        if _LONG_NUMBER.search(encoded) and _has_long_integer(selected):
            raise ValueError("Rego cannot hold an argument's integer, which is beyond 64 bits")
        engines, passing = self._engines(), self._index.passing(document)
        if passing not in engines and len(engines) >= _MAX_ENGINES:
            passing = self._index.literals
        if passing not in engines:
            engines[passing] = self._engine(passing)
        try:
            engines[passing].set_input_json(encoded.decode())
            with without_panics():
                answer = engines[passing].eval_rule_as_json("data.policy.remit_answer")
        except Panic:
            del engines[passing]
            raise
        finally:
            # A traceback must not carry them to another thread.
            del engines
        return msgspec.json.decode(answer)

    def _engines(self) -> dict[frozenset[str], Any]:
        held = _thread.engines
        if self._handle not in held:
            for handle in [handle for handle in held if handle() is None]:
                del held[handle]
            held[self._handle] = {}
        return held[self._handle]
