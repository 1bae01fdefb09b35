"""How an API operation is declared, and the steps between a request and its handler."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from types import GenericAlias
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from remit.admin.actions.confirmations import Asked, Proposal, ask_to_confirm
from remit.admin.failures import EXPECTED, explain
from remit.admin.guard import read_body
from remit.admin.rights import NOBODY, READER, NeededScope, Right, Visitor
from remit.admin.signin import token_visitor
from remit.admin.site import Site, Visit
from remit.admin.streaming import Streamed, json_array

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])
# Says what a request would do. None means that this request changes nothing.
Describer = Callable[..., Awaitable[Proposal | None]]
Limit = Annotated[int, Meta(ge=1, le=1000)]
Moment = Annotated[datetime, Meta(tz=True)]


class Input(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of request bodies and queries."""


def json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


async def _each(items: list[object]) -> AsyncIterator[object]:
    for item in items:
        yield item


def failure_response(error: Exception) -> Response:
    status, failure = explain(error)
    response = json_response(failure, status)
    if status == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


@dataclass(frozen=True)
class Operation:
    """Its handler takes the visit, the path's parameters, and an `Input` called `body` or `query`.

    The annotations and the docstring become the OpenAPI document. `describe` takes the same
    arguments, and its words are what a person confirms when the request's token lay on disk.
    """

    method: str
    path: str
    right: Right
    handler: Callable[..., Awaitable[Any]]
    area: str
    describe: Describer | None
    scope: NeededScope

    @property
    def name(self) -> str:
        return self.handler.__name__

    @property
    def _only_looks(self) -> bool:
        return (self.right, self.scope, self.describe) == (Right.SEE_ALL, "read", None)

    @cached_property
    def types(self) -> dict[str, Any]:
        types = get_type_hints(self.handler, include_extras=True)
        if get_origin(types["return"]) is AsyncIterator:
            types["return"] = GenericAlias(list, get_args(types["return"]))
        return types

    def arguments(self, asked: Asked) -> dict[str, Any]:
        arguments: dict[str, Any] = dict(asked.path)
        if asked.query and "query" not in self.types:
            raise HTTPException(
                400, f"This takes no parameters, such as {next(iter(asked.query))!r}."
            )
        try:
            if "query" in self.types:
                arguments["query"] = msgspec.convert(asked.query, self.types["query"], strict=False)
            if "body" in self.types:
                body = asked.body.removeprefix(b"\xef\xbb\xbf").strip() or b"{}"
                arguments["body"] = msgspec.json.decode(body, type=self.types["body"])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise HTTPException(400, f"The request is malformed: {error}") from None
        return arguments

    async def run(self, visit: Visit, arguments: Mapping[str, Any]) -> Response:
        result = await self.handler(visit, **arguments)
        if isinstance(result, list | AsyncIterator):
            items = _each(result) if isinstance(result, list) else result
            return Streamed(json_array(items), media_type="application/json")
        return result if isinstance(result, Response) else json_response(result)

    async def serve(self, request: Request) -> Response:
        site: Site = request.app.state.site
        try:
            config = await site.config()
            visit = Visit(site, request, config, await token_visitor(site, config, request))
            describe = self.describe if visit.visitor.on_disk else None
            self._authorise(visit.visitor, confirming=bool(describe))
            body = await read_body(request, known=visit.visitor is not NOBODY)
            asked = Asked(self.name, request.path_params, _query(request), body)
            arguments = self.arguments(asked)
            if describe and await describe(visit, **arguments):
                return json_response(await ask_to_confirm(visit, asked), 202)
            async with _while_wanted(request) if self._only_looks else nullcontext():
                return await self.run(visit, arguments)
        except EXPECTED as error:
            return failure_response(error)

    def _authorise(self, visitor: Visitor, *, confirming: bool) -> None:
        if not confirming:
            visitor.require(self.right)
            visitor.require_scope(self.scope)
        elif visitor is not READER:
            Visitor(visitor.person, "browser").require(self.right)


@asynccontextmanager
async def _while_wanted(request: Request) -> AsyncIterator[None]:
    """A replay or a check of the log would go on for minutes after its client had left."""

    async def watch(wanted: asyncio.Timeout) -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        wanted.reschedule(0)

    try:
        async with asyncio.timeout(None) as wanted:
            watching = asyncio.create_task(watch(wanted))
            try:
                yield
            finally:
                watching.cancel()
    except TimeoutError:
        if not wanted.expired():
            raise
        raise HTTPException(408, "The client left.") from None


def _query(request: Request) -> dict[str, str]:
    query = dict(request.query_params)
    if len(query) < len(request.query_params.multi_items()):
        raise HTTPException(400, "A parameter is given twice. Each takes one value.")
    return query


@dataclass
class Api:
    """The operations of one area."""

    title: str
    routes: list[Operation] = field(default_factory=list)

    def get(
        self, path: str, right: Right, scope: NeededScope = "read"
    ) -> Callable[[Handler], Handler]:
        return self._route("GET", path, right, None, scope)

    def post(
        self, path: str, right: Right, describe: Describer | None, scope: NeededScope = None
    ) -> Callable[[Handler], Handler]:
        """Only an operation that grants and changes nothing goes without `describe`.

        One that needs `Right.ACT` is closed to API keys unless it names a scope.
        """
        if right is Right.CONFIGURE:
            scope = "configure"
        elif describe is None and right is not Right.ACT:
            scope = scope or "read"
        return self._route("POST", path, right, describe, scope)

    def _route(
        self, method: str, path: str, right: Right, describe: Describer | None, scope: NeededScope
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.routes.append(
                Operation(method, f"/v1{path}", right, handler, self.title, describe, scope)
            )
            return handler

        return register
