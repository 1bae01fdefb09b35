"""Rules without a language: "only these", "never this" and "ask first", from names in use."""

import re
from collections import Counter
from itertools import count
from typing import get_args

from starlette.responses import Response

from remit.admin.actions import activity, servers
from remit.admin.forms import Form, Mistake, checked
from remit.admin.pages.items import existing, save_item
from remit.admin.pages.policies import MENU
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import Pages
from remit.admin.site import Visit
from remit.audit.search import Page
from remit.catalog.identities.prefixes import as_typed, canonical_prefix
from remit.pdp.audit.records import DecisionRecord
from remit.pdp.audit.search import Filter
from remit.pdp.config.model import Policy
from remit.pdp.config.rulebook import action_name
from remit.pdp.policy.json_rules import dump_rules
from remit.pdp.policy.simple_rules import Restriction, names_in, simple_rules

pages = Pages(MENU)
RECENT_CALLS = 500
SEARCH_SECONDS = 0.5
MOST_OFFERED = 30


@pages.get("/servers/{name}/rule", Right.CONFIGURE)
async def offer(visit: Visit, name: str) -> Response:
    """With `record`, that call's own names are offered."""
    form = Form(visit.request.query_params)
    form.values.setdefault("restriction", "never")
    return await _page(visit, form, name)


@pages.post("/servers/{name}/rule", Right.CONFIGURE)
async def create(visit: Visit, form: Form, name: str) -> Response:
    existing(visit.config.upstreams, name)
    with form.keeping_errors():
        restriction = next((r for r in get_args(Restriction) if r == form["restriction"]), None)
        if restriction is None:
            raise Mistake("Choose what should happen.")
        names = _chosen_names(visit, form)
        tools = [action_name(name, tool) for tool in form.under("tool:")]
        if not names and (restriction == "only" or not tools):
            raise Mistake("Tick or type at least one name.", "others")
        rules = simple_rules(
            restriction, name, names, tools, changes_only=form.checked("changes_only")
        )
        description = " ".join(rule.reason.partition(". ")[0].rstrip(".") + "." for rule in rules)
        title = _free_name(visit, restriction, (names or tools)[0])
        policy = Policy(title, description, json=dump_rules(*rules))
        await save_item(visit, form, "policies", checked(policy), new=True)
        return redirect(visit, f"/policies/{title}", f"Saved policy {title}. {description}")
    return await _page(visit, form, name)


def _chosen_names(visit: Visit, form: Form) -> list[str]:
    typed = [*form.under("name:"), *filter(str.strip, form["others"].split("\n"))]
    try:
        names = [canonical_prefix(text, visit.installation.home) for text in typed]
    except ValueError as error:
        raise Mistake(f"{error}.", "others") from None
    if not all(names):
        raise Mistake("A lone * would name everything. Name a part.", "others")
    return list(dict.fromkeys(map(as_typed, names)))


def _free_name(visit: Visit, restriction: str, about: str) -> str:
    stem = "-".join([restriction, *re.findall(r"[A-Za-z0-9]{1,20}", about)[-3:]])
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in visit.config.policies)


async def _calls(visit: Visit, form: Form, upstream: str) -> list[DecisionRecord]:
    prefix = action_name(upstream, "")
    if form["record"]:
        records = [await activity.find(visit, form["record"])]
    else:
        wanted = Filter(kind="decision", text=prefix)
        records = (
            await activity.search(visit, wanted, Page(RECENT_CALLS, seconds=SEARCH_SECONDS))
        ).records
    calls = (activity.event(record).decision for record in records)
    return [call for call in calls if call and call.tool.startswith(prefix)]


async def _page(visit: Visit, form: Form, upstream: str) -> Response:
    server, calls = await servers.find(visit, upstream), await _calls(visit, form, upstream)
    uses = Counter(
        name
        for call in calls
        for name in {name for resource in call.resources for name in names_in(resource)}
    )
    # A container is used at least as often as anything in it, so containers are offered first.
    names = sorted(uses, key=lambda name: (-uses[name], len(name)))[:MOST_OFFERED]
    called = Counter(call.tool.removeprefix(action_name(upstream, "")) for call in calls)
    others = [] if form["record"] else [t for t in server.named("accepted") if t not in called]
    return render(
        visit,
        "rule.html",
        form=form,
        upstream=upstream,
        names={as_typed(name): uses[name] for name in sorted(names)},
        tools=[
            *(tool for tool, _ in called.most_common() if re.fullmatch(r"[^*\s]+", tool)),
            *others,
        ],
    )
