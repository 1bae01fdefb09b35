"""Routine in the consent form and in token exchange."""

from msgspec.structs import replace

from remit.saving import save
from remit.store.config import load_config
from remit.store.delegations import get_delegation

KINDS = ("workspace", "localhost")


async def test_consent_shows_routine_and_the_person_or_a_child_can_drop_it(local):
    async def routine(tokens):
        return (await get_delegation(local.db, tokens["delegation"])).grant.routine

    coder = (await load_config(local.db)).agents["coder"]
    await save(local.db, "owner", [("agents", replace(coder, routine=KINDS))])
    page = await local.browser.get(await local.consent_page())
    assert "Call servers on this machine" in page.text
    assert await routine(await local.connect({"no_routine": "on"})) == ()

    root = await local.connect({})
    assert await routine(root) == KINDS
    for asked, left in (("localhost", ("localhost",)), ("none", ())):
        child = await local.exchange(root["access_token"], routine=asked)
        assert await routine(child.json()) == left
    assert (
        "routine: it makes" in (await local.exchange(root["access_token"], routine="confined")).text
    )
