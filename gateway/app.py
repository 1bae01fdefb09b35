"""The agents' side as one ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from remit.catalog.masking import rules
from remit.errors import Unavailable
from remit.gateway.api.endpoint import Api
from remit.gateway.mcp.endpoint import serve
from remit.gateway.mcp.headers import Addresses, header_map
from remit.gateway.mcp.hub import Hub
from remit.gateway.mcp.reply import send_json
from remit.gateway.oauth.routes import oauth_routes
from remit.gateway.state import Gateway
from remit.wire import jsonrpc
from remit.wire.jsonrpc import RpcError


def create_app(gateway: Gateway) -> ASGIApp:
    """Serve it inside `gateway.running()`. Its lifespan runs the upstreams."""
    hub = Hub(gateway)
    api = Api(hub)
    addresses = Addresses(gateway.installation)

    @asynccontextmanager
    async def lifespan(_app: object) -> AsyncIterator[None]:
        await asyncio.to_thread(rules.search)
        async with hub.running():
            yield

    async def signpost(_request: Request) -> Response:
        url = gateway.installation.gateway_url
        return PlainTextResponse(f"This is Remit. Point an MCP client at {url}/mcp\n", 404)

    routes: list[BaseRoute] = [
        Route("/", signpost, methods=["GET", "POST"]),
        *oauth_routes(gateway),
    ]
    router = Router(routes, lifespan=lifespan)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await router(scope, receive, send)
            return
        path = scope["path"].rstrip("/")
        # Probes reach a replica by its own address, and learn nothing worth guarding.
        if path in ("/healthz", "/readyz"):
            await _probe(hub, path, send)
            return
        # Forward-auth requests carry another site's Host, so the API makes its own checks.
        if path.startswith("/v1/"):
            await api(scope, receive, send)
            return
        try:
            headers = header_map(scope["headers"])
            addresses.check(headers)
            if path == "/mcp" or path.startswith("/mcp/"):
                await serve(hub, path[len("/mcp/") :][:100], headers, scope, receive, send)
            else:
                await router(scope, receive, send)
        except RpcError as error:
            await send_json(send, error.status, jsonrpc.answer(None, error))
        except Unavailable as error:
            await send_json(
                send, 503, jsonrpc.answer(None, RpcError(jsonrpc.INTERNAL_ERROR, str(error)))
            )

    return app


async def _probe(hub: Hub, path: str, send: Send) -> None:
    status = "ok"
    if path == "/readyz" and not hub.gateway.ready:
        status = hub.gateway.readiness.trouble or "calls cannot be admitted"
    elif path == "/readyz" and not hub.upstreams.ready:
        status = "upstreams are being tried"
    await send_json(send, 200 if status == "ok" else 503, jsonrpc.encode({"status": status}))
