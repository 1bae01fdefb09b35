"""How a page is declared, and the steps between a request and its handler."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from admin.failures import EXPECTED
from admin.forms import Form
from admin.guard import read_body
from admin.rendering import render_failure
from admin.rights import NOBODY, Forbidden, Right
from admin.signin import KEY_FIELD, KEY_HEADER, NO_KEY, browser_visitor
from admin.site import Site, Visit

Handler = Callable[..., Awaitable[Response]]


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
        request.state.menu_entry = self.menu
        visit = None
        try:
            config = await site.config()
            key = request.headers.get(KEY_HEADER, "")
            visitor = await browser_visitor(site, config, request, key)
            visit = Visit(site, request, config, visitor)
            if visitor is NOBODY and (proper := _proper_address(visit)):
                return RedirectResponse(proper, 303)
            visitor.require(self.right)
            if self.method == "GET":
                return await self.handler(visit, **request.path_params)
            return await self._submit(visit)
        except EXPECTED as error:
            return render_failure(request, visit, error)

    async def _submit(self, visit: Visit) -> Response:
        request = visit.request
        form = Form.parse(await read_body(request, known=visit.visitor is not NOBODY))
        visitor = await browser_visitor(visit.site, visit.config, request, form[KEY_FIELD])
        if self.right is not Right.PUBLIC and not visitor.proven:
            raise Forbidden(NO_KEY)
        visit = Visit(visit.site, request, visit.config, visitor)
        return await self.handler(visit, form, **request.path_params)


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
