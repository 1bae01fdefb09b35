"""A seeded search for the input that keeps the event loop longest, through each parser and engine.

Inputs are as large as the gateway will take on the loop, and run under a session's allowance.
"""

import gc
import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from time import thread_time
from typing import NamedTuple

import msgspec

from remit.catalog.analyse import analyse
from remit.catalog.credentials import holds_credential
from remit.catalog.masking.masker import Masker
from remit.catalog.pacing import Overrun
from remit.catalog.rows import Row
from remit.catalog.tiers import ActionTier
from remit.gateway import enforce, results
from remit.gateway.pacing import Allowances
from remit.gateway.upstreams.floods import SLICE_BYTES
from remit.host import analysing
from remit.pdp.config.model import Policy
from remit.pdp.observe import Origin, observe
from remit.pdp.policy.policy_set import PolicySet
from remit.wire import jsonrpc, parsing
from remit.wire.sse import EventReader
from tests.fairness.inputs import DOUBLING, TWO_LISTS
from tests.fuzz.mutation import damaged_text
from tests.fuzz.targets import MESSAGES, PREFIXES, SETTING, STREAMS, TARGETS, TEXTS
from tests.policy.calls import HOME, request, target

ROLES = ("shell", "sql", "patch", "url", "uri", "links", "email", "table", "glob", "pathspec")
POLICIES = {
    "cedar": """forbid (principal, action, resource) when { context.arguments has text &&
        (context.arguments.text like "*a*b*a*b*c" || resource.id like "*secret*") };""",
    "rego": """package remit
        deny if { some a in input.context.arguments.left; some b in input.context.arguments.right
            regex.match("(a|b)*c{9}", concat("", [a, b, input.resource.id])) }""",
    "xacml": TWO_LISTS,
}


class Costliest(NamedTuple):
    name: str
    seconds: float
    text: str


def analysed(role: str, text: str) -> None:
    row = Row(tier=ActionTier.READ_ONLY, arguments={"a": role})
    Allowances().run("", analyse, "tool", row, {"a": text}, SETTING)


def evaluated(policies: PolicySet, text: str) -> None:
    words = text.split(" ")
    asked = request(arguments={"text": text, "left": words, "right": [f"!{w}" for w in words]})
    targets = [target(f"file:///srv/{word[:200]}") for word in words[:64]]
    Allowances().run("", policies.evaluate, asked, targets)


def observed(text: str) -> None:
    observe(Origin("a", 1, True, (), "local"), msgspec.json.encode(text), 0, hash, Masker())


def subjects() -> Iterator[tuple[str, Callable[[str], object], list[str], int]]:
    for role in ROLES:
        size = analysing.SHELL_INLINE_LIMIT if role == "shell" else analysing.INLINE_LIMIT
        samples = [DOUBLING] * 20 * (role == "shell") + TARGETS[role][1]
        yield role, partial(analysed, role), samples, size
    yield "path", partial(analysed, "path"), PREFIXES, analysing.INLINE_LIMIT
    for language, source in POLICIES.items():
        policies = PolicySet([Policy("p", **{language: source})], HOME)
        yield language, partial(evaluated, policies), TEXTS, enforce.LARGE_CALL_BYTES
    yield "output", observed, TEXTS, results.INLINE_SCAN_BYTES
    yield "credentials", holds_credential, TEXTS, enforce.INLINE_SEARCH_BYTES
    yield "request", lambda text: parsing.parse(text.encode()), MESSAGES, parsing.INLINE_BYTES
    yield "answer", lambda text: jsonrpc.decode_messages(text.encode()), MESSAGES, 2**16
    yield "events", lambda text: list(EventReader().feed(text.encode())), STREAMS, SLICE_BYTES


def cost(work: Callable[[str], object], text: str) -> float:
    began = thread_time()
    with suppress(Overrun, jsonrpc.RpcError, jsonrpc.Failure):
        work(text)
    return thread_time() - began


def varied(chance: random.Random, text: str, samples: list[str], size: int) -> str:
    if chance.random() < 0.4:
        text = damaged_text(chance, text, samples)
    else:
        start = chance.randrange(len(text) + 1)
        piece = text[start : start + chance.choice((1, 2, 3, 5, 9, 20, 80))] or "a"
        times = size // len(piece) // chance.choice((1, 2, 4, 16))
        text = text[:start] + piece * times + text[start:]
        text = text[: size // 2] + text[size // 2 :][-size // 2 :]
    return text.encode(errors="replace")[: size - 8].decode(errors="ignore")


def search(seed: int, tries: int) -> Iterator[Costliest]:
    analysing.prepare([Row(tier=ActionTier.READ_ONLY, arguments={"a": "shell"})])
    # As in the gateway.
    gc.freeze()
    for name, work, samples, size in subjects():
        chance, best = random.Random(f"{seed}/{name}"), Costliest(name, 0, samples[0])
        for _ in range(tries):
            parent = best.text if chance.random() < 0.4 else chance.choice(samples)
            text = varied(chance, parent, samples, size)
            # The second time leaves out imports and collections.
            if cost(work, text) > best.seconds and (again := cost(work, text)) > best.seconds:
                best = Costliest(name, again, text)
        yield best
