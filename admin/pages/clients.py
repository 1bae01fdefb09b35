"""OAuth clients: the programs that people have connected, and those registered in advance."""

from starlette.responses import Response

from remit.admin.api.clients import NewClient, register_client
from remit.admin.forms import Form, convert
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.store.oauth.clients import list_clients, remove_client

pages = Pages(MenuEntry("Set up", "Clients", "/clients", "client", Right.SEE_ALL, under="/agents"))
PAGE_SIZE = 100


@pages.get("/clients", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    return await _page(visit, Form())


@pages.post("/clients", Right.CONFIGURE)
async def register(visit: Visit, form: Form) -> Response:
    with form.keeping_errors():
        fields = {"name": form["name"], "redirect_uris": form["redirect_uris"].split()}
        client = await register_client(visit, convert(fields, NewClient))
        return redirect(visit, "/clients", f"Registered. Its client id is {client.id}.")
    return await _page(visit, form)


@pages.post("/clients/remove", Right.CONFIGURE)
async def remove(visit: Visit, form: Form) -> Response:
    revoked = await remove_client(visit.db, visit.actor, form["id"])
    return redirect(visit, "/clients", f"Removed. Delegations revoked: {len(revoked)}.")


async def _page(visit: Visit, form: Form) -> Response:
    after = visit.request.query_params.get("after", "")
    found = await list_clients(visit.db, after, PAGE_SIZE + 1)
    more = len(found) > PAGE_SIZE
    return render(visit, "clients.html", clients=found[:PAGE_SIZE], more=more, form=form)
