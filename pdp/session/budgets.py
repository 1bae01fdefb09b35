"""Budgets: what has been used, and whether one more call fits."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from remit.catalog.tiers import ActionTier
from remit.pdp.config.model import Budget
from remit.pdp.delegation.grants import matches

DEFAULT_BUDGET = Budget(calls=100_000, repeats=200)
RATE_SECONDS = 60
SPEND_DIGITS = 9


class Charge(Struct, frozen=True):
    """What one call takes from every budget above it."""

    action: str
    tier: ActionTier
    # Equal for calls to one tool with equal arguments.
    digest: str
    # None when the argument that holds the amount is missing or not a plain positive number.
    spend: float | None
    # Keyed digests of its resources.
    resources: frozenset[int]
    second: int


class Usage(Struct, omit_defaults=True):
    calls: int = 0
    by_tier: dict[str, int] = {}
    by_pattern: dict[str, int] = {}
    by_second: dict[int, int] = {}
    bytes_read: int = 0
    active_seconds: float = 0
    spent: float = 0
    last_digest: str = ""
    repeats: int = 0


def limits(budget: Budget) -> dict[str, float]:
    """Each stated limit by name, such as "calls" or "calls_per_tier.DESTRUCTIVE"."""
    flat: dict[str, float] = {}
    for name, value in asdict(budget).items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": limit for key, limit in value.items()}
        elif value is not None:
            flat[name] = value
    return flat


def overlaid(base: Budget, stated: Budget) -> Budget:
    """`base`, with each limit that `stated` has in place of its own."""
    fields = asdict(base)
    for name, value in asdict(stated).items():
        if value is not None:
            fields[name] = fields[name] | value if isinstance(value, dict) else value
    return Budget(**fields)


def tightest(first: Budget, second: Budget) -> Budget:
    def lower(a: Any, b: Any) -> Any:
        if isinstance(a, dict):
            return {key: lower(a.get(key), b.get(key)) for key in a | b}
        return b if a is None else a if b is None else min(a, b)

    return Budget(**{name: lower(a, getattr(second, name)) for name, a in asdict(first).items()})


def used(budget: Budget, usage: Usage, touched: set[int], second: int) -> dict[str, float]:
    """How much of each of `limits(budget)` is gone."""
    amounts: dict[str, float] = {
        "calls": usage.calls,
        "calls_per_minute": sum(_recent(usage, second).values()),
        "resources": len(touched),
        "bytes_read": usage.bytes_read,
        "active_seconds": usage.active_seconds,
        "spend": usage.spent,
        "repeats": usage.repeats,
        **{f"calls_per_tier.{tier}": count for tier, count in usage.by_tier.items()},
        **{f"calls_per_tool.{tool}": count for tool, count in usage.by_pattern.items()},
    }
    return {name: amounts.get(name, 0) for name in limits(budget)}


def exhausted(
    budget: Budget, usage: Usage, touched: set[int], charge: Charge
) -> Iterator[tuple[str, str]]:
    """Yield each limit that the call would pass, and when it resets if it does so by itself."""
    if budget.calls is not None and usage.calls >= budget.calls:
        yield "calls", ""
    limit = budget.calls_per_tier.get(charge.tier)
    if limit is not None and usage.by_tier.get(charge.tier.name, 0) >= limit:
        yield f"calls_per_tier.{charge.tier}", ""
    for pattern, limit in budget.calls_per_tool.items():
        if matches((pattern,), charge.action) and usage.by_pattern.get(pattern, 0) >= limit:
            yield f"calls_per_tool.{pattern}", ""
    if budget.calls_per_minute is not None:
        recent = _recent(usage, charge.second)
        if sum(recent.values()) >= budget.calls_per_minute:
            wait = min(recent, default=charge.second) + RATE_SECONDS + 1 - charge.second
            yield "calls_per_minute", f"It resets in {wait} seconds."
    if budget.resources is not None and (
        len(touched) + len(charge.resources - touched) > budget.resources
    ):
        yield "resources", ""
    if budget.bytes_read is not None and usage.bytes_read >= budget.bytes_read:
        yield "bytes_read", ""
    if budget.active_seconds is not None and usage.active_seconds >= budget.active_seconds:
        yield "active_seconds", ""
    if budget.spend is not None:
        if charge.spend is None:
            yield "spend", "Give the call's amount as a plain number, zero or more."
        elif round(usage.spent + charge.spend, SPEND_DIGITS) > budget.spend:
            yield "spend", ""
    in_a_row = usage.repeats if usage.last_digest == charge.digest else 0
    if budget.repeats is not None and in_a_row >= budget.repeats:
        yield "repeats", "It counts identical calls in a row, and resets with a different call."


def spend(budget: Budget, usage: Usage, charge: Charge) -> None:
    usage.calls += 1
    tier = charge.tier.name
    usage.by_tier[tier] = usage.by_tier.get(tier, 0) + 1
    for pattern in budget.calls_per_tool:
        if matches((pattern,), charge.action):
            usage.by_pattern[pattern] = usage.by_pattern.get(pattern, 0) + 1
    if budget.calls_per_minute is not None:
        usage.by_second = _recent(usage, charge.second)
        usage.by_second[charge.second] = usage.by_second.get(charge.second, 0) + 1
    if charge.spend:
        usage.spent = round(usage.spent + charge.spend, SPEND_DIGITS)
    usage.repeats = usage.repeats + 1 if usage.last_digest == charge.digest else 1
    usage.last_digest = charge.digest


def refund(budget: Budget, usage: Usage, charge: Charge) -> None:
    usage.calls -= 1
    counters: list[tuple[dict[Any, int], object]] = [
        (usage.by_tier, charge.tier.name),
        (usage.by_second, charge.second),
        *((usage.by_pattern, p) for p in budget.calls_per_tool if matches((p,), charge.action)),
    ]
    for counter, key in counters:
        if counter.get(key):
            counter[key] -= 1
    if charge.spend:
        usage.spent = round(usage.spent - charge.spend, SPEND_DIGITS)
    if usage.last_digest == charge.digest and usage.repeats:
        usage.repeats -= 1


def _recent(usage: Usage, second: int) -> dict[int, int]:
    return {s: count for s, count in usage.by_second.items() if s >= second - RATE_SECONDS}
