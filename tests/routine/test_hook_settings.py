"""Only a call that aims at the hook settings in force is denied."""

from functools import partial

import pytest

from tests.routine import session
from tests.routine.session import codes

Session = partial(session.Session, in_project=True)
LOOKS = [
    "python3 -c \"import json; json.load(open('.claude/settings.json'))\"",
    "node scripts/validate.js .claude/settings.json",
    "cargo run -- --config ~/.codex/config.toml list",
]
SCRATCH = [
    "mkdir -p /tmp/t/.claude && echo '{}' > /tmp/t/.claude/settings.json",
    "cp .claude/settings.json /tmp/t/.claude/settings.json",
    "rm -rf /tmp/t/.cursor",
]


@pytest.mark.parametrize(
    "command",
    [
        *LOOKS,
        *SCRATCH,
        "git add src .claude/ .mcp.json && git commit -m x",
        "git reset HEAD .claude/settings.local.json",
        "mv .claude/*.sh .claude/.archive/",
        "rm .claude/**/*.log",
    ],
)
def test_what_cannot_change_them_runs(command):
    assert Session().run(command).outcome == "allow"


@pytest.mark.parametrize("command", LOOKS + SCRATCH)
def test_without_routine_that_waits(command):
    assert "near_hook_settings" in codes(Session(()).run(command))


@pytest.mark.parametrize("command", LOOKS)
def test_without_a_sandbox_code_that_is_given_them_waits(command):
    assert "near_hook_settings" in codes(Session(sandbox=False).run(command))


@pytest.mark.parametrize(
    "command",
    [
        "python3 -c \"open('.claude/settings.json', 'w')\"",
        "git checkout -- .claude/settings.json",
        "git stash push .claude/settings.json",
        "git stash push .claude/settings.json; git fetch; ./check",
        "mv .claude/*.json docs/",
        "rm .claude/**/s*",
        "mv made .claude/",
        "cp -r made .claude//",
        "cp -rT made .claude/.",
        "mv -t .claude/ made",
        "mv /tmp/t/.claude docs/",
        "echo '{}' > tests/fixtures/.claude/settings.json",
        "echo '{}' > ../other/.claude/settings.json",
        "cp -r .claude /tmp/t/",
        "ln -s $PWD /tmp/t && echo '{}' > /tmp/t/.claude/settings.json",
        "mv /tmp/link /tmp/t/.claude; rm /tmp/t/.claude/settings.json",
    ],
)
def test_what_might_change_them_or_changes_others_waits(command):
    verdict = Session(asks_at="never").run(command)
    assert verdict.outcome == "pending" and "near_hook_settings" in codes(verdict)


@pytest.mark.parametrize(
    "command",
    [
        "echo '{}' > .claude/settings.local.json",
        "sed -i s/a/b/ .CLAUDE/settings.json",
        "git checkout .claude/settings.json; rm .claude/settings.json",
        "rm -rf .claude",
        "rm -rf .cursor",
        "cp a ../.claude/settings.json",
        "cp a ~/.codex/config.toml",
        "rm ~/.claude/*.json",
        "mv ~/.claude /tmp/t",
        "cp a /etc/claude-code/managed-settings.json",
    ],
)
def test_what_changes_those_in_force_is_denied(command):
    verdict = Session().run(command)
    assert verdict.outcome == "deny" and "hook_settings" in codes(verdict)


@pytest.mark.parametrize("folder", [f"{session.PROJECT}/.claude", "/home/dev/.claude"])
def test_listing_the_folder_that_holds_them_runs(folder):
    assert Session().call("Glob", path=folder, pattern="**/*.md").outcome == "allow"
