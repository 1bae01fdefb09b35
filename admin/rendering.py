"""Turns templates into responses."""

import shlex
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.compiler import CodeGenerator
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.nodes import Node
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from remit.admin import text, vocabulary, wording
from remit.admin.failures import explain
from remit.admin.forms import Form
from remit.admin.rights import NOBODY, Right, Visitor
from remit.admin.signin import BACKGROUND_HEADER, cookie_name, set_cookie
from remit.admin.site import Visit
from remit.catalog import words
from remit.catalog.pacing import pace

NOTE_SECONDS = 30
MAX_NOTE_BYTES = 1000
HEADINGS = {
    403: "That is not allowed",
    404: "Not found",
    409: "That could not be done",
    502: "You are not signed in",
    503: "The database is not answering",
}


class _PacedGenerator(CodeGenerator):
    """A page's first showing compiles its templates, which takes as long as fifty calls."""

    def visit(self, node: Node, *more: Any, **options: Any) -> Any:
        pace()
        return super().visit(node, *more, **options)


class _PacedParsing(Extension):
    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            pace()
            yield token


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("remit.admin"),
        extensions=[_PacedParsing],
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.code_generator_class = _PacedGenerator
    templates.globals.update(words=vocabulary, say=wording, Right=Right, link=link)
    templates.filters.update(
        visible=text.visible,
        visible_plain=text.visible_plain,
        prose=text.prose,
        sentence=lambda phrase: phrase[:1].upper() + phrase[1:],
        by_danger=wording.by_danger,
        as_text=text.as_text,
        segment=lambda name: quote(name, safe=""),
        number=lambda amount: f"{amount:,.2f}".rstrip("0").rstrip("."),
        command_line=shlex.join,
        name_of=words.name_of,
        evidence=words.describe,
    )
    return templates


def link(path: str, /, **query: object) -> str:
    stated = {name: value for name, value in query.items() if value not in ("", None)}
    return f"{path}?{urlencode(stated)}" if stated else path


def render(visit: Visit, template: str, status: int = 200, /, **values: Any) -> Response:
    request = visit.request
    if any(isinstance(value, Form) and value.errors for value in values.values()):
        status = 422
    # A page that is refreshing itself must not take the note meant for the next one.
    note = "" if BACKGROUND_HEADER in request.headers else _read_note(visit)
    done, _, warning = note.partition("\0")
    response = _render(
        request, visit, template, status, {"note": done, "warning": warning, **values}
    )
    if note:
        set_cookie(response, visit.installation, "note", "", 0)
    return response


def leave_for(visit: Visit, url: str, template: str, /, **values: Any) -> Response:
    """A page that moves on, since browsers hold a form's redirects to `form-action 'self'` too."""
    response = render(visit, template, url=url, **values)
    response.headers["refresh"] = f"0; url={url}"
    return response


def render_failure(request: Request, visit: Visit | None, error: Exception) -> Response:
    status, failure = explain(error)
    if status == 401:
        return _render(request, visit, "signed_out.html", status, {"spent": False})
    values = {"heading": HEADINGS.get(status, "That did not work"), "failure": failure}
    return _render(request, visit, "failure.html", status, values)


def _render(
    request: Request, visit: Visit | None, template: str, status: int, values: dict[str, Any]
) -> Response:
    visitor = visit.visitor if visit else NOBODY
    address = f"{request.scope['raw_path'].decode('latin-1')}?{request.url.query}"
    address, is_get = "/" + address.strip("/\\?"), request.method == "GET"
    frame = {
        "visitor": visitor,
        "signed_in": visitor is not NOBODY,
        "config": visit and visit.config,
        "installation": request.app.state.site.installation,
        "provider": request.app.state.site.provider,
        "has_password": bool(request.app.state.site.password),
        "menu": _menu(request, visitor),
        "path": request.url.path,
        "here": getattr(request.state, "menu_entry", None),
        "address": address if is_get else "",
        "reload_at": "" if is_get else _page_behind(request, address),
        "editable": visitor.may(Right.CONFIGURE),
        "note": "",
        "warning": "",
    }

    def text() -> str:
        return _templates().get_template(template).render(frame | values)

    # The answer to a form is kept for a second sending, so it is made at once.
    return _Page(text, status) if is_get else HTMLResponse(text(), status)


class _Page(HTMLResponse):
    """Rendered in a thread as it is sent, since what agents and servers say can make it long."""

    def __init__(self, text: Callable[[], str], status: int) -> None:
        super().__init__(None, status)
        self._text = text

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.body = self.render(await scope["app"].state.site.rendering.run(self._text))
        self.headers["content-length"] = str(len(self.body))
        await super().__call__(scope, receive, send)


def _page_behind(request: Request, address: str) -> str:
    """The page that stands for a form's answer in the browser's history."""
    as_get = {**request.scope, "method": "GET"}
    route = next((r for r in request.app.routes if r.matches(as_get)[0] is Match.FULL), None)
    if getattr(route, "path", None) == getattr(request.state, "route_path", ""):
        return address
    entry = getattr(request.state, "menu_entry", None)
    return entry.path if entry else "/"


def _menu(request: Request, visitor: Visitor) -> list[list[Any]]:
    """The entries that the visitor may open, in groups. The first of a group stands for it."""
    groups: dict[str, list[Any]] = {}
    for entry in request.app.state.menu:
        if visitor.may(entry.right):
            groups.setdefault(entry.under if entry.under in groups else entry.path, []).append(
                entry
            )
    return list(groups.values())


def warn(visit: Visit, warnings: list[str]) -> None:
    """Have the page after the redirect show these too."""
    visit.request.state.warning = " ".join(warnings)


def redirect(visit: Visit, path: str, note: str = "") -> Response:
    """End a successful POST. The next page shows the note, which is sealed against forgery."""
    response = RedirectResponse(path, 303)
    warning = getattr(visit.request.state, "warning", "")
    if note or warning:
        both = "\0".join(
            part.encode()[:MAX_NOTE_BYTES].decode(errors="ignore") for part in (note, warning)
        )
        sealed = visit.db.keys.seal("note", both.encode())
        value = urlsafe_b64encode(sealed).decode()
        set_cookie(response, visit.installation, "note", value, NOTE_SECONDS)
    return response


def _read_note(visit: Visit) -> str:
    if value := visit.request.cookies.get(cookie_name(visit.installation, "note")):
        with suppress(ValueError):
            return visit.db.keys.unseal("note", urlsafe_b64decode(value)).decode()
    return ""
