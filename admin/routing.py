"""How a page is declared, and the steps between a request and its handler."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote, urlsplit

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from remit.admin.failures import EXPECTED
from remit.admin.forms import Form
from remit.admin.guard import read_body
from remit.admin.rendering import render_failure
from remit.admin.rights import Forbidden, Right
from remit.admin.signin import KEY_FIELD, KEY_HEADER, NO_KEY, browser_visitor, sign_in_of
from remit.admin.site import Site, Visit
from remit.admin.submissions import once

Handler = Callable[..., Awaitable[Response]]
# What the cookie alone gets. Its script puts the real page in its place.
OPENER = (
    '<!doctype html><html lang="en"><script src="/static/open.js"></script>'
    "<noscript>Remit needs JavaScript.</noscript>"
)


@dataclass(frozen=True)
class MenuEntry:
    section: str
    title: str
    path: str
    # A symbol in templates/icons.html.
    icon: str
    right: Right
    # The path of the entry that this is a tab of. Whoever may not open that finds this in the menu.
    under: str = ""


@dataclass(frozen=True)
class Page:
    """Its handler takes the visit, for a POST the form, and then the path's parameters by name."""

    method: str
    path: str
    right: Right
    handler: Handler
    menu: MenuEntry | None

    async def serve(self, request: Request) -> Response:
        site: Site = request.app.state.site
        request.state.menu_entry, request.state.route_path = self.menu, self.path
        visit = None
        try:
            config, sign_in = await site.config(), await sign_in_of(site, request)
            if self.method == "GET":
                if sign_in and KEY_HEADER not in request.headers:
                    return HTMLResponse(OPENER)
                forms, key = [], request.headers.get(KEY_HEADER, "")
            else:
                form = Form.parse(await read_body(request, known=bool(sign_in)))
                forms, key = [form], form[KEY_FIELD]
                if sign_in and not sign_in.has_key(key) and self.right is not Right.PUBLIC:
                    raise Forbidden(NO_KEY)
            visit = Visit(site, request, config, browser_visitor(config, sign_in, key))
            if not sign_in and (proper := _proper_address(visit)):
                return RedirectResponse(proper, 303)
            visit.visitor.require(self.right)
            handle = partial(self.handler, visit, *forms, **request.path_params)
            return await (once(visit, forms[0], handle) if forms else handle())
        except EXPECTED as error:
            return render_failure(request, visit, error)


def _proper_address(visit: Visit) -> str | None:
    """Someone who types `localhost` is usually signed in at `127.0.0.1`."""
    url, proper = visit.request.url, urlsplit(visit.installation.admin_url)
    if (
        visit.request.method == "GET"
        and url.port == proper.port
        and url.hostname != proper.hostname
    ):
        return f"{visit.installation.admin_url}{quote(url.path)}"
    return None


@dataclass
class Pages:
    """The pages of one area."""

    menu: MenuEntry | None = None
    routes: list[Page] = field(default_factory=list)

    def get(self, path: str, right: Right) -> Callable[[Handler], Handler]:
        return self._route("GET", path, right)

    def post(self, path: str, right: Right) -> Callable[[Handler], Handler]:
        return self._route("POST", path, right)

    def _route(self, method: str, path: str, right: Right) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.routes.append(Page(method, path, right, handler, self.menu))
            return handler

        return register
