"""Editing JSON with comments, and TOML, in place."""

import json
import random
import re
import tomllib

import pytest

from remit.connect.documents import Unusable
from remit.connect.jsonc import Jsonc
from remit.connect.toml import Toml

GAPS = ["", "", " ", "\n", "\n  ", "\r\n\t", "/* # } */", ' // # "a",\n']
SCALARS = [1, None, "x", 'a // b /* " }', "é", True]


def random_value(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(SCALARS)
    if rng.random() < 0.3:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return {key: random_value(rng, depth - 1) for key in rng.sample("abcd", rng.randrange(4))}


def scribbled(rng, value):
    """As JSON with comments, odd spacing and trailing commas."""

    def padded(text):
        return rng.choice(GAPS) + text + rng.choice(GAPS)

    if not isinstance(value, dict | list):
        return json.dumps(value)
    if isinstance(value, dict):
        items = [padded(f'"{k}"') + ":" + padded(scribbled(rng, v)) for k, v in value.items()]
    else:
        items = [padded(scribbled(rng, item)) for item in value]
    inside = ",".join(items) + (rng.choice(["", ","]) if items else "") + rng.choice(GAPS)
    return f"{{{inside}}}" if isinstance(value, dict) else f"[{inside}]"


def plain(text):
    """An independent reading."""
    text = re.sub(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', lambda m: m[1] or "", text)
    return json.loads(re.sub(r",(\s*[}\]])", r"\1", text))


def test_any_layout_takes_an_entry_and_gives_it_up_without_losing_a_comment():
    for seed in range(1500):
        rng = random.Random(seed)
        inner = {key: random_value(rng, 2) for key in rng.sample("abc", rng.randrange(4))}
        value = {"servers": inner, "list": [1] * rng.randrange(3)}
        text = scribbled(rng, value)
        document = Jsonc(text)
        document.put(("servers", "new"), {"args": ["x"]})
        document.append(("list",), 2)
        more = {"servers": inner | {"new": {"args": ["x"]}}, "list": [*value["list"], 2]}
        assert plain(document.text) == more, seed
        remaining = iter(document.text)
        assert all(character in remaining for character in text), seed
        document.remove(("servers", "new"))
        document.remove(("list", len(value["list"])))
        assert (plain(document.text), document.text.count("#")) == (value, text.count("#")), seed
        for key in rng.sample(list(inner), len(inner)):
            document.remove(("servers", key))
            del inner[key]
            assert plain(document.text) == value, seed


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('{\n\t"a": 1 // one\n}', '{\n\t"a": 1, // one\n\t"b": [\n\t\t2\n\t]\n}'),
        ('{\r\n "a": 1,\r\n}\r\n', '{\r\n "a": 1,\r\n "b": [\r\n  2\r\n ],\r\n}\r\n'),
        ('\ufeff{"a":1}', '\ufeff{"a":1, "b": [2]}'),
        ("{}", '{\n  "b": [\n    2\n  ]\n}'),
    ],
)
def test_a_new_entry_follows_the_files_style(before, after):
    document = Jsonc(before)
    document.put(("b",), [2])
    assert document.text == after
    document.remove(("b",))
    assert document.text == before


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        (Jsonc, '{\n"a": 1\n"b": 2}', "line 3: a comma"),
        (Jsonc, '{\n"a": {\n"b": [1,\n\n}}', "line 5"),
        (Jsonc, "{\r\n'a': 1}", "line 2: a name in double quotes"),
        (Jsonc, '{\n/* open\n"a": 1}', "line 2"),
        (Jsonc, '{\n"a": "open\n}', "line 2"),
        (Jsonc, "{}\n{}", "line 2: there is more text"),
        (Jsonc, "\n[]", "line 2: the file must hold one JSON object"),
        (Jsonc, '{"s": {},\n"s": {}}', "line 2: 's' appears twice"),
        (Jsonc, '{\n"s": []}', "line 2: `s` must be an object"),
        (Jsonc, '{"a":' + "[" * 100_000, "nested too deeply"),
        (Jsonc, "{}".encode("utf-16").decode(errors="replace"), "save this file as UTF-8"),
        (Toml, "a = 1\n[b\n", "line 2"),
        (Toml, "a = 1\nb = [", "line 2"),
        (Toml, "s = 1\n", "`s` must hold named entries"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_a_file_that_cannot_be_read_is_refused_with_its_line(kind, text, message):
    with pytest.raises(Unusable, match=message):
        kind(text).put(("s", "new"), {"a": 1})


@pytest.mark.parametrize(
    "servers",
    [
        "[s.a]\nc = 'x'\n# kept\n[t]\n[s.a.env]\nk = '''\n[t]'''\n[s.b]\nc = 'y'",
        "[ 's' ] # kept\na = { c = 'x', env = { k = '[t]' } }\nb.c = 'y'\n",
        "s.a.c = 'x'\n# kept\ns.b.c = 'y'\ns.a.env.k = \"[t]\"\n",
        "s = { a = { c = 'x', env = { k = '[t]' } }, b = { c = 'y' } } # kept\n",
    ],
)
def test_servers_can_be_written_in_any_of_tomls_ways(servers):
    document, original = Toml(servers), tomllib.loads(servers)
    document.put(("s", "new"), {"args": ['"é\\']})
    document.remove(("s", "a"))
    assert tomllib.loads(document.text)["s"] == {"b": {"c": "y"}, "new": {"args": ['"é\\']}}
    assert "# kept" in document.text
    document.remove(("s", "new"))
    document.copy_from(Toml(servers), ("s", "a"))
    assert tomllib.loads(document.text) == original
