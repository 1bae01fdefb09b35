import re
from datetime import UTC, datetime

import pytest

from remit.pdp.audit.records import ResultRecord
from tests.admin.conftest import office, world
from tests.admin.office import ADMIN_TOKEN, text_of

__all__ = ["office", "world"]


@pytest.fixture
async def busy(world):
    own, other = await world.session("member"), await world.session()
    calls = [await own.call("read", path=name) for name in ("a", "b", "c", "secrets/x")]
    await other.call("mail", to="a@x.example")
    failed = ResultRecord(datetime.now(UTC), calls[0].position, "failed", 1, 0)
    await world.db.pool.execute("SELECT append_records($1)", [failed.entry()])


async def test_the_chart_keeps_the_outcomes_apart_and_to_what_one_may_see(busy, office):
    everyone, member = await office.signed_in(), await office.signed_in("member")
    page = await everyone.get("/activity")
    assert "Calls over time: 2 allowed, 1 held, 1 denied, 1 failed" in page.text
    assert " style=" not in page.text
    assert "2 allowed, 0 held, 1 denied, 1 failed" in (await member.get("/activity")).text
    assert "a@x.example" not in (await member.get("/activity?person=owner")).text
    denied = await everyone.get("/activity?outcome=deny&period=hour")
    assert set(re.findall(r'%" fill="url\(#fill-(\w+)', denied.text)) == {"deny"}
    counts = (await office.client(ADMIN_TOKEN).get("/v1/audit/counts?person=owner")).json()
    assert [sum(span[name] for span in counts) for name in ("allow", "pending")] == [0, 1]


async def test_activity_is_filtered_by_day(busy, office):
    browser = await office.signed_in()
    assert "app__mail" in (await browser.get("/activity?from=0001-01-01&to=9999-12-31")).text
    assert "app__mail" not in (await browser.get("/activity?to=2001-01-01")).text
    assert (await browser.get("/activity?from=soon")).is_client_error


async def test_a_webhook_is_added_edited_and_deleted_without_showing_its_address(world, office):
    browser = await office.signed_in()
    fields = {"name": "ops", "url": "https://hooks.example/PLANTED", "events.alert": "on"}
    refused = await browser.submit("/webhooks/-/new", fields, format="json")
    assert refused.status_code == 422 and "24 characters" in text_of(refused)
    assert (await browser.submit("/webhooks/-/new", fields, format="slack")).status_code == 303
    for path in ("/webhooks", "/webhooks/ops", "/activity"):
        assert "PLANTED" not in (await browser.get(path)).raise_for_status().text
    shown = fields | {"url": "https://hooks.example/********", "events.approval": "on"}
    await browser.submit("/webhooks/ops", shown, format="slack", version="1")
    saved = (await office.config()).webhooks["ops"]
    assert (saved.url, saved.events) == (fields["url"], ("approval", "alert"))
    await browser.submit("/webhooks/ops/delete")
    assert (await office.client(ADMIN_TOKEN).get("/v1/webhooks")).json() == []
