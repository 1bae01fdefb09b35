"""Label rules, and the hierarchies that their levels come from."""

from collections.abc import Mapping

from starlette.responses import Response

from remit.admin.forms import Form, Mistake, convert
from remit.admin.pages.items import delete_item
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.catalog.identities import as_typed
from remit.pdp.config.labels import ranks_of
from remit.pdp.config.model import Hierarchy, Label
from remit.pdp.config.prefixes import PrefixSet
from remit.store.config import save

pages = Pages(MenuEntry("Rules", "Labels", "/labels", "label", Right.SEE_ALL))
MAX_SHOWN = 100


@pages.get("/labels", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    query = visit.request.query_params
    label_form, hierarchy_form = Form(), Form()
    if label := visit.config.labels.get(query.get("prefix", "\0")):
        level = _choice(label.hierarchy, label.level)
        prefix = as_typed(label.prefix)
        label_form = Form({"prefix": prefix, "everything": not prefix, "level": level})
    if hierarchy := visit.config.hierarchies.get(query.get("hierarchy", "")):
        hierarchy_form = Form({"name": hierarchy.name, "levels": ", ".join(hierarchy.levels)})
    return _page(visit, label_form, hierarchy_form)


@pages.post("/labels", Right.CONFIGURE)
async def set_label(visit: Visit, form: Form) -> Response:
    form.kind = "labels"
    with form.keeping_errors():
        if form.checked("everything") == bool(form["prefix"]):
            raise Mistake("Either enter a prefix or tick “Everything else”.", "prefix")
        if form["level"] not in (levels := _levels(visit)):
            raise Mistake("Choose a level.", "level")
        await save(
            visit.db, visit.actor, put=[("labels", Label(form["prefix"], *levels[form["level"]]))]
        )
        return redirect(visit, "/labels", f"Labelled {form['prefix'] or 'everything else'}.")
    return _page(visit, form, Form())


@pages.post("/labels/delete", Right.CONFIGURE)
async def delete_label(visit: Visit, form: Form) -> Response:
    return await delete_item(visit, "labels", form.text("prefix"), "/labels")


@pages.post("/hierarchies", Right.CONFIGURE)
async def set_hierarchy(visit: Visit, form: Form) -> Response:
    form.kind = "hierarchies"
    with form.keeping_errors():
        hierarchy = convert({"name": form["name"], "levels": form.words("levels")}, Hierarchy)
        await save(visit.db, visit.actor, put=[("hierarchies", hierarchy)])
        return redirect(visit, "/labels", f"Saved hierarchy {hierarchy.name}.")
    return _page(visit, Form(), form)


@pages.post("/hierarchies/delete", Right.CONFIGURE)
async def delete_hierarchy(visit: Visit, form: Form) -> Response:
    return await delete_item(visit, "hierarchies", form["name"], "/labels")


def _choice(hierarchy: str, level: str) -> str:
    return f"{level} ({hierarchy})"


def _levels(visit: Visit) -> dict[str, tuple[str, str]]:
    return {
        _choice(hierarchy, level): (hierarchy, level)
        for hierarchy, levels in ranks_of(visit.config.hierarchies.values()).items()
        for level in levels
    }


def _found(labels: Mapping[str, Label], typed: str) -> list[Label]:
    """The rules that contain the text and, if it names a resource, the one that labels it."""
    identity = f"file://{typed}" if typed.startswith("/") else typed
    deciding = PrefixSet(labels).covering(identity)[:1] if ":" in identity else []
    wanted = typed.casefold()
    return [rule for key, rule in labels.items() if key in deciding or wanted in key.casefold()]


def _page(visit: Visit, form: Form, hierarchy_form: Form) -> Response:
    search = Form(visit.request.query_params)
    labels = _found(visit.config.labels, search["q"])
    return render(
        visit,
        "labels.html",
        labels=sorted(labels, key=lambda label: label.prefix)[:MAX_SHOWN],
        found=len(labels),
        search=search,
        ranks=ranks_of(visit.config.hierarchies.values()),
        levels=list(_levels(visit)),
        form=form,
        hierarchy_form=hierarchy_form,
    )
