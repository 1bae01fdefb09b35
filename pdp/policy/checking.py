"""Everything that is checked when a policy is saved. Hostile input can crash or stall this."""

from collections.abc import Iterator
from functools import lru_cache
from typing import cast

from msgspec import Struct

from remit.pdp.config.model import Policy
from remit.pdp.config.names import Kind, Miss, Names
from remit.pdp.config.problems import Problem, Unmatched
from remit.pdp.policy.cedar.reading import NO, Known, action_line, outcomes, scope_of
from remit.pdp.policy.cedar.source import line_of
from remit.pdp.policy.cedar.tree import ARGUMENTS, CedarRule, Misuse, Node, Path, is_under, walk
from remit.pdp.policy.cedar.typecheck import TypeCheck
from remit.pdp.policy.defaults import DEFAULT_POLICIES
from remit.pdp.policy.document import action_attributes
from remit.pdp.policy.engine import Reference
from remit.pdp.policy.languages import compile_policy
from remit.pdp.policy.references import references
from remit.pdp.policy.request import PolicyError
from remit.pdp.policy.schema import Schema, request_schema

# What reading a resource and getting a prompt carry. Any upstream may be asked for either.
_PROTOCOL_ARGUMENTS = ("uri", "name", "arguments")
# These say what they mean without `~` too.
_HOMELESS = frozenset(policy.name for policy in DEFAULT_POLICIES)


class Surroundings(Struct, frozen=True):
    homes: tuple[str, ...]
    # The input schema of each pinned tool, by upstream and tool.
    tools: dict[str, dict[str, Schema]] = {}
    # The levels of each hierarchy.
    levels: dict[str, tuple[str, ...]] | None = None


@lru_cache(maxsize=1024)
def _references(policy: Policy) -> list[Reference]:
    try:
        return references(policy, compile_policy(policy, ("/home",)))
    except PolicyError:
        return []


def misses(policy: Policy, names: Names, stored: Policy | None) -> Iterator[tuple[Miss, int]]:
    """What matches nothing, and on which line. What `stored` has already is no mistake to keep."""
    seen: dict[tuple[str, str], Miss | None] = {}
    before = {each[:2] for each in _references(stored)} if stored else set()
    for kind, name, line, restricts in _references(policy):
        if (kind, name) not in seen:
            seen[kind, name] = (
                Miss(name, True) if kind == "idle" else names.miss(cast(Kind, kind), name)
            )
        if miss := seen[kind, name]:
            refused = miss.is_mistake and restricts and (kind, name) not in before
            yield Miss(miss.message, refused), line


class Checker:
    def __init__(self, surroundings: Surroundings, names: Names | None = None) -> None:
        self._surroundings, self._names = surroundings, names
        self._any_tool = request_schema(levels=surroundings.levels)
        self._tools = {
            f"{upstream}__{tool}": (upstream, schema)
            for upstream, tools in surroundings.tools.items()
            for tool, schema in tools.items()
        }

    def problems(self, kind: str, policy: Policy, stored: Policy | None) -> list[Problem]:
        """Its faults or, if it has none, what matches nothing."""
        place = (kind, policy.name, (policy.language,))
        found = [Problem(*place, str(fault), fault.line) for fault in self.faults(policy)]
        missed = misses(policy, self._names, stored) if self._names and not found else ()
        return found or [
            (Problem if miss.is_mistake else Unmatched)(*place, miss.message, line)
            for miss, line in missed
        ]

    def faults(self, policy: Policy) -> Iterator[PolicyError]:
        """The first fault of each rule."""
        try:
            compiled = compile_policy(policy, self._surroundings.homes)
        except PolicyError as error:
            yield error
            return
        if not isinstance(compiled, tuple):
            return
        yield from self._unknown_home(policy, compiled)
        for rule in compiled:
            try:
                TypeCheck(self._any_tool, Known({})).check(rule.condition)
                if any(is_under(node, ARGUMENTS) for node in walk(rule.condition)):
                    self._check_arguments(rule.condition)
            except Misuse as misuse:
                yield PolicyError(
                    str(misuse), line_of(misuse.word, rule.text, rule.line, str(misuse))
                )

    def _unknown_home(self, policy: Policy, rules: tuple[CedarRule, ...]) -> Iterator[PolicyError]:
        if self._surroundings.homes or policy.name in _HOMELESS:
            return
        at_home = compile_policy(policy, ("/home",))
        assert isinstance(at_home, tuple)
        for rule, other in zip(rules, at_home, strict=True):
            if rule.condition != other.condition:
                message = "no home folder is known for `~`: give the upstream a `home`, or spell it"
                yield PolicyError(message, rule.line)

    def _check_arguments(self, condition: Node) -> None:
        scope = scope_of(condition).get("action")
        declared: dict[Path, bool] = {}
        for action, (upstream, arguments) in self._tools.items():
            line = action_line(upstream, action)
            if scope is not None and scope.isdisjoint(line):
                continue
            attributes = action_attributes(upstream, action).items()
            known = Known({("action", k): v for k, v in attributes}, {"action": line})
            if outcomes(condition, known) == NO:
                continue
            check = TypeCheck(request_schema(arguments, self._surroundings.levels), known)
            try:
                check.check(condition)
            except Misuse as misuse:
                raise Misuse(f"for {action}, {misuse}", misuse.word) from None
            for path, found in check.tested.items():
                declared[path] = declared.get(path, False) or found
        named = {name for _, name in scope or ()}
        whole = named & self._surroundings.tools.keys()
        if named and named - whole <= self._tools.keys():
            for path, found in declared.items():
                if not found and not (whole and path[2] in _PROTOCOL_ARGUMENTS):
                    argument = ".".join(path[2:])
                    raise Misuse(f"no tool of this rule has an argument `{argument}`", path[-1])
