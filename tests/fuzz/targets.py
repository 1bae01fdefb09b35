"""Each parser, with sound samples and what must hold for any text. Refusals are its own errors."""

import json
import re
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from remit import fixtures
from remit.catalog import identities
from remit.catalog.analyse import analyse
from remit.catalog.credentials import holds_credential, mask_text
from remit.catalog.rows import Row
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.catalog.words import SENTENCES
from remit.configfile.loader import Rejection, load
from remit.configfile.writer import dump
from remit.connect.documents import Unusable
from remit.connect.jsonc import Jsonc
from remit.connect.toml import Toml
from remit.hook import events
from remit.pdp.config.model import Policy
from remit.pdp.policy.checking import Checker, Surroundings
from remit.pdp.policy.defaults import DEFAULT_POLICIES
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.session.mentions import mentions, ways_to_mention
from remit.sdk.errors import RemitError
from remit.wire.jsonrpc import RpcError
from remit.wire.parsing import check_message, parse
from remit.wire.sse import EventReader
from tests.policy.calls import HOME, request, target
from tests.shell import labelled_commands
from tests.support import ROOT

SETTING = Setting("app", "/srv/app", HOME)
CHECKER = Checker(Surroundings((HOME,)))


def files(pattern):
    return [path.read_text(encoding="utf-8") for path in sorted(ROOT.glob(pattern))]


def in_manual(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", "".join(files("docs/polic*.md")))


def labelled(*names):
    cases = map(json.loads, "".join(files("tests/cases/*.jsonl")).strip().split("\n"))
    values = (case.get("arguments", {}).get(name) for case in cases for name in names)
    return [value for value in values if isinstance(value, str)]


def argument(role, text):
    analysis = analyse(
        "tool", Row(tier=ActionTier.READ_ONLY, arguments={"a": role}), {"a": text}, SETTING
    )
    assert {evidence.code for evidence in analysis.evidence} <= {*SENTENCES, "row"}
    stored = analysis.resources, analysis.evidence, analysis.programs
    assert b"\\u0000" not in msgspec.json.encode(stored).replace(b"\\\\", b"")
    for resource in analysis.resources:
        identities.redact(resource.id)
        ways_to_mention(resource.id)
        assert identities.covers(identities.lineage(resource.id)[-1], resource.id)


def spelling(canonical, again, text):
    try:
        once = canonical(text)
    except ValueError as error:
        assert type(error) in (ValueError, identities.Unidentifiable)
    else:
        assert again(once) == once


def uri(identity):
    return identity if identity.startswith("file:") else identities.canonical_uri(identity)


def prefix(text):
    return identities.canonical_prefix(text, HOME)


def scanned(text):
    mentions(text)
    assert (mask_text(text) != text) == holds_credential(text)


def policy(language, text):
    written = Policy("p", **{language: text + "\n"})
    if not list(CHECKER.faults(written)):
        [answer] = PolicySet([written], HOME).evaluate(request(), [target()])
        assert not any("cannot be compiled" in error.reason for error in answer.errors)


def in_file(check, text):
    with tempfile.TemporaryDirectory() as folder, suppress(Rejection):
        (path := Path(folder, "remit.yaml")).write_bytes(text.encode())
        check(path)


def configuration(path):
    document = load(path).document()
    path.write_bytes(dump(document).encode())
    with suppress(Rejection):
        assert load(path).document() == document


def in_order(value):
    return json.dumps(value, sort_keys=True, default=str)


def edited(kind, section, text):
    """An entry comes and goes, and all else keeps its value."""
    with suppress(Unusable):
        document = kind(text)
        before, entries = document.get(()) or {}, document.members((section,))
        document.put((section, "new"), {"url": "a"})
        expected = {**before, section: {**entries, "new": {"url": "a"}}}
        assert in_order(reread(kind, document.text)) == in_order(expected)
        for name in sorted(entries.keys() - {"new"}):
            document.remove((section, name))
            del expected[section][name]
            assert in_order(reread(kind, document.text)) == in_order(expected)


def reread(kind, text):
    with suppress(Unusable):
        return kind(text).get(())


def hook_input(text):
    for read in events.READERS.values():
        with suppress(RemitError):
            read(events.parse(text))


def event_stream(text):
    """Where the chunks end makes no difference."""
    data, whole, bytewise = text.encode(), EventReader(), EventReader()
    pieces = [event for byte in data for event in bytewise.feed(bytes([byte]))]
    assert (list(whole.feed(data)), whole.last_id) == (pieces, bytewise.last_id)


def message(text):
    def without_repeats(pairs):
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    with suppress(RpcError):
        value = parse(text.encode())
        assert value == json.loads(text.encode(), object_pairs_hook=without_repeats)
        check_message(value)


URLS = [*labelled("url"), "s3://bucket/a%20b", "file:///a/b", "mailto:a@b.example", "urn:a:b"]
HOSTS = ["a.example", "bücher.example.", "xn--bcher-kva.example", "0x7f.1", "[::ffff:1.2.3.4]"]
PREFIXES = [*URLS, "~/.ssh/*", "/srv/a*", 'table:a."B"', "github:a/b.git", "mailto:@a.example"]
PATCHES = [
    "*** Begin Patch\n*** Update File: a\n*** Move to: b\n@@\n-x\n+y\n*** Delete File: c\n",
    'diff --git "a/\\303\\251" b/c\nrename from a\nrename to c\n--- a/a\n+++ b/c\n@@ -1 +1 @@',
]
TEXTS = [*URLS, "Write to a@b.example, &#65; https://u:secret@h.example", "ghp_" + "a1" * 18]
CEDAR = [*in_manual("cedar"), *files("examples/*/*.cedar"), *(p.cedar for p in DEFAULT_POLICIES)]
[EXPRESSIONS] = files("tests/engines/rego_cases.txt")
REGO = in_manual("rego") + [
    f"package remit\nallow if value\n{line[2:] if line[:2] == '=>' else 'value := ' + line}"
    for line in re.sub(r"\ba\.", "input.context.arguments.", EXPRESSIONS).split("\n")
    if line and not line.startswith("#")
]
EVENTS = [
    '{"tool_name": "replace", "tool_input": {"file_path": "a"}, "cwd": "/a", "session_id": "s"}',
    '{"hook_event_name": "beforeMCPExecution", "tool_name": "a", "tool_input": "{\\"a\\": 1}"}',
    '{"tool_name": "Bash", "tool_input": {}, "transcript_path": "/a", "tool_use_id": "1"}',
]
STREAMS = ["id: 1\r\nretry: 50\r\nevent: a\rdata: {}\ndata\n\n: ping\r\n\r\ndata:é\r\r"]
MESSAGES = ['{"jsonrpc":"2.0","id":1,"method":"a","params":{"a":[1.5,{"a":"\\u003a"}],"b":":"}}']

TARGETS = {
    "shell": (partial(argument, "shell"), [command for command, *_ in labelled_commands()]),
    "sql": (partial(argument, "sql"), labelled("sql", "query")),
    "patch": (partial(argument, "patch"), PATCHES),
    **{
        role: (partial(argument, role), PREFIXES + HOSTS)
        for role in ("url", "uri", "links", "email", "table", "glob", "pathspec", "revision")
    },
    "canonical_url": (partial(spelling, identities.canonical_url, uri), URLS),
    "canonical_host": (partial(spelling, *[identities.canonical_host] * 2), HOSTS),
    "prefix": (partial(spelling, prefix, lambda once: prefix(identities.as_typed(once))), PREFIXES),
    "scanners": (scanned, TEXTS),
    "cedar": (partial(policy, "cedar"), CEDAR),
    "json": (partial(policy, "json"), in_manual("json") + files("examples/*/*.json")),
    "rego": (partial(policy, "rego"), REGO),
    "xacml": (partial(policy, "xacml"), in_manual("xml")),
    "configuration": (partial(in_file, configuration), files("bench/remit.yaml")),
    "policy_tests": (
        partial(in_file, partial(fixtures.read_as, kind=fixtures.Suite)),
        files("examples/*/*.test.yaml"),
    ),
    "jsonc": (partial(edited, Jsonc, "servers"), files("tests/connect/samples/vscode*")),
    "toml": (partial(edited, Toml, "mcp_servers"), files("tests/connect/samples/*.toml")),
    "hook": (hook_input, EVENTS),
    "events": (event_stream, STREAMS),
    "message": (message, MESSAGES),
}
