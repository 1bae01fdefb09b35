"""Services: programs that run unattended, who answers for them, and how they sign in."""

import re

import msgspec
from starlette.responses import Response

from remit.admin.actions import api_keys, services
from remit.admin.actions.api_keys import MadeKey
from remit.admin.forms import Form, Mistake, convert
from remit.admin.pages.approver_fields import approver_values, typed_approvers
from remit.admin.pages.items import (
    add_form,
    budget_values,
    delete_item,
    form_for,
    save_item,
    typed_budget,
)
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.pdp.config.members import unsponsored
from remit.pdp.config.model import Person
from remit.store.api_keys import MAX_LIVE_PER_PERSON

pages = Pages(MenuEntry("Set up", "Services", "/services", "agent", Right.SEE_ALL, under="/people"))
APPROVERS = "service.approvers."


@pages.get("/services", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    found = [person for person in visit.config.people.values() if person.service]
    return render(visit, "services.html", found=found, stopped=unsponsored(visit.config))


@pages.post("/services/{name}/delete", Right.CONFIGURE)
async def delete(visit: Visit, form: Form, name: str) -> Response:
    return await delete_item(visit, "people", services.find(visit, name).id, "/services")


@pages.post("/services/{name}/secrets", Right.CONFIGURE)
async def make_secret(visit: Visit, form: Form, name: str) -> Response:
    """Answers with the page itself, because the secret is not kept for a second look."""
    person = services.find(visit, name)
    made = await services.make_secret(visit, name, services.NewSecret())
    return await _editor(visit, _filled(visit, person), person, made)


async def _opened(visit: Visit, saved: Person | None) -> Response:
    blank = Form({"enabled": True, "service.sponsor": visit.actor})
    return await _editor(visit, _filled(visit, saved) if saved else blank, saved)


def _filled(visit: Visit, person: Person) -> Form:
    service = person.service
    assert service
    workloads = [
        " ".join((each.issuer, each.subject, _json(each.claims))).strip()
        for each in service.workloads
    ]
    own = {"sponsor": service.sponsor, "agent": service.agent, "workloads": tuple(workloads)}
    own["public_keys"] = "".join(service.public_keys)
    return form_for(
        visit,
        "people",
        person,
        **{f"service.{name}": value for name, value in own.items()},
        **approver_values(service.approvers, APPROVERS),
        **budget_values("daily", person.daily),
    )


def _json(claims: object) -> str:
    return msgspec.json.encode(claims).decode() if claims else ""


def _workload(line: str) -> dict[str, object]:
    if parts := re.fullmatch(r'(\S+)\s+(.+?)(?:\s+(\{\s*".*))?', line):
        try:
            claims = msgspec.json.decode(parts[3] or "{}")
        except (msgspec.DecodeError, RecursionError) as error:
            raise Mistake(f"The claims are not JSON. {error}", "service.workloads") from None
        return {"issuer": parts[1], "subject": parts[2], "claims": claims}
    raise Mistake("Each line needs an issuer, a space and a subject.", "service.workloads")


async def _save(visit: Visit, form: Form, saved: Person | None) -> Response:
    with form.keeping_errors():
        keys = re.split("(?=-----BEGIN)", form["service.public_keys"])
        fields = {
            **(msgspec.to_builtins(saved) if saved else {"id": form["id"]}),
            "groups": form.lines("groups"),
            "enabled": form.checked("enabled"),
            "daily": typed_budget(form, "daily") or None,
            "service": {
                **form.filled("sponsor", "agent", under="service."),
                "approvers": typed_approvers(form, APPROVERS),
                "public_keys": list(filter(None, keys)),
                "workloads": list(map(_workload, form.lines("service.workloads"))),
            },
        }
        person = convert(fields, Person)
        await save_item(visit, form, "people", person, new=not saved)
        return redirect(visit, f"/services/{person.id}", f"Saved service {person.id}.")
    return await _editor(visit, form, saved)


async def _editor(
    visit: Visit, form: Form, saved: Person | None, made: MadeKey | None = None
) -> Response:
    keys = await api_keys.search(visit, saved.id, None, MAX_LIVE_PER_PERSON) if saved else []
    return render(visit, "service.html", form=form, saved=saved, made=made, keys=keys)


add_form(pages, "/services/{name}", services.find, _opened, _save)
