"""A seeded search, through each parser and engine, for the longest step on the event loop.

Work on the loop can be stopped only at `pace()`, so a step is what lies between two of those.
"""

import gc
import random
from collections.abc import Iterator
from contextlib import suppress
from time import thread_time
from typing import NamedTuple

from bench.neighbours.subjects import SUBJECTS, Subject
from remit.catalog.pacing import Overrun, current
from remit.gateway.pacing import BURST_SECONDS
from remit.wire.jsonrpc import Failure, RpcError
from tests.fuzz.mutation import damaged_text

TRIES = 150


class Costliest(NamedTuple):
    name: str
    seconds: float
    text: str


def longest_step(subject: Subject, text: str) -> float:
    longest = 0.0

    def check(ahead: float) -> None:
        nonlocal longest, last
        longest, last = max(longest, thread_time() - last), thread_time()
        if last + ahead > began + BURST_SECONDS:
            raise Overrun

    with suppress(Overrun):
        work = subject.work(text)
        began = last = thread_time()
        current.check = check
        with suppress(RpcError, Failure, ValueError, RecursionError):
            work()
        check(0)
    current.check = None
    return longest


def varied(chance: random.Random, text: str, samples: list[str], size: int) -> str:
    if chance.random() < 0.4:
        text = damaged_text(chance, text, samples)
    else:
        start = chance.randrange(len(text) + 1)
        piece = text[start : start + chance.choice((1, 2, 3, 5, 9, 20, 80))] or "a"
        room = max(size - 8 - len(text), 0) // chance.choice((1, 1, 2, 4, 16))
        text = text[:start] + piece * (room // len(piece)) + text[start:]
    return text.encode(errors="replace")[: size - 8].decode(errors="ignore")


def costliest(name: str, seed: int, tries: int = TRIES) -> Costliest:
    subject, chance = SUBJECTS[name], random.Random(f"{seed}/{name}")
    best = Costliest(name, 0, subject.samples[0])
    for _ in range(tries):
        parent = best.text if chance.random() < 0.3 else chance.choice(subject.samples)
        text = varied(chance, parent, subject.samples, subject.size)
        # The second time leaves out imports and collections.
        if longest_step(subject, text) > best.seconds:
            best = max(best, Costliest(name, longest_step(subject, text), text))
    return best


def search(seed: int) -> Iterator[Costliest]:
    # As in the gateway.
    gc.freeze()
    return (costliest(name, seed) for name in SUBJECTS)
