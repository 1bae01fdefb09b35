import jwt

from remit.audit.checkpoints import Checkpoints
from remit.auth.tokens import TOKEN_AUDIENCE
from remit.saving import save
from remit.store.config import load_config
from tests.enforce.world import items


def key_number(token):
    return jwt.get_unverified_header(token)["kid"]


async def age_keys(superuser, replica):
    await superuser.execute(
        "UPDATE keys SET created_at = created_at - interval '1 hour' WHERE tenant = $1",
        replica.db.tenant,
    )
    await replica.db.load_keys()


async def test_rotation_ends_no_session_and_loses_no_secret_on_any_replica(
    local, start_replica, superuser, tmp_path
):
    upstream = {"name": "web", "url": "https://web.example/mcp", "headers": {"X-Key": "hidden"}}
    await save(local.db, "owner", items(upstreams=[upstream]))
    other, before, connected = await start_replica(), await local.session(), await local.connect()
    await other.db.notices.close()
    sealed = local.db.keys.seal("test", b"old")
    await Checkpoints(local.db, tmp_path).advance()

    assert (await local.api.post("/v1/keys/rotate")).json()["number"] == 2
    assert key_number((await local.session())["token"]) == "1", "others may not have key 2 yet"
    assert await other.outcome(before["token"]) == "allow"
    await age_keys(superuser, local)

    after = (await local.session())["token"]
    refreshed = (await local.refresh(connected)).json()["access_token"]
    assert key_number(after) == key_number(refreshed) == "2"
    assert [await other.outcome(token) for token in (after, refreshed)] == ["allow", "allow"]
    assert other.db.keys.unseal("test", sealed) == b"old"
    assert other.db.keys.unseal("test", local.db.keys.seal("test", b"new")) == b"new"
    await Checkpoints(local.db, tmp_path).advance()
    kept = await Checkpoints(other.db, tmp_path).read()
    assert [key_number(checkpoint.token) for checkpoint in kept] == ["1", "2"]

    await local.db.pool.execute("DELETE FROM keys WHERE purpose = 'seal' AND number = 1")
    config = await load_config(other.db, secrets=True)
    assert config.upstreams["web"].headers == {"X-Key": "hidden"}


async def test_a_retired_key_signs_for_no_later_session(local, superuser):
    old_keys = local.db.keys
    await local.api.post("/v1/keys/rotate")
    await age_keys(superuser, local)
    forged = old_keys.sign({"sub": (await local.session())["delegation"]}, TOKEN_AUDIENCE)
    assert "older than its delegation" in await local.outcome(forged)
