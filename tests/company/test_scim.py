"""Provisioning, by an independent client and in the dialects of Okta and Entra ID."""

import asyncio
import json
import subprocess
import sys

import httpx2
import pytest
from scim2_client.engines.httpx2 import SyncSCIMClient
from scim2_tester import Status, check_server
from scim2_tester.utils import ResourceManager

from remit.admin.actions import identities
from remit.admin.scim import storage
from remit.pdp.config.identities import Account
from remit.saving import save
from remit.store.scim import provisioning
from tests.admin.office import ADMIN_TOKEN, SCIM_TOKEN, Office
from tests.enforce.world import codes, items

CORE = "urn:ietf:params:scim:schemas:core:2.0"
ENTERPRISE = "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User"
ADA = "ada@example.com"
ON_CALL_ONLY = 'forbid (principal, action, resource) unless { principal in Group::"on-call" };'


class Provider:
    def __init__(self, office):
        self.office, self.http = office, office.client(SCIM_TOKEN)

    async def send(self, method, path, body=None, status=None, **query):
        response = await self.http.request(method, f"/scim/v2{path}", json=body, params=query)
        assert response.status_code == status if status else response.is_success, response.text
        return response.json() if response.content else None

    async def user(self, name=ADA, status=201, **more):
        body = {"schemas": [f"{CORE}:User"], "userName": name, "active": True, **more}
        return (await self.send("POST", "/Users", body, status)).get("id")

    async def group(self, name, *members, **more):
        listed = [{"value": member} for member in members]
        body = {"schemas": [f"{CORE}:Group"], "displayName": name, "members": listed, **more}
        return (await self.send("POST", "/Groups", body, 201))["id"]

    async def patch(self, path, *operations, status=None):
        schemas = ["urn:ietf:params:scim:api:messages:2.0:PatchOp"]
        await self.send("PATCH", path, {"schemas": schemas, "Operations": operations}, status)

    async def person(self, id_=ADA):
        return (await self.office.config()).people[id_]


@pytest.fixture
def provider(office):
    return Provider(office)


async def test_an_independent_client_finds_no_fault(office, first_run, monkeypatch):
    # Or after each check it deletes again all that it has ever made.
    def clean_up_once(manager, clean_up=ResourceManager.cleanup):
        clean_up(manager)
        manager.resources.clear()

    monkeypatch.setattr(ResourceManager, "cleanup", clean_up_once)

    def check():
        headers = {"authorization": f"Bearer {SCIM_TOKEN}"}
        with httpx2.Client(
            base_url=f"{office.url}/scim/v2", headers=headers, trust_env=False
        ) as http:
            return check_server(SyncSCIMClient(http), seed=1)

    results = await asyncio.to_thread(check)
    faults = (Status.ERROR, Status.CRITICAL, Status.DEVIATION)
    assert [(r.title, r.reason) for r in results if r.status in faults] == []
    assert sum(result.status is Status.SUCCESS for result in results) > 100


@pytest.mark.parametrize(
    "operation",
    [
        pytest.param({"op": "replace", "value": {"active": False}}, id="okta"),
        pytest.param({"op": "Replace", "path": "active", "value": "False"}, id="entra"),
        pytest.param({"op": "replace", "path": "active", "value": False}, id="entra-compliant"),
        pytest.param({"op": "Add", "path": "active", "value": "False"}, id="entra-add"),
        pytest.param(None, id="deleted"),
    ],
)
async def test_a_leaver_is_denied_at_the_next_call_on_a_replica_that_heard_nothing(
    world, provider, db, operation
):
    user = await provider.user()
    await world.gateway.catch_up()
    agent = (await world.session(ADA)).at(await world.replica(db, deaf=True))
    assert await agent.outcome("echo") == "allow"
    if operation:
        await provider.patch(f"/Users/{user}", operation)
    else:
        await provider.send("DELETE", f"/Users/{user}", status=204)
    assert "person_disabled" in codes(await agent.call("echo"))


@pytest.mark.parametrize(
    "removal",
    [
        pytest.param(lambda u, _: {"op": "remove", "path": f'members[value eq "{u}"]'}, id="okta"),
        pytest.param(
            lambda _, other: {"op": "replace", "path": "members", "value": [{"value": other}]},
            id="okta-push",
        ),
        pytest.param(
            lambda u, _: {"op": "Remove", "path": "members", "value": [{"$ref": None, "value": u}]},
            id="entra",
        ),
    ],
)
async def test_leaving_a_group_binds_the_next_call_and_spares_the_others(world, provider, removal):
    ada, bob = await provider.user(), await provider.user("bob@example.com")
    group = await provider.group("on-call", externalId="8aa1")
    added = [{"value": ada, "display": ADA}, {"$ref": None, "value": bob}]
    await provider.patch(f"/Groups/{group}", {"op": "Add", "path": "members", "value": added})
    await world.policy(ON_CALL_ONLY)
    agent = await world.session(ADA)
    assert await agent.outcome("echo") == "allow"
    await provider.patch(f"/Groups/{group}", removal(ada, bob))
    assert await agent.outcome("echo") == "deny"
    assert (await provider.person()).groups == ()
    assert (await provider.person("bob@example.com")).groups == ("8aa1", "on-call")


async def test_oktas_life_cycle(provider, first_run):
    nobody = await provider.send("GET", "/Users", filter=f'userName eq "{ADA}"', count=100)
    assert nobody["totalResults"] == 0
    mails = [{"primary": True, "value": ADA, "type": "work"}]
    name = {"givenName": "Ada", "familyName": "L"}
    user = await provider.user(name="Ada@Example.com", emails=mails, groups=[], password="hunter2")
    await provider.user(status=409)
    [found] = (await provider.send("GET", "/Users", filter=f'userName eq "{ADA}"'))["Resources"]
    assert "hunter2" not in str(await provider.office.db.pool.fetch("TABLE scim_resources"))
    await provider.send("PUT", f"/Users/{user}", found | {"name": name, "groups": []})
    assert (await provider.person()).name == "Ada L"
    group = await provider.group("eng", user)
    rename = {"op": "replace", "value": {"id": group, "displayName": "engineering"}}
    await provider.patch(f"/Groups/{group}", rename)
    assert (await provider.person()).groups == ("engineering",)
    await provider.send("PUT", f"/Users/{user}", found | {"active": False})
    assert not (await provider.person()).enabled
    await provider.send("PUT", f"/Users/{user}", found)
    assert (await provider.person()).enabled
    await provider.send("DELETE", f"/Groups/{group}")
    assert (await provider.person()).groups == ()


async def test_entra_ids_updates(provider, first_run):
    more = {"schemas": [f"{CORE}:User", ENTERPRISE], "meta": {"resourceType": "User"}, "roles": []}
    user = await provider.user(externalId="0a21", **more)
    await provider.patch(
        f"/Users/{user}",
        {"op": "Replace", "path": 'emails[type eq "work"].value', "value": "new@example.com"},
        {"op": "Replace", "path": "userName", "value": "renamed@example.com"},
        {"op": "Add", "path": f"{ENTERPRISE}:manager", "value": "2819"},
        {
            "op": "Add",
            "path": "urn:ietf:params:scim:schemas:extension:own:2.0:User:tag",
            "value": 1,
        },
        {"op": "replace", "value": {"name.givenName": "A", f"{ENTERPRISE}:department": "Legal"}},
    )
    assert (await provider.person()).attributes == {"department": "Legal"}
    group = await provider.group("ops", user, "someone unknown")
    for path, wanted, total in (
        ("/Users", 'externalId eq "0a21"', 1),
        ("/Users", 'emails[type eq "work"].value eq "new@example.com"', 1),
        ("/Groups", 'displayName eq "OPS"', 1),
        ("/Groups", f'id eq "{group}" and members eq "{user}"', 1),
        ("/Groups", f'id eq "{group}" and members[value eq "{group}"]', 0),
    ):
        query = {"filter": wanted, "excludedAttributes": "members", "aadOptscim062020": ""}
        assert (await provider.send("GET", path, **query))["totalResults"] == total, wanted


async def test_groups_nest_even_in_a_circle(provider, first_run):
    team = await provider.group("team", await provider.user())
    company = await provider.group("company", team)
    await provider.patch(
        f"/Groups/{team}", {"op": "add", "value": {"members": [{"value": company}]}}
    )
    assert set((await provider.person()).groups) == {"team", "company"}
    await provider.patch(f"/Groups/{company}", {"op": "remove", "path": "members"})
    assert (await provider.person()).groups == ("team",)


async def test_two_replicas_patching_one_group_lose_nothing(provider, first_run, tmp_path):
    other = Provider(await Office(provider.office.db, provider.office._stack).open(tmp_path))
    users = [await provider.user(f"u{n}@example.com") for n in range(8)]
    group = await provider.group("all")
    adding = ({"op": "add", "path": "members", "value": [{"value": user}]} for user in users)
    sides = [provider, other] * 4
    await asyncio.gather(*map(lambda side, op: side.patch(f"/Groups/{group}", op), sides, adding))
    assert len((await provider.send("GET", f"/Groups/{group}"))["members"]) == len(users)


async def test_neither_a_file_nor_a_sign_in_undoes_it(provider, first_run, db):
    user = await provider.user("upn@example.com", externalId="oid-1", title="Chef")
    await provider.group("on-call")
    account = Account("https://id.example.com", "oid-1", "", "", ("on-call", "chess"), ())
    person = await identities.admit(db, await provider.office.config(), account)
    assert (person.id, person.groups) == ("upn@example.com", ("chess",))
    await provider.patch(f"/Users/{user}", {"op": "replace", "value": {"active": False}})
    await save(db, "owner", items(people=[{"id": person.id, "groups": ["on-call"]}]), merge=True)
    person = await provider.person(person.id)
    assert (person.enabled, person.groups, person.attributes) == (
        False,
        ("chess",),
        {"title": "Chef"},
    )


async def test_a_group_from_before_provisioning_does_not_stay_for_ever(provider, first_run, db):
    async def signed_in(*groups):
        account = Account("https://id.example.com", "s", ADA, "", groups, ("member",))
        return set((await identities.admit(db, await provider.office.config(), account)).groups)

    await signed_in("on-call", "eng")
    await provider.group("eng", await provider.user())
    await provider.group("on-call")
    assert await signed_in() == {"eng"}


async def test_a_patch_reads_only_the_members_that_it_names(provider, first_run, monkeypatch):
    a, b, c, d = [await provider.user(f"{name}@example.com") for name in "abcd"]
    group, read, convert = await provider.group("all", a, b, c), set(), storage._resource
    monkeypatch.setattr(storage, "_resource", lambda row: read.update(row.members) or convert(row))
    await provider.patch(
        f"/Groups/{group}",
        {"op": "remove", "path": f'members[value eq "{a}"]'},
        {"op": "Remove", "path": "members", "value": [{"value": b}]},
        {"op": "Add", "path": "members", "value": [{"value": d}]},
        {"op": "Replace", "path": "displayName", "value": "most"},
    )
    assert {json.loads(member)["value"] for member in read} == {a, b, d}
    groups = [(await provider.person(f"{name}@example.com")).groups for name in "abcd"]
    assert groups == [(), (), ("most",), ("most",)]


async def test_whom_an_administrator_disabled_stays_so(provider, first_run):
    await provider.office.put(people=[{"id": ADA, "enabled": False}])
    user = await provider.user()
    await provider.patch(f"/Users/{user}", {"op": "replace", "value": {"title": "Chef"}})
    assert not (await provider.person()).enabled


async def test_a_role_goes_with_the_group_that_gave_it(provider, first_run, db):
    group = await provider.group("admins", await provider.user())
    account = Account("https://id.example.com", "s", ADA, "", ("admins",), ("admin",))
    assert "admin" in (await identities.admit(db, await provider.office.config(), account)).roles
    await provisioning.delete(db, group, 1, {"admin": frozenset({"group:admins"})})
    assert (await provider.person()).roles == ("member",)


async def test_bad_requests_change_nothing(provider, office, first_run):
    for token in (None, ADMIN_TOKEN, SCIM_TOKEN[:-1]):
        assert (await office.client(token).get("/scim/v2/Users")).status_code == 401
    assert (await provider.http.get("/v1/config")).status_code == 401
    for name in ("", "a\0b", "x" * 300):
        await provider.user(name, status=400)
    await provider.user("owner", active=False, status=400)
    await provider.send("GET", "/Users", filter="userName eq", status=400)
    await provider.send("GET", "/Users/nobody", status=404)
    assert (await provider.http.post("/scim/v2/Users", content=b"[" * 10**5)).status_code == 400
    assert (await provider.send("GET", "/Users"))["totalResults"] == 0
    assert list((await office.config()).people) == ["owner"]


def test_the_library_is_loaded_only_when_a_provider_calls():
    probe = "import sys, remit.admin.app; sys.exit('scim2_models' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe], check=False).returncode == 0
