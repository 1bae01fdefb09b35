"""Policies: the list, the editor, and a form that grants access without a policy language."""

from datetime import UTC, datetime
from itertools import count

from starlette.responses import Response

from admin.forms import Form, Mistake, checked, convert
from admin.pages.items import delete_item, existing, form_for, save_item
from admin.rendering import redirect, render
from admin.rights import Right
from admin.routing import MenuEntry, Pages
from admin.site import Visit
from catalog.tiers import ActionTier
from pdp.config import Policy
from pdp.policy.starter import permit_policy

pages = Pages(MenuEntry("Rules", "Policies", "/policies", "policy", Right.SEE_ALL))
LANGUAGES = {"cedar": "Cedar", "json": "JSON", "rego": "Rego", "xacml": "XACML"}


@pages.get("/policies", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    return render(visit, "policies.html", languages=LANGUAGES, now=datetime.now(UTC))


@pages.get("/policies/-/grant", Right.CONFIGURE)
async def offer_grant(visit: Visit) -> Response:
    upstream = visit.request.query_params.get("upstream", "")
    return _grant_form(visit, Form({"who": f"person:{visit.actor}", "upstream": upstream}))


@pages.post("/policies/-/grant", Right.CONFIGURE)
async def grant(visit: Visit, form: Form) -> Response:
    with form.keeping_errors():
        if form["who"] not in _grantees(visit):
            raise Mistake("Choose a person or a group.", "who")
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


@pages.get("/policies/-/new", Right.CONFIGURE)
async def blank(visit: Visit) -> Response:
    return _editor(visit, Form({"language": "cedar", "enabled": True}), None)


@pages.post("/policies/-/new", Right.CONFIGURE)
async def create(visit: Visit, form: Form) -> Response:
    return await _save(visit, form, None)


@pages.get("/policies/{name}", Right.SEE_ALL)
async def show(visit: Visit, name: str) -> Response:
    policy = existing(visit.config.policies, name)
    expires = policy.expires and policy.expires.astimezone(UTC).replace(tzinfo=None)
    shown = {"language": policy.language, "source": policy.source}
    form = form_for(
        visit, "policies", policy, **shown, expires=expires and expires.isoformat("T", "seconds")
    )
    return _editor(visit, form, policy)


@pages.post("/policies/{name}", Right.CONFIGURE)
async def update(visit: Visit, form: Form, name: str) -> Response:
    return await _save(visit, form, existing(visit.config.policies, name))


@pages.post("/policies/{name}/delete", Right.CONFIGURE)
async def delete(visit: Visit, form: Form, name: str) -> Response:
    return await delete_item(visit, "policies", name, "/policies")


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


def _typed(form: Form, name: str) -> Policy:
    if form["language"] not in LANGUAGES:
        raise Mistake("Choose a language.", "language")
    if not form["source"]:
        raise Mistake("Write at least one rule.", "source")
    try:
        expires = form["expires"] and datetime.fromisoformat(f"{form['expires']}+00:00")
    except ValueError:
        raise Mistake("Enter a date and a time, or nothing.", "expires") from None
    fields = {
        "name": name,
        "description": form["description"],
        form["language"]: form.text("source"),
        "enabled": form.checked("enabled"),
        "expires": expires or None,
    }
    return convert(fields, Policy)


async def _save(visit: Visit, form: Form, saved: Policy | None) -> Response:
    with form.keeping_errors(dict.fromkeys(LANGUAGES, "source")):
        policy = _typed(form, saved.name if saved else form["name"])
        await save_item(visit, form, "policies", policy, new=not saved)
        return redirect(visit, "/policies", f"Saved policy {policy.name}.")
    return _editor(visit, form, saved)


def _editor(visit: Visit, form: Form, saved: Policy | None) -> Response:
    return render(visit, "policy.html", form=form, saved=saved, languages=LANGUAGES)
