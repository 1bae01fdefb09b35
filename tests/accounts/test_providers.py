"""Stand-ins that answer as well-known providers are reported to."""

from urllib.parse import parse_qsl, urlsplit

import pytest
from mcp.shared.auth import OAuthClientInformationFull
from starlette.requests import Request
from starlette.responses import JSONResponse

from remit.errors import Refused
from remit.outbound.accounts import connecting, quirks
from remit.outbound.accounts.discovery import OAUTH, OPENID, RESOURCE
from remit.pdp.config.model import Upstream, UpstreamOAuth
from tests.admin.office import text_of

NEEDED = ("authorization_endpoint", "token_endpoint")


def pose_as(monkeypatch, issuer):
    monkeypatch.setitem(quirks.KNOWN, "127.0.0.1", quirks.quirks_of(issuer))


async def metadata_of(scene):
    return (await (await scene.browser("owner")).get(scene.provider.url + OAUTH)).json()


async def asked_for(scene):
    leaving = await scene.begin()
    assert leaving.status_code == 200, text_of(leaving)
    return dict(parse_qsl(urlsplit(leaving.headers["refresh"].partition("url=")[2]).query))


async def test_google_is_asked_for_a_refresh_token(scene, monkeypatch):
    await scene.register()
    assert "access_type" not in await asked_for(scene)
    pose_as(monkeypatch, "https://accounts.google.com/")
    assert {"access_type": "offline", "prompt": "consent"}.items() <= (
        await asked_for(scene)
    ).items()


@pytest.mark.parametrize(
    ("named", "given"), [("organizations", "{tenantid}"), ("contoso.example", "72f988bf")]
)
async def test_entra_id_connects(scene, monkeypatch, named, given):
    provider, forms = scene.provider, []

    async def token(scope, receive, send):
        forms.append(dict(await Request(scope, receive).form()))
        issued = {"access_token": "a", "refresh_token": "r", "expires_in": 3599}
        await JSONResponse(issued)(scope, receive, send)

    issuer = f"{provider.url}/{named}/v2.0"
    resource = {"resource": f"{provider.url}/mcp", "authorization_servers": [issuer]}
    endpoints = {k: v for k, v in (await metadata_of(scene)).items() if k in NEEDED}
    provider.instead = {
        f"{RESOURCE}/mcp": JSONResponse(resource),
        f"/{named}/v2.0{OPENID}": JSONResponse(
            {"issuer": issuer.replace(named, given)} | endpoints
        ),
        "/token": token,
    }
    await scene.register(client_id="app", scopes=("api://notes/read",))
    assert "is that of" in text_of(await scene.begin())
    pose_as(monkeypatch, "https://login.microsoftonline.com/common/v2.0")
    asked = await asked_for(scene)
    assert asked["scope"] == "api://notes/read offline_access"
    assert asked["code_challenge_method"] == "S256" and not {"resource", "prompt"} & asked.keys()
    answer = {"code": "c", "state": asked["state"], "iss": f"{provider.url}/72f988bf/v2.0"}
    back = await (await scene.browser("owner")).get("/accounts/notes/callback", params=answer)
    assert back.status_code == 303 and "resource" not in forms[0] and forms[0]["code_verifier"]


def test_only_entra_itself_may_vary_its_issuer():
    common = "https://login.microsoftonline.com/common/v2.0"
    assert not quirks.is_issuer(common, "https://other.example/common/v2.0")
    assert not quirks.is_issuer(common, "")
    lookalike = "https://notlogin.microsoftonline.com.example/common/v2.0"
    assert not quirks.is_issuer(lookalike, lookalike.replace("common", "{tenantid}"))


async def test_only_a_refusal_of_the_grant_erases_the_refresh_token(scene, monkeypatch):
    monkeypatch.setattr("remit.gateway.upstreams.accounts.REST_SECONDS", 0)
    provider = scene.provider
    await scene.register()
    await scene.connect()
    await scene.status(state="up")
    provider.life = -1
    await scene.connect("member")
    whoami = await scene.caller("member")
    for status, error in (
        *((200, "internal_error"), (200, "ratelimited"), (200, "bad_client_secret")),
        *((200, "incorrect_client_credentials"), (401, "invalid_client"), (400, "invalid_request")),
        *((400, {"code": 7}), (503, "invalid_grant")),
    ):
        provider.instead["/token"] = JSONResponse({"ok": False, "error": error}, status)
        assert "needs its sign-in renewed" in await whoami(), error
    provider.instead.clear()
    assert await whoami() == "member"
    provider.instead["/token"] = JSONResponse({"error": "bad_refresh_token"})
    assert "needs the account of member" in await whoami()


async def test_a_provider_without_registration_knows_remit_by_its_document(scene, db):
    provider, admin_url = scene.provider, "https://admin.example"
    metadata = await metadata_of(scene) | {"client_id_metadata_document_supported": True}
    provider.instead[OAUTH] = JSONResponse(metadata | {"registration_endpoint": None})
    await scene.register()
    upstream = Upstream("notes", f"{provider.url}/mcp", oauth=UpstreamOAuth())
    with pytest.raises(Refused, match="must register"):
        await connecting.begin(db, "owner", upstream, scene.office.url)
    url = await connecting.begin(db, "owner", upstream, admin_url)
    client_id, stranger = dict(parse_qsl(urlsplit(url).query))["client_id"], scene.office.client()
    served = await stranger.get(client_id.removeprefix(admin_url))
    document = OAuthClientInformationFull.model_validate_json(
        served.text.replace(scene.office.url, admin_url)
    )
    assert document.client_id == client_id
    provider.clients[client_id] = document.model_copy(update={"scope": "notes"})
    login = (await stranger.get(url)).headers["location"]
    back = (await stranger.post(login, data={"user": "owner"})).headers["location"]
    await connecting.finish(db, "owner", upstream, dict(parse_qsl(urlsplit(back).query)))
    await scene.status(state="up")
