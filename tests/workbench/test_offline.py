"""`remit policy check`, `test` and `contains`, with no installation."""

import json

import pytest
from click.testing import CliRunner

from remit.cli import cli
from tests.support import ROOT, require_module

CONFIG = """\
upstreams:
  - {name: shell, cwd: /srv/app, profile: shell, url: "http://127.0.0.1:1/?********"}
policies:
  - name: all
    cedar: |
      permit (principal, action, resource);
      forbid (principal, action, resource in Resource::"~/private");
"""


@pytest.fixture
def policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text)
        return CliRunner().invoke(cli, ["policy", *map(str, arguments)], catch_exceptions=False)

    return run


def test_the_starter_packs_pass_their_tests(policy):
    done = policy("test", ROOT / "examples")
    assert (done.exit_code, done.output) == (0, "18 passed, 0 failed.\n")


def test_a_failure_names_its_line_and_what_was_decided(policy):
    tests = """\
tests:
  - {tool: shell__bash, arguments: {command: "cat ${HOME}/private/a"}, expect: deny, rule: all/2}
  - name: wrong
    calls:
      - {tool: shell__bash, arguments: {command: ls}, expect: allow}
      - {tool: shell__bash, arguments: {command: git push}, expect: allow}
  - {tool: shell__bsh, expect: deny}
  - {tool: shell__bash, arguments: {command: ls}, expect: allow, rule: all/2}
  - {tool: shell__bash, expect: deny, agent: nobody}
  - grant: {budget: {calls: 2}}
    calls: [{tool: shell__bash, arguments: {command: ls}, expect: allow, repeat: 3}]
"""
    done = policy("test", remit_yaml=CONFIG, a_test_yaml=tests)
    assert done.exit_code == 1
    for expected in (
        "a.test.yaml:6: shell__bash: expected allow, got hold\n    threshold:",
        "a.test.yaml:7: there is no tool `shell__bsh`; did you mean `shell__bash`?",
        "a.test.yaml:8: shell__bash: expected all/2 to apply",
        "a.test.yaml:9: there is no agent 'nobody'",
        "a.test.yaml:11: shell__bash on call 3 of 3: expected allow, got deny",
        "1 passed, 5 failed.",
    ):
        assert expected in done.output


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        ("tests:\n  - {tool: a, expct: deny}", "a.test.yaml:2: tests.calls: unknown key `expct`"),
        ("tests:\n  - {tool: a, expect: maybe}", "choose from allow"),
        ("config: other.yaml\ntests: []", "there is no other.yaml"),
        ("- a", "write `key: value` pairs"),
    ],
)
def test_a_faulty_test_file_is_refused(policy, tests, message):
    done = policy("test", a_test_yaml=tests)
    assert done.exit_code == 1
    assert message in done.output


def test_check_gives_the_file_and_line_of_each_fault(policy):
    files = {
        "remit_yaml": CONFIG.replace("resource);", "resource) when { context.teir > 1 };", 1)
        + "  - {name: more, file: more.json}\n",
        "more_json": '[{"effect": "Permit "},\n {"effect": "allow"}]',
        "lone_cedar": "\ufeff// A note\r\n\r\npermit (principal in Group::“a”, action, resource);",
    }
    done = policy("check", "remit.yaml", "lone.cedar", **files)
    assert done.exit_code == 1
    places = [line.split(": ")[0] for line in done.output.splitlines()[1:]]
    assert places == ["lone.cedar:3", "more.json:2", "remit.yaml:6"]
    assert "U+201C can stand only inside straight quotes" in done.output


def test_contains_compares_the_policies_and_agents_of_two_files(policy):
    require_module("cvc5")
    agent = "agents: [{name: a, caps: none, trust: %s}]\n"
    wider = CONFIG.replace("~/private", "~/private/keys") + agent % "CERTIFIED"
    files = {"old_yaml": CONFIG + agent % "REGISTERED", "new_yaml": wider}
    done = policy("contains", "new.yaml", "old.yaml", "--json", **files)
    answers = json.loads(done.output)
    assert done.exit_code == 1
    assert answers["policies"]["example"]["target"]["id"].startswith("file:///home/user/private")
    assert answers["agent a"]["message"] == "Only the candidate allows any EXTERNAL_COMMS calls."


def test_contains_compares_grants(policy):
    files = {"a_yaml": "constraints: {id_prefix: /srv/a/}", "b_yaml": "constraints: {kind: file}"}
    assert policy("contains", "--grants", "a.yaml", "b.yaml", **files).exit_code == 0
    assert policy("contains", "--grants", "b.yaml", "a.yaml").exit_code == 1
