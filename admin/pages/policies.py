"""Policies: the list, and a form that grants access without a policy language."""

from datetime import UTC, datetime
from itertools import count

from starlette.responses import JSONResponse, Response

from remit.admin.actions.policies import unmatched
from remit.admin.forms import Form, Mistake, checked, convert
from remit.admin.pages.items import save_item
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.catalog.tiers import ActionTier
from remit.pdp.policy.starter import permit_policy
from remit.store.config import deleted_policies
from remit.store.upstreams import known_names

MENU = MenuEntry("Rules", "Policies", "/policies", "policy", Right.SEE_ALL)
pages = Pages(MENU)
LANGUAGES = {"cedar": "Cedar", "json": "JSON", "rego": "Rego", "xacml": "XACML"}


@pages.get("/policies", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    return render(
        visit,
        "policies.html",
        languages=LANGUAGES,
        now=datetime.now(UTC),
        unmatched=await unmatched(visit),
        deleted=await deleted_policies(visit.db),
    )


@pages.get("/names", Right.SEE_ALL)
async def names_to_pick(visit: Visit) -> Response:
    names = await known_names(visit.db, visit.config)
    return JSONResponse(
        {
            "people": sorted(names.people),
            "groups": sorted(names.groups),
            "servers": sorted(names.tools),
            "tools": [*(f"{server}__*" for server in sorted(names.tools)), *names.actions],
        }
    )


@pages.get("/policies/-/grant", Right.CONFIGURE)
async def offer_grant(visit: Visit) -> Response:
    upstream = visit.request.query_params.get("upstream", "")
    return _grant_form(visit, Form({"who": f"person:{visit.actor}", "upstream": upstream}))


@pages.post("/policies/-/grant", Right.CONFIGURE)
async def grant(visit: Visit, form: Form) -> Response:
    with form.keeping_errors():
        if form["who"] not in _grantees(visit):
            raise Mistake("Choose a person or a group.", "who")
        if form["upstream"] not in ("", *visit.config.upstreams):
            raise Mistake("Choose a server.", "upstream")
        kind, _, who = form["who"].partition(":")
        names = ("access" if number == 1 else f"access-{number}" for number in count(1))
        name = form["name"] or next(name for name in names if name not in visit.config.policies)
        policy = permit_policy(
            name,
            person=who if kind == "person" else None,
            group=who if kind == "group" else None,
            upstream=form["upstream"] or None,
            max_tier=convert(form["max_tier"], ActionTier) if form["max_tier"] else None,
        )
        await save_item(visit, form, "policies", checked(policy), new=True)
        then = "/" if form.checked("from_checklist") else "/policies"
        return redirect(visit, then, f"Saved policy {name}. {policy.description}")
    return _grant_form(visit, form)


def _grantees(visit: Visit) -> dict[str, str]:
    people = visit.config.people.values()
    groups = sorted({group for person in people for group in person.groups})
    return {
        **{f"person:{person.id}": person.name or person.id for person in people},
        **{f"group:{group}": f"Everyone in {group}" for group in groups},
        "everyone": "Everyone",
    }


def _grant_form(visit: Visit, form: Form) -> Response:
    return render(visit, "grant.html", form=form, grantees=_grantees(visit))
