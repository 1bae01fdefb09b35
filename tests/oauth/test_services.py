"""Services sign in by client credentials: with a secret, their own key, or a workload token."""

import secrets
import time

import httpx2
import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from mcp.client.auth.extensions.client_credentials import SignedJWTParameters
from mcp.client.oauth import ClientCredentialsAuth

from remit.gateway import app as gateway_app
from remit.gateway.oauth.assertions import JWT_BEARER
from remit.outbound import openid
from remit.pdp.config.problems import Invalid
from remit.saving import save
from tests.enforce.world import items
from tests.oauth.replica import AGENT

KEY, OTHER_KEY = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
RSA_KEY, EDWARDS_KEY = rsa.generate_private_key(65537, 2048), ed25519.Ed25519PrivateKey.generate()
JOB = "repo:acme/reports:ref:refs/heads/main"
SPONSOR = {"id": "sponsor", "groups": ["data"]}


def public(key):
    form = forms.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(forms.Encoding.PEM, form).decode()


def private(key):
    form = forms.PrivateFormat.PKCS8
    return key.private_bytes(forms.Encoding.PEM, form, forms.NoEncryption()).decode()


async def add(replica, name="nightly", person=None, **service):
    service = {"sponsor": "group:data", "agent": "plain", "public_keys": [public(KEY)], **service}
    people = [SPONSOR, {"id": name, "service": service, **(person or {})}]
    return await save(replica.db, "owner", items(people=people))


async def secret_of(replica, name="nightly"):
    return (await replica.api.post(f"/v1/principals/{name}/secrets")).json()


def signed(replica, key=KEY, algorithm="ES256", kid=None, **changes):
    claims = {"iss": "nightly", "sub": "nightly", "aud": replica.url, "exp": time.time() + 60}
    claims = {k: v for k, v in (claims | {"jti": secrets.token_hex()} | changes).items() if v}
    return jwt.encode(claims, key, algorithm, headers=kid and {"kid": kid})


async def sign_in(replica, assertion=None, **form):
    if assertion:
        form = {"client_assertion_type": JWT_BEARER, "client_assertion": assertion, **form}
    return await replica.token(grant_type="client_credentials", **form)


def refusal(response):
    assert (response.status_code, response.json()["error"]) == (401, "invalid_client")
    return response.json()["error_description"]


@pytest.fixture
async def issuer():
    """A CI system's discovery document and keys."""

    class Issuer:
        keys, asked = {"first": RSA_KEY}, 0

    async def describe(request):
        Issuer.asked += 1
        return web.json_response({"issuer": Issuer.url, "jwks_uri": f"{Issuer.url}/keys"})

    async def keys(request):
        kinds = jwt.algorithms.get_default_algorithms()
        listed = [
            kinds["RS256" if key is RSA_KEY else "ES256"].to_jwk(key.public_key(), True)
            | {"kid": kid}
            for kid, key in Issuer.keys.items()
        ]
        return web.json_response({"keys": listed})

    app = web.Application()
    app.add_routes([web.get("/.well-known/openid-configuration", describe), web.get("/keys", keys)])
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    Issuer.url, Issuer.stop = f"http://127.0.0.1:{runner.addresses[0][1]}", runner.shutdown
    yield Issuer
    await runner.cleanup()


@pytest.mark.parametrize("way", ["secret", "own key", "workload"])
async def test_the_official_client_signs_in(local, issuer, way):
    await add(local, workloads=[{"issuer": issuer.url, "subject": JOB}])

    async def from_ci(audience):
        return signed(local, RSA_KEY, "RS256", "first", iss=issuer.url, sub=JOB, aud=audience)

    own = SignedJWTParameters(
        issuer="nightly", subject="nightly", signing_key=private(KEY), signing_algorithm="ES256"
    )
    credential = {
        "secret": {"client_secret": (await secret_of(local))["secret"]},
        "own key": {"assertion_provider": own.create_assertion_provider()},
        "workload": {"assertion_provider": from_ci},
    }[way]
    app, url = gateway_app.create_app(local.gateway), f"{local.url}/mcp"

    def client(**options):
        return httpx2.AsyncClient(transport=httpx2.ASGITransport(app), **options)

    named = {"issuer": local.url, "client_id": "nightly", "scopes": []}
    auth = ClientCredentialsAuth(url, **named, **credential, http_client_factory=client)
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "job"}}
    async with client(auth=auth, headers={"accept": "application/json, text/event-stream"}) as http:
        message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
        assert "as plain for nightly" in (await http.post(url, json=message)).text


async def test_a_secret_works_only_for_its_service_and_until_it_is_revoked(local):
    await add(local)
    await add(local, "other")
    made = await secret_of(local)
    secret = {"client_secret": made["secret"]}
    tokens = (await sign_in(local, client_id="nightly", **secret)).json()
    assert "refresh_token" not in tokens
    assert await local.outcome(tokens["access_token"]) == "allow"
    for name in ("other", "owner", ""):
        refusal(await sign_in(local, client_id=name, **secret))
    refusal(await sign_in(local, client_id="nightly"))
    as_key = {"authorization": f"Bearer {made['secret']}"}
    assert (await local.api.get("/v1/me", headers=as_key)).status_code == 403

    own = (await local.api.post("/v1/api-keys", json={"name": "k", "scopes": ["read"]})).json()
    refusal(await sign_in(local, client_id="owner", client_secret=own["secret"]))
    assert (await local.api.post("/v1/principals/owner/secrets")).status_code == 404
    await local.api.post(f"/v1/api-keys/{made['key']['id']}/revoke")
    refusal(await sign_in(local, client_id="nightly", **secret))


async def test_an_assertion_must_be_the_services_own_and_works_once(local, start_replica):
    await add(local, public_keys=[public(key) for key in (RSA_KEY, EDWARDS_KEY, KEY)])
    for key, algorithm in ((RSA_KEY, "PS256"), (EDWARDS_KEY, "EdDSA"), (KEY, "ES256")):
        assert (await sign_in(local, good := signed(local, key, algorithm))).status_code == 200
    assert "used before" in refusal(await sign_in(await start_replica(), good))
    for why, assertion in [
        ("not signed with a key", signed(local, OTHER_KEY)),
        ("alg", signed(local, "x" * 32, "HS256")),
        ("alg", signed(local, None, "none")),
        ("audience must be", signed(local, aud="https://elsewhere.example")),
        ("aud", signed(local, aud=None)),
        ("expired", signed(local, exp=time.time() - 120)),
        ("exp", signed(local, exp=None)),
        ("within 1 h", signed(local, exp=time.time() + 7200)),
        ("jti", signed(local, jti=None)),
        ("No service", signed(local, sub="owner")),
        ("No service", signed(local, iss="owner", sub="owner")),
        ("not a JWT", "a.b.c"),
    ]:
        assert why in refusal(await sign_in(local, assertion))
    assert "No service" in refusal(await sign_in(local, signed(local), client_id="sponsor"))


async def test_a_workload_token_must_be_of_the_very_job(local, issuer, monkeypatch):
    await add(local, workloads=[{"issuer": issuer.url, "subject": JOB, "claims": {"safe": True}}])

    def token(key=RSA_KEY, algorithm="RS256", kid="first", **changes):
        claims = {"iss": issuer.url, "sub": JOB, "safe": "true", **changes}
        return signed(local, key, algorithm, kid, **claims)

    for changes in ({"sub": f"{JOB}-2"}, {"safe": "false"}, {"safe": None}):
        assert "No service" in refusal(await sign_in(local, token(**changes)))
    assert issuer.asked == 0
    for good in [token()] * 2:
        assert (await sign_in(local, good)).status_code == 200
    assert "audience" in refusal(await sign_in(local, token(aud="https://github.example")))
    monkeypatch.setattr(openid, "REFETCH_SECONDS", 3600)
    for kid in ("first", "second"):
        assert "not signed" in refusal(await sign_in(local, token(KEY, "ES256", kid)))
    assert issuer.asked == 1

    monkeypatch.setattr(openid, "REFETCH_SECONDS", 0)
    issuer.keys = {"second": OTHER_KEY}
    assert (await sign_in(local, token(OTHER_KEY, "ES256", "second"))).status_code == 200
    refusal(await sign_in(local, token()))
    issuer.keys = {}
    assert (await sign_in(local, token())).status_code == 503


async def test_signing_in_again_returns_to_the_session_and_its_budget(local):
    agent = {"name": "plain", **AGENT, "budget": {"calls": 1}}
    await save(local.db, "owner", items(agents=[agent]))
    await add(local)
    first, second = [(await sign_in(local, signed(local))).json() for _ in range(2)]
    assert await local.outcome(first["access_token"]) == "allow"
    assert await local.outcome(second["access_token"]) == "deny"
    assert (await local.exchange(first["access_token"])).json()["expires_in"] <= 600
    await local.db.pool.execute("UPDATE delegations SET expires_at = now()")
    next_night = (await sign_in(local, signed(local))).json()
    assert await local.outcome(next_night["access_token"]) == "allow"


@pytest.mark.parametrize("sponsor", ["sponsor", "Group: data"])
async def test_a_service_stops_when_its_sponsor_leaves(local, sponsor):
    await add(local, sponsor=sponsor)
    token = (await sign_in(local, signed(local))).json()["access_token"]
    assert await local.outcome(token) == "allow"
    await save(local.db, "owner", items(people=[{**SPONSOR, "enabled": False}]))
    assert await local.outcome(token) == "deny"
    assert "no sponsor" in (await sign_in(local, signed(local))).json()["error_description"]


async def test_on_a_network_a_bearer_token_needs_the_agents_leave(networked):
    await add(networked, agent="coder")
    assert "DPoP" in (await sign_in(networked, signed(networked))).json()["error_description"]
    await add(networked)
    tokens = await sign_in(networked, signed(networked), resource=f"{networked.url}/mcp/files")
    token = tokens.json()["access_token"]
    assert await networked.outcome(token, path="/mcp/files") == "allow"
    assert "only at /mcp/files" in await networked.outcome(token)


async def test_what_cannot_be_a_service_is_refused(local):
    for why, changes in [
        ("private key", {"public_keys": [private(KEY)]}),
        ("BEGIN PUBLIC KEY", {"public_keys": ["ssh-ed25519 AAAA"]}),
        ("write `group:data`", {"sponsor": "data"}),
        ("no agent", {"agent": "missing"}),
        ("no role", {"person": {"roles": ["admin"]}}),
        ("id of a person", {"name": "owner"}),
        ("letters", {"name": "job@example.com"}),
        ("https://", {"workloads": [{"issuer": "http://ci.example", "subject": JOB}]}),
        ("wildcard", {"workloads": [{"issuer": "https://ci.example", "subject": "repo:*"}]}),
    ]:
        with pytest.raises(Invalid, match=why):
            await add(local, **changes)
    await add(local)
    assert not await add(local, public_keys=["\ufeff" + public(KEY).replace("\n", "\r\n")])
    [edit] = await add(local, public_keys=[public(OTHER_KEY)])
    assert edit.widenings == ("lets another key sign in as it",)


async def test_the_page_makes_a_service_and_its_secret(local):
    typed = {
        "service.sponsor": "owner",
        "service.agent": "plain",
        "service.workloads": f'https://ci.example {JOB} {{"environment": "prod"}}',
        "service.public_keys": public(KEY) + public(RSA_KEY),
        "service.approvers.groups": "data",
    }
    made = await local.submit("/services/-/new", id="nightly", enabled="on", **typed)
    assert made.status_code == 303, made.text
    page = (await local.submit("/services/nightly/secrets")).text
    secret = "remit_key_" + page.partition("remit_key_")[2][:48]
    assert (await sign_in(local, client_id="nightly", client_secret=secret)).status_code == 200
    service = local.gateway.rulebook.config.people["nightly"].service
    assert (len(service.public_keys), service.approvers.groups) == (2, ("data",))
    assert service.workloads[0].claims == {"environment": "prod"}


async def test_on_a_network_an_agent_that_asks_less_is_saved_only_with_groups(networked):
    for groups, saved in (([], False), (["data"], True)):
        await add(networked)
        agents = [{"name": "pilot", **AGENT, "escalate_at": "never", "groups": groups}]
        answer = await networked.api.post("/v1/config/apply", json={"document": {"agents": agents}})
        assert (answer.is_success, "names the `groups`" in answer.text) == (saved, not saved)
