"""Servers: registering them, and how each is doing."""

import asyncio
import shlex
from functools import partial
from typing import Annotated, Any

import msgspec
from starlette.responses import Response

from remit.admin.actions import servers
from remit.admin.forms import Form, Mistake, checked, convert
from remit.admin.pages.accounts import connect
from remit.admin.pages.items import delete_item, existing, form_for, lines_of, save_item
from remit.admin.pasting.documents import Pasted, read_servers
from remit.admin.pasting.entries import leads_to, server_name
from remit.admin.pasting.variables import Lookup, read_assignments
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.admin.text import diff
from remit.catalog.masking.personal import PERSONAL_DATA
from remit.catalog.profiles import profile_names
from remit.catalog.rows import DIALECTS
from remit.errors import Refused
from remit.host.confinement.probe import WITHOUT, probe
from remit.outbound.accounts.connecting import redirect_uri
from remit.pdp.config.model import Pins, Upstream, UpstreamOAuth
from remit.pdp.config.pins import Standing
from remit.pdp.config.problems import Invalid
from remit.pdp.config.rulebook import Rulebook
from remit.saving import save
from remit.store.upstreams import request_check

pages = Pages(MenuEntry("Set up", "Servers", "/servers", "server", Right.SEE_ALL))
WAYS = {"command": "Command", "url": "URL", "paste": "Paste from a client"}
PAGE_SIZE = 150
URGENCY: tuple[Standing, ...] = ("changed", "new", "accepted")
Offset = Annotated[int, msgspec.Meta(ge=0)]


@pages.get("/servers", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    found = await servers.all_servers(visit)
    problem = (await asyncio.to_thread(probe)).problem
    # On a network, only stdio servers run on this machine.
    matters = not visit.installation.networked or any(s.upstream.command for s in found.values())
    warning = f"{problem} {WITHOUT}" if problem and matters else ""
    return render(visit, "servers.html", servers=found, sandbox=warning)


@pages.get("/servers/-/new", Right.CONFIGURE)
async def blank(visit: Visit) -> Response:
    way = visit.request.query_params.get("way")
    return _adder(visit, Form({"way": way, "mask_credentials": True}))


@pages.post("/servers/-/new", Right.CONFIGURE)
async def create(visit: Visit, form: Form) -> Response:
    with form.keeping_errors():
        if form["way"] == "paste":
            return await _import(visit, form)
        upstream = _typed(form, Upstream(form["name"]))
        if not (upstream.url or upstream.command):
            raise Mistake("This is needed.", form["way"])
        if leads_to(visit.installation.gateway_url, upstream):
            raise Mistake(
                "This is the gateway itself. Give it to your client instead.", form["way"]
            )
        await save_item(visit, form, "upstreams", upstream, new=True)
        return redirect(visit, f"/servers/{upstream.name}")
    return _adder(visit, form)


@pages.get("/servers/{name}", Right.SEE_ALL)
async def show(visit: Visit, name: str) -> Response:
    server = await servers.find(visit, name)
    return await visit.compute(_page, visit, server, await visit.rulebook())


def _page(visit: Visit, server: servers.ServerView, rulebook: Rulebook) -> Response:
    name, person = server.upstream.name, visit.visitor.person
    permitted = any(
        rulebook.could_permit(person, name, f"{name}__{tool}", server.row(tool))
        for tool in server.named("accepted")
    )
    search = Form(visit.request.query_params)
    wanted, start = search["q"].casefold(), convert(search["start"] or 0, Offset)
    found = [
        tool
        for standing in URGENCY
        for tool in sorted(server.named(standing), key=lambda tool: not server.doubts(tool))
        if wanted in tool.casefold()
    ]
    shown = [server.tool(tool) for tool in found[start : start + PAGE_SIZE]]
    return render(
        visit,
        "server.html",
        server=server,
        tools={standing: [t for t in shown if t.standing == standing] for standing in URGENCY},
        diff=diff,
        permitted=permitted,
        search=search,
        start=start,
        found=len(found),
        page_size=PAGE_SIZE,
    )


@pages.post("/servers/{name}/check", Right.CONFIGURE)
async def check(visit: Visit, form: Form, name: str) -> Response:
    await request_check(visit.db, existing(visit.config.upstreams, name).name)
    return redirect(visit, f"/servers/{name}", "Checking. The result appears here.")


@pages.post("/servers/{name}/oauth", Right.CONFIGURE)
async def use_oauth(visit: Visit, form: Form, name: str) -> Response:
    upstream = existing(visit.config.upstreams, name)
    if upstream.oauth is None:
        oauth = convert(form.filled("account"), UpstreamOAuth)
        put = [("upstreams", msgspec.structs.replace(upstream, oauth=oauth))]
        await save(visit.db, visit.actor, put, expect=visit.config.versions)
    return await connect(visit, form, name)


@pages.get("/servers/{name}/edit", Right.CONFIGURE)
async def edit(visit: Visit, name: str) -> Response:
    upstream = existing(visit.config.upstreams, name)
    form = form_for(
        visit,
        "upstreams",
        upstream,
        command=shlex.join(upstream.command),
        env=lines_of(upstream.env, "="),
        headers=lines_of(upstream.headers, ": "),
        mask_patterns=lines_of(upstream.mask_patterns, "="),
        **{f"mask_personal.{kind}": True for kind in upstream.mask_personal},
        include_tools=", ".join(upstream.include_tools or ()),
        exclude_tools=", ".join(upstream.exclude_tools),
        **_oauth_values(upstream.oauth),
    )
    return _editor(visit, form, upstream)


@pages.post("/servers/{name}/edit", Right.CONFIGURE)
async def update(visit: Visit, form: Form, name: str) -> Response:
    saved = existing(visit.config.upstreams, name)
    with form.keeping_errors():
        upstream = _typed(form, saved)
        if (saved.command or saved.url) and not (upstream.command or upstream.url):
            raise Mistake("This is needed.", "command" if saved.command else "url")
        # Otherwise the profile would accept every tool that it knows, unseen.
        pins = msgspec.structs.replace(visit.config.pins.get(name, Pins(name)), awaits_tools=False)
        also = [("pins", pins)] if upstream.profile not in ("", saved.profile) else []
        await save_item(visit, form, "upstreams", upstream, also=also)
        return redirect(visit, f"/servers/{name}", f"Saved server {name}.")
    return _editor(visit, form, saved)


@pages.post("/servers/{name}/delete", Right.CONFIGURE)
async def delete(visit: Visit, form: Form, name: str) -> Response:
    return await delete_item(visit, "upstreams", name, "/servers")


def _adder(visit: Visit, form: Form, **outcome: object) -> Response:
    way = form["way"] if form["way"] in WAYS else "command"
    return render(visit, "server_add.html", form=form, ways=WAYS, way=way, **outcome)


def _editor(visit: Visit, form: Form, saved: Upstream) -> Response:
    callback = redirect_uri(visit.installation.admin_url, saved.name)
    choices = {"profiles": profile_names(), "dialects": DIALECTS}
    return render(
        visit, "server_edit.html", form=form, saved=saved, redirect_uri=callback, **choices
    )


def _command(typed: str) -> list[str]:
    try:
        words = shlex.split(typed.replace("\\\n", " "))
    except ValueError as error:
        raise Mistake(f"{error}.", "command") from None
    if words and words[0].partition("=")[0].isidentifier() and "=" in words[0]:
        raise Mistake("Put variables under Environment, and start with the program.", "command")
    if {"|", "&&", "||", ">"} & set(words):
        raise Mistake("No shell runs this. For pipes and the like, use `sh -c '…'`.", "command")
    return words


def _oauth_values(oauth: UpstreamOAuth | None) -> dict[str, object]:
    values = {**msgspec.structs.asdict(oauth), "scopes": " ".join(oauth.scopes)} if oauth else {}
    return {f"oauth.{name}": value for name, value in values.items()}


def _typed_oauth(form: Form) -> dict[str, Any] | None:
    fields = form.filled("account", "client_id", "client_secret", under="oauth.")
    if "account" in fields:
        return {**fields, "scopes": form.words("oauth.scopes")}
    if fields:
        raise Mistake("Choose one, or clear the client's id and secret.", "oauth.account")
    return None


def _typed(form: Form, saved: Upstream) -> Upstream:
    """The form's fields, and the saved item's rows."""
    fields: dict[str, Any] = {
        "name": saved.name,
        "tools": msgspec.to_builtins(saved.tools),
        "confine": msgspec.to_builtins(saved.confine),
        "oauth": _typed_oauth(form),
        "command": _command(form["command"]),
        "env": _environment(form),
        "headers": form.pairs("headers", ":"),
        "include_tools": form.words("include_tools") or ([] if saved.include_tools == () else None),
        "exclude_tools": form.words("exclude_tools"),
        "shared": form.checked("shared"),
        "mask_credentials": form.checked("mask_credentials"),
        "mask_personal": [kind for kind in PERSONAL_DATA if form.checked(f"mask_personal.{kind}")],
        "mask_patterns": form.pairs("mask_patterns", "="),
        **form.filled("url", "cwd", "home", "dialect", "profile", "protocol"),
        **form.numbers("timeout", "concurrency"),
    }
    return convert(fields, Upstream)


def _environment(form: Form) -> dict[str, str]:
    try:
        return read_assignments(form.text("env"))
    except ValueError as error:
        raise Mistake(str(error), "env") from None


async def _import(visit: Visit, form: Form) -> Response:
    """Adds those that it can, and asks for the values that the others lack."""
    pasted = await asyncio.to_thread(_pasted, visit, form, partial(_answer, visit, form))
    known, new = visit.config.upstreams, []
    for server in pasted.servers:
        if server.name in known:
            pasted.skipped[server.name] = "is already here"
            continue
        try:
            await save(visit.db, visit.actor, [("upstreams", checked(server))], expect={})
            new.append(server.name)
        except Invalid as invalid:
            pasted.refused[server.name] = " ".join(each.message for each in invalid.problems)
        except (Mistake, Refused) as error:
            pasted.refused[server.name] = str(error)
    for name in [name for name in pasted.waiting if server_name(name) in known]:
        pasted.skipped[name] = "is already here"
        del pasted.waiting[name]
    skipped = "; ".join(f"{name} {why}" for name, why in pasted.skipped.items())
    passed_over = f" Passed over: {skipped}." if skipped else ""
    if pasted.waiting or (pasted.refused and new):
        return _adder(visit, form, pasted=pasted, added=new, asked=_asked(pasted))
    if not new:
        refused = "".join(f" {name}: {why}" for name, why in pasted.refused.items())
        raise Mistake(f"There is no new server in this.{refused}{passed_over}", "paste")
    then = f"/servers/{new[0]}" if len(new) == 1 else "/servers"
    return redirect(visit, then, f"Added {', '.join(new)}.{passed_over}")


def _pasted(visit: Visit, form: Form, lookup: Lookup) -> Pasted:
    try:
        return read_servers(form.text("paste"), visit.installation.gateway_url, lookup)
    except ValueError as error:
        raise Mistake(str(error), "paste") from None


def _answer(visit: Visit, form: Form, variable: str) -> str | None:
    """Never from Remit's own environment, which holds its secrets."""
    if (field := f"value.{variable}") in form.values:
        return form.text(field).strip()
    return visit.installation.home if variable == "HOME" else None


def _asked(pasted: Pasted) -> dict[str, str]:
    """Each variable, with a hint."""
    users: dict[str, dict[str, bool]] = {}
    for server, missing in pasted.waiting.items():
        for variable, optional in missing.items():
            users.setdefault(variable, {})[server] = optional
    return {
        variable: f"For {', '.join(servers)}." + " It may be left empty." * all(servers.values())
        for variable, servers in users.items()
    }
