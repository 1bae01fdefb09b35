"""The API as a bare ASGI endpoint: authenticate, parse, dispatch, answer."""

import asyncio

from starlette.types import Receive, Scope, Send

from remit.errors import Refused, Unavailable
from remit.gateway.api import decisions, listing, outage, receipts
from remit.gateway.api.forward_auth import PREFIX, judge_request
from remit.gateway.api.request import ApiRequest, Json, Operation
from remit.gateway.bodies import read_json
from remit.gateway.load import Share
from remit.gateway.mcp.headers import Addresses, header_map
from remit.gateway.mcp.hub import Hub
from remit.gateway.mcp.reply import HeaderLines, send_json
from remit.gateway.tokens import Unauthenticated
from remit.wire import jsonrpc
from remit.wire.jsonrpc import RpcError


class Api:
    """Serves every path under /v1/. A failure is answered as `{"error": "a sentence"}`."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._addresses = Addresses(hub.gateway.installation)
        self._operations: dict[str, Operation] = {
            "/v1/decide": decisions.decide,
            "/v1/announce": decisions.announce_call,
            "/v1/listing": listing.visible,
            "/v1/results": receipts.Results().accept,
            "/v1/spool": outage.Spools().accept,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        extra: HeaderLines = ()
        try:
            if scope["path"].startswith(PREFIX):
                status, answer, extra = await judge_request(self._hub.gateway, scope)
            else:
                await self._operate(scope, receive, send)
                return
        except Unauthenticated as error:
            status, answer = 401, {"error": str(error)}
            extra = [(b"www-authenticate", error.challenge.encode())]
        except RpcError as error:
            status, answer = error.status, {"error": str(error)}
        except Refused as error:
            status, answer = 400, {"error": str(error)}
        except Unavailable as error:
            status, answer = 503, {"error": str(error)}
        await send_json(send, status, jsonrpc.encode(answer), extra)

    async def _operate(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = header_map(scope["headers"])
        self._addresses.check(headers)
        operation = self._operations.get(scope["path"].rstrip("/"))
        if operation is None or scope["method"] != "POST":
            known = f"This API takes a POST to {', '.join(self._operations)}."
            raise RpcError(jsonrpc.INVALID_REQUEST, known, status=405 if operation else 404)
        gateway = self._hub.gateway
        caller = await gateway.authenticate(headers, "POST", scope["path"], scope.get("client"))
        share = Share(gateway.load, caller.session, caller.delegation, headers, receive)
        with share as receive:

            async def respond() -> None:
                body = await read_json(share, headers, receive)
                request = ApiRequest(self._hub, caller, body, receive)
                status, answer = await self._run(operation, request)
                await send_json(send, status, jsonrpc.encode(answer))

            await share.run(respond())

    async def _run(self, operation: Operation, request: ApiRequest) -> tuple[int, Json]:
        try:
            return 200, await operation(request)
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if not request.gone or not task or task.uncancel():
                raise
            return 408, {"error": "The client left."}
        finally:
            if request.watcher:
                request.watcher.cancel()
