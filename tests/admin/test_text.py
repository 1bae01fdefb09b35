"""Reading clients' configurations, and the words that an approver sees."""

import json
import shlex

import pytest

from remit.admin.client_configs import read_servers, snippets
from remit.admin.text import visible, visible_plain
from remit.admin.wording import intent
from remit.catalog.analysis import Resource
from remit.catalog.tiers import ActionTier
from remit.pdp.approvals.model import Question
from remit.pdp.config.model import Upstream

GATEWAY = "http://127.0.0.1:8470"
ENTRY = '{"command": "npx", "args": ["-y", "a//b"], "env": {"PORT": 1}}'
FILES = Upstream("files", command=("npx", "-y", "a//b"), env={"PORT": "1"})


@pytest.mark.parametrize(
    "text",
    [
        f'{{"mcpServers": {{"files": {ENTRY}}}, "theme": "dark"}}',
        f'\ufeff{{\r\n// mine\r\n"servers": {{"files": {ENTRY}, /* old */}},\r\n"inputs": [],}}',
        f'{{"mcp": {{"servers": {{"io.github.acme/files": {ENTRY}}}}}}}',
        f'"mcpServers": {{"files": {ENTRY}}}',
        f'"files": {ENTRY},',
        f'{{"files": {ENTRY}, "old": {{"command": "x", "disabled": true}}}}',
        f'{{"files": {ENTRY}, "remit": {{"type": "http", "url": "{GATEWAY}/mcp"}}}}',
        '{"files": {"command": "npx -y a//b", "env": {"PORT": "1"}, "type": "stdio"}}',
        'model = "x"\n[mcp_servers.files]\ncommand = "npx"\nargs = ["-y", "a//b"]\nenv.PORT = "1"',
    ],
)
def test_servers_are_read_as_clients_write_them(text):
    assert read_servers(text, GATEWAY).servers == [FILES]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n/* a\nb */ "a": }', "Line 3"),
        (ENTRY, "server's name"),
        (f'{{"a": {ENTRY}, "a": {ENTRY}}}', "twice"),
        (f'{{"a b": {ENTRY}, "a-b": {ENTRY}}}', "Two servers"),
        ('{"a": {"command": "x", "env": {"K": "${input:key}"}}}', "input:key"),
        ('{"a": {"command": "x", "envFile": ".env"}}', "envFile"),
        ('{"a": {"command": "x", "excludeTools": ["rm"]}}', "excludeTools"),
        ('{"a": {"command": "x", "url": "https://a.example"}}', "either"),
        ("[" * 100_000, "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_carried_over_is_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_servers(text, GATEWAY)


def test_each_snippet_is_valid_in_its_clients_format():
    url = "https://remit.example/mcp"
    claude, *files, _ = snippets(url, "token")
    assert shlex.split(claude.text)[-3:] == [url, "--header", "Authorization: Bearer token"]
    for snippet in files:
        expected = Upstream("remit", url, headers={"Authorization": "Bearer token"})
        assert read_servers(snippet.text, GATEWAY).servers == [expected]
    assert "httpUrl" in json.loads(files[-1].text)["mcpServers"]["remit"]


@pytest.mark.parametrize("hidden", "\u202e\u200b\u00a0\u00ad\u3164\ufe0f\U000e0041\r\x1b\u2028")
def test_invisible_characters_are_named(hidden):
    name = f"U+{ord(hidden):04X}"
    assert visible(f"<é{hidden}語\n") == f"&lt;é<mark>{name}</mark>語\n"
    assert visible_plain(f"é{hidden}\n語") == f"é[{name}] 語"


@pytest.mark.parametrize(
    ("tier", "effects", "resources", "expected"),
    [
        ("DESTRUCTIVE", [], [("file:///a", "read"), ("file:///b", "delete")], "delete /b, and 1"),
        ("EXTERNAL_COMMS", [], [("file:///a", "read")], "call a__b on /a"),
        ("DESTRUCTIVE", ["opaque"], [("file:///a", "read")], "do something that Remit cannot read"),
        ("READ_ONLY", [], [("tool:a/b", "use")], "call a__b"),
    ],
)
def test_a_headline_is_never_milder_than_the_call(tier, effects, resources, expected):
    named = tuple(Resource(*resource) for resource in resources)
    question = Question(
        "x", "a__b", ActionTier(tier), frozenset(effects), True, named, (), (), None
    )
    assert str(intent(question)).startswith(expected)
