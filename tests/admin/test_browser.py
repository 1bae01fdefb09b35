"""The main flows, in Chromium."""

import asyncio
import json
import re
import sys

from playwright.async_api import expect

from tests.admin.office import text_of


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def test_a_held_call_appears_live_and_is_approved_by_keyboard(office, world, page):
    await world.configure(settings=[{"hold_seconds": 60}])
    coder = await world.session()
    await office.sign_in(page)
    call = asyncio.create_task(coder.call("bash", command="rm -r build", note="<i>a\u202eb"))
    card = page.get_by_role("article")
    await expect(card).to_contain_text("coder wants to delete /srv/app/build")
    await expect(card).to_contain_text("<i>aU+202Eb")
    await expect(page).to_have_title(re.compile(r"^\(1\) "))
    await expect(card).not_to_have_class(re.compile("settling"))
    await button(page, "Approve").press("Enter")
    assert (await call).outcome == "allow"
    await expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()


async def test_on_a_phone_the_like_of_a_call_is_allowed_and_then_withdrawn(office, world, page):
    await page.set_viewport_size({"width": 360, "height": 740})
    await office.sign_in(page)
    coder = await world.session()
    held = await coder.call("fetch", url=f"https://docs.example/{'long-name/' * 30}")
    await page.goto(f"{office.url}/approvals/{held.approval}")
    await page.get_by_label("Always in this project").check()
    await expect(page.get_by_text("read pages at https://docs.example")).to_be_visible()
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    await button(page, "Approve").click()
    await expect(page.get_by_text("Approved: the request")).to_be_visible()
    assert await coder.outcome("fetch", url="https://docs.example/other") == "allow"

    await page.get_by_role("link", name="Standing approvals").click()
    await button(page, "Withdraw").click()
    await expect(page.get_by_text("will ask again")).to_be_visible()
    assert await coder.outcome("fetch", url="https://docs.example/third") == "pending"


async def test_the_keyboard_keeps_its_place_while_a_page_updates(office, world, page):
    coder = await world.session()
    await office.sign_in(page)
    await page.goto(f"{office.url}/sessions/{coder.id}")
    await button(page, "Clear history").focus()
    await coder.call("echo")
    await expect(page.locator(".figure").first).to_have_text("1")
    await expect(button(page, "Clear history")).to_be_focused()


async def test_other_pages_notify_of_a_held_call_and_activity_follows_live(office, world, page):
    await page.context.grant_permissions(["notifications"])
    # The browser's own notifications, noted as they are shown. A headless page never loses focus.
    await page.add_init_script(
        """
        window.notes = [];
        document.hasFocus = () => false;
        window.Notification = class extends Notification {
          constructor(...given) {
            super(...given);
            this.onshow = () => notes.push(this);
          }
        };
        """
    )
    await office.sign_in(page)
    async with page.expect_response("**/waiting"):
        await page.goto(f"{office.url}/activity")
    held = await (await world.session()).call("mail", to="a@example.com")
    await expect(page.get_by_role("row").nth(1)).to_contain_text("Held")
    await expect(page.locator("#menu [data-waiting]")).to_have_text("1")
    await page.wait_for_function("() => notes.length")
    shown = await page.evaluate("notes.map((note) => note.body)")
    assert shown == ["coder wants to send mail to a@example.com"]
    await page.evaluate("notes[0].dispatchEvent(new Event('click'))")
    await page.wait_for_url(f"**/approvals/{held.approval}")


async def test_another_local_server_gets_the_cookie_but_cannot_look_or_approve(office, world, page):
    held = await (await world.session()).call("mail", to="a@example.com")
    await office.sign_in(page)
    requests = []

    async def serve(reader, writer):
        requests.append((await reader.read(65536)).decode())
        writer.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<p>Preview</p>")
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        await page.goto(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/")
    assert await page.evaluate("localStorage.length") == 0
    cookie = re.search(r"Cookie: (.*)\r", "".join(requests))[1]
    script, path = office.client(), f"/approvals/{held.approval}"
    assert (await script.get(path, headers={"cookie": cookie})).status_code == 401
    refusal = await script.post(f"{path}/approve", headers={"cookie": cookie})
    assert "did not prove" in text_of(refusal)
    assert len(await office.pending()) == 1


async def test_a_link_opens_where_it_leads_and_data_stays_text(office, world, page):
    await (await world.session()).call("bash", command="rm '<b>a'")
    await office.sign_in(page)
    await page.goto(f"{office.url}/approvals#main")
    assert page.url == f"{office.url}/#main"
    assert await page.evaluate("document.compatMode") == "CSS1Compat"
    await page.goto(f"{office.url}/waiting")
    assert "<b>a" in await page.inner_text("body")
    await page.evaluate("localStorage.clear()")
    await page.goto(office.url)
    await expect(page.get_by_role("heading", name="Sign in to continue")).to_be_visible()


async def test_a_faulty_policy_is_kept_and_its_line_is_selected(office, first_run, page):
    await office.sign_in(page)
    await page.goto(f"{office.url}/policies/-/new")
    source = "\npermit (principal, action, resource);\nforbid (principal action);"
    await page.get_by_label("Name").fill("mine")
    await page.get_by_role("textbox", name="Rules").fill(source)
    await button(page, "Review and save").click()
    await button(page, "Line 3").click()
    await expect(page.locator("#source")).to_have_value(source)
    selected = await page.locator("#source").evaluate("field => field.selectionStart")
    assert source[selected:].startswith("forbid")


async def test_the_checklist_leads_from_nothing_to_an_allowed_call(remit, admin_page, tmp_path):
    page = admin_page
    (tmp_path / "note.txt").write_text("Hello")
    server = {"command": sys.executable, "args": ["-m", "remit.demo.files", str(tmp_path)]}
    await page.get_by_role("link", name="Add a server").click()
    await page.get_by_role("link", name="Paste from a client").click()
    await page.get_by_role("textbox").fill(json.dumps({"mcpServers": {"files": server}}))
    await button(page, "Add the servers").click()
    await button(page, "Accept the ticked tools").click()
    await button(page, "Give me access").click()
    await expect(page.get_by_text("3 of 5 done")).to_be_visible()
    await page.get_by_role("link", name="Connect", exact=True).click()
    await button(page, "Start a session").click()
    await page.get_by_role("link", name="Done").wait_for()
    await page.get_by_text("Cursor", exact=True).click()
    pasted = json.loads(await page.locator("details[open] pre").inner_text())["mcpServers"]["remit"]
    await page.get_by_role("link", name="Done").click()
    await expect(page.get_by_text("4 of 5 done")).to_be_visible()

    session = {"url": pasted["url"], "token": pasted["headers"]["Authorization"].split()[1]}
    answer = remit.call(session, "files__read_file", path=str(tmp_path / "note.txt"))
    assert answer["result"]["content"][0]["text"] == "Hello"
    await expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
