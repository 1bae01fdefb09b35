"""Who is asking: a signed-in browser, or a command with a token.

A browser sends its cookies to every port of a host, so on loopback an agent's script could get
one by leading the person to a server of its own. The cookie therefore counts only together with
the browser's key. That key lives in local storage, which is separated by port, and no response
ever contains it. It is the CSRF token too.
"""

import hmac
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from remit.admin.forms import Form
from remit.admin.rights import NOBODY, READER, Forbidden, Unauthenticated, Visitor
from remit.admin.site import Site, Visit
from remit.pdp.checks.protection import Installation
from remit.pdp.config.model import Config
from remit.store import api_keys, signins
from remit.store.config import first_administrator
from remit.store.database import Database

KEY_HEADER = "Remit-Key"
# Marks a request that a page makes by itself.
BACKGROUND_HEADER = "Remit-Background"
KEY_FIELD = "browser_key"
MIN_KEY_LENGTH = 32
NO_KEY = (
    "This browser did not prove that it is the one that signed in, so nothing was changed. "
    "Allow JavaScript and site data for this address, then sign in again."
)


async def sign_in_link(db: Database, installation: Installation, person: str) -> str:
    """A link that signs this person in once, within the next few minutes."""
    return f"{installation.admin_url}/sign-in/{await signins.create_link(db, person)}"


def cookie_name(installation: Installation, purpose: str = "sign_in") -> str:
    """Installations that share a host must not overwrite each other's cookies."""
    address = urlsplit(installation.admin_url)
    prefix = "__Host-" if address.scheme == "https" else ""
    return f"{prefix}remit_{purpose}_{address.port or address.scheme}"


def set_cookie(
    response: Response, installation: Installation, purpose: str, value: str, seconds: float
) -> None:
    response.set_cookie(
        cookie_name(installation, purpose),
        value,
        max_age=int(seconds),
        httponly=True,
        secure=installation.admin_url.startswith("https:"),
    )


def shown_key(form: Form) -> str:
    if len(form[KEY_FIELD]) < MIN_KEY_LENGTH:
        raise Forbidden(NO_KEY)
    return form[KEY_FIELD]


async def welcome(
    visit: Visit, person: str, browser_key: str, method: signins.Method, then: str = "/"
) -> Response:
    """Sign in someone whose identity has just been established."""
    known = (await visit.site.config()).people.get(person)
    if known is None or not known.enabled:
        raise Forbidden(f"{person} is not allowed to sign in. Ask an administrator.")
    cookie = await signins.sign_in(visit.db, person, browser_key, method)
    response = RedirectResponse(then, 303)
    seconds = signins.SIGN_IN_LIFE[method].total_seconds()
    set_cookie(response, visit.installation, "sign_in", cookie, seconds)
    return response


async def sign_in_of(site: Site, request: Request) -> signins.SignIn | None:
    cookie = request.cookies.get(cookie_name(site.installation))
    return await signins.find_sign_in(site.db, cookie) if cookie else None


def browser_visitor(config: Config, sign_in: signins.SignIn | None, key: str) -> Visitor:
    person = config.people.get(sign_in.person) if sign_in and sign_in.has_key(key) else None
    return Visitor(person, "browser") if person and person.enabled else NOBODY


async def token_visitor(site: Site, config: Config, request: Request) -> Visitor:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if not scheme:
        return NOBODY
    if scheme.lower() == "bearer":
        if _same(token, site.admin_token):
            person = config.people[await first_administrator(site.db, config)]
            return Visitor(person, "admin token")
        if _same(token, site.read_token):
            return READER
        if token.strip().startswith(api_keys.PREFIX):
            return await _key_visitor(site, config, token.strip())
    raise Unauthenticated("This token is not one for the admin API. Agents' tokens never are.")


async def _key_visitor(site: Site, config: Config, secret: str) -> Visitor:
    key = await api_keys.authenticate(site.db, secret)
    person = config.people.get(key.person) if key else None
    if key is None or person is None or not person.enabled:
        raise Unauthenticated("This key is unknown, has expired or was revoked.")
    if site.provider and await api_keys.owner_is_absent(site.db, key):
        raise Unauthenticated(
            f"This key works again once {person.id} signs in at {site.installation.admin_url}. "
            f"They have not done so for {api_keys.MAX_ABSENCE.days} days."
        )
    return Visitor(person, "login" if key.login else "api key", key)


def _same(given: str, expected: str | None) -> bool:
    sent = given.strip().encode("latin-1")
    return bool(expected and sent) and hmac.compare_digest(sent, str(expected).strip().encode())
