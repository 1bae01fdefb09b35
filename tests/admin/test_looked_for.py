"""What people look for on the pages."""

import csv
import html
import re
from pathlib import Path

import pytest

from remit.admin.layout import laid_out
from remit.saving import save
from tests.admin.office import text_of

PHONE = {"width": 390, "height": 800}


@pytest.fixture
async def owner(office, world):
    return await office.signed_in()


async def test_a_card_shows_an_edit_as_a_diff_and_says_what_a_write_replaces(world, owner):
    row = {"tier": "DESTRUCTIVE", "arguments": {"path": "path"}}
    tools = {"write_file": row, "edit_file": row}
    await world.configure(upstreams=[{"name": "app", "cwd": "/srv/app", "tools": tools}])
    coder = await world.session()

    async def shown(tool, **arguments):
        held = await coder.call(tool, path="a.py", **arguments)
        return (await owner.get(f"/approvals/{held.approval}/arguments")).text

    change = {"oldText": "same\nx = 1", "newText": "same\n<b>", "unheard_of": "kept"}
    for page in (await shown("edit_file", edits=[change]), await shown("edit_file", **change)):
        assert "<span>  same</span><del>- x = 1</del><ins>+ &lt;b&gt;</ins>" in page
        assert "kept" in page
    written = await shown("write_file", content="new")
    assert "<ins>+ new</ins>" in written
    assert "replaces all that the file holds" in written
    assert "replaces" not in await shown("write_file", content="new", mode="append")
    assert (await shown("write_file", content="é" * 5000)).count("é") == 5000


def test_a_files_last_line_break_is_not_shown_as_another_line():
    for content, lines in (("a\n", ["a"]), ("a\n\n", ["a", ""])):
        [part] = laid_out({"content": content}, "files__write_file")
        assert part.shown == [("+", line) for line in lines]


async def test_on_a_phone_a_long_call_is_answered_in_its_place(office, world, page):
    coder = await world.session()
    for number in range(5):
        await coder.call("mail", to=f"n{number}@example.com", body="line\n" * 700)
    await page.set_viewport_size(PHONE)
    await office.sign_in(page)
    cards = page.locator(".approval")
    await cards.last.get_by_text("It goes on for 689 lines").wait_for()
    assert (await cards.first.bounding_box())["height"] < 1.5 * PHONE["height"]

    await cards.nth(2).get_by_role("button", name="Approve").click()
    note = page.get_by_role("status").filter(has_text="n2@example.com")
    await note.wait_for()
    await page.locator(".approval:focus", has_text="n3@example.com").wait_for()
    await cards.last.get_by_text("It goes on for").wait_for()
    assert 0 <= (await cards.nth(2).locator("h2").bounding_box())["y"] < PHONE["height"]
    await note.wait_for(state="hidden")


async def test_a_persons_page_shows_what_they_may_do_with_no_session(office, world, owner):
    await save(office.db, "owner", delete=[("policies", "all")])
    assert "app: nothing" in text_of(await owner.get("/people/member"))
    await owner.submit("/policies/-/grant", who="person:member", max_tier="READ_ONLY")
    page = text_of(await owner.get("/people/member"))
    assert "app: 5 of 9 tools" in page
    assert "refund" not in page


async def test_a_person_can_be_deleted_but_not_by_themselves(office, world, owner):
    theirs = await world.session("member")
    assert "/people/-/delete" in (await owner.get("/people/member")).text
    assert (await owner.submit("/people/-/delete", id="owner")).status_code == 409
    await owner.submit("/people/-/delete", id="member")
    assert list((await office.config()).people) == ["owner"]
    assert await theirs.outcome("echo") == "deny"


async def test_activity_finds_several_words_and_keeps_its_filters(world, owner):
    coder = await world.session()
    wanted = await coder.call("read", path="secrets/plan b.txt")
    other = await coder.call("read", path="b.txt plan")

    async def found(text):
        page = await owner.get("/activity", params={"text": text, "kind": "decision"})
        return dict(re.findall(r'href="/activity/(\d+)([^"]*)"', page.text))

    assert list(await found("PLAN app__read")) == [str(other.position), str(wanted.position)]
    assert list(await found('"plan b"')) == [str(wanted.position)]
    [(seq, query)] = (await found("plan secrets")).items()
    record = await owner.get(f"/activity/{seq}{html.unescape(query)}")
    assert 'href="/activity?text=plan+secrets&amp;kind=decision">←' in record.text


async def test_activity_exports_what_its_filters_show(office, world, page, monkeypatch):
    monkeypatch.setattr("remit.audit.search.LOCATED_AT_ONCE", 2)
    await world.configure(people=[{"id": "=1+1"}])
    coder = await world.session("=1+1")
    await coder.call("read", path="fine.txt")
    await (await world.session()).call("read", path="secrets/not theirs")
    for number in range(3):
        await coder.call("read", path=f'secrets/é,"{number}')
    await office.sign_in(page, "=1+1")
    await page.goto(f"{office.url}/activity?outcome=deny")
    async with page.expect_download() as download:
        await page.get_by_role("button", name="Export as CSV").click()
    rows = list(csv.DictReader(saved_lines(await (await download.value).path())))
    assert [row["what"] for row in rows] == [f'read /srv/app/secrets/é,"{n}' for n in (2, 1, 0)]
    assert {row["person"] for row in rows} == {"'=1+1"}


def saved_lines(path):
    return Path(path).read_text("utf-8-sig").splitlines()


async def test_sessions_show_their_calls_and_are_found_by_a_sub_agent(world, owner):
    root, idle = await world.session(), await world.session()
    await root.call("echo")
    await root.call("read", path="secrets/a")
    await (await world.child(root)).call("echo")
    await root.call("bash", command="git push origin main")
    listed = await owner.get("/sessions")
    assert "2 allowed, 1 held, 1 denied" in text_of(listed)
    assert "No calls" in text_of(listed)
    assert listed.text.count('data-label="Last call"') == 1
    found = (await owner.get("/sessions?agent=helper")).text
    assert root.id in found
    assert idle.id not in found


async def test_one_page_says_what_a_call_is_and_how_it_is_decided(owner):
    assert (await owner.get("/explain?tool=a")).headers["location"] == "/try?mode=tool&tool=a"
    who = {"mode": "tool", "person": "owner", "agent": "coder", "tool": "app__bash"}
    page = text_of(await owner.submit("/try", who, arguments='{"command": "git push --force"}'))
    assert "What it does" in page
    assert "Approve the call" in page
