"""Label rules, and the hierarchies that their levels come from."""

from contextlib import suppress

from starlette.responses import Response

from remit.admin.forms import Form, Mistake, convert
from remit.admin.pages.items import delete_item
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.catalog.analysis import Resource
from remit.catalog.identities import (
    Unidentifiable,
    as_typed,
    canonical_prefix,
    path_resource,
    url_resource,
)
from remit.pdp.config.labels import ranks_of
from remit.pdp.config.model import Hierarchy, Label
from remit.pdp.config.rulebook import Rulebook
from remit.saving import save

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
    return await _page(visit, label_form, hierarchy_form)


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
    return await _page(visit, form, Form())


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
    return await _page(visit, Form(), form)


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


def _identities(rulebook: Rulebook, typed: str) -> list[str]:
    """What a call would name with this text. A relative path starts in each server's folder."""
    home = rulebook.installation.home
    with suppress(ValueError, Unidentifiable):
        if "://" in typed:
            return [url_resource(typed).id]
        if typed.startswith(("/", "~")):
            return [path_resource(typed, None, home).id]
        if ":" in typed:
            return [canonical_prefix(typed, home)]
        if "/" in typed:
            folders = {rulebook.setting(name).cwd for name in rulebook.config.upstreams}
            return sorted({path_resource(typed, cwd, home).id for cwd in folders if cwd})
    return []


def _deciding(rulebook: Rulebook, identity: str) -> list[Label]:
    """A call is held to the labels of its other spellings too. The highest comes first."""
    targets = [each.target for each in rulebook.targets.of([Resource(identity)])]
    targets.sort(key=lambda target: -target.rank)
    prefixes = dict.fromkeys(rulebook.labels.rule_for(target.id) for target in targets)
    return [rulebook.config.labels[prefix] for prefix in prefixes if prefix is not None]


async def _page(visit: Visit, form: Form, hierarchy_form: Form) -> Response:
    search, rulebook = Form(visit.request.query_params), await visit.rulebook()
    named = {each: _deciding(rulebook, each) for each in _identities(rulebook, search["q"])}
    deciding, wanted = [rule for rules in named.values() for rule in rules], search["q"].casefold()
    labels = [
        rule
        for prefix, rule in visit.config.labels.items()
        if rule in deciding or wanted in prefix.casefold()
    ]
    return render(
        visit,
        "labels.html",
        labels=sorted(labels, key=lambda label: label.prefix)[:MAX_SHOWN],
        found=len(labels),
        search=search,
        named=named,
        ranks=ranks_of(visit.config.hierarchies.values()),
        levels=list(_levels(visit)),
        form=form,
        hierarchy_form=hierarchy_form,
    )
