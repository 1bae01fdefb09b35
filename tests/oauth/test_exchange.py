import jwt

from remit.store.delegations import revoke
from tests.oauth.replica import error_of
from tests.support.keys import P256Key


async def test_a_child_is_narrower_and_falls_with_any_hop_above_it(local):
    root = (await local.session())["token"]
    child = (await local.exchange(root, scope="files__*", agent="plain")).json()
    leaf = (await local.exchange(child["access_token"], max_tier="READ_ONLY")).json()

    async def outcomes(tool):
        tokens = (root, child["access_token"], leaf["access_token"])
        return [await local.outcome(token, tool) for token in tokens]

    assert await outcomes("files__read") == ["allow", "allow", "allow"]
    assert await outcomes("files__write") == ["allow", "allow", "deny"]
    assert await outcomes("mail__read") == ["allow", "deny", "deny"]
    await revoke(local.db, "owner", child["delegation"])
    assert await outcomes("files__read") == ["allow", "deny", "deny"]
    assert "revoked" in (await local.exchange(leaf["access_token"])).text


async def test_a_child_inherits_a_prefix_that_has_capitals(local):
    root = await local.session(constraints={"id_prefix": 'table:"Sales"'})
    assert (await local.exchange(root["token"])).is_success


async def test_a_refusal_names_what_widened_or_was_mistyped(local):
    bounds = {"tools": ["files__*"], "max_tier": "READ_ONLY", "hours": 1, "budget": {"calls": 9}}
    token = (await local.session(**bounds))["token"]
    for asked, named in (
        ({"scope": "mail__read"}, "tools: it adds"),
        ({"max_tier": "DESTRUCTIVE"}, "max_tier: it raises"),
        ({"escalate_at": "never"}, "escalate_at: it raises"),
        ({"hours": "2"}, "hours: it outlasts"),
        ({"budget": '{"calls": 10}'}, "budget: it raises"),
        ({"caps": '{"nato": "SECRET"}'}, "caps: it adds"),
        ({"constraints": '{"kind": "file"}'}, "constraints: it adds"),
        ({"maxtier": "READ_ONLY"}, "'maxtier' is not a parameter"),
        ({"max_tier": "SOME"}, "max_tier"),
        ({"hours": "nan"}, "hours"),
        ({"budget": "{"}, "budget must be a JSON object"),
        ({"agent": "nobody"}, "'nobody' does not exist"),
        ({"dpop_jkt": "short"}, "dpop_jkt must be"),
        ({"subject_token": token[:-4]}, "subject_token: The token is not valid"),
    ):
        response = await local.exchange(token, **asked)
        assert error_of(response) == "invalid_request"
        assert named in response.json()["error_description"]


async def test_only_the_holder_of_the_key_delegates_and_the_child_is_bound(networked):
    key, childs_key = P256Key(), P256Key()
    token = (await networked.connect(key=key))["access_token"]
    for other in (None, childs_key):
        assert error_of(await networked.exchange(token, other)) == "invalid_dpop_proof"
    same = (await networked.exchange(token, key, agent="plain")).json()["access_token"]
    assert "bound to a key" in await networked.outcome(same)
    own = (await networked.exchange(token, key, dpop_jkt=childs_key.thumbprint)).json()
    assert await networked.outcome(own["access_token"], key=childs_key) == "allow"
    assert "another key" in await networked.outcome(own["access_token"], key=key)


async def test_a_brief_bearer_token_buys_no_longer_one(networked):
    token = (await networked.connect({"agent": "plain"}))["access_token"]
    assert "needs a token bound" in (await networked.exchange(token, agent="coder")).text
    for key in (None, P256Key()):
        child = (await networked.exchange(token, key)).json()
        grandchild = (await networked.exchange(child["access_token"], key)).json()
        line = (token, child["access_token"], grandchild["access_token"])
        assert len({jwt.decode(t, options={"verify_signature": False})["exp"] for t in line}) == 1
        assert await networked.outcome(child["access_token"], key=key) == "allow"
