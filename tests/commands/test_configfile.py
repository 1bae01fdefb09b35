import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remit.catalog.tiers import ActionTier, TrustTier
from remit.configfile.loader import Rejection, load
from remit.configfile.writer import dump
from remit.pdp.config.problems import Problem
from tests.support import ROOT
from tests.support.manual import examples

REFERENCE = ROOT / "bench" / "remit.yaml"
AGENT = "agents:\n  - name: a\n    caps: none\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "remit.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(path)

    return read


def only(config):
    [(_, item)] = config.items
    return item


def problems(read, text):
    with pytest.raises(Rejection) as rejection:
        read(text)
    return [line.rpartition("remit.yaml:")[2] for line in rejection.value.message.split("\n")[1:]]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n{text}\n---\n",
        lambda text: text.replace("READ_ONLY", "read-only").replace("[admin]", "[Admin]"),
        lambda text: text.replace("EXTERNAL_COMMS", "External Comms").replace("100000000", "1e8"),
        lambda _: dump(load(REFERENCE).document()),
        lambda _: json.dumps(load(REFERENCE).document(), indent="\t"),
    ],
)
def test_the_reference_file_means_the_same_however_it_is_saved(read, resave):
    expected = load(REFERENCE).items
    assert len(expected) == 9
    assert read(resave(REFERENCE.read_text())).items == expected


def test_the_field_decides_what_a_scalar_is(read):
    upstream = only(
        read("""
        upstreams:
          - name: no
            command: [on, 010, 1.10, 12:30, 2030-01-01]
            env: {yes: off, 1: 0x10}
            shared: Yes
            concurrency: 010
        """)
    )
    assert (upstream.name, upstream.shared, upstream.concurrency) == ("no", True, 10)
    assert upstream.command == ("on", "010", "1.10", "12:30", "2030-01-01")
    assert upstream.env == {"yes": "off", "1": "0x10"}


def test_every_problem_is_listed_with_its_line(read):
    text = """\
agents:
  - name: a
    trust: high
    tool: [x]
    name: b
  - {name: c, caps: none, budget: {calls: -1}}
  - {name: d, caps: none}
  - {name: d, caps: none}
Labels: []
"""
    expected = [
        "2: agents: `caps` is missing",
        "3: agents.trust: 'high' does not fit: choose from UNVERIFIED",
        "4: agents: unknown key `tool`; did you mean `tools`?",
        "5: `name` is already set on line 2",
        "6: agents.budget.calls: '-1' does not fit: it must be at least 0",
        "8: agents: 'd' is already defined on line 7",
        "9: unknown section `Labels`; did you mean `labels`?",
    ]
    found = problems(read, text)
    assert [line[: len(start)] for line, start in zip(found, expected, strict=True)] == expected


BOMB = "x-0: &a0 [x]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# nothing\n", "1: the file is empty"),
        ("```yaml\npeople: []\n```\n", "Markdown fence"),
        ("people:\n  - id:\xa0a\n    name: b\n", "non-breaking space"),
        ("- a\n", "1: write `key: value`"),
        ("agents:\n\t- name: a\n", "not tabs"),
        (f"{AGENT}---\n{AGENT}", "5: a second document"),
        (b"people:\n  - id: \xe9\n", "2: this is not UTF-8"),
        ("people:\n  - id: \x00\n", "2: control characters"),
        ("people: !!python/object/apply:print []", "tags are not supported"),
        ("x-a: &a [*a]", "no &a ends before"),
        pytest.param(BOMB, "aliases written out", id="bomb"),
        pytest.param("[" * 150, "levels deep", id="deep"),
        (f"{AGENT}    tools: files__*\n", "4: agents.tools: write a list"),
        (f"{AGENT}    escalate_at: no\n", "choose from"),
        (f"{AGENT}    budget:\n      calls:\n", "5: agents.budget.calls: it needs a value"),
        (f"{AGENT}    budget: {{calls: 1.5}}\n", "whole number"),
        (f"{AGENT}    max_session_hours: .nan\n", "write a number"),
        ("agents: [{name: a, caps: }]", "caps: it needs a value"),
        ("upstreams: [{name: a__b}]", "single - or _"),
        ("upstreams: [{name: a, env: {A: ${B}}}]", "put quotes around"),
        ("labels: [{prefix: , hierarchy: a, level: b}]", 'write ""'),
        ("settings: {trust_table: {READ_ONLY: certified, read-only: certified}}", "another spell"),
        ("policies: [{name: a}]", "exactly one of"),
        ("policies: [{name: a, cedar: x, expires: 2030-01-01}]", "a zone"),
        ("policies: [{name: a, file: gone.cedar}]", "cannot read"),
        ("policies: [{name: a, file: a.cedar, rego: x}]", "not both"),
    ],
)
def test_a_bad_file_gets_its_cause(read, text, words):
    [found] = problems(read, text)
    assert words in found


def test_variables_are_text_and_are_never_shown(read, monkeypatch):
    monkeypatch.setenv("KEY", "a: [b] ${KEY}")
    monkeypatch.setenv("EMPTY", "")
    words = '["${KEY}", "$${KEY}", "${EMPTY:-x}", "$KEY"]'
    upstream = only(read(f"upstreams: [{{name: a, command: {words}}}]"))
    assert upstream.command == ("a: [b] ${KEY}", "${KEY}", "x", "$KEY")
    assert "EMPTY is empty" in problems(read, 'people: [{id: "${EMPTY}"}]')[0]
    assert "UNSET_HERE is not set" in problems(read, 'people: [{id: "${UNSET_HERE}"}]')[0]
    assert "[b]" not in problems(read, 'people: [{id: "${KEY}"}]')[0]


def test_anchors_and_merges_share_settings(read):
    agent = only(
        read("""
        x-usual: &usual {caps: None, trust: certified, budget: {calls_per_tier: {destructive: 0}}}
        agents: [{<<: *usual, name: a, trust: registered}]
        """)
    )
    assert (agent.caps, agent.trust) == ("none", TrustTier.REGISTERED)
    assert agent.budget.calls_per_tier == {ActionTier.DESTRUCTIVE: 0}


def test_relative_paths_start_at_the_file(read, tmp_path):
    config = read("""
        upstreams:
          - {name: a, command: [./serve, ., plain]}
          - {name: b, command: [./serve], cwd: work/}
        labels: [{prefix: ./secrets/, hierarchy: nato, level: SECRET}]
    """)
    a, b, label = (item for _, item in config.items)
    assert a.command == (f"{tmp_path}/serve", str(tmp_path), "plain")
    assert (b.command, b.cwd) == (("./serve",), f"{tmp_path}/work")
    assert label.prefix == f"{tmp_path}/secrets"


def test_policies_come_inline_or_from_files_and_faults_point_into_them(read, tmp_path):
    (tmp_path / "a.Cedar").write_bytes(b"\xef\xbb\xbf// ${HOME}\r\npermit")
    (tmp_path / "b.yaml").write_text("- {effect: permit, people: [no], n: 1.5}")
    config = read("""\
policies:
  - {name: a, file: a.Cedar}
  - {name: b, file: b.yaml}
  - name: c
    json: [{effect: permit, people: [no], n: 1.5}]
  - name: d
    cedar: |
      first
      second
agents:
  - name: e
    caps:
      nato: LOW
""")
    a, b, c, *_ = (item for _, item in config.items)
    assert a.cedar == "// ${HOME}\npermit"
    assert (
        json.loads(b.json)
        == json.loads(c.json)
        == [{"effect": "permit", "people": ["no"], "n": 1.5}]
    )
    for problem, place in [
        (Problem("policies", "a", ("cedar",), "bad", 2), "a.Cedar:2:"),
        (Problem("policies", "d", (), "bad", 2), "remit.yaml:9:"),
        (Problem("agents", "e", ("caps", "nato"), "bad"), "remit.yaml:13:"),
    ]:
        assert place in config.rejection([problem]).message


TRAPS = [
    "no",
    "null",
    "~",
    "",
    "1e3",
    "010",
    "tRue",
    "${A}",
    "$${A}",
    "<<",
    " a\n b \n\n",
    "a\x85b",
]
TEXT = st.sampled_from(TRAPS) | st.text(st.characters(codec="utf-8", exclude_characters="\0"))
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
VALUES = st.recursive(
    SCALARS | TEXT, lambda v: st.lists(v) | st.dictionaries(TEXT, v), max_leaves=8
)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(text=TEXT, value=VALUES)
def test_whatever_is_exported_loads_back_unchanged(tmp_path_factory, text, value):
    document = {
        "people": [{"id": "a", "groups": [text]}],
        "pins": [{"upstream": "a", "tools": {text: {"inputSchema": value}}}],
    }
    path = tmp_path_factory.getbasetemp() / "exported.yaml"
    path.write_bytes(dump(msgspec.json.decode(json.dumps(document))).encode())
    assert load(path).document() == document


def test_the_manuals_examples_load(read, tmp_path):
    (tmp_path / "policies").mkdir()
    (tmp_path / "policies" / "teams.cedar").write_text("permit (principal, action, resource);")
    assert [len(read(example).items) for example in examples("configuration", "yaml")] == [6, 2]
