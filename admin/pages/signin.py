"""Signing in with a one-time link or a service's password, and signing out."""

from starlette.responses import RedirectResponse, Response

from remit.admin.forms import Form
from remit.admin.pages.oidc import OWN_PAGE
from remit.admin.rendering import render
from remit.admin.rights import NOBODY, Right, Unauthenticated
from remit.admin.routing import Pages
from remit.admin.signin import cookie_name, set_cookie, shown_key, welcome
from remit.admin.site import Visit
from remit.errors import Refused
from remit.store import signins
from remit.store.config import first_administrator

pages = Pages()


@pages.get("/sign-in/{secret}", Right.PUBLIC)
async def offer(visit: Visit, secret: str) -> Response:
    """Only the button spends the link, so a chat's or a terminal's preview does not."""
    _require_local(visit)
    person = await signins.link_person(visit.db, secret)
    if person is not None:
        return render(visit, "sign_in.html", person=person)
    if visit.visitor is NOBODY:
        return render(visit, "signed_out.html", 401, spent=True)
    return RedirectResponse("/", 303)


@pages.post("/sign-in/{secret}", Right.PUBLIC)
async def accept(visit: Visit, form: Form, secret: str) -> Response:
    _require_local(visit)
    key = shown_key(form)
    person = await signins.link_person(visit.db, secret, spend=True)
    if person is None:
        return render(visit, "signed_out.html", 401, spent=True)
    return await welcome(visit, person, key, "link")


@pages.post("/sign-in", Right.PUBLIC)
async def with_password(visit: Visit, form: Form) -> Response:
    _require_local(visit)
    if not visit.site.password:
        raise Unauthenticated
    key, then = shown_key(form), form["then"] if OWN_PAGE.fullmatch(form["then"]) else "/"
    try:
        await visit.site.password.check(form["password"])
    except Refused as refusal:
        return render(visit, "signed_out.html", 401, spent=False, mistake=str(refusal), then=then)
    person = await first_administrator(visit.db, visit.config)
    return await welcome(visit, person, key, "password", then)


def _require_local(visit: Visit) -> None:
    if visit.installation.networked:
        raise Unauthenticated


@pages.post("/sign-out", Right.PUBLIC)
async def sign_out(visit: Visit, form: Form) -> Response:
    """Needs no key, so that a browser that has lost its own can still leave."""
    await signins.sign_out(visit.db, visit.request.cookies.get(cookie_name(visit.installation), ""))
    response = RedirectResponse("/", 303)
    set_cookie(response, visit.installation, "sign_in", "", 0)
    response.headers["clear-site-data"] = '"storage"'
    return response
