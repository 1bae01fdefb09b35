"""Nothing is lost or granted unseen."""

import shlex

import msgspec
import pytest
from playwright.async_api import expect

from remit.admin import rule_form
from remit.admin.forms import Form
from remit.pdp.config.model import Upstream
from remit.pdp.config.pins import pinned_at_first_sight
from remit.pdp.config.secrets import MASK, masked, restored
from remit.pdp.policy.json_rules import JsonRule
from remit.saving import save
from tests.admin.office import ADMIN_TOKEN, definition, definitions_of, text_of
from tests.admin.test_browser import button
from tests.admin.test_gestures import Forms

TWO_HEADERS = Upstream("s", command=("proxy", "--header", "A: one", "--header", "B: two"))
ALLOW = 'permit (principal, action, resource in Resource::"/{}");'


@pytest.fixture
async def owner(office, first_run):
    await office.put(upstreams=[{"name": "files", "command": ["serve"]}])
    await office.discover("files", [definition("read"), definition("write")])
    return await office.signed_in()


async def form_at(client, address, action=None):
    """The fields that a page would post, untouched."""
    posts = Forms(address, (await client.get(address)).text).posts
    return next(fields for to, fields, _ in posts if to == (action or address))


def edited(old, line):
    return restored(Upstream("s", command=tuple(line.split())), old, keep_unmentioned=False).command


def test_secrets_after_the_same_flag_keep_their_places():
    assert (
        edited(TWO_HEADERS, f"proxy -v --header {MASK} --header {MASK}")[2:]
        == (TWO_HEADERS.command[1:])
    )
    with pytest.raises(ValueError, match="Give their values again"):
        edited(TWO_HEADERS, f"proxy --header {MASK}")


@pytest.mark.parametrize(
    "line",
    [
        "gateway --oauth2Bearer HUSH",
        "gateway --oauth2Bearer=HUSH",
        "gateway --pat HUSH --githubPat HUSH --jwt HUSH --cookie HUSH --token-value HUSH",
        "docker run -e GH_PAT=HUSH -e ODD=HUSH --env other=HUSH --env=A=HUSH -eB=HUSH image",
        "env GH_PAT=HUSH API_KEY_2=HUSH SECRET_KEY_BASE=HUSH serve",
        "sh -c 'docker run -e ODD=HUSH image'",
        "serve --user ada:HUSH",
    ],
)
def test_a_secret_in_a_command_is_masked_and_comes_back(line):
    upstream = Upstream("s", command=tuple(shlex.split(line)))
    shown = masked(upstream)
    assert "HUSH" not in str(shown) and masked(shown) == shown
    assert restored(shown, upstream, keep_unmentioned=False) == upstream


def test_other_words_stay_readable():
    line = "docker run -e TOKEN --user 1000:1000 image --path /srv --compat old --token-file /t"
    assert masked(Upstream("s", command=tuple(line.split()))).command == tuple(line.split())


async def test_a_secret_that_was_stored_in_clear_is_no_longer_shown(office, owner):
    body = '{"name":"files","command":["serve","--oauth2Bearer","HUSH"]}'
    await office.db.pool.execute("UPDATE config SET body = $1 WHERE kind = 'upstreams'", body)
    fields = await form_at(owner, "/servers/files/edit")
    assert "HUSH" not in str(fields)
    await owner.submit("/servers/files/edit", fields, timeout="5")
    assert (await office.config()).upstreams["files"].command[-1] == "HUSH"
    assert not await office.db.pool.fetch("SELECT FROM config WHERE body LIKE '%HUSH%'")


async def test_a_declined_or_withdrawn_tool_stays_unticked_and_keeps_its_tier(office, owner):
    page, action = "/servers/files", "/servers/files/accept"
    fields = await form_at(owner, page, action)
    del fields["tool.write"]
    await owner.submit(
        action, fields | {"tier.read": "EXTERNAL_COMMS", "tier.write": "DESTRUCTIVE"}
    )
    await owner.submit("/servers/files/withdraw", tool="read")
    again = await form_at(owner, page, action)
    assert not any(name.startswith("tool.") for name in again)
    assert (again["tier.read"], again["tier.write"]) == ("EXTERNAL_COMMS", "DESTRUCTIVE")


async def test_a_stale_tool_form_does_not_undo_another_tabs_change(office, owner):
    action, tool = "/servers/files/accept", "/servers/files/tools/write"
    listed, own = await form_at(owner, "/servers/files", action), await form_at(owner, tool)
    assert (await owner.submit(tool, own, tier="DESTRUCTIVE")).status_code == 303
    assert (await owner.submit(action, listed)).status_code == 409
    assert "Someone changed this" in text_of(await owner.submit(tool, own))
    assert (await office.config()).upstreams["files"].tools["write"].tier.name == "DESTRUCTIVE"


async def test_choosing_a_profile_accepts_no_tool(office, owner):
    tools = definitions_of("filesystem")
    await office.discover("files", tools)
    fields = await form_at(owner, "/servers/files/edit")
    await owner.submit("/servers/files/edit", fields, profile="filesystem")
    config, listed = await office.config(), {tool["name"]: tool for tool in tools}
    upstream = config.upstreams["files"]
    assert upstream.profile == "filesystem"
    assert not pinned_at_first_sight(upstream, config.pins.get("files"), listed, lambda _: True)


async def test_a_command_cannot_be_emptied(office, owner):
    fields = await form_at(owner, "/servers/files/edit")
    assert (await owner.submit("/servers/files/edit", fields, command=" ")).status_code == 422
    assert (await office.config()).upstreams["files"].command == ("serve",)


async def test_promoting_does_not_undo_a_later_edit_unseen(office, owner):
    await office.put(candidates=[{"name": "p", "cedar": ALLOW.format("tried")}])
    before = await form_at(owner, "/shadow", "/shadow/promote")
    await office.put(policies=[{"name": "p", "cedar": ALLOW.format("urgent")}])
    assert (await owner.submit("/shadow/promote", before)).status_code == 409
    by_api = await office.client(ADMIN_TOKEN).post("/v1/shadow/promote", json=before)
    assert by_api.status_code == 409
    assert "Promoting undoes that" in text_of(await owner.get("/shadow"))
    await owner.submit("/shadow/promote", await form_at(owner, "/shadow", "/shadow/promote"))
    assert "tried" in (await office.config()).policies["p"].cedar


async def test_another_persons_page_makes_no_key(office, owner):
    await office.put(people=[{"id": "ada"}])
    assert "Make a key" not in text_of(await owner.get("/api-keys?person=ada"))
    assert "Make a key" in text_of(await owner.get("/api-keys?person=owner"))


async def test_a_deleted_policy_is_found_and_restored(office, owner):
    await office.put(policies=[{"name": "p", "cedar": ALLOW.format("a")}])
    await save(office.db, "owner", delete=[("policies", "p")])
    assert 'href="/policies/p/versions"' in (await owner.get("/policies")).text
    fields = await form_at(owner, "/policies/p/versions", "/policies/p/rollback")
    await owner.submit("/policies/p/rollback", fields)
    assert "p" in (await office.config()).policies
    assert "Deleted policies" not in text_of(await owner.get("/policies"))


async def test_a_draft_outlasts_going_back_until_it_is_saved(office, first_run, page):
    await office.sign_in(page)
    await page.goto(f"{office.url}/policies/-/new")
    rules = page.get_by_role("textbox", name="Rules")
    await page.get_by_label("Name").fill("mine")
    await rules.fill(ALLOW.format("a"))
    await button(page, "Review and save").click()
    await button(page, "Put it in force").click(trial=True)
    await page.get_by_role("link", name="Sessions").click()
    await page.get_by_role("heading", name="Sessions", exact=True).wait_for()
    await page.go_back()
    await expect(rules).to_have_value(ALLOW.format("a"))
    await button(page, "Review and save").click()
    await button(page, "Put it in force").click()
    await page.get_by_role("link", name="Write a policy").click()
    await page.wait_for_load_state()
    await expect(rules).to_have_value("")


@pytest.mark.parametrize("approvers", ["on-call", "7", ["a", "b"], {"groups": ["a"], "count": 2}])
def test_the_rule_form_keeps_who_approves(approvers):
    form, rule = Form(), msgspec.convert({"effect": "escalate", "approvers": approvers}, JsonRule)
    rule_form.fill(form, [rule])
    assert rule_form.typed_rules(form) == [rule]
