"""Toolsets: tools from several servers under one address."""

from starlette.responses import Response

from remit.admin.forms import Form, Mistake, convert
from remit.admin.pages.items import delete_item, existing, form_for, save_item
from remit.admin.rendering import redirect, render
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


@pages.get("/toolsets/-/new", Right.CONFIGURE)
async def blank(visit: Visit) -> Response:
    return render(visit, "toolset.html", form=Form(), saved=None)


@pages.post("/toolsets/-/new", Right.CONFIGURE)
async def create(visit: Visit, form: Form) -> Response:
    return await _save(visit, form, None)


@pages.get("/toolsets/{name}", Right.SEE_ALL)
async def show(visit: Visit, name: str) -> Response:
    toolset = existing(visit.config.toolsets, name)
    form = form_for(visit, "toolsets", toolset, tools="\n".join(toolset.tools))
    return render(visit, "toolset.html", form=form, saved=toolset)


@pages.post("/toolsets/{name}", Right.CONFIGURE)
async def update(visit: Visit, form: Form, name: str) -> Response:
    return await _save(visit, form, existing(visit.config.toolsets, name))


@pages.post("/toolsets/{name}/delete", Right.CONFIGURE)
async def delete(visit: Visit, _form: Form, name: str) -> Response:
    return await delete_item(visit, "toolsets", name, "/toolsets")


async def _save(visit: Visit, form: Form, saved: Toolset | None) -> Response:
    with form.keeping_errors():
        if not (tools := form["tools"].replace(",", " ").split()):
            raise Mistake("Name at least one tool.", "tools")
        toolset = convert({"name": saved.name if saved else form["name"], "tools": tools}, Toolset)
        await save_item(visit, form, "toolsets", toolset, new=not saved)
        return redirect(visit, "/toolsets", f"Saved toolset {toolset.name}.")
    return render(visit, "toolset.html", form=form, saved=saved)
