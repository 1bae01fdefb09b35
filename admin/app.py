"""The admin app. A new area of the API is a module. One of pages also needs its line here."""

from importlib import import_module
from pkgutil import iter_modules

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from remit.admin import api, scim
from remit.admin.api.operations import Api, Operation, failure_response
from remit.admin.guard import Guard
from remit.admin.oidc.provider import CALLBACK, Provider
from remit.admin.oidc.settings import Settings
from remit.admin.rendering import render_failure
from remit.admin.routing import Page, Pages
from remit.admin.site import Site
from remit.pdp.checks.protection import Installation
from remit.store.database import Database

# Modules of `admin.pages`, in the order of the menu.
PAGE_AREAS = (
    "approvals",
    "standing",
    "sessions",
    "activity",
    "undo",
    "servers",
    "tools",
    "toolsets",
    "accounts",
    "agents",
    "clients",
    "people",
    "services",
    "api_keys",
    "settings",
    "programs",
    "webhooks",
    "policies",
    "policy_editor",
    "rules",
    "drafts",
    "shadow",
    "review",
    "labels",
    "trial",
    "confirmations",
    "consent",
    "signin",
    "oidc",
)

_PAGES: list[Pages] = [import_module(f"remit.admin.pages.{area}").pages for area in PAGE_AREAS]
_MODULES = [import_module(each.name) for each in iter_modules(api.__path__, "remit.admin.api.")]
_APIS: list[Api] = [module.api for module in _MODULES if hasattr(module, "api")]
PAGES: list[Page] = [page for area in _PAGES for page in area.routes]
OPERATIONS: list[Operation] = [operation for area in _APIS for operation in area.routes]


def create_app(
    db: Database,
    installation: Installation,
    admin_token: str | None,
    read_token: str | None,
    oidc: Settings | None = None,
    scim_token: str | None = None,
) -> Starlette:
    declared: list[Page | Operation] = [*PAGES, *OPERATIONS]
    app = Starlette(
        routes=[
            *(Route(route.path, route.serve, methods=[route.method]) for route in declared),
            scim.route(scim_token),
            Route("/healthz", PlainTextResponse("ok"), methods=["GET"]),
            Mount("/static", StaticFiles(packages=[("remit.admin", "static")])),
        ],
        middleware=[Middleware(Guard, installation)],
        exception_handlers={HTTPException: _no_such_route},
    )
    provider = Provider(oidc, installation.admin_url + CALLBACK) if oidc else None
    app.state.site = Site(db, installation, admin_token, read_token, provider)
    app.state.menu = list(dict.fromkeys(area.menu for area in _PAGES if area.menu))
    app.state.operations = {operation.name: operation for operation in OPERATIONS}
    return app


async def _no_such_route(request: Request, error: Exception) -> Response:
    if request.url.path.startswith("/v1/"):
        return failure_response(error)
    return render_failure(request, None, error)
