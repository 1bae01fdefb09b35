"""Relations, attributes and nested groups, from the API to the next call."""

import asyncio
import json

import pytest

from remit.pdp.config.model import Policy
from remit.pdp.policy.containment import compare
from tests.admin.office import ADMIN_TOKEN
from tests.engines import xacml_text as x
from tests.support import require_module

PLAN = "/srv/docs/plan.md"
SHARED_ONLY = """forbid (principal, action, resource in Resource::"/srv/docs")
unless { resource.relations.containsAny(["owner", "viewer"]) };"""
NOT_BLOCKED = (
    'forbid (principal, action, resource) when { resource.relations.contains("blocked") };'
)
LAWYER = {"id": "member", "groups": ["team"], "attributes": {"department": "Legal"}}


def _has(text, bag):
    return x.apply("string-is-in", x.value(text), x.bag(bag))


# Each refuses a lawyer what they are blocked from.
BLOCKING = {
    "cedar": """forbid (principal, action, resource) when { resource.relations.contains("blocked")
        && principal.attributes has department && principal.attributes.department == "Legal" };""",
    "json": json.dumps(
        {
            "effect": "forbid",
            "when": [
                {"field": "resource.relations", "op": "contains", "value": "blocked"},
                {"field": "principal.attributes.department", "op": "exists"},
                {"field": "principal.attributes.department", "op": "==", "value": "Legal"},
            ],
        }
    ),
    "rego": 'package p\ndeny if { "blocked" in input.resource.relations;'
    ' input.principal.attributes.department == "Legal" }',
    "xacml": x.policy(
        x.rule(
            "Deny",
            x.apply(
                "and",
                _has("blocked", "resource.relations"),
                _has("Legal", "principal.attributes.department"),
            ),
        )
    ),
}


@pytest.fixture
def api(office):
    return office.client(ADMIN_TOKEN)


async def change(api, how, prefix, relation="viewer", subject="member", status=200):
    body = {how: [{"prefix": prefix, "relation": relation, "subject": subject}]}
    response = await api.post("/v1/relations", json=body)
    assert response.status_code == status, response.text
    return response.json()


async def test_a_shared_document_opens_until_the_relation_is_removed(world, api, db):
    nested = [{"name": "company", "includes": ["eng"]}, {"name": "eng", "includes": ["team"]}]
    await world.configure(people=[LAWYER], groups=nested)
    await world.policy(SHARED_ONLY)
    replica = await world.replica(db, deaf=True)
    agent, before = (await world.session("member")).at(replica), replica.rulebook
    assert await agent.outcome("read", path=PLAN) == "deny"
    assert await change(api, "add", PLAN, subject="group:company") == {"added": 1, "removed": 0}
    assert await agent.outcome("read", path=PLAN) == "allow"
    for tool, path in (
        ("read", PLAN + "x"),
        ("read", PLAN.replace("p", "P")),
        ("search", "/srv/docs"),
    ):
        assert await agent.outcome(tool, path=path) == "deny", path
    assert await (await world.session("owner")).outcome("read", path=PLAN) == "deny"
    asked = {"tool": "app__read", "arguments": {"path": PLAN}, "person": "member", "agent": "coder"}
    assert (await api.post("/v1/explain", json=asked)).json()["outcome"] == "allow"
    restarted = agent.at(await world.replica(db))
    assert await restarted.outcome("read", path=PLAN) == "allow"

    await change(api, "remove", PLAN, subject="group:company")
    assert await agent.outcome("read", path=PLAN) == "deny"
    assert replica.rulebook.targets is before.targets
    assert replica.rulebook.config.people is before.config.people
    assert [r["action"] for r in await world.records("relations")] == ["add", "remove"]


async def test_a_relation_to_a_folder_covers_it_and_may_come_from_the_configuration(world, api):
    await world.policy(SHARED_ONLY)
    await world.configure(relations=[{"prefix": "/srv/docs/a/", "holders": {"owner": ["member"]}}])
    agent = await world.session("member")
    assert await agent.outcome("read", path="/srv/docs/a/b/c.md") == "allow"
    assert await agent.outcome("search", path="/srv/docs/a") == "allow"
    assert await agent.outcome("read", path="/srv/docs/ab") == "deny"
    await change(api, "remove", "/srv/docs/a", "owner", status=409)


@pytest.mark.parametrize("language", BLOCKING)
async def test_every_language_restricts_by_relation_under_any_spelling_or_parent(
    world, api, language
):
    if language == "rego":
        require_module("regorus")
    policy = {"name": "wall", language: BLOCKING[language]}
    await world.configure(people=[LAWYER], policies=[policy])
    await change(api, "add", "/srv/docs/Deal", "blocked", "group:team")
    agent = await world.session("member")
    for tool, path, outcome in (
        ("read", "/srv/docs/Deal/terms.md", "deny"),
        ("read", "/srv/docs/deal/terms.md", "deny"),
        ("search", "/srv/docs", "deny"),
        ("search", "/srv/docs/Dea", "allow"),
        ("search", "/srv/docs/other", "allow"),
        ("read", PLAN, "allow"),
    ):
        assert await agent.outcome(tool, path=path) == outcome, path
    await world.configure(people=[{**LAWYER, "attributes": {"department": "Sales"}}])
    assert await agent.outcome("search", path="/srv/docs") == "allow"


async def test_one_documents_exception_does_not_cover_another(world, api):
    await world.policy(
        NOT_BLOCKED.replace(";", ' unless { resource.relations.contains("owner") };')
    )
    await change(api, "add", "/srv/docs/a", "blocked")
    await change(api, "add", "/srv/docs/b", "owner")
    assert await (await world.session("member")).outcome("search", path="/srv/docs") == "deny"


async def test_a_person_named_like_a_group_gets_none_of_its_relations(world, api):
    await world.configure(people=[{"id": "group:team"}])
    await world.policy(SHARED_ONLY)
    await change(api, "add", PLAN, subject="group:team")
    assert await (await world.session("group:team")).outcome("read", path=PLAN) == "deny"


async def test_a_candidate_in_shadow_sees_relations(world, api):
    await change(api, "add", PLAN)
    await world.configure(candidates=[{"name": "documents", "cedar": SHARED_ONLY}])
    agent = await world.session("member")
    for path in (PLAN, "/srv/docs/other.md"):
        await agent.call("read", path=path)

    async with asyncio.timeout(60):
        while (found := (await api.get("/v1/shadow")).json())["judged"] < 2:
            await asyncio.sleep(0.2)
    [flip] = found["flips"]
    assert (flip["calls"], flip["resources"]) == (1, ["file:///srv/docs/other.md"])


async def test_bad_changes_are_refused_whole_and_listing_finds_what_is_above(api, first_run):
    for prefix in ("", "/srv/a*", "docs", "/" + "x" * 2000):
        await change(api, "add", prefix, status=400)
    await change(api, "add", PLAN, "two words", status=400)
    one = {"prefix": "/srv/docs/", "relation": "viewer", "subject": "ada"}
    both = await api.post("/v1/relations", json={"add": [one], "remove": [one]})
    assert both.status_code == 400
    assert (await api.get("/v1/relations")).json() == []
    assert (await api.post("/v1/relations", json={"add": [one, one]})).json()["added"] == 1
    listed = await api.get("/v1/relations", params={"resource": PLAN, "subject": "ada"})
    assert listed.json() == [{**one, "prefix": "file:///srv/docs"}]


OWNER, VIEWER = (f'resource.relations.contains("{name}")' for name in ("owner", "viewer"))
LEGAL = 'principal.attributes has department && principal.attributes.department == "Legal"'


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        (OWNER, 'resource.relations.containsAny(["owner", "viewer"])'),
        (f"{OWNER} && !{VIEWER}", OWNER),
        (f"{LEGAL} && {OWNER}", OWNER),
        (LEGAL, "principal.attributes has department"),
    ],
)
def test_containment_holds_whatever_the_relations_are(narrow, wide):
    require_module("cvc5")
    sides = [
        [Policy("p", cedar=f"permit (principal, action, resource) when {{ {test} }};")]
        for test in (narrow, wide)
    ]
    assert compare(*sides, (), 0).verdict == "contained"
    assert compare(*reversed(sides), (), 0).verdict == "not_contained"
