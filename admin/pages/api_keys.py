"""API keys, and where a person signs a command line in."""

from datetime import datetime

from starlette.responses import Response

from remit.admin import tickets
from remit.admin.actions import api_keys
from remit.admin.actions.api_keys import DEFAULT_DAYS, LOGIN_LIFE, Login, MadeKey, NewKey
from remit.admin.forms import Form, Mistake, convert
from remit.admin.rendering import redirect, render
from remit.admin.rights import SCOPE_RIGHTS, Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.errors import NotFound

pages = Pages(MenuEntry("Set up", "API keys", "/api-keys", "key", Right.SEE_OWN, under="/people"))
PAGE_SIZE = 50
SCOPES = {
    "read": ("Read", "All that you can see, except calls' arguments."),
    "stop": ("Stop", "Revoke sessions and keys, and reject held calls."),
    "sessions": ("Start sessions", "Start and renew sessions that act for you."),
    "configure": ("Configure", "Change anything, including the commands that Remit runs."),
}


@pages.get("/api-keys", Right.SEE_OWN)
async def overview(visit: Visit) -> Response:
    return await _page(visit, _blank())


@pages.post("/api-keys", Right.SEE_OWN)
async def create(visit: Visit, form: Form) -> Response:
    """Answers with the page itself, because the secret is not kept for a second look."""
    with form.keeping_errors():
        scopes = [scope for scope in SCOPES if form.checked(f"scopes.{scope}")]
        if not scopes:
            raise Mistake("Tick at least one thing that the key may do.")
        wanted = convert({"name": form["name"], "scopes": scopes, **form.numbers("days")}, NewKey)
        return await _page(visit, _blank(), await api_keys.create(visit, wanted))
    return await _page(visit, form)


@pages.post("/api-keys/{id}/revoke", Right.SEE_OWN)
async def revoke(visit: Visit, form: Form, id: str) -> Response:
    key = await api_keys.revoke(visit, id)
    return redirect(visit, "/api-keys", f"Revoked {key.name}.")


@pages.get("/login/{ticket}", Right.SEE_OWN)
async def offer_login(visit: Visit, ticket: str) -> Response:
    return _login_page(visit, _login(visit, ticket), Form())


@pages.post("/login/{ticket}", Right.SEE_OWN)
async def accept_login(visit: Visit, form: Form, ticket: str) -> Response:
    """The code is typed, not compared, so that a link from someone else needs more than a click."""
    login = _login(visit, ticket)
    with form.keeping_errors():
        if "".join(filter(str.isalpha, form["code"])).upper() != login.code(visit).replace("-", ""):
            raise Mistake("This is not the code that the command printed.", "code")
        await api_keys.accept_login(visit, login)
        return redirect(visit, "/api-keys", "The command line is signed in.")
    return _login_page(visit, login, form)


def _login(visit: Visit, ticket: str) -> Login:
    if login := tickets.read(visit.db, ticket, Login):
        return login
    raise NotFound("This link has expired. Run `remit login` again.")


def _login_page(visit: Visit, login: Login, form: Form) -> Response:
    return render(visit, "login.html", login=login, form=form, days=LOGIN_LIFE.days)


def _blank() -> Form:
    return Form({"scopes.read": True, "days": DEFAULT_DAYS})


async def _page(visit: Visit, form: Form, made: MadeKey | None = None) -> Response:
    query = Form(visit.request.query_params)
    before = convert(query["before"], datetime) if query["before"] else None
    keys = await api_keys.search(visit, query["person"], before, PAGE_SIZE + 1)
    return render(
        visit,
        "api_keys.html",
        form=form,
        made=made,
        keys=keys[:PAGE_SIZE],
        more=len(keys) > PAGE_SIZE,
        person=query["person"],
        scopes={s: SCOPES[s] for s, right in SCOPE_RIGHTS.items() if visit.visitor.may(right)},
    )
