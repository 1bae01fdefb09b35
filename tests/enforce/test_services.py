"""One prefix says "only this project" or "not this repository", whichever way a call comes in."""
# ruff: noqa: E501

import pytest

from remit.catalog.profiles import profile_rows
from remit.catalog.setting import Setting
from remit.gateway.analysis import analyse_call
from remit.gateway.enforce import Attempt, enforce
from tests.enforce.world import label

UPSTREAMS = [
    {"name": name, "profile": name, "cwd": "/srv/app"}
    for name in ("atlassian", "kubernetes", "github-official", "shell")
]
POD = "kind: Pod\nmetadata: {name: p%s}\n"


def only(kind, prefix):
    return f'forbid (principal, action, resource) when {{ resource.kind == "{kind}" }} unless {{ resource in Resource::"{prefix}" }};'


def never(prefix):
    return f'forbid (principal, action, resource) when {{ resource in Resource::"{prefix}" }};'


def jql(text):
    return "atlassian", "jira_search", {"jql": text}


def kubectl(verb, **arguments):
    return "kubernetes", f"kubectl_{verb}", arguments


def github(tool, **arguments):
    return "github-official", tool, arguments


def shell(*commands):
    return [("shell", "bash", {"command": command}) for command in commands]


IN_ENG = [
    ("atlassian", "jira_get_issue", {"issue_key": "eng-12"}),
    ("atlassian", "jira_batch_create_issues", {"issues": '[{"project_key": "ENG"}]'}),
    ("atlassian", "jira_search", {"jql": "status = Open", "projects_filter": "ENG"}),
    jql('project = ENG AND (status = Open OR text ~ "project = HR") ORDER BY created DESC'),
    jql("key in (ENG-1, ENG-2)"),
]
MAY_REACH_HR = [
    ("atlassian", "jira_get_issue", {"issue_key": "HR-1"}),
    ("atlassian", "jira_get_issue", {"issue_key": "10001"}),
    ("atlassian", "jira_get_issue", {"issue_key": "ENG-1/../HR-1"}),
    ("atlassian", "jira_get_issue", {"issue_key": "ENG-1", "issueKey": "HR-1"}),
    ("atlassian", "jira_batch_get_changelogs", {"issue_ids_or_keys": "ENG-1, HR-2"}),
    ("atlassian", "jira_batch_create_issues", {"issues": '[{"project_key": "ENG"}, {"project_key": "HR"}]'}),
    ("atlassian", "jira_move_issue", {"issue_key": "ENG-1", "target_project_key": "HR"}),
    ("atlassian", "jira_create_issue", {"project_key": "ENG", "additional_fields": '{"project": {"key": "HR"}}'}),
    ("atlassian", "jira_get_sprints_from_board", {"board_id": "7"}),
    ("atlassian", "jira_search", {"jql": "a = 1) OR (b = 2", "projects_filter": "ENG"}),
    jql("text ~ salary"),
    jql("project = ENG OR status = Open"),
    jql("project = ENG AND a = 1 || b = 2"),
    jql("(project = ENG) OR (a = 1)"),
    jql("NOT project = ENG"),
    jql("project != ENG"),
    jql("project in (ENG, HR)"),
    jql('project = "Human Resources"'),
    jql('summary ~ "x AND project = ENG"'),
]  # fmt: skip
IN_DEV = [
    kubectl("get", resourceType="pods", namespace="dev"),
    kubectl("delete", resourceType="pod", name="p", namespace="dev"),
    kubectl("apply", manifest=POD % "" + "---\n" + POD % ", namespace: dev", namespace="dev"),
    ("kubernetes", "uninstall_helm_chart", {"name": "web", "namespace": "dev"}),
    *shell(
        "kubectl get pods,svc -ndev -o wide",
        "kubectl --namespace=dev logs -f deploy/web --tail 5",
        "kubectl -n dev rollout restart deployment web",
        "kubectl -n dev exec -it web -- ls -n prod",
        f"kubectl apply -n dev -f - <<'END'\n{POD % ''}END",
        "helm upgrade --install web repo/chart -n dev --set a=b",
        "kubectl version --client",
    ),
]
MAY_REACH_PROD = [
    kubectl("get", resourceType="secrets", namespace="prod"),
    kubectl("get", resourceType="secrets", namespace="prod", context="eks/main"),
    kubectl("get", resourceType="pods", namespace="dev", allNamespaces=True),
    kubectl("get", resourceType="events"),
    kubectl("get", resourceType="pods", namespace="dev", name="--all-namespaces"),
    kubectl("delete", resourceType="ns", name="prod", namespace="dev"),
    kubectl("apply", manifest=POD % "" + "---\n" + POD % ", namespace: prod", namespace="dev"),
    kubectl("apply", manifest='{"kind": "List", "items": [{"kind": "Pod", "metadata": {"namespace": "prod"}}]}', namespace="dev"),
    kubectl("apply", manifest="kind: Pod\nmetadata: {<<: {namespace: prod}}", namespace="dev"),
    kubectl("apply", manifest="#" * 2000 + "\n" + POD % ", namespace: prod", namespace="dev"),
    kubectl("delete", filename="all.yaml", namespace="dev"),
    kubectl("generic", command="get", resourceType="pods", namespace="dev", flags={"namespace": "prod"}),
    *shell(
        "kubectl get pods",
        "kubectl get pods -n dev -A",
        "kubectl get pods -n dev -n prod",
        "kubectl get pods -n $(cat name)",
        "kubectl get pods -n dev -l $(cat labels)",
        "kubectl get pods --newer -n=dev",
        "kubectl -n dev delete namespace prod",
        "kubectl -n dev cp prod/web:/etc/a a",
        "kubectl -n dev get --raw /api/v1/secrets",
        "kubectl apply -n dev -f all.yaml",
        f"kubectl apply -n dev -f - <<'END'\n{POD % ', namespace: prod'}END",
        "bash -c 'env kubectl delete pod p --namespace prod'",
        "helm uninstall web -n prod",
        "helm list -A",
    ),
    ("kubernetes", "node_management", {"operation": "drain", "nodeName": "n"}),
]  # fmt: skip
ELSEWHERE = [
    github("get_file_contents", owner="acme", repo="app", path="src/app.py"),
    github("search_code", query="repo:acme/app password"),
    github("search_code", query="org:other password"),
    *shell(
        "gh pr list -R acme/app",
        "gh api repos/acme/app/issues",
        "gh search code password --repo acme/app",
        "git push git@github.com:acme/app.git main",
        "git status",
        "gh api user",
        "curl https://github.com/acme/secret-santa",
    ),
    github("search_issues", query="is:open", owner="acme", repo="app"),
    github("list_notifications", owner="acme", repo="app"),
    github("pull_request_review_write", method="create", owner="acme", repo="app"),
    github("repository_ruleset_read", level="repository", owner="acme", repo="app"),
]
MAY_REACH_SECRET = [
    github("get_file_contents", owner="Acme", repo="Secret"),
    github("search_code", query="repo:acme/secret x"),
    github("search_code", query="repo:acme/app repo:acme/secret x"),
    github("search_code", query="org:acme x"),
    github("search_code", query="password"),
    github("search_code", query="repo:acme/app OR password"),
    github("search_code", query="NOT repo:acme/app password"),
    github("search_code", query='"repo:acme/app" password'),
    github("search_code", query="-repo:acme/app password"),
    github("search_issues", query="repo:acme/secret x", owner="acme", repo="app"),
    *shell(
        "gh issue view 1 --repo acme/secret",
        "gh pr view https://github.com/acme/secret/pull/1",
        "gh repo clone acme/secret",
        "gh repo clone secret",
        "GH_REPO=acme/secret gh pr list",
        "gh api /repos/acme/secret/contents/a",
        "gh api repos/acme/app/../secret",
        "gh api graphql -f query=x",
        "gh search code password",
        "gh search code password --owner acme",
        "gh issue list -R acme/app --search repo:acme/secret",
        "git push git@github.com:acme/secret.git main",
        "git clone https://github.com/Acme/Secret",
        "git push origin main",
        "gh repo create copy --template acme/secret",
        "curl https://api.github.com/repos/acme/secret/contents/a",
        "curl https://raw.githubusercontent.com/Acme/secret/main/a",
        "pip install git+https://github.com/acme/secret.git@main",
    ),
    github("list_discussions", owner="acme"),
    github("list_notifications", owner="other"),
    github("issue_write", owner="acme", repo="app", parent_owner="acme", parent_repo="secret"),
    github(
        "pull_request_review_write", method="resolve_thread", owner="acme", repo="app", threadId="T"
    ),
    github("repository_ruleset_read", level="organization", owner="acme", repo="app", org="acme"),
]


async def denied(holder, calls):
    found = []
    for call in calls:
        decision = await enforce(holder.gateway, holder.caller, Attempt(*call), None)
        found += [call] * (decision.outcome == "deny")
    return found


@pytest.mark.parametrize(
    ("policy", "inside", "outside"),
    [
        (only("jira", "jira:ENG"), IN_ENG, MAY_REACH_HR),
        (never("jira:HR"), IN_ENG, MAY_REACH_HR),
        (only("k8s", "k8s:-/dev"), IN_DEV, MAY_REACH_PROD),
        (never("k8s:-/prod"), IN_DEV, MAY_REACH_PROD),
        (never("k8s:eks%2Fmain/prod"), IN_DEV, MAY_REACH_PROD),
        (never("github:acme/secret"), ELSEWHERE, MAY_REACH_SECRET),
    ],
)
async def test_a_policy_on_a_container_holds(world, policy, inside, outside):
    await world.configure(upstreams=UPSTREAMS)
    assert await denied(await world.session(), outside) == []
    await world.policy(policy)
    holder = await world.session()
    assert await denied(holder, inside) == []
    assert await denied(holder, outside) == outside


async def test_a_label_on_a_container_holds(world):
    secret = ("github:acme/secret", "jira:HR", "k8s:eks%2Fmain/prod")
    labels = [label(prefix, "HIGHLY-CONFIDENTIAL") for prefix in secret]
    await world.configure(upstreams=UPSTREAMS, labels=labels)
    holder, outside = await world.session(), MAY_REACH_HR + MAY_REACH_PROD + MAY_REACH_SECRET
    assert await denied(holder, IN_ENG + IN_DEV + ELSEWHERE) == []
    assert await denied(holder, outside) == outside


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git push origin main", ["github:acme/app"]),
        ("git push -u mirror", ["gitlab:acme/tools/app"]),
        ("git push backup", ["tool:/bash"]),
        ("git -C app/.. push origin", ["github:acme/app"]),
        ("git push", ["github:acme/app", "gitlab:acme/tools/app"]),
        ("git -c url.x.insteadOf=y push origin", ["github:-/-"]),
        ("gh pr list", ["github:acme/app", "gitlab:acme/tools/app"]),
    ],
)
async def test_a_remote_stands_for_its_repository(tmp_path, command, expected):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/config").write_text(
        '[remote "origin"]\n\turl = git@github.com:Acme/app.git\n'
        '[remote "mirror"]\n\turl = https://u:p@gitlab.com/acme/tools/app.git\n'
        '[remote "backup"]\n\turl = /srv/github/app\n'
    )
    row, setting = profile_rows("shell")["bash"], Setting(cwd=str(tmp_path))
    analysis = await analyse_call("bash", row, {"command": command}, setting, local_files=True)
    assert [each.id for each in analysis.resources if not each.id.startswith("file")] == expected


async def test_a_mask_is_not_written_over_a_value_in_a_service(world):
    text, place = "DB_PASSWORD=[redacted]", {"owner": "acme", "repo": "app"}
    replacing = [
        github("create_or_update_file", **place, path=".env", content=text),
        github("push_files", **place, files=[{"path": ".env", "content": text}]),
        ("atlassian", "confluence_update_page", {"page_id": "7", "content": text}),
    ]
    commands = shell(
        f"gh variable set A -b '{text}' -R a/b", f"curl -X PUT -d '{text}' https://a.test/"
    )
    quoting = [
        github("add_issue_comment", **place, body=f"Please update {text}"),
        *shell(f"gh issue comment 1 -R a/b -b '{text}'"),
    ]
    await world.configure(upstreams=UPSTREAMS)
    holder = await world.session()
    assert await denied(holder, replacing + commands + quoting) == replacing
    for call in commands + quoting:
        decision = await enforce(holder.gateway, holder.caller, Attempt(*call), None, wait=0)
        assert ("may_write_mask" in {r.code for r in decision.reasons}) == (call in commands)
