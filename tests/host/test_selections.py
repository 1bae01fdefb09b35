"""What each program is found to have selected, from files as the programs write them."""

import os

import pytest

from remit.catalog.analysis import Resource
from remit.catalog.selections import SELECTORS
from remit.catalog.setting import Setting
from remit.host import remotes
from remit.host.selections import MAX_BYTES, inherited, selected_for
from remit.sdk.client import SELECTING

KUBE = """
current-context: dev
contexts:
- {name: prod, context: {cluster: b}}
- {name: dev, context: {cluster: a, namespace: shop}}
clusters:
- {name: a, cluster: {server: "https://a.example"}}
"""
GIT = """
[remote "origin"]
\turl = https://me:hunter2@git.example/a.git
[remote "upstream"]
\turl = git@github.com:a/b.git
\tgh-resolved = base
[branch "fix"]
\tremote = origin
"""
GCLOUD = ".config/gcloud"
AZURE = '\ufeff{"subscriptions": [{"name": "a"}, {"name": "b", "id": "1", "isDefault": true}]}'
AWS = "[default]\naws_access_key_id = AKIA0000WXYZ\naws_secret_access_key = s\n"


@pytest.fixture
def found(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBECONFIG", raising=False)

    def look(command, files, **variables):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, "utf-8")
        setting = Setting(cwd=f"{tmp_path}/app", home=str(tmp_path))
        variables = {name: value.replace("~", str(tmp_path)) for name, value in variables.items()}
        return [each.value for each in selected_for(command, setting, variables)]

    return look


@pytest.mark.parametrize(
    ("command", "files", "expected"),
    [
        ("helm upgrade a b", {".kube/config": KUBE}, ["dev (namespace shop at https://a.example)"]),
        ("kubectl apply -f a", {}, []),
        ("kubectl apply -f a", {".kube/config": "{["}, []),
        ("kubectl apply -f a", {".kube/config": "current-context: gone"}, []),
        ("docker compose up", {".docker/config.json": '{"currentContext": "prod"}'}, ["prod"]),
        ("docker compose up", {}, [""]),
        ("docker compose up", {".docker/config.json": "[]"}, []),
        (
            "gcloud run deploy",
            {
                f"{GCLOUD}/active_config": "b\n",
                f"{GCLOUD}/configurations/config_b": "[core]\nproject = p",
            },
            ["p"],
        ),
        (
            "aws s3 rm s3://a/b",
            {".aws/config": "[default]\r\nregion = r\r\n", ".aws/credentials": AWS},
            ["r, key …WXYZ"],
        ),
        ("az group delete", {".azure/azureProfile.json": AZURE}, ["b (1)"]),
        ("terraform apply", {}, ["default"]),
        ("cd a && terraform -chdir=b apply", {"app/a/b/.terraform/environment": "prod"}, ["prod"]),
        (
            "npm publish",
            {".npmrc": "registry=https://r.example\n_authToken=t"},
            ["https://r.example"],
        ),
        (
            "git push origin fix",
            {"app/.git/config": GIT},
            [
                '[remote "origin"] url = https://git.example/a.git, '
                '[remote "upstream"] gh-resolved = base'
            ],
        ),
        ("git commit -m a; pulumi up", {}, []),
    ],
)
def test_what_is_selected(found, command, files, expected):
    assert found(command, files) == expected


ELSEWHERE = {
    ".kube/config": KUBE.replace("a.example", "usual.example"),
    "k/main": KUBE,
    "k/switch": "current-context: prod\nclusters: [{name: b, cluster: {server: b.example}}]",
    "k/listed": KUBE.replace('"https://a.example"', "[a]"),
    ".aws/config": "[default]\nregion = r\n[profile prod]\nsso_account_id = 7\n",
    "a/keys": AWS,
    "g/configurations/config_b": "[core]\nproject = p\naccount = me",
    "d/config.json": '{"currentContext": "prod"}',
    "d/azureProfile.json": AZURE,
    "app/data/environment": "prod",
}


@pytest.mark.parametrize(
    ("command", "variables", "expected"),
    [
        ("helm ls", {"KUBECONFIG": "~/k/main"}, ["dev (namespace shop at https://a.example)"]),
        ("helm ls", {"KUBECONFIG": ""}, ["dev (namespace shop at https://usual.example)"]),
        ("helm ls", {"KUBECONFIG": "k/main"}, []),
        ("helm ls", {"KUBECONFIG": "~/k/gone"}, []),
        ("helm ls", {"KUBECONFIG": "~/k/listed"}, []),
        (
            "helm ls",
            {"KUBECONFIG": "~/k/switch::~/k/main"},
            ["prod (namespace default at b.example), dev (namespace shop at https://a.example)"],
        ),
        ("aws s3 ls", {"AWS_PROFILE": "prod"}, ["7"]),
        ("aws s3 ls", {"AWS_SHARED_CREDENTIALS_FILE": "~/a/keys"}, ["r, key …WXYZ"]),
        ("aws s3 ls", {"AWS_CONFIG_FILE": "a/keys"}, []),
        ("bq rm a", {"CLOUDSDK_CONFIG": "~/g", "CLOUDSDK_ACTIVE_CONFIG_NAME": "b"}, ["p, me"]),
        ("bq rm a", {"CLOUDSDK_CORE_PROJECT": "q"}, ["q"]),
        ("docker push a", {"DOCKER_CONFIG": "~/d"}, ["prod"]),
        ("docker push a", {"DOCKER_CONFIG": "~/d", "DOCKER_HOST": "ssh://b"}, [""]),
        ("az group delete", {"AZURE_CONFIG_DIR": "~/d"}, ["b (1)"]),
        ("tofu apply", {"TF_DATA_DIR": "data"}, ["prod"]),
        ("tofu apply", {"TF_WORKSPACE": "test"}, ["test"]),
    ],
)
def test_the_callers_variables_say_where_to_look(found, command, variables, expected):
    assert found(command, ELSEWHERE, **variables) == expected


def test_only_a_programs_own_variables_are_shown_and_no_secret_in_them():
    variables = {
        "DOCKER_HOST": "tcp://me:pw@b",
        "AWS_ACCESS_KEY_ID": "ASIA0000WXYZ",
        "GH_REPO": "r",
    }
    found = inherited(["docker push", "aws s3", "terraform apply"], variables | {"AWS_PROFILE": ""})
    assert [(each.what, each.value) for each in found] == [
        ("DOCKER_HOST", "tcp://b"),
        ("AWS_ACCESS_KEY_ID", "…WXYZ"),
    ]


def test_clients_report_just_the_variables_that_count():
    assert set(SELECTING.split()) == {name for each in SELECTORS for name in each.variables}


def test_a_pipe_in_place_of_the_file_is_not_opened(found, tmp_path):
    (tmp_path / ".kube").mkdir()
    os.mkfifo(tmp_path / ".kube/config")
    assert found("kubectl apply -f a", {}) == []


@pytest.mark.parametrize("filler", ["\n", " \r\n", "[url\n", " "])
def test_a_file_of_filler_is_read_in_one_pass(found, filler):
    """A pattern that starts over at each line would hold the whole gateway for hours."""
    filler = filler * (MAX_BYTES // len(filler) - 100) + "#\n"
    assert found("npm publish", {"app/.npmrc": f"{filler} registry = r"}) == ["r"]
    assert found("git push", {"app/.git/config": f"{filler} mirror = 1"}) == ["mirror = 1"]


@pytest.mark.parametrize(("start", "filler"), [("", "\n"), ("[a", " "), ("[", "a"), ("", "[a\n")])
def test_a_remote_is_found_behind_filler(tmp_path, start, filler):
    filler = start + filler * (remotes.MAX_BYTES // len(filler) - 100)
    (tmp_path / ".git").mkdir()
    text = f'{filler}\n#"\n[remote "origin"]\n\turl = git@github.com:a/b.git\n'
    (tmp_path / ".git/config").write_text(text)
    [remote] = remotes._looked_up(Resource("x", remote=(str(tmp_path), "origin")))
    assert remote.id.endswith("a/b")
