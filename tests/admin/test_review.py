"""Reviewing the suggested rows of a server that no profile knows."""

from tests.admin.office import text_of
from tests.admin.test_pages import Fields
from tests.catalog.test_profiles import definition

TOOLS = [
    definition("get_card", {"board_id": "string", "card_id": "string"}),
    definition("read_file", {"path": "string"}, description="Reads a file."),
    definition("refund_order", {"order_id": "string"}),
    definition("zap", {}),
]


async def test_doubtful_rows_come_first_with_the_reason(office, first_run):
    owner = await office.signed_in()
    await office.put(upstreams=[{"name": "shop", "command": ["serve"]}])
    await office.discover("shop", TOOLS)
    page = await owner.get("/servers/shop")
    text = text_of(page)
    order = sorted(("get_card", "read_file", "refund_order", "zap"), key=text.index)
    assert order == ["read_file", "zap", "get_card", "refund_order"]
    assert "Remit does not know its verb" in text

    await owner.submit("/servers/shop/accept", Fields(page).values)
    rows = (await office.config()).upstreams["shop"].tools
    assert "shop:card/{card_id?}" in rows["get_card"].identities
    assert rows["refund_order"].sensitive == "money"
    for name in rows:
        path = f"/servers/shop/tools/{name}"
        await owner.submit(path, Fields(await owner.get(path)).values)
    assert (await office.config()).upstreams["shop"].tools == rows
