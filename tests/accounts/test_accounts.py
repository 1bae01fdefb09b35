import asyncio
import re
from urllib.parse import urlsplit

from mcp.shared.auth import OAuthClientInformationFull
from starlette.responses import JSONResponse, RedirectResponse

from remit.pdp.config.model import Person
from remit.saving import save
from tests.admin.office import ADMIN_TOKEN, text_of
from tests.relay.rig import ERAS, LEGACY

METADATA = "/.well-known/oauth-authorization-server"


async def test_from_a_bare_url_to_each_persons_own_calls_in_a_browser(scene, page):
    async def allow_as(user):
        await page.get_by_role("button", name="Connect your account").click()
        await page.get_by_label("User").fill(user)
        await page.get_by_role("button", name="Allow").click()
        await page.get_by_text("Connected to notes.").wait_for()

    await scene.office.sign_in(page)
    await page.goto(f"{scene.office.url}/servers/-/new?way=url")
    await page.get_by_label("Name").fill("notes")
    await page.get_by_label("URL").fill(f"{scene.provider.url}/mcp")
    await page.get_by_role("button", name="Add the server").click()
    await allow_as("first")
    await page.get_by_label("Tier of whoami").select_option("READ_ONLY")
    await page.get_by_role("button", name="Accept the ticked tools").click()
    await page.get_by_text("1 accepted tool").wait_for()

    member = await scene.caller("member")
    link = re.search(r"http\S+", await member())[0]
    assert await scene.rig.decisions() == [("notes__whoami", "deny")] and not scene.provider.ran
    await scene.office.sign_in(page, "member")
    await page.goto(link)
    await allow_as("second")
    assert (await member(), await (await scene.caller())()) == ("second", "first")
    page.on("dialog", lambda dialog: dialog.accept())
    await page.get_by_role("button", name="Disconnect").click()
    await page.get_by_text("Not connected").wait_for()
    assert link in await member()
    assert [token.subject for token in scene.provider.refresh.values()] == ["first"]


async def test_each_persons_calls_carry_their_own_token_which_rests_encrypted(scene):
    await scene.register()
    await scene.connect()
    await scene.connect("member")
    await scene.status(state="up")
    callers = [await scene.caller(person, era) for person in ("owner", "member") for era in ERAS]
    answers = await asyncio.gather(*(whoami() for whoami in callers * 2))
    assert answers == ["owner", "owner", "member", "member"] * 2
    await scene.connect("member", "another")
    assert [await whoami() for whoami in callers] == ["owner", "owner", "another", "another"]

    db = scene.rig.db
    stored = repr([await db.pool.fetch(f"SELECT * FROM {t}") for t in ("accounts", "audit")])
    assert not any(token in stored for token in (*scene.provider.access, *scene.provider.refresh))
    member = await scene.browser("member")
    assert "owner" not in text_of(await member.get("/accounts"))
    assert (await member.submit("/accounts/notes/disconnect", person="owner")).status_code == 403

    await save(db, "owner", delete=[("people", "member")])
    await scene.rig.put(Person("member"))
    assert "/accounts/notes" in await (await scene.caller("member"))()
    await scene.register("/elsewhere")
    assert "/accounts/notes" in await callers[0]()
    await scene.status(needs_account=True)
    assert not any(path == "/elsewhere" for path, _ in scene.provider.seen)


async def test_a_member_is_served_while_no_administrator_has_an_account(scene):
    await scene.register()
    await scene.status(needs_account=True)
    await scene.connect("member")
    for era in ERAS:
        whoami = await scene.caller("member", era)
        assert await whoami() == "member"
        assert await whoami.client.tool_names() == {"notes__whoami"}
    owner = await scene.caller()
    listed = (await owner.client.request("tools/list"))["result"]
    assert (
        not listed["tools"] and "/accounts/notes" in listed["_meta"]["remit/unavailable"]["notes"]
    )
    assert "/accounts/notes" in await owner()


async def test_a_token_that_is_refused_again_is_not_tried_for_ever_or_shown(scene):
    await scene.register(account="shared")
    await scene.connect()
    await scene.status(state="up")
    whoami = await scene.caller()

    async def refuse(scope, receive, send):
        error = {"code": 1, "message": scene.provider.seen[-1][1]["authorization"]}
        await JSONResponse({"error": error}, 401)(scope, receive, send)

    scene.provider.instead["/mcp"] = refuse
    assert (await whoami()).endswith("HTTP 401 Unauthorized: Bearer [secret].")


async def test_a_token_is_renewed_once_for_all_calls_and_replicas(scene):
    provider, rig = scene.provider, scene.rig
    await scene.register(account="shared")
    assert (await scene.begin("member")).status_code == 403
    await scene.connect()
    await scene.status(state="up")
    callers = [await scene.caller("member")]
    rig.replica = await rig.another_replica()
    callers.append(await scene.caller("member", LEGACY))

    async def all_work():
        return await asyncio.gather(*(whoami() for whoami in callers * 4)) == ["owner"] * 8

    assert await all_work()
    # The provider first replaces the refresh token, and then twice sends none.
    for renewals, provider.rotates in enumerate((True, False, False), 1):
        provider.access.clear()
        assert await all_work() and provider.renewals == renewals
    assert len(provider.ran) == 32


async def test_an_outage_of_the_provider_passes_but_its_refusal_asks_for_a_reconnection(
    scene, monkeypatch
):
    monkeypatch.setattr("remit.gateway.upstreams.accounts.REST_SECONDS", 0)
    provider = scene.provider
    await scene.register()
    await scene.connect()
    await scene.status(state="up")
    # Its token has ended by the time that it is stored.
    provider.life = -1
    await scene.connect("member")
    provider.life, whoami = 3600, await scene.caller("member")
    provider.instead["/token"] = RedirectResponse(f"{provider.url}/moved", 307)
    assert "answered HTTP 307" in await whoami()
    assert not provider.ran and not any(path == "/moved" for path, _ in provider.seen)
    provider.instead.clear()
    assert await whoami() == "member" and provider.renewals == 1

    provider.refresh.clear()
    provider.access = {key: t for key, t in provider.access.items() if t.subject == "owner"}
    assert "/accounts/notes" in await whoami() and provider.ran == ["member"]
    assert "Expired" in text_of(await (await scene.browser("member")).get("/accounts"))
    await scene.connect("member")
    assert await whoami() == "member"


async def test_an_answer_counts_once_from_the_right_provider_for_the_person_who_began(scene):
    await scene.register()
    owner, member = await scene.browser("owner"), await scene.browser("member")
    back = await scene.authorize()
    await scene.begin("member")
    for browser, url in ((member, back), (owner, back.replace("state=", "state=x"))):
        assert "not the connection that you last began" in text_of(await browser.get(url))
    assert "is not from" in text_of(await owner.get(back.replace("iss=", "iss=x")))
    assert "last began" in text_of(await owner.get(back))
    refused = (await scene.authorize()).replace("code=", "error=access_denied&x=")
    assert "access_denied" in text_of(await owner.get(refused))

    metadata = (await owner.get(scene.provider.url + METADATA)).json()
    promise = {"authorization_response_iss_parameter_supported": True}
    scene.provider.instead[METADATA] = JSONResponse(metadata | promise)
    silent = (await scene.authorize()).replace("iss=", "x=")
    assert "is not from" in text_of(await owner.get(silent))
    assert not scene.provider.access


async def test_a_client_registered_in_advance_at_an_openid_provider(scene):
    provider, owner = scene.provider, await scene.browser("owner")
    metadata = (await owner.get(provider.url + METADATA)).json()
    del metadata["registration_endpoint"]
    metadata["token_endpoint_auth_methods_supported"] = ["client_secret_basic"]
    provider.instead[METADATA] = JSONResponse({}, 404)
    provider.instead["/.well-known/openid-configuration"] = JSONResponse(metadata)
    await scene.register()
    redirect = re.search(r"redirect URI (\S+),", text_of(await scene.begin()))[1]
    provider.clients["remit"] = OAuthClientInformationFull(
        client_id="remit",
        client_secret="a s3cret/+",
        redirect_uris=[redirect],
        scope="notes",
        token_endpoint_auth_method="client_secret_basic",
    )
    fields = {"oauth.account": "person", "oauth.client_id": "remit", "version": 1}
    fields |= {"url": f"{provider.url}/mcp", "oauth.client_secret": "a s3cret/+"}
    assert (await owner.submit("/servers/notes/edit", fields)).status_code == 303
    assert "s3cret" not in (await owner.get("/servers/notes/edit")).text
    await scene.connect()
    await scene.status(state="up")
    assert await (await scene.caller())() == "owner"

    script = scene.office.client(ADMIN_TOKEN)
    (listed,) = (await script.get("/v1/accounts")).json()
    assert listed["own"]["issuer"] == provider.url and listed["lists_tools"]
    assert (await script.post("/v1/accounts/notes/disconnect")).json()["own"] is None
    url = (await script.post("/v1/accounts/notes/connect")).json()["url"]
    assert urlsplit(url).path == "/authorize"
    await scene.status(state="down", needs_account=True)
