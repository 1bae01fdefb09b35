"""All that a decision depends on: the call, and the state of the world when it is made."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from catalog.analysis import Analysis
from catalog.rows import Row
from pdp.books import Book
from pdp.grants import Chain
from pdp.rulebook import Rulebook


class Call(Struct, frozen=True):
    upstream: str
    # `<upstream>__<tool>`
    action: str
    arguments: dict[str, Any]
    # Equal for calls to one tool with equal arguments.
    digest: str
    row: Row
    analysis: Analysis
    has_credential: bool = False


class Facts(Struct, frozen=True):
    rulebook: Rulebook
    chain: Chain
    session: Book
    # The book of each person and agent of the chain that has a daily ceiling, by `daily_books`.
    daily: Mapping[str, Book]
    now: datetime
    # The keyed digest under which books keep a text.
    mark: Callable[[str], int]
