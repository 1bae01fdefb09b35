"""Signing in through a real provider."""

import html
import re
from contextlib import AsyncExitStack
from urllib.parse import parse_qsl, urlsplit

import pytest

from remit.admin.oidc.settings import read_settings
from tests.admin.office import ADMIN_TOKEN, Office, text_of
from tests.support.provider import ADMINISTRATOR, CLIENT_SECRET

BO = {"email": "Bo@Example.com", "email_verified": True, "name": "Bo"}


@pytest.fixture
async def open_office(db, first_run, tmp_path, provider):
    async with AsyncExitStack() as stack:

        def opening(**env):
            return Office(db, stack).open(tmp_path, read_settings(provider.env | env), True)

        yield opening


@pytest.fixture
async def office(open_office):
    return await open_office()


async def authorized(office, subject, then="/"):
    """A new browser, and the answer that the provider sends it back with."""
    browser = office.client()
    started = await browser.submit("/oidc/start", then=then)
    url = html.unescape(re.search(r'href="(http[^"]+)"', started.text)[1])
    response = await browser.get(url)
    response = await browser.post(
        response.next_request.url, data={"account": subject}, follow_redirects=True
    )
    return browser, dict(parse_qsl(urlsplit(str(response.url)).query))


async def sign_in(office, subject, then="/"):
    browser, answer = await authorized(office, subject, then)
    return browser, await browser.submit("/oidc/callback", answer)


async def test_in_a_browser_the_first_administrator_comes_back_to_the_page_asked_for(
    office, provider, page
):
    await page.goto(f"{office.url}/sessions?show=all")
    await provider.sign_in(page)
    assert page.url == f"{office.url}/sessions?show=all"
    await page.goto(f"{office.url}/settings")
    await page.get_by_role("button", name="Save").click()
    await page.get_by_text("Saved the settings").wait_for()
    assert (await office.config()).people[ADMINISTRATOR].roles == ("admin",)


async def test_groups_follow_the_provider_and_an_unchanged_sign_in_keeps_the_epoch(
    office, provider
):
    provider.account("bo", **BO, groups=["staff", "finance"])
    await sign_in(office, "bo")
    groups = ["staff", "added here", "finance"]
    await office.put(people=[{"id": "bo@example.com", "name": "Bo", "groups": groups}])
    epoch = await office.db.fetchval("SELECT epoch FROM heads")
    assert (await sign_in(office, "bo"))[1].status_code == 303
    assert await office.db.fetchval("SELECT epoch FROM heads") == epoch

    provider.account("bo", **BO, groups=["staff"])
    browser, _ = await sign_in(office, "bo")
    assert (await office.config()).people["bo@example.com"].groups == ("staff", "added here")

    script = office.client(ADMIN_TOKEN)
    await script.post(
        "/v1/sessions",
        json={"agent": "assistant", "person": "bo@example.com", "dpop_jkt": "a" * 43},
    )
    assert len((await script.get("/v1/sessions?live=true")).json()) == 1
    provider.account("bo", **BO)
    assert (await sign_in(office, "bo"))[1].status_code == 403
    assert (await browser.get("/")).status_code == 401
    assert (await script.get("/v1/sessions?live=true")).json() == []


async def test_a_new_key_and_claims_that_only_userinfo_has(office, provider):
    provider.account("bo", **BO, groups=["staff"])
    await sign_in(office, "ada")
    provider.rotate_key(thin=True)
    assert (await sign_in(office, "bo"))[1].status_code == 303
    assert (await office.config()).people["bo@example.com"].groups == ("staff",)
    provider.rotate_key()


async def test_strangers_unverified_addresses_and_reassigned_ones_become_nobody_else(
    office, provider
):
    await office.put(people=[{"id": "BO@example.com", "roles": ["auditor"]}])
    provider.account("stranger", email="eve@example.com", email_verified=True)
    provider.account("owner", **BO | {"email_verified": False}, groups=["staff"])
    provider.account("bo", **BO)
    provider.account("successor", **BO)
    assert "add eve@example.com" in text_of((await sign_in(office, "stranger"))[1])
    await sign_in(office, "owner")
    assert (await sign_in(office, "bo"))[1].status_code == 303
    assert "another account" in text_of((await sign_in(office, "successor"))[1])
    provider.account("bo", email=ADMINISTRATOR.replace("ada", "renamed"), email_verified=True)
    assert (await sign_in(office, "bo"))[1].status_code == 303
    people = (await office.config()).people
    assert {id: person.roles for id, person in people.items()} == {
        "owner": ("admin",),
        "oidc:owner": ("member",),
        "BO@example.com": ("auditor",),
    }


async def test_pruning_spares_those_who_joined_and_the_disabled_stay_out(office, provider):
    provider.account("bo", **BO, groups=["staff"])
    await sign_in(office, "bo")
    await office.put(people=[{"id": "bo@example.com", "enabled": False}, {"id": "listed"}])
    await office.client(ADMIN_TOKEN).post("/v1/config/apply", json={"document": {}, "prune": True})
    assert set((await office.config()).people) == {"owner", "bo@example.com"}
    assert (await sign_in(office, "bo"))[1].status_code == 403


async def test_a_file_neither_drops_nor_restores_what_the_provider_decides(office, provider):
    for groups in (["staff", "finance"], ["staff", "contractors"]):
        provider.account("bo", **BO, groups=groups)
        await sign_in(office, "bo")
    file = {"document": {"people": [{"id": "bo@example.com", "groups": ["finance", "on call"]}]}}
    await office.client(ADMIN_TOKEN).post("/v1/config/apply", json=file)
    groups = (await office.config()).people["bo@example.com"].groups
    assert groups == ("staff", "contractors", "on call")


async def test_unlinking_passes_the_person_on_without_what_the_old_account_held(office, provider):
    provider.account("bo", **BO, groups=["staff", "finance"])
    provider.account("successor", **BO, groups=["staff"])
    old, _ = await sign_in(office, "bo")
    ada, _ = await sign_in(office, "ada")
    assert "bo at " in text_of(await ada.get("/people/bo@example.com"))
    found = (await ada.get("/people?text=FINANCE")).text
    assert re.findall(r'href="/people/(\w+)', found) == ["bo"]
    await office.put(upstreams=[{"name": "mail", "url": "https://mail.example", "oauth": {}}])
    await office.db.pool.execute(
        "INSERT INTO accounts (upstream, holder, id, binding, issuer, connected_by)"
        " VALUES ('mail', 'bo@example.com', '', '', '', '')"
    )
    await ada.submit("/people/-/unlink", person="bo@example.com")
    assert not await office.db.pool.fetch("SELECT FROM accounts")
    assert (await sign_in(office, "successor"))[1].status_code == 303
    assert (await office.config()).people["bo@example.com"].groups == ("staff",)
    assert (await old.get("/")).status_code == 401


async def test_a_key_rests_while_its_owner_stays_away_from_the_provider(office):
    ada, _ = await sign_in(office, "ada")
    made = await ada.submit("/api-keys", {"scopes.read": "on"}, name="script")
    script = office.client(re.search(r"remit_key_\w+", made.text)[0])
    for days, status in ((29, 200), (31, 401)):
        away = "UPDATE identities SET signed_in_at = now() - make_interval(days => $1)"
        await office.db.pool.execute(away, days)
        assert (await script.get("/v1/me")).status_code == status
    assert "signs in" in (await script.get("/v1/me")).json()["error"]
    await sign_in(office, "ada")
    assert (await script.get("/v1/me")).status_code == 200


async def test_an_answer_works_once_and_only_for_the_sign_in_that_asked(office, monkeypatch):
    browser, answer = await authorized(office, "ada", then="//elsewhere.example/")
    _, other = await authorized(office, "ada")
    for wrong in ({"browser_key": "x" * 64}, {"state": answer["state"][:-4]}, {"state": ""}):
        assert (await browser.submit("/oidc/callback", answer | wrong)).status_code == 403
    swapped = await browser.submit("/oidc/callback", answer | {"code": other["code"]})
    assert "invalid_grant" in swapped.text
    assert (await browser.submit("/oidc/callback", answer)).headers["location"] == "/"
    assert (await browser.submit("/oidc/callback", answer)).status_code == 502
    monkeypatch.setattr("remit.admin.tickets.LIFE_SECONDS", -1)
    assert "took too long" in text_of((await sign_in(office, "ada"))[1])


async def test_wrong_settings_are_named_and_the_secret_never_shows(open_office, provider):
    office = await open_office(REMIT_OIDC_CLIENT_SECRET="mistyped secret")
    refused = (await sign_in(office, "ada"))[1]
    assert "invalid_client" in refused.text
    assert "mistyped" not in refused.text
    assert CLIENT_SECRET not in repr(read_settings(provider.env))
    alias = await open_office(REMIT_OIDC_ISSUER=provider.issuer.replace("127.0.0.1", "localhost"))
    assert "calls itself" in text_of(await alias.client().submit("/oidc/start"))


async def test_on_a_network_links_sign_nobody_in(office):
    assert (await office.client().submit(await office.link())).status_code == 401
