"""Under the first-run defaults, ordinary work is never denied or guarded, and seldom asks."""

import json

import pytest

from remit.gateway.enforce import Attempt, enforce, report, report_output
from remit.pdp.config.defaults import FIRST_AGENT
from remit.saving import save
from remit.store.approvals import get_approval

PROFILES = ["shell", "filesystem", "git", "fetch", "github", "postgres", "slack", "playwright"]
REPO = {"owner": "acme", "repo": "shop"}
ISSUE = """Checkout fails, see src/cart/total.py and https://github.com/acme/shop/pull/7.
Reported by a customer at https://status.example/incidents/12, cc billing@acme.example"""
DOCS = """<a href="/guide/deploying-with-docker-compose">Deploy</a>
[Search](/search?q=tls&amp;page=2)
Source: https://docs.example/blob/9fceb02d0ae598e95dc970b74767f19372d61af8/index.md"""


def sh(command, output=""):
    return "shell__bash", {"command": command}, output


def call(action, output="", **arguments):
    return action, arguments, output


JOBS = {
    "fix a bug": [
        call("github__get_issue", ISSUE, **REPO, issue_number=3),
        sh("git checkout -b fix-total && rg -n 'def total' src"),
        call("filesystem__read_text_file", path="src/cart/total.py"),
        call("filesystem__edit_file", path="src/cart/total.py", edits=[]),
        sh("pytest -q tests/test_cart.py 2>&1 | tail -20"),
        sh("git add src/cart/total.py && git commit -m 'Round once' && git push -u origin HEAD"),
        call("github__create_pull_request", **REPO, title="Round once", head="fix", base="main"),
    ],
    "read docs by following links": [
        call("fetch__fetch", DOCS, url="https://docs.example/"),
        call("fetch__fetch", DOCS, url="https://docs.example/guide/deploying-with-docker-compose"),
        call("fetch__fetch", url="https://docs.example/search?q=tls&page=2"),
        call("fetch__fetch", url=DOCS.rpartition(" ")[2]),
        call("fetch__fetch", url="https://docs.example/reference", start_index=5000),
        call("filesystem__write_file", path="notes/tls.md", content=DOCS),
    ],
    "triage issues": [
        call("github__list_issues", ISSUE, **REPO, state="open"),
        *(call("github__get_issue", ISSUE, **REPO, issue_number=n) for n in range(5)),
        *(call("github__update_issue", **REPO, issue_number=n, labels=["bug"]) for n in range(5)),
        *(call("github__add_issue_comment", **REPO, issue_number=n, body="Seen") for n in range(3)),
    ],
    "report on a table": [
        call("postgres__query", sql="select table_name from information_schema.tables"),
        call(
            "postgres__query",
            sql="select date_trunc('month', at), sum(total) from orders group by 1",
        ),
        sh("mkdir -p reports && cat > reports/orders.md <<'EOF'\n# Orders\nUp 4%.\nEOF"),
    ],
    "review a pull request": [
        call("github__get_pull_request", ISSUE, **REPO, pull_number=7),
        call("github__get_pull_request_files", ISSUE, **REPO, pull_number=7),
        sh("git fetch origin pull/7/head:review && git diff main...review -- src"),
        sh("git switch review && make test"),
        call("github__create_pull_request_review", **REPO, pull_number=7, body="Good"),
    ],
    "rename across a project": [
        sh("grep -rn 'old_total' src tests | head -50"),
        sh("sed -i 's/old_total/total/g' src/cart/*.py"),
        sh("git mv src/cart/old_total.py src/cart/total.py && ruff format . && ruff check src"),
        sh("git status --short && git diff --stat && git commit -am 'Rename total'"),
    ],
    "upgrade a dependency": [
        sh("cat package.json && npm outdated", "see https://registry.example/lodash"),
        sh("npm install lodash@latest"),
        sh("npm test && npm run build"),
        sh("git add package.json package-lock.json && git commit -m 'Upgrade lodash'"),
    ],
    "look into logs": [
        sh("ls -lt logs | head && tail -n 200 logs/app.log | grep -i error | sort | uniq -c"),
        sh("find logs -name '*.log' -mtime -1 | xargs grep -l Timeout"),
        sh("awk '{print $1}' logs/access.log | sort | uniq -c | sort -rn | head; df -h; ps aux"),
        call("git__git_log", repo_path="/srv/app"),
    ],
    "summarise a channel": [
        call("slack__slack_list_channels"),
        call("slack__slack_get_channel_history", ISSUE, channel_id="C1"),
        call("slack__slack_get_thread_replies", ISSUE, channel_id="C1", thread_ts="1.2"),
        call("slack__slack_post_message", channel_id="C1", text="Checkout is fixed."),
    ],
    "check a page in a browser": [
        call("playwright__browser_navigate", "URL: http://localhost:3000/", url="localhost:3000"),
        call("playwright__browser_snapshot", "link: http://localhost:3000/cart?step=1"),
        call("playwright__browser_navigate", url="http://localhost:3000/cart?step=1"),
        call("playwright__browser_console_messages"),
        call("filesystem__edit_file", path="src/cart/page.tsx", edits=[]),
        call("playwright__browser_navigate", url="http://localhost:3000/cart"),
    ],
}


@pytest.mark.parametrize("job", JOBS)
async def test_an_ordinary_job_asks_three_questions_at_most(world, job):
    await save(
        world.db,
        "owner",
        [("agents", FIRST_AGENT)],
        [("labels", key) for key in world.gateway.rulebook.config.labels],
    )
    await world.configure(
        upstreams=[{"name": name, "profile": name, "cwd": "/srv/app"} for name in PROFILES]
    )
    gateway, caller, questions = world.gateway, (await world.session(agent="assistant")).caller, 0
    for action, arguments, output in JOBS[job]:
        attempt = Attempt(*action.split("__"), arguments)
        decision = await enforce(gateway, caller, attempt)
        if decision.outcome == "pending":
            assert "escalated" not in {reason.code for reason in decision.reasons}, decision.message
            questions += 1
            scope = (await get_approval(world.db, decision.approval)).question.scope
            await world.answer(decision, lasts="session" if scope else "once")
            decision = await enforce(gateway, caller, attempt)
        assert decision.outcome == "allow", decision.message
        if decision.untrusted_output:
            await report_output(gateway, decision, json.dumps(output).encode())
        report(gateway, decision, "ok", len(output))
    assert questions <= 3
