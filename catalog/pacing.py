"""Points at which pure work can be stopped, to be started again where it holds nobody up."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
_UNPACED_ITEMS = 64


class Overrun(BaseException):
    """No failure of the work, so code that handles those must let it pass."""


class _Current(threading.local):
    # Set by whoever runs the work. It raises Overrun.
    check: Callable[[float], None] | None = None


current = _Current()


def pace(ahead: float = 0) -> None:
    """Call it in each loop that input can make long.

    `ahead` is the most seconds that may pass before the next call, where that is known.
    """
    if check := current.check:
        check(ahead)


def paced(items: Iterable[T]) -> Iterator[T]:
    """For a loop over items that each cost little. A short one reads no clock."""
    for number, item in enumerate(items, 1):
        if not number % _UNPACED_ITEMS:
            pace()
        yield item
