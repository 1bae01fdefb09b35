"""One gesture has one effect."""

import asyncio
import re
import secrets
from datetime import timedelta
from html.parser import HTMLParser

import httpx
import pytest
from playwright.async_api import expect
from starlette.routing import compile_path

from remit.admin import routing
from remit.admin.app import PAGES
from remit.admin.submissions import ALREADY_SENT
from remit.store import submissions
from tests.admin.office import READ_TOKEN, Office, text_of
from tests.admin.test_browser import button
from tests.admin.test_every_page import addresses  # noqa: F401

NEW_KEY = {"name": "deploys", "scopes.read": "on", "page_view": "1"}
# What a person would type into the fields that start empty.
TYPED = {"name": "typed", "id": "typed", "agent": "coder", "redirect_uris": "https://c.example/"}


class Forms(HTMLParser):
    """What each button of a page would post, by where it would."""

    def __init__(self, address, source):
        super().__init__()
        self.address, self.posts, self.action, self.open = address, [], None, None
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        has, name = dict(attributes), dict(attributes).get("name")
        if tag == "form" and has.get("method") == "post":
            self.action, self.fields = has.get("action", self.address), {}
        elif self.action is None:
            return
        elif tag == "button" and has.get("type") != "button":
            own = {name: has["value"]} if name else {}
            self.posts.append((has.get("formaction", self.action), self.fields, own))
        elif tag == "input" and has.get("type") in ("checkbox", "radio"):
            self.fields |= {name: has.get("value", "on")} if "checked" in has else {}
        elif tag == "option" and self.open:
            if "selected" in has or self.open[1] not in self.fields:
                self.fields[self.open[1]] = has["value"] or TYPED.get(self.open[1], "")
        elif tag in ("select", "textarea"):
            self.open = (tag, name)
        elif tag == "input" and name:
            self.fields[name] = has.get("value") or TYPED.get(name, "")

    def handle_data(self, text):
        if self.open and self.open[0] == "textarea":
            self.fields[self.open[1]] = text.strip() or TYPED.get(self.open[1], "")

    def handle_endtag(self, tag):
        self.open = None if tag in ("select", "textarea") else self.open
        self.action = None if tag == "form" else self.action


@pytest.fixture
async def replicas(office, open_db, tenant, tmp_path):
    """One browser, as two admin apps over one database see it."""
    other = await Office(await open_db(tenant), office._stack).open(tmp_path)
    return await office.signed_in(), await other.signed_in()


async def test_every_form_is_carried_out_once_however_often_it_is_sent(
    office,
    addresses,  # noqa: F811
    replicas,
    monkeypatch,
):
    """A form is sent as its page fills it in, and a route that no page here offers is sent bare."""
    done, real = [], routing.once

    async def counted(visit, form, carry_out):
        async def noted():
            response = await carry_out()
            done.extend([form["page_view"]] * (response.status_code < 400))
            return response

        return await real(visit, form, noted)

    monkeypatch.setattr(routing, "once", counted)
    routes = [page.path for page in PAGES if page.method == "POST"]
    forms = {route: (re.sub(r"{[^}]*}", "1", route), {}) for route in routes}
    for address in addresses:
        for action, fields, own in Forms(address, (await replicas[0].get(address)).text).posts[
            ::-1
        ]:
            route = next(r for r in routes if compile_path(r)[0].match(action.partition("?")[0]))
            forms[route] = action, fields | own
    # They lead to a provider, and there is none here.
    for route in ("/accounts/{name}/connect", "/servers/{name}/oauth"):
        forms[route] = re.sub(r"{[^}]*}", "none", route), {}

    def destroys(route):
        ends = re.search("delete|remove|revoke|stop|refuse|reject|discard", route)
        return route == "/sign-out", bool(ends), "sign-in" in route

    worked = set()
    for route in sorted(forms, key=destroys):
        (action, fields), view = forms[route], secrets.token_hex(8)
        # A link signs in at the address that it was made for.
        first, second = [replicas[0]] * 2 if "/sign-" in route else replicas
        answers = await asyncio.gather(
            *(client.submit(action, fields, page_view=view) for client in (first, second))
        )
        records = await office.db.pool.fetchval("SELECT count(*) FROM audit")
        answers.append(await first.submit(action, fields, page_view=view))
        assert await office.db.pool.fetchval("SELECT count(*) FROM audit") == records, route
        assert done.count(view) <= 1, route
        assert len({answer.status_code for answer in answers}) == 1, route
        if view in done:
            worked.add(route)
            assert len({(a.text, a.headers.get("location")) for a in answers}) == 1, route
    assert worked >= {"/api-keys", "/clients", "/agents/{name}/connect", "/consent/{id}"}
    assert worked >= {"/policies/-/grant", "/confirm/{id}", "/sign-in/{secret}", "/sign-out"}
    assert len(worked) > len(routes) / 2, set(routes) - worked


async def test_a_secret_is_shown_again_only_briefly_and_is_not_stored(
    office, first_run, monkeypatch
):
    owner = await office.signed_in()
    secret = re.search(r'id="secret">(\S+)<', (await owner.submit("/api-keys", NEW_KEY)).text)[1]
    assert secret in (await owner.submit("/api-keys", NEW_KEY)).text
    assert secret.encode() not in await office.db.pool.fetchval("SELECT answer FROM submissions")
    monkeypatch.setattr(submissions, "ANSWER_LIFE", timedelta(0))
    assert ALREADY_SENT in text_of(await owner.submit("/api-keys", NEW_KEY))
    assert await office.db.pool.fetchval("SELECT count(*) FROM api_keys") == 1
    await owner.submit("/api-keys", NEW_KEY, page_view="2")
    assert await office.db.pool.fetchval("SELECT count(*) FROM api_keys") == 2


async def test_strangers_leave_no_rows(office, first_run):
    for path in ("/sign-in/guess", "/sign-in", "/oidc/start", "/api-keys"):
        await office.client().submit(path, page_view="1")
    assert not await office.db.pool.fetch("SELECT FROM submissions")


async def test_a_command_that_has_exited_cannot_be_confirmed(office, world):
    command, owner = office.client(READ_TOKEN), await office.signed_in()
    asked = (await command.post("/v1/sessions", json={"agent": "coder"})).json()["confirmation"]
    path = f"/confirm/{asked['id']}"
    [(_, fields, _), *_] = Forms(path, (await owner.get(path)).text).posts[-2:]
    with pytest.raises(httpx.ReadTimeout):
        headers = {"remit-secret": asked["secret"]}
        await command.get(f"/v1/confirmations/{asked['id']}", headers=headers, timeout=0.5)
    async with asyncio.timeout(30):
        while "has exited" not in (await owner.get(path)).text:
            await asyncio.sleep(0.1)
    assert (await owner.submit(path, fields)).status_code == 409
    assert not await office.db.pool.fetch("SELECT FROM delegations")


async def test_a_double_click_answers_one_call_and_enter_on_a_choice_none(office, world, page):
    coder = await world.session()
    for number in range(4):
        await coder.call("fetch", url=f"https://host{number}.example/")
    await office.sign_in(page)
    approve = button(page, "Approve").first
    await expect(approve).to_be_enabled()
    await page.get_by_label("This session").first.press("Enter")
    for left in (3, 2):
        await approve.click(trial=True)
        box = await approve.bounding_box()
        async with page.expect_navigation():
            await page.mouse.click(box["x"] + 20, box["y"] + 10)
        await expect(approve).to_be_enabled()
        await approve.click(trial=True)
        assert len(await office.pending()) == left
        # On a busy machine no real second click can be timed, so the page's clock stands still.
        await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 10"))
        await page.get_by_role("heading", name="Approvals").click()
        await page.reload()
        await expect(approve).to_be_enabled()
        await approve.click(force=True)
        await page.clock.resume()
        await approve.click(trial=True)
        assert len(await office.pending()) == left


async def test_a_double_click_and_a_reload_make_one_key(office, first_run, page):
    await office.sign_in(page)
    await page.goto(f"{office.url}/api-keys")
    await page.get_by_label("Name").fill("deploys")
    await button(page, "Make the key").dblclick()
    await expect(page.locator("#secret")).to_be_visible()
    await page.wait_for_load_state()
    assert (await page.reload()).request.method == "GET"
    await expect(page.get_by_role("cell", name="deploys")).to_have_count(1)
    await expect(page.locator("#secret")).to_have_count(0)
    assert await office.db.pool.fetchval("SELECT count(*) FROM api_keys") == 1
