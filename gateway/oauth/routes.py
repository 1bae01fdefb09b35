"""The OAuth endpoints. They share the gateway's port, so agents never need the admin app's."""

from collections.abc import Callable, Coroutine
from typing import Any

import msgspec
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from remit.errors import Unavailable
from remit.gateway.oauth import discovery, grants, registration
from remit.gateway.oauth.assertions import Assertions
from remit.gateway.oauth.authorization import authorize
from remit.gateway.oauth.exchange import TOKEN_EXCHANGE, exchange
from remit.gateway.oauth.limits import RateLimit, network_of
from remit.gateway.oauth.proofs import BadProof, Proofs
from remit.gateway.oauth.protocol import OAuthError, Parameters, read_body, read_form
from remit.gateway.oauth.services import CLIENT_CREDENTIALS, sign_in_service
from remit.gateway.oauth.urls import RESOURCE_METADATA, origin_of, upstream_at
from remit.gateway.state import Gateway
from remit.gateway.tokens import Tokens

# Takes the request and the origin that it came to.
Handler = Callable[[Request, str], Coroutine[Any, Any, Response]]
HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
# Requests a second from one address, and how many may come at once.
STORING_RATE = (2, 60)
TOKEN_RATE = (100, 1000)
# For clients that are web pages. No cookie counts here, and the gateway has checked Origin already.
CORS = Middleware(
    CORSMiddleware,
    allow_origins=["*"],
    allow_methods=["GET", "POST"],
    allow_headers=["*"],
    expose_headers=["retry-after"],
)


def oauth_routes(gateway: Gateway) -> list[Route]:
    server = AuthorizationServer(gateway)
    return [
        server.route("GET", RESOURCE_METADATA + "{path:path}", server.describe_resource),
        server.route("GET", "/.well-known/oauth-authorization-server", server.describe),
        server.route("POST", "/register", server.register, RateLimit(*STORING_RATE)),
        server.route("GET", "/authorize", server.authorize, RateLimit(*STORING_RATE)),
        server.route("POST", "/token", server.token, RateLimit(*TOKEN_RATE)),
        server.route("POST", "/revoke", server.revoke, RateLimit(*TOKEN_RATE)),
    ]


class AuthorizationServer:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._tokens = Tokens(gateway.db)
        self._proofs = Proofs(gateway.db)
        self._assertions = Assertions(gateway.db)

    def route(
        self, method: str, path: str, handler: Handler, limit: RateLimit | None = None
    ) -> Route:
        async def serve(request: Request) -> Response:
            if request.method == "OPTIONS":
                return Response(status_code=204, headers={"allow": method})
            host = request.headers.get("host", "").encode("latin-1")
            address = network_of(request.client)
            try:
                if limit and not limit.allows(address):
                    raise OAuthError("temporarily_unavailable", "Too many requests.", 429)
                work = handler(request, origin_of(self._gateway.installation, host))
                response = await self._gateway.load.slices.run(f"{path} {address}", work)
            except OAuthError as error:
                response = _failure(path, error)
            except Unavailable as error:
                response = _failure(path, OAuthError("temporarily_unavailable", str(error), 503))
            except ClientDisconnect:
                response = Response(status_code=400)
            response.headers.update(HEADERS)
            return response

        # A browser goes there, and no page may fetch it (RFC 9700, 2.6).
        if path == "/authorize":
            return Route(path, serve, methods=[method])
        return Route(path, serve, methods=[method, "OPTIONS"], middleware=[CORS])

    async def describe_resource(self, request: Request, origin: str) -> Response:
        path = request.path_params["path"]
        if path and upstream_at(path) is None:
            raise OAuthError("invalid_target", "There is no MCP endpoint at this path.", 404)
        return _json(discovery.resource_metadata(self._gateway.rulebook, origin, path))

    async def describe(self, request: Request, origin: str) -> Response:
        return _json(discovery.server_metadata(origin))

    async def register(self, request: Request, origin: str) -> Response:
        return _json(await registration.register(self._gateway.db, await read_body(request)), 201)

    async def authorize(self, request: Request, origin: str) -> Response:
        asked = Parameters(request.scope["query_string"])
        return RedirectResponse(await authorize(self._gateway, origin, asked), 303)

    async def token(self, request: Request, origin: str) -> Response:
        gateway, form, key = self._gateway, await read_form(request), ""
        grant_type = form.required("grant_type")
        if proof := request.headers.get("dpop"):
            try:
                key = await self._proofs.accept(proof.encode("latin-1"), "POST", f"{origin}/token")
            except BadProof as error:
                raise OAuthError("invalid_dpop_proof", str(error)) from None
        await gateway.catch_up()
        if grant_type == "authorization_code":
            return _json(await grants.redeem_code(gateway, origin, form, key))
        if grant_type == "refresh_token":
            return _json(await grants.refresh(gateway, origin, form, key))
        if grant_type == TOKEN_EXCHANGE:
            return _json(await exchange(gateway, self._tokens, origin, form, key))
        if grant_type == CLIENT_CREDENTIALS:
            return _json(await sign_in_service(gateway, self._assertions, origin, form, key))
        message = f"grant_type must be one of: {', '.join(discovery.GRANT_TYPES)}."
        raise OAuthError("unsupported_grant_type", message)

    async def revoke(self, request: Request, origin: str) -> Response:
        await grants.give_up(self._gateway, self._tokens, await read_form(request))
        return Response()


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def _failure(path: str, error: OAuthError) -> Response:
    if path == "/authorize":
        text = f"Remit cannot connect this client.\n\n{error}\n"
        response: Response = PlainTextResponse(text, error.status)
    else:
        response = _json({"error": error.code, "error_description": str(error)}, error.status)
    if error.status == 401:
        response.headers["www-authenticate"] = 'Basic realm="Remit"'
    if error.status in (429, 503):
        response.headers["retry-after"] = "1"
    return response
