"""Roles, faults, reach and patches: what the tier-and-resources cases cannot express."""
# ruff: noqa: E501

import pytest

from remit.catalog.analyse import MAX_TEXT, analyse
from remit.catalog.profiles import profile_rows
from remit.catalog.rows import Row
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.catalog.words import SENTENCES, describe, name_of

HERE = Setting(upstream="up", cwd="/app", home="/home/dev")


def call(roles, arguments, setting=HERE, tier=ActionTier.READ_ONLY, **fields):
    return analyse("tool", Row(tier=tier, arguments=roles, **fields), arguments, setting)


def touched(analysis):
    marks = {"exact": "", "subtree": " below", "unknown": " unknown"}
    return {f"{r.access} {name_of(r.id)}{marks[r.reach]}" for r in analysis.resources}


@pytest.mark.parametrize(
    ("roles", "arguments", "expected"),
    [
        ({}, {"path": "/etc"}, {"use tool:up/tool"}),
        ({"path": "tree"}, {}, {"read /app below"}),
        ({"path": "path"}, {"path": None}, {"read /app below"}),
        ({"path": "path", "paths": "path"}, {"paths": ["a"]}, {"read /app/a"}),
        ({"path": "folder"}, {}, {"list /app"}),
        ({"u": "url"}, {"u": "https://a.example/b/.. ?c"}, {"send https://a.example/b/..%20"}),
        ({"out": "output"}, {}, {"use tool:up/tool"}),
        ({"a[].p": "path"}, {"a": [{"p": "x"}, {"p": "y"}]}, {"read /app/x", "read /app/y"}),
        ({"o.p": "input"}, {"o.p": "x", "o": {"p": "y"}}, {"read /app/x", "read /app/y"}),
        ({"p": "path", "d": "cwd"}, {"p": "x", "d": "/w"}, {"use /w", "read /w/x"}),
        ({"p": "tree", "d": "cwd"}, {"d": "/w"}, {"use /w", "read /w below"}),
        ({"p": "tree"}, {"p": "file:///w"}, {"read /w below"}),
        ({"p": "path"}, {"p": "file:///a#/../b"}, {"read /a", "read /b", "read /app/file:/b"}),
        ({"p": "path"}, {"p": "~/../../s"}, {"read /s"}),
        ({"p": "path"}, {"p": "/proc/1/root/s"}, {"read /proc/1/root/s", "read / unknown"}),
        ({"p": "path"}, {"p": "https://h.example/a"}, {"send https://h.example/a"}),
        ({"d": "repository"}, {"d": "/$X"}, {"read /$X below", "read / unknown"}),
        ({"f": "pathspec"}, {"f": [":/"]}, {"read /app below"}),
        ({"g": "glob"}, {"g": "src/*/../../x"}, {"read / unknown"}),
        ({"g": "glob"}, {"g": "src/.*/secrets"}, {"read / unknown"}),
        ({"g": "glob"}, {"g": "{/etc,src}/*"}, {"read / unknown"}),
        ({"g": "glob"}, {"g": "src/{a,b}.py"}, {"read /app/src below"}),
        ({"uri": "uri"}, {"uri": "Memo://Insights/a/../b?x"}, {"read memo://insights/b"}),
        ({"uri": "uri"}, {"uri": "file:///a/%2e%2e/b"}, {"read /b"}),
        ({"to": "email"}, {"to": "A <A@X.org>; b@y.org"}, {"send mailto:a@x.org", "send mailto:b@y.org"}),
        ({"q": "sql"}, {"q": "WITH c AS (TABLE t) SELECT * FROM c x"}, {"read table:t"}),
        ({"q": "sql"}, {"q": "INSERT INTO a SELECT * FROM b"}, {"write table:a", "read table:b"}),
        ({"q": "sql"}, {"q": "COPY t TO 'out.csv'"}, {"read table:t", "write / unknown"}),
        ({"q": "sql"}, {"q": "SELECT pg_read_file('/a' || '/b')"}, {"read / unknown"}),
        ({"q": "sql"}, {"q": "DROP SCHEMA hr"}, {"delete table:hr below"}),
    ],
)  # fmt: skip
def test_resources(roles, arguments, expected):
    analysis = call(roles, arguments)
    assert (touched(analysis), analysis.faults) == (expected, ())


def test_an_omitted_path_with_no_known_folder_may_be_any_file():
    assert touched(call({"path": "tree"}, {}, Setting())) == {"read / unknown"}


@pytest.mark.parametrize(
    ("role", "arguments", "code"),
    [
        ("path", {"p": "a.txt"}, "relative_path"),
        ("path", {"p": "~/a"}, "unknown_home"),
        ("path", {"p": "~root/.ssh"}, "unknown_home"),
        ("path", {"p": "/a\0/b"}, "bad_character"),
        ("path", {"p": "/a\udc80"}, "bad_character"),
        ("path", {"p": "file:///a%00"}, "bad_character"),
        ("path", {"p": "file://host/a"}, "remote_file"),
        ("path", {"p": "C:\\a"}, "windows_path"),
        ("path", {"p": "/a" * 5000}, "name_too_long"),
        ("path", {"p": 3}, "wrong_type"),
        ("path", {"p": [["/a"]]}, "wrong_type"),
        ("path", {"p": {"a": "/a"}}, "wrong_type"),
        ("path", {"p": "/a", "P": "/b"}, "misspelt_argument"),
        ("path", {"p": [f"/{n}" for n in range(1001)]}, "too_many_resources"),
        ("shell", {"p": ["rm", "x"]}, "wrong_type"),
        ("url", {"p": "https://good.example\\@evil.example/"}, "bad_url"),
        ("url", {"p": "HTTP:3221225985/a"}, "bad_url"),
        ("url", {"p": "https://good.exa\tmple/"}, "bad_character"),
        ("url", {"p": "https://faß.example/"}, "bad_host"),
        ("url", {"p": "http://1.2.3.256/"}, "bad_host"),
        ("url", {"p": "http://h:99999/"}, "bad_port"),
        ("email", {"p": "x@evil.example <a@b.example>("}, "bad_address"),
        ("sql", {"p": "SELECT 1\0; DROP TABLE t"}, "bad_character"),
        ("table", {"p": "t); DROP TABLE t; --"}, "bad_table"),
        ("subpath", {"p": "%2e%2e/../other/x"}, "climbs_out"),
    ],
)
def test_what_cannot_be_judged_is_a_fault_with_words(role, arguments, code):
    [fault] = call({"p": role}, arguments, Setting()).faults
    assert fault.code == code
    assert code in SENTENCES and "{" not in describe(fault)


def test_a_composed_identity_cannot_be_steered_elsewhere():
    row = profile_rows("github")["get_issue"]
    assert analyse("t", row, {"owner": "a", "repo": "b/../../c/d"}, HERE).faults
    assert touched(analyse("t", row, {"owner": "a"}, HERE)) == {"read github: unknown"}


@pytest.mark.parametrize(
    ("dialect", "sql", "tier", "resource"),
    [
        ("mysql", "SELECT 1 /*!50000 ; DROP TABLE t */", 4, "delete table:t"),
        ("mysql", "SELECT 1 /*M! FROM t */", 1, "read table:t"),
        ("mysql", "SELECT 1 --1; DROP TABLE t", 4, "delete table:t"),
        ("mysql", "SELECT 1 # \r'\n; DROP TABLE t -- '", 4, "delete table:t"),
        ("mysql", "SELECT * FROM t INTO OUTFILE '/x' FIELDS TERMINATED BY ','", 2, "write /x"),
        ("mysql", "LOAD DATA LOCAL INFILE '/x' INTO TABLE t", 2, "read /x"),
        ("mysql", "UPDATE a JOIN b ON a.i = b.i SET b.n = 1 WHERE a.i = 1", 2, "write table:b"),
        ("mysql", "DELETE x FROM t x WHERE i = 1", 4, "delete table:t"),
        ("mysql", "INSERT INTO t VALUES (1) ON DUPLICATE KEY UPDATE n = 1", 2, "write table:t"),
        ("mysql", "RENAME TABLE a TO b, c TO d", 2, "write table:c"),
        ("mysql", "SHOW CREATE TABLE `t`", 1, "list table:t"),
        ("MariaDB", "DESCRIBE db.t", 1, "list table:db.t"),
        ("tsql", "SET NOCOUNT ON DELETE FROM t", 4, "use table:t"),
        ("duckdb", "SELECT * FROM 'data/a.csv'", 1, "read /app/data/a.csv"),
        ("duckdb", "SELECT * FROM read_parquet('s3://b/k')", 3, "send s3://b/k"),
        ("", "SELECT * FROM `t`", 1, "read table:t"),
        ("", "INSERT INTO t VALUES ($q$ a $q$)", 2, "write table:t"),
        ("", "SELECT 'a\\''; DROP TABLE t; -- '", 4, "delete table:t"),
        ("", "SELECT 1 /* /* */ ; DROP TABLE t; -- */", 4, "delete table:t"),
        ("postgres", "SELECT " + "(" * 5000 + "1" + ")" * 5000, 4, "use table: unknown"),
        ("postgres", "SELECT " + "STRUCT(" * 45 + "1", 4, "use table: unknown"),
        ("postgres", "SELECT * FROM t" + " JOIN t" * 99, 4, "use table: unknown"),
        ("postgres", "SELECT " + "NOT " * 5000 + "a", 4, "use table: unknown"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_dialects(dialect, sql, tier, resource):
    analysis = call({"q": "sql"}, {"q": sql}, dialect=dialect)
    assert analysis.tier.rank == tier
    assert resource in touched(analysis)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (r"SELECT '\'; DELETE FROM pay; '", "delete table:pay"),
        (r"SELECT '\'; DELETE FROM pay /* '", "delete table:pay"),
        (r"SELECT '\', * FROM pay /* '", "read table:pay"),
    ],
)
def test_what_one_dialect_would_run_before_an_open_quote_is_judged(sql, expected):
    assert expected in touched(call({"q": "sql"}, {"q": sql}))


def test_endless_joins_are_opaque_and_do_not_crash_the_parser():
    analysis = call({"q": "sql"}, {"q": "SELECT * FROM t" + " JOIN t" * 60_000})
    assert "opaque" in analysis.effects
    assert any(resource.reach == "unknown" for resource in analysis.resources)


def test_text_past_the_budget_is_opaque_and_may_reach_anything():
    analysis = call({"q": "sql"}, {"q": "SELECT 1" + " " * MAX_TEXT})
    assert "opaque" in analysis.effects
    assert "use / unknown" in touched(analysis)


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        ("--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n", {"write /app/x"}),
        ("\ufeff--- a/x\r\n+++ b/x\r\n", {"write /app/x"}),
        ("--- a/x\n+++ b/x\n@@ -1,2 +1 @@\n--- note\n a\n", {"write /app/x"}),
        ("--- a/x\n+++ b/x\n@@ -1,9 +1,9 @@\n--- a/y\n+++ b/y\n", {"write /app/x", "write /app/y"}),
        ("--- /dev/null\n+++ b/../x\t2026-01-01 00:00:00\n", {"write /x"}),
        ("--- a/x\n+++ /dev/null\n", {"delete /app/x"}),
        ("--- src/x\n+++ src/x\n", {"write /app/src/x", "write /app/x"}),
        ("diff --git a/m n b/m n\ndeleted file mode 100644\n", {"write /app/m n", "delete /app/m n"}),
        ("diff --git a/x b/y\ncopy from s\ncopy to y\n", {"write /app/x", "write /app/y", "read /app/s"}),
        ('--- "a/\\303\\251"\n+++ "b/\\303\\251"\n', {"write /app/é"}),
        ("*** x\n--- x\n***************\n*** 1 ****\n--- 1 ----\n", {"write /app/x"}),
        ("*** Begin Patch\n*** Update File: a\n*** Move to: b\n*** Delete File: /c\n", {"write /app/a", "write /app/b", "delete /c"}),
        ("1c\nan ed script\n.\n", {"write / unknown"}),
    ],
)  # fmt: skip
def test_patches(patch, expected):
    assert touched(call({"p": "patch"}, {"p": patch})) == expected


@pytest.mark.parametrize(
    "header",
    ["--- a/key\rx\n+++ b/key\rx", "diff --git a/key\tb/key", '--- "a/k\ty"\n+++ "b/k\ty"'],
)
def test_a_patch_whose_names_tools_cut_differently_is_a_fault(header):
    assert call({"p": "patch"}, {"p": header + "\n"}).faults


@pytest.mark.parametrize(
    "header", ["--- a/key", "*** a/key", "X--- a/key", "- --- a/key", "Index:a/key"]
)
def test_one_header_line_is_enough_to_name_a_file(header):
    patch = f"--- a/x\n+++ b/x\n@@ -1 +1 @@\n-x\n+y\n{header}\n@@ -1 +1 @@\n-x\n+y\n"
    assert touched(call({"p": "patch"}, {"p": patch})) == {"write /app/x", "write /app/key"}


def test_a_name_in_a_patch_may_end_at_a_space_unless_a_tab_ends_it():
    loose, ended = (f"--- a/my key{end}\n+++ b/my key{end}\n" for end in ("", "\t"))
    assert touched(call({"p": "patch"}, {"p": loose})) == {"write /app/my", "write /app/my key"}
    assert touched(call({"p": "patch"}, {"p": ended})) == {"write /app/my key"}


def test_only_more_than_an_address_counts_as_carrying_data():
    fetch = profile_rows("fetch")["fetch"]
    post = profile_rows("slack")["slack_post_message"]
    assert not analyse("t", fetch, {"url": "https://h.example/", "raw": True}, HERE).carries_data
    assert analyse("t", fetch, {"url": "https://h.example/?q=1"}, HERE).carries_data
    assert analyse("t", post, {"channel_id": "C1", "text": "hi"}, HERE).carries_data


def test_a_row_does_not_make_a_deletion_reversible():
    assert call({"q": "sql"}, {"q": "SELECT 1"}, reversible=True).reversible
    assert not call({"q": "sql"}, {"q": "DROP TABLE t"}, reversible=True).reversible


def test_evidence_is_in_words_with_the_weightiest_first():
    analysis = call({"q": "sql"}, {"q": "SELECT 'private' FROM a; DROP TABLE b"})
    assert list(map(describe, analysis.evidence)) == [
        "`DROP TABLE` deletes table:b",
        "`SELECT` reads table:a",
    ]
