import asyncio
import subprocess
import sys
import time
from datetime import datetime

import jwt
from jwt.algorithms import ECAlgorithm

from remit.auth.tokens import access_token
from remit.dpop import Key
from remit.saving import save
from remit.store.delegations import get_delegation, list_sessions
from remit.store.oauth import proofs as oauth_proofs
from remit.store.oauth.proofs import SpentProofs
from tests.enforce.world import items
from tests.oauth.replica import AGENT, error_of
from tests.support import ROOT
from tests.support.keys import P256Key


async def test_a_bound_token_needs_a_fitting_proof(networked):
    key, url = P256Key(), f"{networked.url}/mcp"
    token = (await networked.connect(key=key))["access_token"]
    good = key.proof("POST", url, token)
    private = ECAlgorithm.to_jwk(key.private, as_dict=True)
    header = {"typ": "dpop+jwt", "jwk": key.jwk}
    claims = jwt.decode(good, options={"verify_signature": False})
    faults = [
        (None, "bound to a key"),
        ("", "is missing"),
        (P256Key().proof("POST", url, token), "another key"),
        (P256Key().proof("POST", url, token, {"jwk": key.jwk}), "wrong signature"),
        (key.proof("GET", url, token), "another method"),
        (key.proof("POST", f"{url}/files", token), "another URL"),
        (key.proof("POST", "https://other.example/mcp", token), "another URL"),
        (key.proof("POST", url.replace("https", "http"), token), "another URL"),
        (key.proof("POST", url, "another"), "another token"),
        (key.proof("POST", url), "another token"),
        (key.proof("POST", url, token, iat=time.time() - 90), "Check the clock"),
        (key.proof("POST", url, token, iat=time.time() + 90), "Check the clock"),
        (key.proof("POST", url, token, iat=1e300), "Check the clock"),
        (key.proof("POST", url, token, jti=None), "malformed"),
        (key.proof("POST", url, token, {"typ": "JWT"}), "malformed"),
        (key.proof("POST", url, token, {"jwk": {**key.jwk, "y": key.jwk["x"]}}), "malformed"),
        (key.proof("POST", url, token, {"jwk": private}), "private key"),
        (jwt.encode(claims, None, "none", header), "must be signed with"),
        (jwt.encode(claims, "s" * 32, "HS256", header), "must be signed with"),
        (f"{good},{good}", "not one signed JWT"),
        ("é.é.é", "malformed"),
        ("x" * 3000, "longer than"),
    ]
    for proof, complaint in faults:
        assert complaint in await networked.outcome(token, proof=proof)
    for proof in (good, key.proof("POST", "https://GATEWAY.example:443/mcp?x", token)):
        assert await networked.outcome(token, proof=proof) == "allow"


async def replays(start_replica):
    """How many times one proof is accepted: at once on two replicas, and later on a third."""
    replicas, key = [await start_replica(networked=True) for _ in range(3)], Key.generate()
    token = (await replicas[0].session(dpop_jkt=key.thumbprint))["token"]
    proof = key.proof("POST", f"{replicas[0].url}/mcp", token)
    outcomes = await asyncio.gather(*(r.outcome(token, proof=proof) for r in replicas[:2] * 3))
    return [*outcomes, await replicas[2].outcome(token, proof=proof)].count("allow")


async def test_a_proof_works_once_across_replicas(start_replica):
    assert await replays(start_replica) == 1


async def test_it_would_work_on_each_replica_if_they_only_remembered_their_own(
    start_replica, monkeypatch
):
    async def remember(self, ids, times):
        seen = vars(self).setdefault("seen", set())
        fresh = set(ids) - seen
        seen |= fresh
        return fresh

    monkeypatch.setattr(SpentProofs, "_insert", remember)
    assert await replays(start_replica) == 3


async def test_swept_proofs_stay_spent(db, superuser, monkeypatch):
    spent, now = SpentProofs(db), int(time.time())
    assert await spent.spend(b"old", now + 100)
    await superuser.execute("UPDATE spent_proofs SET keep_until = 1 WHERE tenant = $1", db.tenant)
    monkeypatch.setattr(oauth_proofs, "SWEEP_SECONDS", 0)
    assert await spent.spend(b"new", now + 100)
    assert not await spent.spend(b"old", 1)
    assert await db.pool.fetchval("SELECT array_agg(id) FROM spent_proofs") == [b"new"]


async def test_a_bound_code_or_refresh_token_is_nothing_without_its_key(networked):
    key = P256Key()
    code = await networked.code(dpop_jkt=key.thumbprint)
    assert error_of(await networked.redeem(code, P256Key())) == "invalid_grant"
    first = (await networked.redeem(code, key)).json()
    second = (await networked.refresh(first, key)).json()
    for tokens in (first, second):
        for other in (None, P256Key()):
            assert error_of(await networked.refresh(tokens, other)) == "invalid_grant"
    assert second["token_type"] == "DPoP"
    assert await networked.outcome(second["access_token"], key=key) == "allow"


async def test_on_a_network_bearer_tokens_are_brief_and_only_for_an_exempt_agent(networked):
    assert "needs a token bound" in (await networked.session("coder"))["error"]
    assert not await list_sessions(networked.db)
    assert error_of(await networked.redeem(await networked.code())) == "invalid_dpop_proof"

    connected, started = (
        await networked.connect({"agent": "plain"}),
        await networked.session("plain"),
    )
    renewed = (await networked.refresh(started, client_id="")).json()
    tokens = (connected["access_token"], started["token"], renewed["access_token"])
    for token in tokens:
        assert jwt.decode(token, options={"verify_signature": False})["exp"] <= time.time() + 600
        assert await networked.outcome(token) == "allow"
    endless = access_token(
        networked.db.keys, await get_delegation(networked.db, started["delegation"])
    )
    assert "must be short-lived" in await networked.outcome(endless)

    helper = {"name": "helper", "allow_bearer": True, **AGENT}
    await save(networked.db, "owner", items(agents=[helper]))
    child = (await networked.exchange(tokens[0], agent="helper")).json()["access_token"]
    await save(networked.db, "owner", items(agents=[{"name": "plain", **AGENT}]))
    for token in (tokens[0], child):
        assert "needs a token bound" in await networked.outcome(token)
    assert error_of(await networked.refresh(connected)) == "invalid_dpop_proof"


async def test_locally_both_kinds_work_and_a_bound_token_stays_bound(local):
    key = Key(Key.generate().secret)
    bearer, bound = await local.session(), await local.session(dpop_jkt=key.thumbprint)
    assert await local.outcome(bearer["token"]) == "allow"
    assert await local.outcome(bound["token"], key=key) == "allow"
    assert "bound to a key" in await local.outcome(bound["token"])
    refused = await local.http.post("/mcp", headers={"authorization": f"DPoP {bound['token']}"})
    assert refused.headers["www-authenticate"].startswith("DPoP ")
    assert 'error="invalid_dpop_proof"' in refused.headers["www-authenticate"]


def test_the_signer_imports_nothing_heavy():
    code = "import sys, remit.dpop as d; d.Key.generate().proof('GET', '/'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert not {"jwt", "msgspec", "cryptography.hazmat.primitives.asymmetric.ec"} & set(loaded)


async def test_a_token_that_ends_before_its_session_says_when(networked):
    started = await networked.session("plain")
    lasts = datetime.fromisoformat(started["token_expires_at"]).timestamp() - time.time()
    assert 500 < lasts <= 600 and started["token_expires_at"] < started["expires_at"]
