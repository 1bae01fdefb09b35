"""What the pages that edit configuration items have in common."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from starlette.responses import Response

from remit.admin.forms import Form, Mistake, convert, plain_number
from remit.admin.rendering import redirect, render, warn
from remit.admin.rights import Right
from remit.admin.routing import Pages
from remit.admin.site import Visit
from remit.admin.vocabulary import BUDGETS, KINDS, item_name
from remit.catalog.tiers import ActionTier
from remit.errors import NotFound
from remit.pdp.config import model as config
from remit.pdp.config.model import Item, key_of
from remit.pdp.config.plans import Edit
from remit.saving import save

T = TypeVar("T")
CHANGED_MEANWHILE = "Someone changed this while you were editing. Save again to replace theirs."
COUNTED_BY = ("calls_per_tier", "calls_per_tool")


def existing(items: Mapping[str, T], key: str) -> T:
    if key not in items:
        raise NotFound
    return items[key]


def form_for(visit: Visit, kind: str, item: Item, **shown_otherwise: object) -> Form:
    """A form filled in from a saved item, which remembers the version that it started from."""
    version = visit.config.versions.get((kind, key_of(kind, item)), 0)
    return Form({**msgspec.structs.asdict(item), "version": version, **shown_otherwise})


async def save_item(
    visit: Visit,
    form: Form,
    kind: str,
    item: Item,
    *,
    new: bool = False,
    also: Sequence[tuple[str, Item]] = (),
) -> None:
    """Never overwrites an item, or a version of one, that the person has not seen."""
    key, form.kind = key_of(kind, item), kind
    if new and key in getattr(visit.config, kind):
        message = f"Another {KINDS[kind][0]} already has this name."
        raise Mistake(message, config.KINDS[kind][1])
    seen = 0 if new else convert(form["version"] or 0, int)
    if seen != (current := visit.config.versions.get((kind, key), 0)) and not new:
        form.values["version"] = str(current)
        raise Mistake(CHANGED_MEANWHILE)
    edits = await save(
        visit.db, visit.actor, put=[(kind, item), *also], expect=visit.config.versions
    )
    warn(visit, warnings_of(edits))


def warnings_of(edits: Sequence[Edit]) -> list[str]:
    return [warning for edit in edits for warning in edit.warnings]


async def delete_item(visit: Visit, kind: str, key: str, then: str, advice: str = "") -> Response:
    existing(getattr(visit.config, kind), key)
    await save(visit.db, visit.actor, delete=[(kind, key)])
    return redirect(visit, then, f"Deleted {item_name(kind, key)}. {advice}".strip())


def add_form(
    pages: Pages,
    address: str,
    find: Callable[[Visit, str], T],
    opened: Callable[[Visit, T | None], Awaitable[Response]],
    sent: Callable[[Visit, Form, T | None], Awaitable[Response]],
) -> None:
    """The form of the item at an address such as `/agents/{name}`, and with None, of a new one."""
    new = f"{address.rpartition('/')[0]}/-/new"

    @pages.get(address, Right.SEE_ALL)
    @pages.get(new, Right.CONFIGURE)
    async def show(visit: Visit, **key: str) -> Response:
        return await opened(visit, find(visit, *key.values()) if key else None)

    @pages.post(address, Right.CONFIGURE)
    @pages.post(new, Right.CONFIGURE)
    async def store(visit: Visit, form: Form, **key: str) -> Response:
        return await sent(visit, form, find(visit, *key.values()) if key else None)


def among(kind: str) -> Callable[[Visit, str], Any]:
    return lambda visit, key: existing(getattr(visit.config, kind), key)


def add_editor(
    pages: Pages,
    kind: str,
    filled: Callable[[Visit, T], Form],
    typed: Callable[[Visit, Form, str], Item],
    blank: T | None = None,
    shown: Callable[[Visit], dict[str, object]] = lambda _: {},
) -> None:
    """The pages that add, show, change and delete an item, which one form holds whole.

    `filled` puts an item into the form, and `typed` reads the item of a given name from it.
    """
    home, template = f"/{kind}", f"{kind.removesuffix('s')}.html"

    async def opened(visit: Visit, saved: T | None) -> Response:
        form = filled(visit, item) if (item := saved or blank) else Form()
        return render(visit, template, form=form, saved=saved, **shown(visit))

    async def sent(visit: Visit, form: Form, saved: Any) -> Response:
        with form.keeping_errors():
            item = typed(visit, form, saved.name if saved else form["name"])
            await save_item(visit, form, kind, item, new=not saved)
            return redirect(visit, home, f"Saved {item_name(kind, key_of(kind, item))}.")
        return render(visit, template, form=form, saved=saved, **shown(visit))

    add_form(pages, f"{home}/{{name}}", among(kind), opened, sent)

    @pages.post(f"{home}/{{name}}/delete", Right.CONFIGURE)
    async def delete(visit: Visit, _form: Form, name: str) -> Response:
        return await delete_item(visit, kind, name, home)


def lines_of(pairs: Mapping[Any, object], separator: str) -> str:
    return "\n".join(f"{name}{separator}{value}" for name, value in pairs.items())


def budget_values(under: str, budget: config.Budget | None) -> dict[str, object]:
    return {
        f"{under}.{name}": lines_of(limit, " = ") if isinstance(limit, dict) else limit
        for name, limit in msgspec.structs.asdict(budget or config.Budget()).items()
    }


def typed_budget(form: Form, under: str) -> dict[str, Any]:
    """Empty if no limit was typed."""
    budget = form.numbers(*BUDGETS, under=f"{under}.")
    for name in COUNTED_BY:
        if counts := form.pairs(f"{under}.{name}", "="):
            budget[name] = {key: plain_number(count) for key, count in counts.items()}
    for tier in budget.get("calls_per_tier", ()):
        try:
            ActionTier(tier)
        except ValueError:
            message = f"{tier} is not a tier. Choose from {', '.join(ActionTier.__members__)}."
            raise Mistake(message, f"{under}.calls_per_tier") from None
    return budget
