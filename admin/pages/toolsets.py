"""Toolsets: tools from several servers under one address."""

from starlette.responses import Response

from remit.admin.forms import Form, Mistake, convert
from remit.admin.pages.items import add_editor, form_for
from remit.admin.rendering import render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.pdp.config.model import Toolset

pages = Pages(
    MenuEntry("Set up", "Toolsets", "/toolsets", "server", Right.SEE_ALL, under="/servers")
)


@pages.get("/toolsets", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    return render(visit, "toolsets.html")


def _filled(visit: Visit, toolset: Toolset) -> Form:
    return form_for(visit, "toolsets", toolset, tools="\n".join(toolset.tools))


def _typed(_: Visit, form: Form, name: str) -> Toolset:
    if not (tools := form["tools"].replace(",", " ").split()):
        raise Mistake("Name at least one tool.", "tools")
    return convert({"name": name, "tools": tools}, Toolset)


add_editor(pages, "toolsets", _filled, _typed)
