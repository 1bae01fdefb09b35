"""People: their roles, groups and daily ceilings."""

from typing import get_args

from starlette.responses import Response

from remit.admin.actions import identities, people, tools
from remit.admin.forms import Form, Mistake, convert
from remit.admin.pages.items import (
    add_form,
    among,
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
from remit.errors import Refused
from remit.pdp.config.model import Person, Role

pages = Pages(MenuEntry("Set up", "People", "/people", "person", Right.SEE_ALL))
PAGE_SIZE = 100
LOCKED_OUT = "This would lock you out. Another administrator can do it for you."


@pages.get("/people", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    form = Form(visit.request.query_params)
    found = await people.search(visit, form["text"], form["after"], PAGE_SIZE + 1)
    more = len(found) > PAGE_SIZE
    return render(visit, "people.html", form=form, found=found[:PAGE_SIZE], more=more)


@pages.post("/people/-/unlink", Right.CONFIGURE)
async def unlink(visit: Visit, form: Form) -> Response:
    await identities.unlink(visit, form["person"])
    return redirect(visit, "/people", f"Unlinked the account of {form['person']}.")


@pages.post("/people/-/delete", Right.CONFIGURE)
async def delete(visit: Visit, form: Form) -> Response:
    if form["id"] == visit.actor:
        raise Refused(LOCKED_OUT)
    return await delete_item(visit, "people", form["id"], "/people")


async def _opened(visit: Visit, saved: Person | None) -> Response:
    if (person := saved or Person("")).service:
        return redirect(visit, f"/services/{person.id}")
    roles = {f"roles.{role}": True for role in person.roles}
    form = form_for(visit, "people", person, **roles, **budget_values("daily", person.daily))
    return await _editor(visit, form, saved)


async def _save(visit: Visit, form: Form, saved: Person | None) -> Response:
    with form.keeping_errors():
        fields = {
            "id": saved.id if saved else form["id"],
            "name": form["name"],
            "roles": [role for role in get_args(Role) if form.checked(f"roles.{role}")],
            "groups": form.lines("groups"),
            "enabled": form.checked("enabled"),
            "attributes": saved.attributes if saved else {},
            "daily": typed_budget(form, "daily") or None,
        }
        person = convert(fields, Person)
        if person.id == visit.actor and not (person.enabled and "admin" in person.roles):
            raise Mistake(LOCKED_OUT)
        await save_item(visit, form, "people", person, new=not saved)
        return redirect(visit, "/people", f"Saved {person.id}.")
    return await _editor(visit, form, saved)


async def _editor(visit: Visit, form: Form, saved: Person | None) -> Response:
    about = (await people.describe(visit, [saved]))[0] if saved else None
    permitted = await tools.permitted(visit, saved) if saved else []
    return render(visit, "person.html", form=form, saved=saved, about=about, permitted=permitted)


add_form(pages, "/people/{id:path}", among("people"), _opened, _save)
