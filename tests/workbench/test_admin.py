"""The editor, explanations and the review, on pages, in the API and on the command line."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner
from playwright.async_api import expect

from remit import api
from remit.admin import rule_form
from remit.admin.actions import policies
from remit.admin.forms import Form
from remit.cli import cli
from remit.home import Running
from remit.pdp.policy.json_rules import load_rules
from remit.store import traffic
from tests.admin.office import ADMIN_TOKEN, READ_TOKEN, text_of
from tests.policy.test_languages import JSON
from tests.support import require_module

NO_DOCS = '\n@id("docs") forbid (principal, action, resource in Resource::"/srv/app/docs");'


@pytest.fixture
def command(office, monkeypatch):
    address = office.url.removeprefix("http://")
    running = Running("", office.url, address, "", office.db.tenant)
    monkeypatch.setattr(api, "installation", lambda: running)
    monkeypatch.setenv("REMIT_ADMIN_TOKEN", ADMIN_TOKEN)

    async def run(*words, status=0):
        done = await asyncio.to_thread(CliRunner().invoke, cli, list(map(str, words)))
        assert done.exit_code == status, done.output
        return done.output

    return run


def test_the_rule_form_gives_back_the_rules_that_it_was_filled_with():
    values = ["500", 500, True, "true", " a", "", "a\nb", 1.5]
    tests = [{"field": "context.arguments.x", "op": "==", "value": value} for value in values]
    tests += [{"field": "context.arguments.x", "op": "in", "value": ["a, b", 1]}]
    odd = {"effect": "forbid", "resources": ["/a, b"], "groups": ["x, y"], "unless": tests}
    rules, form = load_rules(json.dumps([*JSON, odd])), Form()
    rule_form.fill(form, rules)
    assert tuple(rule_form.typed_rules(form)) == rules


async def test_a_rule_goes_from_the_form_through_the_shadow_into_force(office, world, page):
    require_module("cvc5")
    await office.sign_in(page)
    await page.goto(f"{office.url}/policies/-/new?view=form")
    await page.get_by_label("Name", exact=True).fill("refunds")
    await page.get_by_label("Effect").select_option("Deny")
    await page.get_by_label("Or tools").fill("app__refund")
    await page.get_by_label("Field").fill("context.arguments.amount")
    await page.get_by_label("Test").select_option("is above")
    await page.get_by_label("Value").fill("100")
    await page.get_by_label("Value").press("Enter")
    await expect(page.get_by_text("It allows nothing new")).to_be_visible(timeout=15_000)
    assert "refunds" not in (await office.config()).policies
    await page.get_by_role("button", name="Run it in shadow").click()
    await page.get_by_role("heading", name="Shadow").wait_for()
    coder = await world.session()
    assert await coder.outcome("refund", amount=500) == "allow"
    await page.get_by_text("Rules: refunds/1").wait_for()
    await page.get_by_role("button", name="Promote").click()
    await page.get_by_text("Now in force: refunds").wait_for()
    assert await coder.outcome("refund", amount=500) == "deny"


async def test_only_what_was_previewed_is_saved_and_it_can_be_rolled_back(office, world, command):
    require_module("cvc5")
    await world.policy(NO_DOCS)
    owner = await office.signed_in()
    source = NO_DOCS.replace('docs");', 'docs/old");')
    fields = {"version": "1", "language": "cedar", "enabled": "on", "source": source, "do": "save"}
    preview = await owner.submit("/policies/extra", fields, seal="of another text")
    assert "It allows more than now" in text_of(preview)
    assert (await office.config()).policies["extra"].cedar == NO_DOCS
    seal = preview.text.partition('name="seal" value="')[2][:64]
    assert (await owner.submit("/policies/extra", fields, seal=seal)).status_code == 303
    assert '+ @id("docs")' in text_of(await owner.get("/policies/extra/versions"))
    await command("policy", "rollback", "extra", 1)
    assert (await office.config()).policies["extra"].cedar == NO_DOCS
    assert (await command("policy", "versions", "extra")).count("by owner") == 3
    assert "no version 9" in await command("policy", "rollback", "extra", 9, status=1)


async def test_a_coding_clients_call_is_explained_in_its_folder(office, world, command):
    await world.configure(upstreams=[{"name": "cc", "profile": "claude-code"}])
    call = ("explain", "cc__Bash", '{"command": "rm -r build"}', "--agent", "coder")
    assert (await command(*call)).startswith("Denied")
    held = await command(*call, "--cwd", "/srv/shop/")
    assert "delete file:///srv/shop/build" in held
    assert held.startswith("Held")
    assert "failed" not in held
    assert "outside" not in held
    refused = await office.client(ADMIN_TOKEN).post("/v1/explain", json={"tool": "a", "cwd": "b"})
    assert "must be an absolute path" in refused.text


async def test_a_denial_is_explained_by_the_rules_as_they_were(office, world, command):
    await world.policy(NO_DOCS)
    coder = await world.session(budget={"calls": 1})
    denied = await coder.call("read", path="docs/a")
    await world.policy("// Nothing is forbidden now.")
    owner = await office.signed_in()
    assert f"/explain/{denied.position}" in (await owner.get(f"/activity/{denied.position}")).text
    assert NO_DOCS.strip() in text_of(await owner.get(f"/explain/{denied.position}"))
    past = await command("explain", denied.position)
    assert "principal   failed" in past
    assert "agent       passed" in past
    assert "forbid: extra/docs (version 1, line 2)" in past
    assert "Narrow or remove the forbidding rule in the policy extra" in past

    imagined = ("explain", "app__read", '{"path": "docs/a"}')
    for _ in range(2):
        assert (await command(*imagined, "--delegation", coder.id)).startswith("Allowed")
    await coder.call("echo")
    assert "budget:" in await command(*imagined, "--delegation", coder.id)
    assert "Say which agent" in await command(*imagined, status=1)
    fields = {"person": "owner", "agent": "coder", "tool": "app__mail"}
    held = await owner.submit("/try", fields, mode="tool", arguments='{"to": "a@b.example"}')
    assert "Approve the call" in text_of(held)
    assert len(await world.records("decision")) == 2


async def test_an_imagined_call_meets_todays_ceiling_and_the_answers_that_last(world, command):
    await world.agent(daily={"calls": 1})
    coder = await world.session()
    await world.answer(await coder.call("fetch", url="https://docs.example/a"), lasts="always")
    fetch = ("explain", "app__fetch", '{"url": "https://docs.example/b"}')
    for who in (("--agent", "coder"), ("--delegation", coder.id)):
        assert (await command(*fetch, *who)).startswith("Allowed")
    assert "symbolic links" in await command("explain", "app__read", '{"path": "a"}', *who)
    await coder.call("echo")
    assert "daily ceiling" in await command(*fetch, "--agent", "coder")
    await world.configure(people=[{"id": "owner", "roles": ["admin"], "daily": {"calls": 0}}])
    assert "people/owner" in await command(*fetch, *who)


async def test_the_review_finds_each_kind_within_its_window(office, world, command, monkeypatch):
    soon = (datetime.now(UTC) + timedelta(days=2)).isoformat()
    unused = '@id("idle") permit (principal == Person::"bo", action in Action::"x", resource);'
    await world.configure(policies=[{"name": "rules", "cedar": NO_DOCS + unused, "expires": soon}])
    coder = await world.session()
    await asyncio.gather(*(coder.call("read", path=f"docs/{n}") for n in range(12)))
    await asyncio.gather(*(coder.call("echo", n=n) for n in range(100)))
    found = json.loads(await command("policy", "review", "--json"))
    assert [(b["agent"], b["reason"], b["denials"]) for b in found["bursts"]] == [
        ("coder", "forbidden", 12)
    ]
    assert [(use["policy"], use["allowed"]) for use in found["heavy"]] == [("all", 100)]
    assert [use["rule"] for use in found["unused"] if use["policy"] == "rules"] == ["idle"]
    assert {wide["key"] for wide in found["wildcards"]} == {"all", "coder", "helper"}
    assert [each["key"] for each in found["expiring"]] == ["rules"]
    assert "100% of allowed calls" in text_of(await (await office.signed_in()).get("/review"))
    monkeypatch.setattr(traffic, "WINDOW_RECORDS", 50)
    # One of the fifty records is the sign-in.
    assert "the latest 49 decisions" in await command("policy", "review")


async def test_a_change_is_tried_and_promoted_from_the_command_line(world, command, tmp_path):
    await (await world.session()).call("read", path="docs/a")
    file = tmp_path / "docs.cedar"
    file.write_text("\npermit (principal action);")
    assert "docs.cedar:2:" in await command("policy", "contains", file, status=1)
    await world.configure(candidates=[{"name": "docs", "cedar": NO_DOCS}])
    assert "1  allow -> deny  app__read by coder" in await command("policy", "replay")
    assert "Candidates: docs" in await command("policy", "shadow")
    imagined = ("explain", "app__read", '{"path": "docs/a"}', "--agent", "coder")
    assert (await command(*imagined)).startswith("Allowed")
    assert (await command(*imagined, "--candidates")).startswith("Denied")
    await command("policy", "promote")
    assert (await command(*imagined)).startswith("Denied")


async def test_an_export_with_policies_in_their_own_files_applies_back(world, command, tmp_path):
    texts = {"Docs": NO_DOCS + " // ${HOME}", "docs": NO_DOCS, "windows": NO_DOCS + "\r\n"}
    await world.configure(policies=[{"name": name, "cedar": texts[name]} for name in texts])
    await command("export", "--to", tmp_path)
    assert "exists" in await command("export", "--to", tmp_path, status=1)
    assert await command("apply", tmp_path / "remit.yaml", "--prune") == "No changes.\n"
    (tmp_path / "policies/all.cedar").write_text(NO_DOCS)
    plan = await command("apply", tmp_path / "remit.yaml", "--dry-run")
    assert "~ policies all (cedar)" in plan
    assert "    -permit (principal, action, resource);" in plan


async def test_only_so_many_analyses_run_at_once(office, world, monkeypatch):
    monkeypatch.setattr(policies, "_analyses", asyncio.Semaphore(1))
    script, body = office.client(READ_TOKEN), {"policies": [{"name": "p", "cedar": NO_DOCS}]}
    answers = await asyncio.gather(*(script.post("/v1/replay", json=body) for _ in range(2)))
    assert sorted(answer.status_code for answer in answers) == [200, 409]


async def test_the_api_compares_agents_and_grants_and_changes_nothing(office, world):
    script, epoch = office.client(ADMIN_TOKEN), await office.db.fetchval("SELECT epoch FROM heads")

    async def answer(candidate, baseline=None):
        body = {"candidate": candidate, "baseline": baseline}
        response = await script.post("/v1/containment", json=body)
        return response.json().get("verdict") or response.status_code

    coder = {"name": "coder", "trust": "REGISTERED", "escalate_at": "never"}
    assert await answer({"agent": coder | {"caps": {"commercial": "public"}}}) == "contained"
    assert await answer({"agent": coder | {"caps": "none"}}) == "not_contained"
    assert await answer({"grant": {"hours": 2}}, {"grant": {"hours": 1}}) == "not_contained"
    assert await answer({"grant": {"caps": {"nato": "high"}}}, {"grant": {}}) == 409
    assert await answer({"grant": {}}, {"policies": []}) == 400
    assert await answer({}) == 400
    assert await office.db.fetchval("SELECT epoch FROM heads") == epoch


async def test_the_review_lists_the_sessions_that_end_first(world, superuser, command, monkeypatch):
    sessions = [await world.session() for _ in range(4)]
    for hours, session in enumerate(sessions[:3], start=1):
        await superuser.execute(
            "UPDATE delegations SET created_at = created_at - interval '1 day',"
            " expires_at = now() + $2 WHERE id = $1",
            *(session.id, timedelta(hours=hours)),
        )
    for most, shown in ((9, 3), (2, 2)):
        monkeypatch.setattr("remit.admin.actions.review.MAX_SESSIONS", most)
        found = json.loads(await command("policy", "review", "--json"))["expiring"]
        assert [each["key"] for each in found] == [session.id for session in sessions[:shown]]
