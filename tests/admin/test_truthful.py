"""What a page says is what happens."""

import json
import re

import pytest

from remit.store.delegations import revoke
from tests.admin.office import definitions_of, text_of
from tests.admin.test_pages import Fields, edit
from tests.enforce.world import label

EVERYTHING = "permit (principal, action, resource);"


@pytest.fixture
async def owner(office, world):
    return await office.signed_in()


async def test_the_preview_shows_the_worst_new_call_and_what_decides_it(office, first_run):
    owner = await office.signed_in()
    for condition, tier in (("true", "DESTRUCTIVE"), ("context.tier <= 1", "READ_ONLY")):
        source = f'@id("wide") permit (principal, action, resource) when {{ {condition} }};'
        fields = {"name": "new", "language": "cedar", "source": source, "enabled": "on"}
        page = await owner.submit("/policies/-/new", fields)
        assert "let the call below run unasked" in text_of(page)
        assert f'title="{tier}"' in page.text
        assert "Decided now byNo rule permits it Decided then bynew/wide" in text_of(page)


async def test_a_call_under_an_answer_that_lasts_is_told_as_such(office, world, owner):
    coder = await world.session()
    held = await coder.call("fetch", url="https://news.example/a")
    await world.answer(held, lasts="session")
    ran = await coder.call("fetch", url="https://news.example/b")
    record = text_of(await owner.get(f"/activity/{ran.position}"))
    assert "Why it was allowed owner approved calls like this for the session." in record
    assert "Why it needed approval" in record
    assert "Refused" not in text_of(await owner.get(f"/explain/{ran.position}"))

    await revoke(office.db, "owner", coder.id)
    card = text_of(await owner.get(f"/approvals/{ran.approval}"))
    assert "did not run" not in card
    assert "Later ones may have run under the answer" in card


async def test_a_revocation_is_not_logged_as_a_timeout(office, world, owner):
    coder = await world.session()
    await coder.call("mail", to="a@example.com")
    await revoke(office.db, "owner", coder.id)
    log = text_of(await owner.get("/activity"))
    assert "owner ended the request to call app__mail, by revoking its session" in log
    assert "in time" not in log


async def test_the_note_names_the_call_that_was_answered(world, owner):
    coder = await world.session()
    for answer, said in (("approve", "Approved"), ("reject", "Rejected")):
        held = await coder.call("mail", to=f"{answer}@example.com")
        await owner.submit(f"/approvals/{held.approval}/{answer}")
        note = f"{said}: the request of coder to send mail to {answer}@example.com"
        assert note in text_of(await owner.get("/"))


async def test_what_a_profile_overrules_is_not_called_saved(office, owner):
    await office.put(upstreams=[{"name": "cc", "profile": "claude-code"}])
    address = "/servers/cc/tools/WebFetch"
    fields = Fields(await owner.get(address)).values
    for field, fact in (("untrusted_output", "is untrusted"), ("arguments.url", "url is a url")):
        refused = await owner.submit(address, fields | {field: ""})
        assert refused.status_code == 422
        assert fact in text_of(refused)
    assert (await owner.submit(address, fields)).status_code == 303


async def test_a_description_that_remit_wrote_follows_the_rule(office, owner):
    await owner.submit("/policies/-/grant", who="person:member", max_tier="READ_ONLY")
    for change, described in (
        ({"r0.max_tier": "DESTRUCTIVE"}, "Lets member use every server, up to DESTRUCTIVE."),
        ({"r0.resources": "/srv/app"}, ""),
    ):
        previewed = await edit(owner, "/policies/access", change)
        await owner.submit("/policies/access", Fields(previewed).values, do="save")
        assert (await office.config()).policies["access"].description == described


async def test_try_it_now_brings_the_arguments_or_says_that_it_cannot(world, owner):
    async def tried(decision):
        explained = await owner.get(f"/explain/{decision.position}")
        return await owner.get(re.search(r'href="([^"]*)">Try it now', explained.text)[1])

    coder = await world.session()
    page = await tried(await coder.call("mail", to="a@example.com", body="Hello"))
    assert json.loads(Fields(page).values["arguments"]) == {"to": "a@example.com", "body": "Hello"}
    page = await tried(await coder.call("read", path="secrets/a"))
    assert "were not kept" in text_of(page)
    assert "/srv/app/secrets/a" in text_of(page)


async def test_the_tier_menu_does_not_override_a_programs_yaml(office, owner):
    fields = {"name": "ship", "details": "tier: DESTRUCTIVE"}
    refused = await owner.submit("/programs/-/new", fields, tier="READ_ONLY")
    assert "the field above says READ_ONLY" in text_of(refused)
    assert (await owner.submit("/programs/-/new", fields, tier="DESTRUCTIVE")).status_code == 303


async def two_of_a_profiles_tools(office, owner):
    await office.put(upstreams=[{"name": "files", "command": ["npx", "server-filesystem", "/srv"]}])
    await office.discover("files", definitions_of("filesystem"))
    offered = Fields(await owner.get("/servers/files")).values
    ticked = {name: offered[name] for name in ("tool.read_file", "tool.write_file")}
    assert (await owner.submit("/servers/files/accept", ticked)).status_code == 303


async def test_every_page_counts_the_same_tools(office, world, owner):
    await two_of_a_profiles_tools(office, owner)
    await world.gateway.catch_up()
    await world.session()
    assert "2 accepted" in text_of(await owner.get("/servers"))
    for address in ("/effective/owner", "/try?mode=tool"):
        named = set(re.findall(r"files__(\w+)", (await owner.get(address)).text))
        assert named == {"read_file", "write_file"}, address
    assert "files: 2 of 2 tools" in text_of(await owner.get("/people/owner"))


async def test_the_label_search_reads_a_name_as_a_call_would(world, owner):
    rules = ("/srv/app/hr", "/home/dev/.ssh", "https://wiki.example.com/hr")
    await world.configure(labels=[label(prefix, "CONFIDENTIAL") for prefix in rules])
    assert "Find rules" in text_of(await owner.get("/labels"))
    for typed, rule in (
        ("a/../hr/x", rules[0]),
        ("/srv/app/secrets/../hr/x", rules[0]),
        ("/srv/app/HR/x", rules[0]),
        ("~/.ssh/id_rsa", rules[1]),
        ("https://wiki.example.com:443/hr/pay?year=1", rules[2]),
    ):
        page = text_of(await owner.get("/labels", params={"q": typed}))
        assert f"is CONFIDENTIAL by the rule for {rule}" in page, typed


async def test_errors_name_the_character_in_plain_words(owner):
    for address, fields, said in (
        ("/agents/-/new", {"name": "a/b"}, "“/” is not allowed after “a”."),
        ("/people/-/new", {"id": "ann lee"}, "A space is not allowed after “ann”."),
        ("/servers/-/new", {"name": "a-", "command": "x"}, "“-” is not allowed at the end."),
        ("/programs/-/new", {"name": "a", "details": "teir: x"}, "There is no field teir."),
        ("/servers/app/tools/refund", {"cost": "inf"}, "Enter a number."),
        ("/try", {"mode": "tool", "arguments": "{\n'a': 1}"}, "on line 2, at “'”"),
    ):
        assert said in text_of(await edit(owner, address, fields)), address


@pytest.mark.parametrize(("source", "line"), [
    ("permit (principal, action, resource)\n\n// next\n" + EVERYTHING, 1),
    ('@reason("no teir")\nforbid (principal, action, resource)\nwhen { context.teir > 1 };', 3),
    ("forbid (principal, action, resource) // teir\nwhen { context.teir > 1 };", 2),
    ('forbid (principal, action, resource) when {\ncontext.tier > 1 &&\ncontext.tier == "x" };', 3),
])  # fmt: skip
async def test_a_cedar_error_points_at_its_own_line(office, first_run, source, line):
    owner = await office.signed_in()
    page = await owner.submit("/policies/-/new", name="new", language="cedar", source=source)
    assert re.findall(r'data-line="(\d+)"', page.text) == [str(line)]


async def test_the_command_on_connect_is_quoted(world, owner):
    await world.agent(name="my coder")
    assert "--agent 'my coder'" in text_of(await owner.get("/agents/my coder/connect"))


async def test_an_answer_that_lasts_is_not_described_as_one_for_once(world, owner):
    held = await (await world.session()).call("bash", command="git push origin main")
    await owner.submit(f"/approvals/{held.approval}/approve", {"lasts": "session"})
    assert "Calls like it now run unasked" in text_of(await owner.get("/"))
    card = text_of(await owner.get(f"/approvals/{held.approval}"))
    assert "so do calls like it" in card and "runs once" not in card


async def test_a_held_read_says_that_approving_it_shows_its_secrets(world, owner):
    rule = json.dumps({"effect": "escalate", "resources": ["/srv/app/keys"]})
    await world.configure(policies=[{"name": "keys", "json": rule}])
    coder = await world.session()
    for command, is_told in (("cat /srv/app/keys", True), ("rm /srv/app/keys", False)):
        held = await coder.call("bash", command=command)
        card = text_of(await owner.get(f"/approvals/{held.approval}"))
        assert ("No secret is masked" in card) == is_told


async def test_only_names_and_commands_in_a_scope_are_set_as_code(world, owner):
    coder = await world.session()
    await world.answer(await coder.call("bash", command="git push origin fix"), lasts="session")
    page = (await owner.get("/standing")).text
    assert "run <code>git push origin fix</code>" in page and "reach its remote" in page
