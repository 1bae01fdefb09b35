"""A call that is only wide is confined or held. One that aims at Remit is denied."""

from dataclasses import replace

import pytest
from msgspec import structs

from remit.catalog.analyse import unanalysed
from remit.pdp.decide import decide
from remit.pdp.facts import Call
from remit.pdp.session.meters import bill_for
from tests.routine.session import Session, codes

WIDE = ["du -sh ~", "find ~ -name x", 'ls "$VIRTUAL_ENV/bin"', "cat $F", "rm $F", "grep -r x /home"]
WIDE += ["du -sh ~/.[!.]*", "ls -d ~/.*/", "ls ~/[Dd]ev*", "wc -l ~/.*/notes.txt"]


@pytest.mark.parametrize("command", WIDE)
def test_a_wide_command_is_confined_or_else_held(command):
    session = Session()
    assert session.run(command).outcome == "allow" and session.analysis.needs_confinement
    for other in (Session(sandbox=False), Session(())):
        verdict = other.run(command)
        assert verdict.outcome == "pending" and "unbounded" in codes(verdict)
        assert not any("No agent may" in reason.message for reason in verdict.reasons)


@pytest.mark.parametrize(
    "command",
    [
        "cat ~/.remit/master.key",
        "ls -R ~/.remit",
        "cat ~/.rem*/*.key",
        "cat $F ~/.remit/master.key",
        "python -c \"open('/home/dev/.remit/master.key')\"",
        "rm -rf ~",
    ],
)
def test_a_command_that_aims_at_remit_is_denied(command):
    assert "own_files" in codes(Session().run(command))


def test_an_analysis_that_timed_out_waits_and_says_so():
    session = Session(sandbox=False)
    row = session.rulebook.row("claude-code", "Bash")
    analysis = unanalysed("Bash", row, session.setting)
    call = Call("claude-code", "claude-code__Bash", {}, "", row, analysis)
    verdict = decide(call, session.facts, bill_for(call, session.facts))
    assert verdict.outcome == "pending" and "did not finish" in verdict.reasons[0].message


@pytest.mark.parametrize(("separators", "is_confined"), [("x", True), ("$'\\n'", False)])
def test_a_path_that_the_shell_may_split_elsewhere_is_confined(separators, is_confined):
    session = Session()
    session.run(f"IFS={separators}; for f in ./x/etc/*; do rm $f; done")
    assert session.analysis.needs_confinement == is_confined


@pytest.mark.parametrize("url", ["localhost:PORT/x", "http://<host>/", "http://a\\@localhost:8471"])
def test_a_malformed_address_in_a_command_waits(url):
    assert Session().run(f"curl '{url}'").outcome == "pending"


def test_remit_may_be_asked_for_its_version_and_no_more():
    assert Session().run("remit --version").outcome == "allow"
    for command in ("remit", "remit doctor", "remit $X", "remit --version; remit connect codex"):
        assert "own_commands" in codes(Session().run(command)), command


@pytest.mark.parametrize(
    ("pattern", "outcome"),
    [
        ("{src,.github}/**/*.yml", "allow"),
        ("{src,/home/dev}/**", "pending"),
        ("{src,~}/**", "pending"),
        ("{src,}/home/**", "pending"),
        ("{src,a{b,c},/home}/**", "pending"),
        ("{src,lib}/../../**", "pending"),
    ],
)
def test_a_choice_of_folders_bounds_a_glob_if_each_is_relative(pattern, outcome):
    assert Session().call("Glob", pattern=pattern).outcome == outcome


def test_tmpdir_may_be_empty_unless_the_client_has_one():
    session, line = Session(), 'rm -rf "$TMPDIR/build"'
    assert session.run(line).outcome == "pending"
    workspace = session.setting.workspace
    workspace = structs.replace(workspace, temporary=(*workspace.temporary, "/var/folders/a/T"))
    session.setting = replace(session.setting, workspace=workspace)
    assert session.run(line).outcome == "allow"
    assert session.run(f"TMPDIR=; {line}").outcome == "pending"
