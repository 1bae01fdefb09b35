"""The hook's stand-ins for slow modules give what those give."""

import hashlib
import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remit.sdk import light
from remit.sdk.errors import RemitError
from remit.sdk.transport import Transport

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=60)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)


@SEEDED
@given(VALUES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]))
def test_json_goes_both_ways(value, encoding):
    text = json.dumps(value, separators=(",", ":"), sort_keys=True)
    assert light.dumps(value, sort_keys=True) == text.encode()
    assert repr(light.loads(f" {text}\r\n".encode(encoding))) == repr(json.loads(text))


@pytest.mark.parametrize("text", ["", "{", '{"a":1} x', '"\n"', "[1,]", "\f1", b"\xff", "1 2"])
def test_what_is_not_json_has_the_usual_error(text):
    with pytest.raises(ValueError) as usual:
        json.loads(text)
    with pytest.raises(usual.type) as ours:
        light.loads(text)
    assert str(ours.value) == str(usual.value)


@pytest.mark.parametrize(("value", "error"), [({1}, TypeError), (float("nan"), ValueError)])
def test_what_json_cannot_hold_is_refused(value, error):
    with pytest.raises(error):
        light.dumps([value], allow_nan=False)


@SEEDED
@given(st.lists(st.text("a/=é'\" $\n*~!;\\", max_size=4), max_size=3))
def test_words_are_quoted_and_hashed_as_usual(words):
    assert (line := light.shell_words(*words)) == shlex.join(words)
    assert light.sha256(line.encode()).digest() == hashlib.sha256(line.encode()).digest()


@pytest.mark.parametrize(("url", "origin"), [
    (" HTTP://Host.example:80/mcp/ ", "http://Host.example:80"),
    ("https://[::1]", "https://[::1]"),
    ("http://[::1]:1/", "http://[::1]:1"),
    *((url, None) for url in ("", "host", "ftp://h", "http://", "http://h:", "http://h:65536")),
    *((url, None) for url in ("http://a@h", "http://h/x", "http://h?x", "http://::1", "http://é")),
    *((url, None) for url in ("http://[g]", "http://h:+1", "http://h\r\nA", "http://h//")),
])  # fmt: skip
def test_a_gateways_address_is_an_origin(url, origin):
    if origin:
        assert Transport(url).origin == origin
    else:
        with pytest.raises(RemitError, match="not a gateway's address"):
            Transport(url)
