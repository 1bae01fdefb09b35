"""No arguments raise, canonical forms are fixed points, and reach agrees with a real matcher."""

from fnmatch import fnmatchcase
from functools import partial
from typing import get_args

import msgspec
from hypothesis import example, given, settings
from hypothesis import strategies as st

from remit.catalog.analyse import analyse
from remit.catalog.identities import (
    absolute_path,
    canonical_prefix,
    canonical_uri,
    fold,
    glob_resource,
    kind_of,
    lineage,
    reaches,
    redact,
    respellings,
)
from remit.catalog.rows import Role, Row
from remit.catalog.setting import Setting
from remit.catalog.suggest import suggest
from remit.catalog.tiers import ActionTier
from remit.catalog.words import describe

quick = settings(max_examples=300, derandomize=True, deadline=None, database=None)
HERE = Setting(cwd="/app", home="/home/dev")


def made_of(pieces, separator=""):
    return st.lists(st.sampled_from(pieces), max_size=10).map(separator.join)


STARTS = ["", "/", "~", "file://", "https://", "HTTP://h", "kv://", "kv:", "table:", "mailto:"]
PIECES = [*'/./aB:@%*?#\\ "[]{1\0\né', "..", "%2e", "%2F", "%25", "41", ":443", "0x7f", "\ud800"]
names = st.builds(str.__add__, st.sampled_from(STARTS), made_of(PIECES))
SQL = """SELECT INSERT UPDATE DELETE CREATE DROP ALTER COPY EXPLAIN WITH SET TABLE FROM INTO
TO AS ON COMMENT COLUMN VACUUM ATTACH PRAGMA BEGIN REPLACE USE MERGE WHERE t a.b "" "Q" 'x'
( ) , ; . * = @ lo_export( $$ /* -- ` ["""
statements = made_of(SQL.split(), " ")
values = st.recursive(
    st.none() | st.booleans() | st.integers() | names | statements | st.text(max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("pP"), inner),
    max_leaves=4,
)


def judged(role, value, selector="p", dialect=""):
    row = Row(tier=ActionTier.REASONING, arguments={selector: role}, dialect=dialect)
    analysis = analyse("t", row, {"p": value}, HERE)
    msgspec.json.encode(analysis)
    assert analysis.resources and all(map(describe, analysis.evidence + analysis.faults))
    for resource in analysis.resources:
        assert lineage(resource.id) and redact(resource.id) and "\0" not in resource.id
        assert all(kind_of(other) == kind_of(resource.id) for other in respellings(resource.id))
    return analysis


@quick
@given(values, st.sampled_from(["p", "p.p", "p[].p"]))
def test_no_value_raises_in_any_role(value, selector):
    for role in get_args(Role):
        judged(role, value, selector)


@quick
@given(statements, st.sampled_from(["", "postgres", "mysql", "sqlite"]))
def test_no_sql_raises_and_a_first_statement_is_never_hidden(text, dialect):
    judged("sql", text, dialect=dialect)
    assert judged("sql", "DROP TABLE t; " + text, dialect=dialect).tier is ActionTier.DESTRUCTIVE


@quick
@given(values, values)
def test_no_tool_definition_raises(name, schema):
    suggest({"name": name, "annotations": schema, "inputSchema": {"properties": schema}})


PARTS = st.sampled_from(
    ["s", "3", "_", "-", "id", "Key", "name", "es", "by", "url", "é", "get", "."]
)
NAMES = st.lists(PARTS, max_size=4).map("".join)


@quick
@given(NAMES, st.lists(NAMES, max_size=6))
@example("upload", ["s_key", "s3_key"])
def test_no_name_of_a_tool_or_an_argument_raises(name, arguments):
    schema = {"properties": {each: {} for each in arguments}, "required": arguments}
    suggest({"name": name, "inputSchema": schema})


@quick
@given(names)
def test_canonicalising_is_idempotent(text):
    prefix = partial(canonical_prefix, home="/home/dev")
    path = partial(absolute_path, cwd="/app", home="/home/dev")
    for canonical in (prefix, fold, path if text.startswith("file:") else canonical_uri):
        try:
            once = canonical(text)
        except ValueError:
            continue
        # Capitals in a table's name last only while it is quoted, as in SQL.
        assert canonical(once) in ((once, once.lower()) if once[:6] == "table:" else (once,))


@quick
@given(st.text())
def test_folding_keeps_the_segments(text):
    assert [fold(text).count(mark) for mark in "/."] == [text.count(mark) for mark in "/."]


@quick
@given(
    made_of(["a", "B", "*", "?", "[a-b]", "[!a]", "[A-Z]", "é", "e", "\u0301", "ß"]),
    made_of(["a", "B", "b", "é", "e", "\u0301", "ß"]),
)
def test_a_glob_reaches_whatever_it_matches(pattern, name):
    matched = "".join(
        name[:1] if each == "?" else name if each == "*" else each for each in pattern
    )
    for candidate in (name, matched):
        if candidate and fnmatchcase(candidate, pattern) and "*" not in candidate:
            assert reaches(glob_resource(pattern, "/app", None), f"file:///app/{candidate}")
