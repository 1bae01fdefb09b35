"""Signing in through the identity provider.

A sign-in is tied to the browser's key, not to a cookie: on loopback, a server on any other port
could plant a cookie, and so have the person complete a sign-in that it began.
"""

import hmac
import re
import secrets

from msgspec import Struct
from starlette.responses import Response

from remit.admin import tickets
from remit.admin.actions import identities
from remit.admin.forms import Form
from remit.admin.oidc.provider import CALLBACK, Provider, ProviderFailed
from remit.admin.rendering import leave_for, render
from remit.admin.rights import Forbidden, Right
from remit.admin.routing import Pages
from remit.admin.signin import shown_key, welcome
from remit.admin.site import Visit
from remit.errors import NotFound
from remit.pdp.config.identities import NotAdmitted
from remit.store.signins import fingerprint

pages = Pages()
OWN_PAGE = re.compile(r"/(?![/\\]|oidc/|sign-in/)[!-~]{0,800}")
NOT_OURS = "This sign-in took too long, or was begun in another browser. Start it again."


class SignInState(Struct, array_like=True):
    browser: bytes
    nonce: str
    verifier: str
    then: str


@pages.post("/oidc/start", Right.PUBLIC)
async def start(visit: Visit, form: Form) -> Response:
    state = SignInState(
        browser=fingerprint(shown_key(form)),
        nonce=secrets.token_urlsafe(16),
        verifier=secrets.token_urlsafe(32),
        then=form["then"] if OWN_PAGE.fullmatch(form["then"]) else "/",
    )
    ticket = tickets.issue(visit.db, state)
    url = await _provider(visit).authorization_url(ticket, state.nonce, state.verifier)
    return leave_for(visit, url, "signing_in.html", answer=None)


@pages.get(CALLBACK, Right.PUBLIC)
async def returned(visit: Visit) -> Response:
    """Posts the provider's answer back with the browser's key."""
    query = visit.request.query_params
    answer = {name: query.get(name, "") for name in ("state", "code", "error")}
    return render(visit, "signing_in.html", url=CALLBACK, answer=answer)


@pages.post(CALLBACK, Right.PUBLIC)
async def finish(visit: Visit, form: Form) -> Response:
    key, state = shown_key(form), tickets.read(visit.db, form["state"], SignInState)
    if state is None or not hmac.compare_digest(state.browser, fingerprint(key)):
        raise Forbidden(NOT_OURS)
    if not form["code"]:
        raise ProviderFailed(f"It answered: {form['error'][:50] or 'nothing'}.")
    account = await _provider(visit).account(form["code"], state.nonce, state.verifier)
    try:
        person = await identities.admit(visit.db, visit.config, account)
    except NotAdmitted as refusal:
        raise Forbidden(str(refusal)) from None
    return await welcome(visit, person.id, key, "oidc", state.then)


def _provider(visit: Visit) -> Provider:
    if visit.site.provider is None:
        raise NotFound("This installation has no identity provider.")
    return visit.site.provider
