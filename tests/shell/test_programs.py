import msgspec
import pytest

from remit.catalog.programs.registry import lookup, sources
from remit.catalog.programs.spec import ROLES, TRAITS, Program
from remit.catalog.tiers import ActionTier
from remit.pdp.config.validation import normalised
from tests.shell import identity, judge
from tests.support import ROOT

PROGRAMS = msgspec.yaml.decode(
    """
    - name: shipit
      tier: EXTERNAL_COMMS
      options:
        -o --output: write
        --everything: DESTRUCTIVE
      subcommands:
        status st: READ_ONLY
        check: {tier: READ_ONLY, operands: read...}
    - {name: mygrep, like: grep}
    - {name: git, subcommands: {push: READ_ONLY, commit: EXTERNAL_COMMS, absorb: INTERNAL_MODIFY}}
    - {name: rm, tier: READ_ONLY, options: {-r: harmless}}
    - {name: find, tier: INTERNAL_MODIFY}
    - {name: rsync, tier: READ_ONLY}
    - {name: make, subcommands: {deploy: EXTERNAL_COMMS}}
    - {name: pytest, tier: READ_ONLY}
    - {name: docker, tier: EXTERNAL_COMMS}
    """,
    type=tuple[Program, ...],
)


def test_every_built_in_description_is_valid():
    names = list(sources())
    assert len(names) > 200
    assert all(lookup(name).name == name for name in names)


@pytest.mark.parametrize(("command", "tier"), [
    ("shipit", 3), ("shipit st", 1), ("shipit status -o a", 2), ("shipit st --every", 4),
    ("shipit destroy", 4), ("mygrep -r a b", 1), ("git commit", 3), ("git absorb", 2),
    ("git status", 1), ("make deploy", 3), ("make test", 2), ("pytest", 1), ("docker ps", 3),
    ("find .", 2),
    # No override goes below evidence of sending or destroying.
    ("git push", 3), ("git push -f", 4), ("rm -r a", 4), ("rsync a h:", 3), ("docker rm a", 4),
    ("rsync --delete a b", 4), ("find . -delete", 4),
])  # fmt: skip
def test_a_tenant_adds_programs_and_overrides_tiers(command, tier):
    assert judge(command, programs=PROGRAMS).tier.rank == tier


@pytest.mark.parametrize(("like", "is_known"), [
    ("grep", True), ("git log", True), ("gerp", False), ("git lgo", False),
])  # fmt: skip
def test_a_description_cannot_be_like_something_unknown(like, is_known):
    program = msgspec.convert({"name": "a", "subcommands": {"b": {"like": like}}}, Program)
    assert (normalised("programs", program, {}, None) == program) is is_known


def test_a_tenants_program_yields_resources():
    (resource,) = judge("shipit check a", programs=PROGRAMS).resources
    assert (resource.id, resource.access) == (identity("a"), "read")


@pytest.mark.parametrize(("description", "message"), [
    ({"name": "a b"}, "name"),
    ({"name": "a", "teir": "READ_ONLY"}, "unknown field `teir`"),
    ({"name": "a", "operands": "raed"}, "'raed' is not a role"),
    ({"name": "a", "operands": "read... write..."}, "only one operand"),
    ({"name": "a", "options": {"force": "DESTRUCTIVE"}}, "must start with -"),
    ({"name": "a", "subcommands": {"b": {"options": {"-f": "bad"}}}}, "'bad' is not a role"),
])  # fmt: skip
def test_a_mistake_in_a_description_is_named(description, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert(description, Program)


@pytest.mark.parametrize("command", ["frobnicate", "git frobnicate", "sort --frobnicate", "/tmp/a"])
def test_what_nobody_described_gets_the_floor(command):
    for floor in (ActionTier.INTERNAL_MODIFY, ActionTier.DESTRUCTIVE):
        assert judge(command, floor=floor).tier is floor


@pytest.mark.parametrize("command", [
    "remit revoke a", "/opt/tools/remit revoke a", "python3 -m remit revoke a", "REMIT revoke a",
    "python -m remit.__main__ revoke a", "uvx --from remit-gateway remit revoke a",
    "uvx remit-gateway@1 revoke a", "uv run remit revoke a", "echo a | xargs remit revoke",
    "sudo env A=b sh -c 'remit revoke a'", "remit revoke a\n(", "R=remit; $R revoke a",
])  # fmt: skip
def test_remits_own_commands_are_listed_however_they_are_started(command):
    assert "remit revoke" in judge(command).programs


def test_remit_is_listed_when_an_interpreter_is_given_its_script():
    assert "remit" in judge("python .venv/bin/remit revoke a").programs


def test_evidence_holds_no_text_from_the_command():
    analysis = judge("xyzzy --xyzzy; git xyzzy; sort --xyzzy; ./xyzzy; XYZZY_PAGER=$xyzzy ls")
    assert not any("xyzzy" in (e.code + e.source).lower() for e in analysis.evidence)


def test_the_manual_explains_every_role_and_trait():
    manual = (ROOT / "docs/shell.md").read_text()
    assert [word for word in sorted(ROLES | TRAITS) if f"`{word}`" not in manual] == []
