"""SCIM 2.0. Only this module is loaded until a provider calls, since the library imports slowly."""

import asyncio
import hmac
from contextlib import nullcontext
from importlib import import_module
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from remit.admin.guard import read_body
from remit.admin.site import Site
from remit.host.threads import UPKEEP, Threads

ROOT = "/scim/v2"
MEDIA_TYPE = "application/scim+json"


def route(token: str | None) -> Route:
    # One request at a time: a provider's first run must leave threads for everything else.
    thread = Threads(limit=1, share=1, payer=UPKEEP)

    async def serve(request: Request) -> Response:
        if not token:
            return _error(404, "Provisioning is off. Set REMIT_SCIM_TOKEN for the admin app.")
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        shown = hmac.compare_digest(given.strip().encode("latin-1"), token.strip().encode())
        if scheme.lower() != "bearer" or not shown:
            challenge = {"www-authenticate": "Bearer"}
            return _error(401, "Send the value of REMIT_SCIM_TOKEN as a bearer token.", challenge)
        try:
            body = await read_body(request, known=True)
        except HTTPException as error:
            return _error(error.status_code, error.detail)
        site: Site = request.app.state.site
        async with nullcontext() if request.method == "GET" else site.paced():
            return await thread.run(_answer, request, body, asyncio.get_running_loop())

    return Route(ROOT + "/{path:path}", serve, methods=["GET", "POST", "PUT", "PATCH", "DELETE"])


def _answer(request: Request, body: bytes, loop: asyncio.AbstractEventLoop) -> Response:
    site: Site = request.app.state.site
    answer = import_module("remit.admin.scim.service").answer
    reply = answer(site, request, site.installation.admin_url + ROOT, body, loop)
    if reply.body is None:
        return Response(None, reply.status, reply.headers)
    return JSONResponse(reply.body, reply.status, reply.headers)


def _error(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    schemas = ["urn:ietf:params:scim:api:messages:2.0:Error"]
    error: dict[str, Any] = {"schemas": schemas, "status": str(status), "detail": detail}
    return JSONResponse(error, status, headers, MEDIA_TYPE)
