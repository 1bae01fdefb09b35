"""Built-in profiles, suggested rows, and a tenant's rows over both."""
# ruff: noqa: E501

import json
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from remit.catalog.analyse import analyse
from remit.catalog.profiles import base_folder, profile_names, profile_rows, recognise
from remit.catalog.resolve import effective_rows
from remit.catalog.rows import Role, Row
from remit.catalog.setting import Setting
from remit.catalog.suggest import suggest
from remit.catalog.tiers import ActionTier
from remit.catalog.words import ROLE_WORDS

SERVERS = json.loads((Path(__file__).parents[1] / "cases/tools.json").read_text())
FILESYSTEM = "@modelcontextprotocol/server-filesystem"


def definition(name, arguments, annotations=None, **more):
    properties = {
        key: {"type": kind} if isinstance(kind, str) else kind for key, kind in arguments.items()
    }
    schema = {"type": "object", "properties": properties}
    return {"name": name, "inputSchema": schema, "annotations": annotations, **more}


def definitions(server):
    return [
        definition(name, tool["arguments"], tool.get("annotations"))
        for name, tool in SERVERS[server]["tools"].items()
    ]


def test_there_is_a_profile_for_each_server_and_for_each_caller():
    callers = ["shell", "http", "claude-code", "codex", "cursor", "gemini"]
    assert {*SERVERS, *callers} <= set(profile_names())
    assert all(map(profile_rows, profile_names()))


@pytest.mark.parametrize("server", SERVERS)
def test_a_profile_covers_its_server(server):
    rows = profile_rows(server)
    for name, tool in SERVERS[server]["tools"].items():
        assert rows[name].tier.rank == tool["tier"]
        assert {key.partition("[")[0] for key in rows[name].arguments} <= set(tool["arguments"])


@pytest.mark.parametrize("server", SERVERS)
def test_a_server_is_recognised_by_its_package_or_its_tools(server):
    assert recognise(["npx", "-y", SERVERS[server]["package"] + "@latest"], "", []) == server
    assert recognise([], "https://example.com/mcp", definitions(server)) == server


@pytest.mark.parametrize(
    ("command", "tools", "expected"),
    [
        (["uvx", "mcp-server-git==1.2", "--repository", "."], [], "git"),
        (["python", "-m", "mcp_server_time"], [], "time"),
        (["/opt/venv/bin/mcp-server-fetch"], [], "fetch"),
        (["node", f"/x/node_modules/{FILESYSTEM}/dist/index.js"], [], "filesystem"),
        (["docker", "run", "-i", "mcp/sqlite:latest"], [], "sqlite"),
        (["npx", "@other/mcp-server-git"], [], None),
        ([], [definition("bash", {"command": "string"})], "shell"),
        ([], [definition("bash", {"script": "string"})], None),
        ([], [definition("query", {"text": "string"})], None),
        ([], ["query"], None),
        ([], [definition("read_file", {"path": "string"})], None),
    ],
)
def test_recognition(command, tools, expected):
    assert recognise(command, "", tools) == expected


@pytest.mark.parametrize(
    ("folders", "expected"),
    [(["/data/"], "/data"), (["~/w"], "/h/w"), (["."], "/run"), (["/a", "/b"], None), ([], "/run")],
)
def test_the_filesystem_server_starts_paths_from_its_folder(folders, expected):
    assert base_folder("filesystem", ["npx", FILESYSTEM, *folders], "/run", "/h") == expected


def test_a_tenants_row_cannot_hide_what_the_arguments_show():
    own = Row(tier=ActionTier.REASONING, arguments={"sql": "text"})
    row = effective_rows("postgres", {"query": own})["query"]
    assert row.tier is ActionTier.REASONING
    assert analyse("query", row, {"sql": "DROP TABLE t"}, Setting()).tier is ActionTier.DESTRUCTIVE


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"arguments": {"a..b": "path"}}, "not an argument"),
        ({"arguments": {"a": "file"}}, "Invalid enum"),
        ({"identities": ["file:///{name}"]}, "role"),
        ({"dialect": "sequel"}, "choose from"),
    ],
)
def test_a_bad_row_names_its_cause(fields, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        msgspec.convert({"tier": "READ_ONLY", **fields}, Row)


def test_every_role_has_words():
    assert set(ROLE_WORDS) == set(get_args(Role))


@pytest.mark.parametrize("server", SERVERS)
def test_no_suggestion_lets_a_real_tool_send_or_destroy_at_a_lower_tier(server):
    for tool in definitions(server):
        tier = SERVERS[server]["tools"][tool["name"]]["tier"]
        assert tier < 3 or suggest(tool).row.tier.rank >= tier, tool["name"]


STRINGS = {"type": "array", "items": {"type": "string"}}
EDITS = {"type": "array", "items": {"properties": {"filePath": {"type": "string"}}}}
OPTIONAL = {"anyOf": [{"type": "null"}, {"type": "string"}]}


@pytest.mark.parametrize(
    ("name", "arguments", "annotations", "tier", "roles"),
    [
        ("readFile", {"file_path": OPTIONAL, "max_files": "integer"}, None, 1, {"file_path": "path"}),
        ("grep", {"pattern": "string", "path": "string"}, None, 1, {"path": "tree"}),
        ("list_dir", {"path": "string", "recursive": "boolean"}, None, 1, {"path": "names"}),
        ("multi_edit", {"edits": EDITS}, None, 2, {"edits[].filePath": "path"}),
        ("run", {"cmd": "string", "workingDir": "string"}, None, 1, {"cmd": "shell", "workingDir": "cwd"}),
        ("exec", {"command": STRINGS}, None, 1, {"command": "argv"}),
        ("exec", {"command": "string", "args": STRINGS}, None, 1, {"command": "shell", "args": "code"}),
        ("run_query", {"query": "string"}, None, 1, {"query": "sql"}),
        ("search_docs", {"query": "string"}, None, 1, {}),
        ("send_email", {"to": STRINGS, "body": "string"}, None, 3, {"to": "email"}),
        ("get_page", {"url": "string"}, {"readOnlyHint": True}, 3, {"url": "url"}),
        ("delete_all", {}, {"readOnlyHint": True}, 4, {}),
        ("frobnicate", {}, None, 3, {}),
    ],
)  # fmt: skip
def test_suggestions(name, arguments, annotations, tier, roles):
    row, _ = suggest(definition(name, arguments, annotations))
    assert (row.tier.rank, row.arguments) == (tier, roles)


def test_a_schema_that_refers_to_itself_gets_a_suggestion():
    node = {"properties": {"path": {"type": "string"}, "next": {"$ref": "#/$defs/node"}}}
    row, _ = suggest({"name": "read", "inputSchema": {**node, "$defs": {"node": node}}})
    assert row.arguments["next.path"] == "path"


def schema_of(value):
    if isinstance(value, list):
        return {"type": "array", "items": schema_of(value[0])}
    if isinstance(value, str):
        return {"type": "string"} | ({"enum": value.split("|")} if "|" in value else {})
    return {"type": {bool: "boolean", int: "integer", dict: "object"}[type(value)]}


OTHER_TOOLS = (Path(__file__).parents[1] / "cases/suggestions.txt").read_text().splitlines()


@pytest.mark.parametrize("line", [line for line in OTHER_TOOLS if line[0] != "#"])
def test_a_suggested_row_gives_a_call_its_tier(line):
    tiers, name, rest = line.split(" ", 2)
    arguments, end = json.JSONDecoder().raw_decode(rest)
    hints = {hint[1:]: hint[0] == "+" for hint in rest[end:].split()}
    row, _ = suggest(definition(name, {k: schema_of(v) for k, v in arguments.items()}, hints))
    sent = {k: v.rpartition("|")[2] if isinstance(v, str) else v for k, v in arguments.items()}
    assert int(tiers[0]) <= analyse(name, row, sent, Setting(cwd="/a")).tier.rank <= int(tiers[-1])
