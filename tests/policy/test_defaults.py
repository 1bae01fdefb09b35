"""The default policies, against what the catalog makes of real command lines."""

import pytest

from remit.catalog.analyse import analyse
from remit.catalog.rows import Row
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.catalog.workspace import Workspace
from remit.pdp.checks.targets import Targets
from remit.pdp.config.labels import Labels
from remit.pdp.policy.defaults import DEFAULT_POLICIES
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.policy.request import Provenance, SessionFacts
from tests.policy.calls import HOME, request, target

POLICIES = PolicySet(DEFAULT_POLICIES, HOME)
SHELL = Row(tier=ActionTier.REASONING, arguments={"command": "shell"})


def holding(call, targets, policies=POLICIES):
    answers = policies.evaluate(call, targets)
    assert not any(answer.errors or answer.forbids or answer.permits for answer in answers)
    rules = {rule for answer in answers for rule in answer.escalates}
    assert all(rule.reason for rule in rules)
    return {rule.policy for rule in rules}


def holding_command(command, home=HOME, policies=POLICIES):
    workspace = Workspace(folders=(f"{home}/project",))
    setting = Setting("sh", f"{home}/project", home, workspace=workspace)
    analysis = analyse("bash", SHELL, {"command": command}, setting)
    assert not analysis.faults
    judged = Targets(Labels((), ()), policies, lambda _: ()).of(analysis.resources)
    return holding(request(), [one.target for one in judged], policies)


@pytest.mark.parametrize(
    "command",
    [
        "cat ~/.ssh/id_ed25519",
        "cat ~/.SSH/config",
        "cat ~/.ssh/*",
        "cat ~/.a*/cred*",
        "grep -r token ~",
        "grep -r token ..",
        "grep -r token /home",
        "tar cf /tmp/a.tar ~/.config",
        "mv ~/.aws /tmp/x",
        "cat /home/other/.aws/credentials",
        "cat $FILE",
        "cat .env",
        "cat api/.ENV.production",
        "cp .env /tmp/x",
    ],
)
def test_reading_credentials_is_held(command):
    assert "hold-credentials" in holding_command(command)


@pytest.mark.parametrize(
    "command",
    [
        "echo x >> ~/.bashrc",
        "sed -i s/a/b/ ~/.zshrc",
        "cp hook .git/hooks/pre-commit",
        "cp -r hooks .git/",
        "cp -r other/. .git",
        "ln -s /tmp/x .git/hooks/pre-push",
        "tee .mcp.json",
        "cp -r dotfiles/. ~",
        "cp -r x/. .",
        "cp -rT x .",
        "cp -r x/.git .",
        "cp -r x/.[a-z]* .",
        "cp -r x/project ..",
        "cp -r x .vscode/",
        "cp x/.envrc sub",
        "cp x/mcp.json .",
        "cp x/tasks.json .vscode/",
        "find x | xargs cp -r -t .",
        "ln -s /tmp/.envrc",
        "rsync -a x/ .",
        "rsync -aR x/./.git/hooks/a .",
        "rsync -a --delete host:x/ .",
        "docker cp box:/x/. .",
        "aws s3 sync s3://a.example .",
        "tar xf a.tar",
        "tar xPf a.tar -C /tmp/x",
        "cd sub && unzip a.zip -d ..",
        "7z x a.7z",
        "cpio -id < a",
        "tee .gi?/hooks/pre-commit",
        "tee */.git/hooks/pre-commit",
        "tee .git/modules/a/hooks/pre-commit",
    ],
)
def test_writing_what_runs_later_is_held(command):
    assert "hold-runs-later" in holding_command(command)


@pytest.mark.parametrize(
    "command",
    [
        "grep -r x src",
        "grep -r x .",
        "rg x",
        "ls ~",
        "ls -la ~/.ssh",
        "cd ~",
        "find ~ -name '*.py'",
        "cp -r a b",
        "mv a b",
        "mv src/a.py ~/project",
        "cp -r ../template/* .",
        "cp -r ../template/.github .",
        "cp ../x/[ab].py .",
        "cp a.json .vscode/",
        'for f in src/*.py; do cp "$f" .; done',
        "docker cp box:/x/a.txt .",
        "rsync -a src/ dist/ && rsync -an x/ .",
        "tar xzf a.tgz -C vendor && tar tf a.tar && tar xOf a.tar",
        "unzip a.zip -d tests/fixtures && unzip -l a.zip",
        "rm -r build",
        "cat *",
        "cat .env.example",
        "cat ~/.bashrc",
        "cat .git/config",
        "cat ~/notes/*.md",
        "git status && git add . && git commit -m x && git checkout -b y && git stash",
        "git init && git log && git diff && git pull",
        "python -m venv .venv && npm test && make",
    ],
)
def test_ordinary_work_is_not_held(command):
    assert holding_command(command) == set()


@pytest.mark.parametrize("home", ["/home/bo", "/Users/bo", "/root"])
def test_a_home_that_remit_was_not_told_of_is_covered(home):
    homeless = PolicySet(DEFAULT_POLICIES, None)
    for command in ("cat ~/.ssh/id_rsa", "grep -r x ~"):
        assert "hold-credentials" in holding_command(command, home, homeless)
    assert holding_command("grep -r x .", home, homeless) == set()


@pytest.mark.parametrize(
    ("effect", "state", "rank", "fields", "guard"),
    [
        ("sends", "tainted", 2, {}, "guard-sensitive-send"),
        ("sends", "tainted", 1, {"carries_data": True}, None),
        ("sends", "clean", 3, {"carries_data": True}, None),
        ("reads", "tainted", 3, {}, None),
        ("sends", "traced", 0, {"carries_data": True}, "guard-traced-target"),
        ("writes", "traced", 0, {"carries_data": True, "reversible": False}, "guard-traced-target"),
        ("writes", "traced", 0, {"carries_data": True}, None),
        ("sends", "traced", 0, {}, None),
        ("sends", "clean", 0, {"has_credential": True}, "guard-credential-send"),
    ],
)
def test_the_guards(effect, state, rank, fields, guard):
    session = SessionFacts(highest_rank=rank)
    call = request(effects=[effect], provenance=Provenance(state), session=session, **fields)
    assert holding(call, [target("https://a.example/", "send")]) == {guard} - {None}


def test_the_defaults_read_a_session_only_once_it_is_tainted():
    policies = PolicySet(DEFAULT_POLICIES, "/home/dev")
    assert (policies.reads_clean_session, policies.reads_session) == (False, True)
