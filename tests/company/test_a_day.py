"""A company's day on two replicas, with a real identity provider, a browser and a real server."""

import secrets
import sys
from contextlib import ExitStack

import httpx
import pytest

from tests.support import ROOT, eventually
from tests.support.ports import free_port
from tests.support.running import Remit, tenant_env

SCIM_TOKEN = secrets.token_hex(32)
CORE = "urn:ietf:params:scim:schemas:core:2.0"
TEAMS = {"dev": ["platform"], "oncall": ["on-call"], "analyst": ["data"], "leaver": ["platform"]}
RULES = """
permit (principal in Group::"platform", action, resource);
permit (principal == Person::"nightly", action, resource in Resource::"{root}/reports");
permit (principal, action, resource) when {{ resource.relations.contains("viewer") }};
@escalate @approvers("on-call") @reason("This deletes in production.")
forbid (principal, action, resource in Resource::"{root}/prod")
when {{ context.tier == 4 }};
"""


def configuration(root):
    agent = {"trust": "PLATFORM_TRUSTED", "caps": "none", "allow_bearer": True}
    server = {
        "name": "files",
        "command": [sys.executable, str(ROOT / "remit/demo/files.py"), str(root)],
        "cwd": str(root),
        "confine": False,
        "tools": {
            "read_file": {"tier": "READ_ONLY", "arguments": {"path": "path"}},
            "delete_file": {"tier": "DESTRUCTIVE", "arguments": {"path": "path"}},
        },
    }
    return {
        "upstreams": [server],
        "agents": [
            {"name": "coder", **agent},
            {"name": "pilot", **agent, "escalate_at": "never", "groups": ["on-call"]},
        ],
        "people": [{"id": "nightly", "service": {"sponsor": "group:data", "agent": "coder"}}],
        "policies": [{"name": "company", "cedar": RULES.format(root=root)}],
        "settings": {"hold_seconds": 0},
    }


@pytest.fixture
def replicas(postgres, provider, tmp_path):
    keys = {"REMIT_SECRET_KEY": secrets.token_hex(32), "REMIT_SCIM_TOKEN": SCIM_TOKEN}
    env = tenant_env(postgres) | provider.env | keys
    with ExitStack() as stack:
        started = []
        for name in ("one", "two"):
            port, admin = free_port(), free_port()
            options = ("--port", port, "--public-url", f"http://127.0.0.1:{port}")
            options += ("--admin-port", admin, "--admin-url", f"http://127.0.0.1:{admin}")
            started.append(stack.enter_context(Remit(tmp_path / name, env)).up(*options))
        yield started


def provision(scim, provider):
    """Gives each person's id at the directory."""
    ids, groups = {}, {}
    for name, teams in TEAMS.items():
        provider.account(name, email=f"{name}@example.com", email_verified=True, groups=["staff"])
        user = {"schemas": [f"{CORE}:User"], "userName": f"{name}@example.com", "active": True}
        ids[name] = scim.post("/Users", json=user).raise_for_status().json()["id"]
        for team in teams:
            groups.setdefault(team, []).append({"value": ids[name]})
    for team, members in groups.items():
        group = {"schemas": [f"{CORE}:Group"], "displayName": team, "members": members}
        scim.post("/Groups", json=group).raise_for_status()
    return ids


def call(replica, token, tool, path):
    """Remit's decision, and what the agent reads."""
    session = {"url": f"{replica.gateway_url}/mcp", "token": token}
    result = replica.call(session, f"files__{tool}", path=str(path))["result"]
    decision = result.get("_meta", {}).get("remit/decision", {"outcome": "allow"})
    return decision, " ".join(block["text"] for block in result["content"])


async def test_a_day_at_a_company(replicas, provider, browser, tmp_path):
    one, two = replicas
    root = tmp_path / "files"
    orders, report, plan = root / "prod/orders.db", root / "reports/old.csv", root / "docs/plan.md"
    for path in (orders, report, plan):
        path.parent.mkdir(parents=True)
        path.write_text(f"This is {path.name}.")
    bearer = {"authorization": f"Bearer {SCIM_TOKEN}"}
    scim = httpx.Client(base_url=f"{one.admin_url}/scim/v2", headers=bearer, trust_env=False)
    ids = provision(scim, provider)
    one.apply(configuration(root))
    tokens = {name: one.session("coder", person=f"{name}@example.com")["token"] for name in TEAMS}
    for replica in replicas:
        session = {"url": f"{replica.gateway_url}/mcp", "token": tokens["dev"]}
        eventually(lambda: "delete_file" in str(replica.ask(session, "tools/list", {})), 60)  # noqa: B023

    async def visit(name, url):
        page = await (await browser.new_context()).new_page()
        await page.goto(url)
        return await provider.sign_in(page, name)

    # The pilot's agent is not the developer's to pick.
    picked = two.api("POST", "/v1/sessions", {"agent": "pilot", "person": "dev@example.com"})
    assert "for members of on-call" in picked.text

    # A production delete is refused to the developer, and approved by a colleague who is on call.
    held, text = call(one, tokens["dev"], "delete_file", orders)
    assert "a member of on-call (not dev@example.com)" in text
    page = await visit("dev", held["url"])
    await page.get_by_text("someone else must approve it").wait_for()
    assert await page.get_by_role("button", name="Approve").count() == 0
    own = ("approvals", "approve", held["approval"], "--person", "dev@example.com")
    assert "Only a member of on-call" in two.run(*own, check=False).stderr

    page = await visit("oncall", f"{two.admin_url}/")
    await page.locator(".arguments").get_by_text(str(orders)).wait_for()
    await page.get_by_label("Reason").fill("The backup is verified.")
    assert orders.exists()
    await page.get_by_role("button", name="Approve").click()
    await page.get_by_text("The agent can now make this call").wait_for()
    _, text = call(two, tokens["dev"], "delete_file", orders)
    assert "oncall@example.com approved it, and said: The backup is verified." in text
    assert not orders.exists()
    assert call(one, tokens["dev"], "delete_file", orders)[0]["outcome"] == "pending"
    [answer] = one.records("approval")
    assert "The backup is verified." in str(answer)

    # The nightly job's hold goes to its team, and to nobody else.
    secret = one.api("POST", "/v1/principals/nightly/secrets").json()["secret"]

    def sign_in(replica):
        form, url = {"grant_type": "client_credentials"}, f"{replica.gateway_url}/token"
        issued = httpx.post(url, data=form, auth=("nightly", secret), trust_env=False)
        return issued.raise_for_status().json()["access_token"]

    held, _ = call(two, sign_in(two), "delete_file", report)
    assert held["outcome"] == "pending"
    await page.goto(held["url"])
    await page.get_by_text("There is no approval").wait_for()
    page = await visit("analyst", f"{one.admin_url}/")
    await page.get_by_text("acting for nightly").wait_for()
    await page.get_by_role("button", name="Approve").click()
    await page.get_by_text("The agent can now make this call").wait_for()
    assert call(one, sign_in(one), "delete_file", report)[0]["outcome"] == "allow"
    assert not report.exists()

    # A leaver's agent is stopped on the replica that the directory did not talk to.
    assert call(two, tokens["leaver"], "read_file", plan)[1] == "This is plan.md."
    leaving = {
        "schemas": ["urn:ietf:params:scim:api:messages:2.0:PatchOp"],
        "Operations": [{"op": "replace", "value": {"active": False}}],
    }
    scim.patch(f"/Users/{ids['leaver']}", json=leaving).raise_for_status()
    decision, _ = call(two, tokens["leaver"], "read_file", plan)
    assert "person_disabled" in [reason["code"] for reason in decision["reasons"]]

    # A shared document opens for as long as it is shared.
    shared = [{"prefix": str(plan), "relation": "viewer", "subject": "group:data"}]
    assert call(two, tokens["analyst"], "read_file", plan)[0]["outcome"] == "deny"
    one.api("POST", "/v1/relations", {"add": shared}).raise_for_status()
    assert call(two, tokens["analyst"], "read_file", plan)[1] == "This is plan.md."
    one.api("POST", "/v1/relations", {"remove": shared}).raise_for_status()
    assert call(two, tokens["analyst"], "read_file", plan)[0]["outcome"] == "deny"
    scim.close()
