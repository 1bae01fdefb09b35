"""Accepting a server's tools, and editing the catalog row of one."""

import msgspec
from msgspec.structs import replace
from starlette.responses import Response

from remit.admin.actions import servers
from remit.admin.actions.servers import ServerView, Tool
from remit.admin.forms import Form, Mistake, convert
from remit.admin.pages import servers as server_pages
from remit.admin.pages.items import CHANGED_MEANWHILE
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import Pages
from remit.admin.site import Visit
from remit.admin.text import diff, outline
from remit.catalog.resolve import effective_rows
from remit.catalog.rows import Row
from remit.catalog.tiers import ActionTier
from remit.catalog.words import ROLE_WORDS
from remit.errors import Refused

pages = Pages(server_pages.pages.menu)
REVERSIBLE = {"true": "Yes", "false": "No"}
SENSITIVE = {"personal": "Personal data", "permissions": "Permissions", "money": "Money"}


@pages.post("/servers/{name}/accept", Right.CONFIGURE)
async def accept(visit: Visit, form: Form, name: str) -> Response:
    """Each ticked tool comes as `tool.<its name>`, holding the fingerprint that was shown.

    Each that was shown, ticked or not, comes as `setting.<its name>`.
    """
    server = await servers.find(visit, name)
    if form["texts"]:
        await servers.accept_texts(visit, server, form["texts"])
        return redirect(visit, f"/servers/{name}", "Accepted the change.")
    seen, declined = {}, {}
    named = [field.partition(".") for field in form.values]
    for each in dict.fromkeys(tool for kind, _, tool in named if kind in ("tool", "setting")):
        tool = server.tool(each)
        if form[f"setting.{each}"] not in ("", tool.setting):
            raise Refused(f"Someone changed {each} while you were reading. Review it again.")
        row = replace(tool.row, tier=convert(form[f"tier.{each}"] or tool.row.tier, ActionTier))
        if f"tool.{each}" in form.values:
            seen[each] = form[f"tool.{each}"], row
        else:
            declined[each] = row
    if not (seen or declined):
        raise Refused("No tool was ticked, so nothing was accepted.")
    await servers.accept(visit, server, seen, declined)
    accepted = f"{len(seen)} tools" if len(seen) > 1 else next(iter(seen), "no tools")
    return redirect(visit, f"/servers/{name}", f"Accepted {accepted}.")


@pages.get("/servers/{name}/tools/{tool:path}", Right.SEE_ALL)
async def show(visit: Visit, name: str, tool: str) -> Response:
    server = await servers.find(visit, name)
    row = server.tool(tool).row
    values = {
        **msgspec.structs.asdict(row),
        **{f"arguments.{selector}": role for selector, role in row.arguments.items()},
        "reversible": "" if row.reversible is None else str(row.reversible).lower(),
        "cost": row.cost or "",
        "setting": server.tool(tool).setting,
    }
    return _editor(visit, Form(values), server, server.tool(tool))


@pages.post("/servers/{name}/tools/{tool:path}", Right.CONFIGURE)
async def update(visit: Visit, form: Form, name: str, tool: str) -> Response:
    server = await servers.find(visit, name)
    with form.keeping_errors():
        row = _typed(form, server.tool(tool).row)
        _refuse_what_the_profile_overrules(server.profile, tool, row)
        if form["setting"] not in ("", current := server.tool(tool).setting):
            form.values["setting"] = current
            raise Mistake(CHANGED_MEANWHILE)
        await servers.accept(visit, server, {tool: (form["fingerprint"], row)})
        return redirect(visit, f"/servers/{name}", f"Saved and accepted {tool}.")
    return _editor(visit, form, server, server.tool(tool))


@pages.post("/servers/{name}/withdraw", Right.CONFIGURE)
async def withdraw(visit: Visit, form: Form, name: str) -> Response:
    tool = form.text("tool")
    await servers.withdraw(visit, await servers.find(visit, name), tool)
    return redirect(visit, f"/servers/{name}", f"{tool} is hidden and denied again.")


def _refuse_what_the_profile_overrules(profile: str, tool: str, typed: Row) -> None:
    applied = effective_rows(profile, {tool: typed})[tool]
    overruled = {
        "this tool's output is untrusted": applied.untrusted_output != typed.untrusted_output,
        f"it deals in {SENSITIVE.get(applied.sensitive, '').lower()}": applied.sensitive
        != typed.sensitive,
        **{f"it reaches `{i}`": i not in typed.identities for i in applied.identities},
        **{
            f"`{n}` is a {role}": typed.arguments.get(n) != role
            for n, role in applied.arguments.items()
        },
    }
    if facts := [fact for fact, differs in overruled.items() if differs]:
        raise Mistake(
            f"The profile {profile} says that {' and '.join(facts)}, which stays in force."
        )


def _typed(form: Form, before: Row) -> Row:
    fields = {
        "arguments": form.under("arguments.") | form.pairs("nested", "="),
        "identities": form.words("identities"),
        "dialect": before.dialect,
        "asks_if_unplaced": before.asks_if_unplaced,
        "untrusted_output": form.checked("untrusted_output"),
        **form.filled("tier", "reversible", "sensitive", "cost_argument"),
        **form.numbers("cost"),
    }
    return convert(fields, Row)


def _editor(visit: Visit, form: Form, server: ServerView, tool: Tool) -> Response:
    schema = tool.definition.get("inputSchema")
    properties = schema.get("properties") if isinstance(schema, dict) else None
    declared = list(properties) if isinstance(properties, dict) else []
    return render(
        visit,
        "tool.html",
        form=form,
        server=server,
        tool=tool,
        arguments=list(dict.fromkeys([*declared, *tool.row.arguments])),
        roles={role: f"{role}: {meaning}" for role, meaning in ROLE_WORDS.items()},
        reversible=REVERSIBLE,
        sensitive=SENSITIVE,
        definition="\n".join(outline(tool.definition)),
        changes=diff(tool.pinned, tool.definition) if tool.standing == "changed" else [],
    )
