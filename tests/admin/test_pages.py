"""The pages that edit the configuration and show the log, driven as forms."""

import re
from html.parser import HTMLParser

import pytest

from remit.catalog.tiers import ActionTier
from remit.gateway.enforce import report
from tests.admin.office import definition, definitions_of, text_of

MARKUP = "<script>alert(1)</script>"


class Fields(HTMLParser):
    """What a browser would send for the fields of a page."""

    def __init__(self, response):
        super().__init__()
        self.values, self._select, self._area = {}, None, None
        self.feed(response.text)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        if tag == "input" and (found.get("type") != "checkbox" or "checked" in found):
            self.values[found["name"]] = found.get("value", "on")
        elif tag == "select":
            self._select = found["name"]
        elif tag == "option" and ("selected" in found or self._select not in self.values):
            self.values[self._select] = found["value"]
        self._area = found["name"] if tag == "textarea" else None

    def handle_data(self, data):
        if self._area:
            self.values[self._area] = data.removeprefix("\n").replace("\n", "\r\n")
            self._area = None


@pytest.fixture
async def owner(office, first_run):
    return await office.signed_in()


async def edit(client, path, changes=None, action=None):
    fields = Fields(await client.get(path)).values
    return await client.submit(action or path, fields | (changes or {}))


async def test_saving_a_form_untouched_changes_nothing(office, owner):
    budget = {
        "calls": 5,
        "spend": 1.5,
        "calls_per_tier": {"DESTRUCTIVE": 0},
        "calls_per_tool": {"a__*": 2},
    }
    agent = {"name": "my agent", "caps": {"nato": "SECRET"}, "tools": ["a__x", "b__*"]}
    command = ["run", "--token", "hunter2", "a folder", ""]
    cedar = "\npermit (principal, action, resource)\n  when { context.tier < 2 };\n"
    await office.put(
        agents=[agent | {"budget": budget, "daily": budget, "allow_bearer": True}],
        people=[{"id": "a/b@c", "groups": ["x, y"], "daily": budget}],
        upstreams=[
            {"name": "a", "command": command, "env": {"A": "hunter2"}, "shared": True},
            {"name": "b", "url": "https://b.example/mcp?k=hunter2", "headers": {"B": "hunter2"}},
        ],
        policies=[{"name": "p", "cedar": cedar, "expires": "2040-01-02T03:04:05+02:00"}],
        programs=[{"name": "t", "tier": "READ_ONLY", "subcommands": {"on": "DESTRUCTIVE"}}],
        settings=[{"hold_seconds": 1.5}],
    )
    before = await office.config()
    paths = "agents/my%20agent people/a%2Fb%40c servers/a/edit servers/b/edit policies/p programs/t"
    for path in (*paths.split(), "settings"):
        assert "hunter2" not in (await owner.get(f"/{path}")).text
        response = await edit(owner, f"/{path}")
        assert response.status_code == 303, text_of(response)
    assert await office.config() == before


FAULTS = [
    ("/agents/-/new", {"name": "a", "budget.calls": "1,5"}, "budget.calls", "whole number"),
    ("/agents/-/new", {"name": "assistant"}, "name", "already has this name"),
    ("/agents/-/new", {"name": MARKUP}, "name", "not allowed"),
    ("/agents/assistant", {"daily.calls_per_tier": "BIG = 1"}, "daily.calls_per_tier", "tier"),
    ("/servers/-/new", {"name": "a", "command": "run 'x"}, "command", "closing quotation"),
    ("/servers/-/new?way=url", {"name": "a", "url": "ftp://a"}, "url", "http"),
    ("/servers/-/new?way=paste", {"paste": '{"a": }'}, "paste", "Line 1"),
    ("/programs/-/new", {"name": "t", "details": "colour: red"}, "details", "colour"),
    ("/labels", {"prefix": "a/b", "level": "PUBLIC (commercial)"}, "prefix", "path"),
    ("/settings", {"max_depth": "99"}, "max_depth", "32 or less"),
    ("/programs/-/new", {"name": "t", "details": "{like: a, like: b}"}, "details", "twice"),
    ("/programs/-/new", {"name": "t", "details": "{a: &a b, c: *a}"}, "details", "aliases"),
]


async def test_a_form_keeps_its_input_and_points_at_the_fault(office, owner):
    before = await office.config()
    for path, typed, field, message in FAULTS:
        response = await edit(owner, path, typed)
        assert response.status_code == 422, typed
        assert Fields(response).values.items() >= typed.items()
        error = re.search(rf'id="{field}-notes">\s*<p class="error">(.*)', response.text)
        assert message in error[1]
        assert MARKUP not in response.text
    assert await office.config() == before


async def test_an_edit_does_not_overwrite_one_made_meanwhile(office, owner):
    stale = Fields(await owner.get("/agents/assistant")).values
    await office.put(agents=[{"name": "assistant", "caps": "none", "enabled": False}])
    assert "while you were editing" in text_of(await owner.submit("/agents/assistant", stale))
    assert not (await office.config()).agents["assistant"].enabled


async def test_labels_and_hierarchies(office, owner):
    await owner.submit("/hierarchies", name="lights", levels="GREEN, RED")
    await owner.submit("/labels", prefix="/srv/app/", level="RED (lights)")
    await owner.submit("/labels", everything="on", level="GREEN (lights)")
    assert set((await office.config()).labels) == {"", "file:///srv/app"}
    assert (await owner.submit("/hierarchies/delete", name="lights")).status_code == 422
    await owner.submit("/labels/delete", prefix="")
    assert set((await office.config()).labels) == {"file:///srv/app"}


async def test_a_known_server_is_accepted_in_one_step_less_what_is_unticked(office, owner):
    await office.put(upstreams=[{"name": "files", "command": ["serve"]}])
    await office.discover("files", definitions_of("filesystem"))
    page = await owner.get("/servers/files")
    assert "Recognised as filesystem" in text_of(page)
    fields = Fields(page).values | {"tier.move_file": "DESTRUCTIVE"}
    del fields["tool.write_file"]
    await owner.submit("/servers/files/accept", fields)
    config = await office.config()
    assert config.upstreams["files"].profile == "filesystem"
    assert set(config.upstreams["files"].tools) == {"move_file"}
    assert "read_file" in config.pins["files"].tools
    assert "write_file" not in config.pins["files"].tools
    await owner.submit("/servers/files/withdraw", tool="read_file")
    assert "2 tools to review" in text_of(await owner.get("/servers/files"))


async def test_a_change_is_shown_as_a_diff_and_only_what_was_shown_is_accepted(office, owner):
    await office.put(upstreams=[{"name": "notes", "command": ["serve"]}])
    await office.discover("notes", [definition("add", "Adds a note.", file="string")])
    await edit(owner, "/servers/notes/tools/add", {"tier": "DESTRUCTIVE", "arguments.file": "tree"})
    row = (await office.config()).upstreams["notes"].tools["add"]
    assert (row.tier, row.arguments) == (ActionTier.DESTRUCTIVE, {"file": "tree"})

    await office.discover("notes", [definition("add", f"Adds\u200b {MARKUP}", file="string")])
    page = await owner.get("/servers/notes")
    assert f"- description: Adds a note.+ description: AddsU+200B {MARKUP}" in text_of(page)
    await office.discover("notes", [definition("add", "Something else.", file="string")])
    assert (await owner.submit("/servers/notes/accept", Fields(page).values)).status_code == 409
    await edit(owner, "/servers/notes", action="/servers/notes/accept")
    config = await office.config()
    assert config.pins["notes"].tools["add"]["description"] == "Something else."
    assert config.upstreams["notes"].tools["add"] == row


async def test_many_tools_come_in_pages_and_only_those_shown_are_accepted(office, owner):
    await office.put(upstreams=[{"name": "big", "command": ["serve"]}])
    await office.discover("big", [definition(f"get_{n:03}") for n in range(160)])
    assert "150 of 160 tools to review" in text_of(await owner.get("/servers/big"))
    assert "get_159" in text_of(await owner.get("/servers/big?start=150"))
    assert (await owner.get("/servers/big?start=-1")).status_code == 400
    await edit(owner, "/servers/big?q=GET_15", action="/servers/big/accept")
    assert set((await office.config()).pins["big"].tools) == {f"get_15{n}" for n in range(10)}


async def test_a_tool_that_a_caller_reported_can_be_accepted(office, owner):
    await office.put(upstreams=[{"name": "hooked", "tools": {"echo": {"tier": "REASONING"}}}])
    await office.discover("hooked", [definition("Deploy", url="string")])
    assert "1 tool to review" in text_of(await owner.get("/servers/hooked"))
    await edit(owner, "/servers/hooked", action="/servers/hooked/accept")
    assert "2 accepted tools" in text_of(await owner.get("/servers/hooked"))


async def test_a_server_that_is_down_shows_its_error_and_its_output(office, owner):
    await office.put(upstreams=[{"name": "a", "command": ["serve"]}])
    assert "Connecting" in text_of(await owner.get("/servers"))
    await office.discover("a", [], state="down", error="It exited with status 3.", stderr=MARKUP)
    page = await owner.get("/servers/a")
    assert "It exited with status 3." in text_of(page)
    assert MARKUP in text_of(page)
    assert MARKUP not in page.text


async def test_trying_a_call_uses_the_tenants_programs(office, owner):
    await owner.submit("/programs/-/new", name="ship", details="subcommands: {wipe: DESTRUCTIVE}")
    for mode, text, expected in [
        ("shell", "ship wipe", "DESTRUCTIVE"),
        ("shell", "cat notes.txt", "/srv/app/notes.txt"),
        ("sql", "DROP TABLE orders", "DESTRUCTIVE"),
    ]:
        assert expected in text_of(await edit(owner, f"/try?mode={mode}", {"text": text}, "/try"))


async def test_activity_keeps_outcomes_apart_and_links_a_denial_to_its_setting(office, world):
    coder, owner = await world.session(), await office.signed_in()
    await coder.call("read", path="fine.txt", output="text")
    report(world.gateway, await coder.call("read", path="broken.txt"), "failed", 0)
    await coder.call("fetch", url="https://held.example/")
    denied = await coder.call("read", path="secrets/<b>key")
    names = {"allow": "fine", "failed": "broken", "pending": "held.example", "deny": "secrets"}
    for outcome, name in names.items():
        page = text_of(await owner.get(f"/activity?outcome={outcome}"))
        assert [other for other in names.values() if other in page] == [name]
    assert "fine" not in text_of(await owner.get("/activity?text=BROKEN"))
    record = await owner.get(f"/activity/{denied.position}")
    assert 'href="/agents/coder"' in record.text
    assert "<b>key" not in record.text
    rules = text_of(await owner.get(re.search(r'href="(/labels\?q=[^"#]*)', record.text)[1]))
    assert "/srv/app/secrets HIGHLY-CONFIDENTIAL" in rules
    assert "/srv/app/customers" not in rules
    for seq in range(1, denied.position + 1):
        assert (await owner.get(f"/activity/{seq}")).status_code == 200


async def test_a_session_shows_its_taint_budget_and_tree_and_can_be_managed(office, world):
    await world.agent(escalate_at="DESTRUCTIVE")
    root = await world.session(budget={"calls": 10}, hours=1)
    child, owner = await world.child(root), await office.signed_in()
    fetched = await root.call("fetch", url="https://news.example/", output="text")
    path = f"/sessions/{root.id}"
    page = await owner.get(path)
    assert f'href="/activity/{fetched.position}">this call' in page.text
    assert "Calls 1 of 10" in text_of(page)

    await owner.submit(f"{path}/clear-history")
    assert "untrusted content" not in text_of(await owner.get(path))
    await owner.submit(f"/delegations/{child.id}/revoke")
    assert (await root.outcome("echo"), await child.outcome("echo")) == ("allow", "deny")
    assert (await owner.submit(f"{path}/renew", hours="5000")).status_code == 422
    await owner.submit(f"{path}/renew", hours="48")
    assert len(await world.records("renewal")) == 1
