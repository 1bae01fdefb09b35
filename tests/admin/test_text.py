"""What to paste into clients, and the words that an approver sees."""

import json
import shlex

import pytest
from msgspec.structs import replace

from remit.admin.client_configs import snippets
from remit.admin.text import visible, visible_plain
from remit.admin.wording import intent
from remit.catalog.analysis import Resource
from remit.catalog.tiers import ActionTier
from remit.pdp.approvals.model import Question


def test_each_snippet_is_valid_in_its_clients_format():
    url = "https://remit.example/mcp"
    claude, *files, _ = snippets(url, "token")
    assert shlex.split(claude.text)[-3:] == [url, "--header", "Authorization: Bearer token"]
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
        ("DESTRUCTIVE", ["sends"], [("file:///b", "delete")], "delete /b. It also contacts"),
        ("READ_ONLY", [], [("tool:a/b", "use")], "call a__b"),
    ],
)
def test_a_headline_is_never_milder_than_the_call(tier, effects, resources, expected):
    named = tuple(Resource(*resource) for resource in resources)
    question = Question(
        "x", "a__b", ActionTier(tier), frozenset(effects), True, named, (), (), None
    )
    assert str(intent(question)).startswith(expected)
    headline = str(intent(replace(question, runs=("git push",))))
    assert headline.startswith(expected.replace("call a__b", "run git push"))
