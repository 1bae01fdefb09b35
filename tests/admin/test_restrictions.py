"""A restriction that matches nothing is never saved in silence."""

import json

import pytest
from click.testing import CliRunner
from playwright.async_api import expect

from remit.commands.policy.offline import check
from remit.pdp.config.model import Config, Policy
from remit.pdp.config.names import Names
from remit.pdp.config.plans import config_of
from remit.pdp.config.problems import Invalid
from remit.pdp.policy.checking import misses
from remit.saving import save
from tests.admin.office import ADMIN_TOKEN, definition, text_of
from tests.admin.test_browser import button
from tests.enforce.world import items
from tests.pdp.test_approvers import XACML as XACML_WITH_APPROVERS

FILES = {"name": "files", "command": ["serve"]}
LISTED = [definition("read_file"), definition("write_file")]
XACML = """<Policy xmlns="urn:oasis:names:tc:xacml:3.0:core:schema:wd-17" PolicyId="p" Version="1"
RuleCombiningAlgId="urn:oasis:names:tc:xacml:3.0:rule-combining-algorithm:deny-overrides"><Target/>
<Rule RuleId="r" Effect="Deny"><Target><AnyOf><AllOf>
<Match MatchId="urn:oasis:names:tc:xacml:1.0:function:string-equal">
<AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">{}</AttributeValue>
<AttributeDesignator Category="urn:oasis:names:tc:xacml:3.0:attribute-category:action"
AttributeId="urn:oasis:names:tc:xacml:1.0:action:action-id" MustBePresent="false"
DataType="http://www.w3.org/2001/XMLSchema#string"/></Match></AllOf></AnyOf></Target></Rule>
</Policy>"""


def names():
    stated = items(
        people=[
            {"id": "owner", "groups": ["ops", "dev"]},
            {"id": "ada@x.example", "name": "Ada L"},
        ],
        upstreams=[FILES, {"name": "later", "command": ["serve"]}],
        agents=[{"name": "coder", "caps": "none"}],
    )
    config = config_of(0, {(k, getattr(i, "id", "") or i.name): i for k, i in stated}, {})
    return Names.of(config, {"files": ["read_file", "write_file"]})


def deny(effect="forbid", **fields):
    return {"json": json.dumps({"effect": effect, **fields})}


def forbid(condition):
    return {"cedar": f"forbid (principal, action, resource) when {{ {condition} }};"}


def rego(rules):
    return {"rego": f"package p\n{rules}\n"}


def found(policy, known=None):
    return [miss for miss, _ in misses(Policy("p", **policy), known or names(), None)]


@pytest.mark.parametrize(
    ("policy", "advice"),
    [
        (deny(tools=["read_file"]), "`files__read_file`?"),
        (deny(tools=["files__readfile"]), "`files__read_file`?"),
        (deny(tools=["files__reed_file"]), "`files__read_file`?"),
        (deny(tools=["file__read_file"]), "`files__read_file`?"),
        (deny(tools=["files.read_file"]), "`files__read_file`?"),
        (deny(tools=["mcp__remit__files__read_file"]), "`files__read_file`?"),
        (deny(tools=["files__format_disk"]), "no tool"),
        (deny(tools=["write_*"]), "`files__write_*`?"),
        (deny(tools=["Files__*"]), "`files__*`?"),
        (deny(tools=["files__read_file,files__write_file"]), "one name"),
        (deny("escalate", upstreams=["Files"]), "`files`?"),
        (deny(upstreams=["files, later"]), "one name"),
        (deny(people=["Owner"]), "`owner`?"),
        (deny(people=["ownr"]), "`owner`?"),
        (deny(people=["Ada L"]), "`ada@x.example`?"),
        (deny(people=["ada"]), "`ada@x.example`?"),
        (deny(people=["a, b"]), "one name"),
        (deny(groups=["Ops"]), "`ops`?"),
        (deny(groups=["ops, dev"]), "one name"),
        (deny(resources=["/srv/a, /srv/b"]), "one resource"),
        (forbid('action == Action::"Bash"'), "`claude-code__Bash`"),
        (forbid('action in Action::"Bash"'), "`claude-code__Bash`"),
        (forbid('action == Action::"files"'), "`files__*`?"),
        (forbid('action.tool == "files__read_file"'), "`read_file`?"),
        (forbid('["Files"].contains(action.upstream)'), "`files`?"),
        (forbid('context.agent.name == "Coder"'), "`coder`?"),
        (forbid('principal.groups.contains("OPS")'), "`ops`?"),
        ({"cedar": '@hold("x") forbid (principal, action, resource);'}, "`@hold` means nothing"),
        (
            {"cedar": 'permit (principal, action, resource) unless { action.id == "read_file" };'},
            "`files__read_file`?",
        ),
        (rego('allow := false if input.action.id == "files__read_file"'), "`deny if"),
        (rego("allow = false if input.context.tier > 1"), "`deny if"),
        (rego('deny if input.action.id in {"files__readfile"}'), "`files__read_file`?"),
        (rego('bad := ["Owner"]\ndeny if input.principal.id in bad'), "`owner`?"),
        (rego('deny if "Ops" in input.principal.groups'), "`ops`?"),
        (rego('deny if startswith(input.action.id, "write_")'), "`files__write_*`?"),
        (rego('allow if input.action.upstream != "Files"'), "`files`?"),
        ({"xacml": XACML.format("read_file")}, "`files__read_file`?"),
    ],
)
def test_a_slip_is_refused_with_the_nearest_name(policy, advice):
    [miss] = found(policy)
    assert miss.is_mistake and advice in miss.message, miss


@pytest.mark.parametrize(
    "policy",
    [
        deny(tools=["later__anything"]),
        deny(tools=["files__delete*"]),
        deny(tools=["github__merge"]),
        deny(upstreams=["github"]),
        deny(people=["adam@x.example"]),
        deny(groups=["contractors"]),
        deny(groups=["cn=ops,dc=example"]),
        deny("permit", tools=["files__readfile"]),
        deny("escalate", approvers="2 of ops, dve"),
        {"xacml": XACML_WITH_APPROVERS},
        rego('escalate contains {"msg": "x", "approvers": "opps"}'),
        rego('escalate contains {"msg": "x", "approvers": {"groups": ["opps"], "count": 2}}'),
        deny("escalate", approvers={"people": ["Owner"]}),
        {"cedar": '@escalate @approvers("Ops") forbid (principal, action, resource);'},
    ],
)
def test_a_name_that_may_yet_match_or_that_only_permits_is_a_warning(policy):
    [miss] = found(policy)
    assert not miss.is_mistake, miss


@pytest.mark.parametrize(
    "policy",
    [
        deny(tools=["*", "files__*", "fil*", "files__read*", "later__*", "files__resources/read"]),
        deny(people=["owner"], groups=["ops"], upstreams=["files", "later"]),
        deny("escalate", approvers={"groups": ["ops"], "people": ["owner"]}),
        deny(resources=["/srv/Smith, John", "https://a.example/x,y"]),
        rego('default allow := false\nallow if input.action.tool == "read_file"'),
        rego("allow := false if input.context.tier > 1 else := true"),
        {"xacml": XACML.format("files__read_file")},
    ],
)
def test_names_that_match_pass(policy):
    assert not found(policy)


def test_with_no_servers_known_a_server_is_not_taken_for_a_clients_tool():
    assert not found(deny(upstreams=["shell"]), Names.of(Config(), {}))[0].is_mistake


@pytest.fixture
async def owner(office, first_run):
    await office.put(upstreams=[FILES])
    await office.discover("files", LISTED)
    return await office.signed_in()


async def test_pages_refuse_a_rule_an_allowlist_and_a_budget(office, owner):
    rule = {"name": "p", "view": "form", "r0.effect": "forbid", "r0.tools": "read_file"}
    agent = {"name": "a", "tools": "", "budget.calls_per_tool": ""}
    for path, fields in [
        ("/policies/-/new", rule),
        ("/agents/-/new", agent | {"tools": "read_file"}),
        ("/agents/-/new", agent | {"budget.calls_per_tool": "read_file = 1"}),
        ("/toolsets/-/new", {"name": "t", "tools": "read_file"}),
        ("/people/-/new", {"id": "p", "daily.calls_per_tool": "files__readfile = 1"}),
    ]:
        page = await owner.submit(path, fields)
        assert page.status_code == 422 and "Did you mean files__read_file?" in text_of(page), path
    await owner.submit("/agents/-/new", agent | {"tools": "github__*"})
    assert "no tool that matches github__*" in text_of(await owner.get("/agents"))


async def test_a_session_is_not_narrowed_to_a_tool_that_does_not_exist(office, owner):
    async def start(tool):
        body = {"agent": "a", "tools": [tool]}
        return await office.client(ADMIN_TOKEN).post("/v1/sessions", json=body)

    await office.put(agents=[{"name": "a", "caps": "none", "tools": ["*"]}])
    for slip in ("read_file", "files__readfile"):
        refused = await start(slip)
        assert refused.is_client_error and "Did you mean `files__read_file`?" in refused.text
    assert "no server `github`" in (await start("github__merge")).json()["warning"]
    assert (await start("files__read_file")).is_success


async def test_an_agents_groups_are_checked(office, owner):
    await office.put(agents=[{"name": "a", "caps": "none", "groups": ["nobody"]}])
    assert "no group with a member nobody" in text_of(await owner.get("/policies"))


async def test_a_file_is_applied_before_its_servers_have_listed_their_tools(office, first_run):
    async def apply(**document):
        return await office.client(ADMIN_TOKEN).post(
            "/v1/config/apply", json={"document": document}
        )

    policy = {"name": "p", **deny(tools=["files__readfile"])}
    first = await apply(upstreams=[FILES], policies=[policy])
    assert "has not listed its tools yet" in first.json()["edits"][1]["warnings"][0]
    await office.discover("files", LISTED)
    owner = await office.signed_in()
    for path in ("/policies", "/policies/p"):
        assert "Did you mean files__read_file?" in text_of(await owner.get(path))
    assert (await apply(upstreams=[FILES], policies=[policy])).json() == {"edits": []}
    assert (await apply(policies=[{**policy, "enabled": False}])).status_code == 200
    refused = await apply(policies=[{**policy, "name": "q"}])
    assert refused.status_code == 422 and refused.json()["problems"][0]["line"] == 1


async def test_a_rule_is_marked_once_its_tool_is_gone(office, owner):
    await office.put(policies=[{"name": "p", **deny(tools=["files__write_file"])}])
    assert "Unknown name" not in text_of(await owner.get("/policies"))
    await office.discover("files", [definition("write_text_file")])
    assert "Did you mean files__write_text_file?" in text_of(await owner.get("/policies"))
    assert "Did you mean files__write_text_file?" in text_of(await owner.get("/review"))
    [dead] = (await office.client(ADMIN_TOKEN).get("/v1/review")).json()["unmatched"]
    assert dead["key"] == "p"


async def test_an_excluded_tool_must_be_one_that_the_server_has(office, owner):
    with pytest.raises(Invalid, match="Did you mean `write_file`"):
        await save(office.db, "owner", items(upstreams=[FILES | {"exclude_tools": ["writefile"]}]))


def test_policy_check_knows_the_names_of_a_configuration(tmp_path):
    config, policy = tmp_path / "remit.yaml", tmp_path / "p.cedar"
    config.write_text("upstreams:\n- {name: files, command: [serve], profile: filesystem}\n")
    policy.write_text('\nforbid (principal, action == Action::"files__readfile", resource);')
    alone = CliRunner().invoke(check, [str(policy)])
    assert alone.exit_code == 0 and "--config" in alone.output
    result = CliRunner().invoke(check, [str(policy), "--config", str(config)])
    said = result.output + str(result.exception)
    assert result.exit_code == 1 and "p.cedar:2" in said and "`files__read_file`?" in said
    with config.open("a") as file:
        file.write("agents:\n- {name: a, caps: none, tools: [write_file]}\n")
    result = CliRunner().invoke(check, [str(config)])
    assert "`files__write_file`?" in result.output + str(result.exception)


async def test_a_new_rule_has_no_effect_until_one_is_chosen_and_names_are_picked(
    office, owner, page
):
    await office.sign_in(page)
    await page.goto(f"{office.url}/policies/-/new?view=form")
    await page.get_by_label("Name", exact=True).fill("mine")
    await page.get_by_label("Effect").select_option("Deny")
    await page.get_by_text("Choose tools").click()
    await page.get_by_label("Find tools").fill("write")
    await page.get_by_label("files__write_file").check()
    await expect(page.get_by_label("Or tools")).to_have_value("files__write_file")
    await button(page, "Add a rule").click()
    await expect(page.locator('[id="r1.effect"]')).to_be_focused()
    await expect(page.locator('[id="r1.effect"]')).to_be_in_viewport()
    await button(page, "Review and save").click()
    await expect(page.get_by_role("alert")).to_contain_text("Choose what this rule does")

    # The draft has more rules than a blank form.
    await page.wait_for_load_state()
    await page.goto(f"{office.url}/policies")
    await page.go_back()
    await button(page, "Restore it").click()
    await expect(page.get_by_label("Or tools").first).to_have_value("files__write_file")
    await expect(page.get_by_role("heading", name="Rule 2")).to_be_visible()
