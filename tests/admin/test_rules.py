import pytest

from tests.admin.office import text_of

DOCS = "name:file:///srv/app/docs"


@pytest.fixture
async def scene(office, world):
    holder = await world.session()
    read = await holder.call("read", path="docs/plan.md")
    return await office.signed_in(), holder, f"/servers/{read.upstream}/rule", read.position


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"restriction": "only", DOCS: "on"}, ["allow", "allow", "deny"]),
        ({"restriction": "never", DOCS: "on"}, ["deny", "deny", "allow"]),
        ({"restriction": "ask", "others": " /srv/app/docs/\r\n"}, ["pending", "pending", "allow"]),
        ({"restriction": "never", DOCS: "on", "changes_only": "on"}, ["allow", "deny", "allow"]),
        ({"restriction": "ask", "tool:read": "on"}, ["pending", "allow", "pending"]),
    ],
)
async def test_a_few_clicks_make_a_policy_that_holds(world, scene, fields, expected):
    owner, holder, page, _ = scene
    assert (await owner.submit(page, fields)).status_code == 303
    await world.gateway.catch_up()
    calls = (("read", "docs/a.md"), ("write", "docs/b.md"), ("read", "README.md"))
    assert [(await holder.call(tool, path=path)).outcome for tool, path in calls] == expected


async def test_names_are_offered_from_recent_calls_and_from_a_record(scene):
    owner, _, page, record = scene
    assert f"{page}?record={record}" in (await owner.get(f"/activity/{record}")).text
    for address in (page, f"{page}?record={record}"):
        assert f'name="{DOCS}"' in (await owner.get(address)).text
    for typed, advice in (("", "at least one name"), ("*", "everything"), ("ENG", "neither")):
        assert advice in text_of(await owner.submit(page, restriction="only", others=typed))
