"""Accounts at the servers that sign people in with OAuth."""

from urllib.parse import quote, urlsplit

from starlette.responses import JSONResponse, Response

from remit.admin.actions import accounts
from remit.admin.forms import Form
from remit.admin.rendering import leave_for, redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.outbound.accounts.connecting import client_document

pages = Pages(
    MenuEntry("Set up", "Accounts", "/accounts", "account", Right.SEE_OWN, under="/servers")
)


@pages.get("/accounts", Right.SEE_OWN)
async def overview(visit: Visit) -> Response:
    return render(visit, "accounts.html", servers=await accounts.all_accounts(visit))


@pages.get("/accounts/{name}", Right.SEE_OWN)
async def show(visit: Visit, name: str) -> Response:
    return render(visit, "accounts.html", servers=[await accounts.find(visit, name)])


@pages.get("/accounts/{name}/client.json", Right.PUBLIC)
async def document(visit: Visit, name: str) -> Response:
    """Providers fetch this. It answers for any name, so as not to tell which servers exist."""
    return JSONResponse(client_document(visit.installation.admin_url, quote(name, safe="")))


@pages.post("/accounts/{name}/connect", Right.ACT)
async def connect(visit: Visit, form: Form, name: str) -> Response:
    url = await accounts.begin(visit, name)
    return leave_for(visit, url, "account_leaving.html", host=urlsplit(url).hostname)


@pages.get("/accounts/{name}/callback", Right.ACT)
async def callback(visit: Visit, name: str) -> Response:
    await accounts.finish(visit, name, visit.request.query_params)
    area = "servers" if visit.visitor.may(Right.CONFIGURE) else "accounts"
    return redirect(visit, f"/{area}/{name}", f"Connected to {name}.")


@pages.post("/accounts/{name}/disconnect", Right.ACT)
async def disconnect(visit: Visit, form: Form, name: str) -> Response:
    await accounts.disconnect(visit, name, form["person"])
    return redirect(visit, f"/accounts/{name}", f"Disconnected from {name}.")
