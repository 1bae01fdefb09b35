"""From recorded calls to a policy."""

from random import Random

import pytest

from remit import fixtures
from remit.catalog.identities import covers
from remit.pdp.workbench.drafting import LONGEST, merged
from tests.admin.office import ADMIN_TOKEN, text_of
from tests.support.running import Remit, tenant_env

SEEN = [
    *(("read", {"path": f"/srv/app/src/{n}.py"}) for n in range(12)),
    ("read", {"path": '/srv/app/docs/"a" é*\\.md'}),
    ("read", {"path": "/srv/app/cache/aB3dE5gH7jK9mN1pQ3sT5/x"}),
    ("search", {"path": "/srv/app/src"}),
    ("bash", {"command": "cat README.md > /srv/app/out.txt"}),
    ("query", {"sql": 'SELECT * FROM "Orders" JOIN shop.items USING (id)'}),
    ("echo", {}),
]
UNSEEN = [
    ("read", {"path": "/srv/app/customers/list.csv"}),
    ("write", {"path": "/srv/app/src/0.py"}),
    ("search", {"path": "/srv/app/docs"}),
    ("bash", {"command": "cat out.txt > README.md"}),
    ("query", {"sql": "SELECT * FROM salaries"}),
    ("query", {"sql": "UPDATE shop.items SET price = 0 WHERE id = 1"}),
]


@pytest.fixture
async def watched(world):
    agent = await world.session()
    for tool, arguments in SEEN:
        assert await agent.outcome(tool, **arguments) == "allow", arguments
    assert await agent.outcome("read", path="/srv/app/secrets/key") == "deny"
    other = await world.session(agent="helper")
    for tool, arguments in UNSEEN:
        assert await other.outcome(tool, **arguments) == "allow", arguments
    return agent, other


async def test_it_allows_what_was_seen_and_little_else(world, office, watched, tmp_path):
    agent, other = watched
    found = (await office.client(ADMIN_TOKEN).post("/v1/draft", json={"agent": "coder"})).json()
    assert found["calls"] == len(SEEN)
    assert "secrets" not in found["policy"]["cedar"]
    before = world.gateway.rulebook
    await world.configure(policies=[found["policy"]])
    for tool, arguments in [*SEEN, ("read", {"path": "/srv/app/src/new.py"})]:
        assert await agent.outcome(tool, **arguments) == "allow", arguments
    for tool, arguments in UNSEEN:
        assert await agent.outcome(tool, **arguments) == "deny", arguments
        assert await other.outcome(tool, **arguments) == "allow", arguments

    (path := tmp_path / "draft.test.yaml").write_text(found["tests"])
    suite, root = fixtures.read_as(path, fixtures.Suite)
    assert [r for r in fixtures.run(suite, root, world.gateway.rulebook) if r.failure] == []
    failing = {result.name for result in fixtures.run(suite, root, before) if result.failure}
    assert {"after the expiry", "a tool that was never used", "app__read elsewhere"} <= failing


async def test_the_page_shows_it_and_puts_it_in_shadow(world, office, page, watched):
    browser = await office.signed_in()
    assert "no call" in text_of(await browser.get("/draft?agent=coder&days=0.0000001"))
    await office.sign_in(page)
    await page.goto(f"{office.url}/draft")
    await page.get_by_role("button", name="Draft").click()
    await page.get_by_role("button", name="Run it in shadow").click()
    await page.get_by_text("least-privilege-coder runs in shadow").wait_for()
    replay = (await office.client(ADMIN_TOKEN).post("/v1/replay")).json()
    # Only the call that a cap denied is answered differently.
    assert [flip["outcome"] for flip in replay["flips"]] == ["deny"]


def test_the_command_writes_tests_that_pass_against_the_export(postgres, tmp_path):
    with Remit(tmp_path / "home", tenant_env(postgres)) as remit:
        remit.up().apply("""
            upstreams: [{name: own, tools: {read: {tier: READ_ONLY, arguments: {path: path}}}}]
            agents: [{name: job, caps: none}]
            policies: [{name: all, cedar: "permit (principal, action, resource);"}]
        """)
        headers = {"authorization": f"Bearer {remit.session('job')['token']}"}
        call = {"upstream": "own", "tool": "read", "arguments": {"path": "/srv/a"}}
        remit._http.post(
            f"{remit.gateway_url}/v1/decide", json=call, headers=headers
        ).raise_for_status()
        drafting = ("policy", "draft", "--agent", "job", "--tests", str(tmp_path / "job.test.yaml"))
        assert 'Resource::"file:///srv/a"' in remit.run(*drafting).stdout
        assert "exists" in remit.run(*drafting, check=False).stderr
        (tmp_path / "remit.yaml").write_text(remit.run("export").stdout)
        testing = ("policy", "test", str(tmp_path / "job.test.yaml"))
        assert remit.run(*testing, "--candidates", check=False).returncode == 0
        assert remit.run(*testing, check=False).returncode == 1


@pytest.mark.parametrize("seed", range(20))
def test_merged_prefixes_are_few_and_cover_everything(seed):
    random = Random(seed)
    roots = ("file:///", "https://a.example/", "https://b.example/", "jira:")
    identities = {
        random.choice(roots) + "/".join(random.choices("abcdef", k=random.randint(2, 5)))
        for _ in range(random.choice((3, 30, 3000)))
    }
    prefixes = merged(identities)
    assert len(prefixes) <= LONGEST
    assert not {"file:///", "https://"} & set(prefixes)
    assert all(any(covers(prefix, each) for prefix in prefixes) for each in identities)
