"""Identities in services: what readers make of values, and that no value breaks them."""
# ruff: noqa: E501

import random

import msgspec
import pytest

from remit.catalog.analyse import analyse
from remit.catalog.arguments import without_content
from remit.catalog.identities import canonical_prefix
from remit.catalog.profiles import profile_rows, recognise
from remit.catalog.rows import Row
from remit.catalog.services.templates import arguments_in
from remit.catalog.setting import Setting
from remit.catalog.suggest import suggest
from remit.pdp.config.model import Config, Upstream
from remit.pdp.config.rulebook import Rulebook
from tests.catalog.test_profiles import definition
from tests.catalog.test_servers import SERVERS
from tests.enforce.world import INSTALLATION

UUID = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"


def names(analysis):
    return " ".join(r.id + "*" * (r.reach != "exact") for r in analysis.resources)


@pytest.mark.parametrize(
    ("profile", "tool", "arguments", "tier", "expected"),
    [
        ("kubernetes", "kubectl_delete", {"resourceType": "Pods", "name": "p"}, 4, "k8s:-/default/pod/p"),
        ("kubernetes", "kubectl_get", {"resourceType": "ing,no", "context": "c"}, 1, "k8s:c/default/ingress* k8s:c/_cluster/node*"),
        ("gitlab", "get_file_contents", {"project_id": "acme%2Fapp", "file_path": "src/app.py"}, 1, "gitlab:acme/app"),
        ("gitlab", "get_project", {"project_id": 12}, 1, "gitlab:12 gitlab:*"),
        ("redis", "json_get", {"name": "user:1", "path": "$"}, 1, "redis:user/1"),
        ("redis", "scan_keys", {"pattern": "user:1*:mail"}, 1, "redis:user*"),
        ("notion", "API-retrieve-a-page", {"page_id": UUID.replace("-", "").upper()}, 1, f"notion:{UUID}"),
        ("atlassian", "confluence_search", {"query": "space = DEV AND title ~ a"}, 1, "confluence:DEV*"),
        ("atlassian", "confluence_get_page", {"page_id": "7", "space_key": "DEV"}, 1, "confluence:DEV* confluence:-/7"),
        ("atlassian", "confluence_upload_attachments", {"content_id": "7", "file_paths": "/a, /b"}, 3, "file:///a* file:///b* confluence:-/7"),
        ("supabase", "execute_sql", {"project_id": "p", "query": "DROP TABLE t"}, 4, "table:t supabase:p"),
        ("mongodb", "aggregate", {"database": "d", "collection": "c", "pipeline": [{"$match": {}}]}, 1, "mongodb:d/c"),
        ("mongodb", "aggregate", {"database": "d", "collection": "c", "pipeline": [{"$out": "e"}]}, 4, "mongodb:d/c mongodb:*"),
        ("hubspot", "hubspot-list-objects", {"objectType": "Company"}, 1, "hubspot:companies*"),
        ("aws-iam", "simulate_principal_policy", {"policy_source_arn": "arn:aws:iam::1:role/a/ci"}, 1, "iam:role/ci"),
        ("github-official", "create_gist", {"filename": "a", "content": "b", "public": True}, 3, "gist:new"),
        ("slack-mcp-server", "conversations_history", {"channel_id": "#hr"}, 1, "slack:hr slack:*"),
        ("context7", "query-docs", {"libraryId": "/a/b", "query": "drop table"}, 1, "context7:a/b"),
    ],
)  # fmt: skip
def test_what_a_call_names(profile, tool, arguments, tier, expected):
    analysis = analyse(tool, profile_rows(profile)[tool], arguments, Setting())
    assert (analysis.tier.rank, names(analysis), analysis.faults) == (tier, expected, ())


def test_a_workflows_name_cannot_lead_to_another_repository():
    arguments = {"owner": "a", "repo": "b", "resource_id": "../../../secret/contents/x"}
    analysis = analyse(
        "actions_get", profile_rows("github-official")["actions_get"], arguments, Setting()
    )
    assert [fault.code for fault in analysis.faults] == ["climbs_out"]


def test_a_redis_prefix_may_be_typed_with_colons():
    assert canonical_prefix("redis:user:*", None) == "redis:user"


def test_githubs_own_server_is_recognised_by_its_image():
    command = ["docker", "run", "-i", "ghcr.io/github/github-mcp-server:latest"]
    assert recognise(command, "") == "github-official"


ODD = [None, True, 1.5, 10**40, "", " ", "..", "*", "-", "a/../b", "%2e%2e", "\ud800", "\0", "[", "{}", "[[1]]", '{"id": {}}', "a," * 300, "x" * 9000, [], [None, [{}]], {"id": ["a"]}, "kind: [a]", "a: &a [*a]", "- a", "(" * 99, "items: 1", "https://"]  # fmt: skip


@pytest.mark.parametrize("profile", [*SERVERS, "github-official"])
def test_no_value_makes_an_identity_a_fault(profile):
    chance = random.Random(profile)
    for tool, row in profile_rows(profile).items():
        read = arguments_in(row.identities) - {*row.arguments}
        beside = ["manifest", "namespace", "context", "resourceType"] * (profile == "kubernetes")
        for _ in range(len(ODD) if read and "{owner}" not in str(row.identities) else 0):
            arguments = {name: chance.choice(ODD) for name in (*sorted(read), *beside)}
            analysis = analyse(tool, row, arguments, Setting())
            assert analysis.faults == (), (tool, arguments)
            assert all(each.id.isascii() and "/../" not in each.id for each in analysis.resources)
            assert analysis == analyse(tool, row, without_content(row, arguments), Setting())


@pytest.mark.parametrize(
    ("identity", "cause"), [("a:{b:c}", "not a reader"), ("a:x{b?}", "not an identity")]
)
def test_a_bad_template_names_its_cause(identity, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        msgspec.convert({"tier": "READ_ONLY", "identities": [identity]}, Row)


@pytest.mark.parametrize(
    ("path", "cwd", "tier", "denied"),
    [("a/b.txt", None, 4, False), ("a/b.txt", "/w", 1, False), (".github/ci.yml", None, 4, False),
     ("../a", None, 1, True), (".github/../../a", None, 1, True), (".remit/key", None, 1, True)],
)  # fmt: skip
def test_a_path_that_cannot_be_placed_asks_unless_it_climbs_or_hides(path, cwd, tier, denied):
    row, _ = suggest(definition("read_file", {"path": "string"}))
    analysis = analyse("read_file", row, {"path": path}, Setting(cwd=cwd))
    assert bool(analysis.faults) == denied
    assert denied or analysis.tier.rank == tier


@pytest.mark.parametrize(
    ("upstream", "tool", "path", "runs"),
    [
        ({"command": ["npx", "-y", "@acme/notes@1.2"]}, "read_file", "a/b.txt", True),
        ({"command": ["/usr/bin/node", "/opt/notes/index.js"]}, "read_file", "a/b.txt", True),
        ({"command": ["notes"]}, "write_file", "a/b.txt", False),
        ({"command": ["notes"]}, "read_file", "../b.txt", False),
        ({"command": ["notes", "/srv/notes"]}, "read_file", "a/b.txt", False),
        ({"command": ["notes", "--vault", "mine"]}, "read_file", "a/b.txt", False),
        ({"command": ["notes"], "env": {"BASE": "~/notes"}}, "read_file", "a/b.txt", False),
        ({"command": ["docker", "run", "notes"]}, "read_file", "a/b.txt", False),
        ({"command": ["sh", "-c", "cd notes; serve"]}, "read_file", "a/b.txt", False),
        ({"command": ["mcp-remote", "https://a.example/mcp"]}, "read_file", "a/b.txt", False),
        ({"url": "http://127.0.0.1:9/mcp"}, "read_file", "a/b.txt", False),
    ],
)
def test_a_read_starts_where_a_server_with_no_folder_was_started(upstream, tool, path, runs):
    row, _ = suggest(definition(tool, {"path": "string"}))
    config = Config(upstreams={"notes": msgspec.convert({"name": "notes", **upstream}, Upstream)})
    installation = msgspec.structs.replace(INSTALLATION, working_folder="/w")
    analysis = analyse(tool, row, {"path": path}, Rulebook(config, installation).setting("notes"))
    assert (not analysis.faults and analysis.tier.rank <= 2) == runs
    assert ("file:///w/a/b.txt" in names(analysis)) == runs


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("src/a.py", "git-host:project/p/path/src/a.py"),
        ("/etc/a", "file:///etc/a git-host:project/p/path/etc/a"),
    ],
)
def test_a_path_beside_a_project_is_a_local_file_only_if_absolute(path, expected):
    tool = definition("get_file", {"project_id": "string", "path": "string"})
    tool["inputSchema"]["required"] = ["project_id", "path"]
    row, doubts = suggest(tool, "Git_Host")
    analysis = analyse("get_file", row, {"project_id": "p", "path": path}, Setting())
    assert names(analysis) == expected
    assert "path may be a file" in " ".join(doubts)


DEFAULT_HINTS = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False, "openWorldHint": True}  # fmt: skip


@pytest.mark.parametrize(
    ("name", "about", "operation", "reads"),
    [
        ("site_traffic", "Daily visitor statistics for one site.", "", True),
        ("server_domains", "Domains on a server.", "", True),
        ("hybrid", "Performs a hybrid search over the index.", "", True),
        ("outline", "Requires a paid plan. Get the outline.", "", True),
        ("maps_weather", "查询指定城市的天气", "", True),
        ("manage_tables", "", "Operation to perform: get-table, list-tables.", True),
        ("manage_tables", "", "Operation to perform: get-table, or delete-table.", False),
        ("manage_tables", "", "For example: get-table, list-tables.", False),
        ("revenue_trend", "Sales revenue over time, as a line chart.", "", True),
        ("test_connection", "Tests the connection.", "", True),
        ("export_scene", "Export the scene to a shareable address.", "", False),
        ("reinvite_member", "Once more, for a member who lost the link.", "", False),
        ("nightly", "Housekeeping that will remove old rows.", "", False),
        ("orders", "查询并取消订单", "", False),
        ("mute_alerts", "Mute alerts for an hour.", "", False),
        ("hush_alerts", "Silence the alerts.", "", False),
        ("bug", "Report a bug to the makers.", "", False),
        ("hybrid", "Perform a search and replace.", "", False),
        ("site_health", "Run a health audit and return the score.", "", True),
        ("site_health", "Run a health audit and fix what it finds.", "", False),
        ("run_speed_audit", "Scores how fast a page loads.", "", True),
        ("run_query", "Evaluates one PromQL expression.", "", True),
        ("run_query", "Evaluates PromQL or SQL.", "", False),
        ("run_query", "Runs a read-only query.", "", True),
        ("run_query", "Runs a query, read-only by default.", "", False),
        ("run_query", "Runs a query.\nPrefer the read-only tool.", "", False),
        ("list_rules", "The set of rules in force.", "", True),
        ("alter_view", "Alters a view's definition.", "", False),
        ("bump_version", "Bump the version.", "", False),
        ("capture_screenshot", "Capture a screenshot.", "", True),
        ("capture_payment", "Capture a payment.", "", False),
        ("manage_tables", "", "What to do. One of: get_table,\nlist_tables.", True),
    ],
)
@pytest.mark.parametrize("hints", [{}, DEFAULT_HINTS])
def test_a_description_shows_a_read_where_the_name_does_not(name, about, operation, reads, hints):
    tool = definition(name, {"site_id": "string"}, hints, description=about)
    if operation:
        tool["inputSchema"]["properties"]["operation"] = {"description": operation}
    assert (suggest(tool).row.tier.rank == 1) == reads


@pytest.mark.parametrize(
    "line", ["    {}: {}", "- {} (str): {}", ":param {}: {}", "{} : str\n    {}", "  {}: See below.\n    {}"]
)  # fmt: skip
@pytest.mark.parametrize(
    ("note", "role"), [("A local file.", "input"), ("A file in the bucket.", "path_if_absolute")]
)
def test_a_docstring_describes_the_arguments_that_the_schema_does_not(line, note, role):
    lines = ["Transcribe speech.", "", line.format("path", note), line.format("model", "A local one.")]  # fmt: skip
    tool = definition("transcribe", {"path": "string"}, description="\n".join(lines))
    assert suggest(tool).row.arguments == {"path": role}


def test_a_title_stands_in_for_a_missing_description():
    tool = definition("orders", {}, {"title": "List orders"})
    assert suggest(tool).row.tier.rank == 1


def test_an_optional_address_raises_only_the_calls_that_give_it():
    row, _ = suggest(definition("list_buckets", {"url": "string", "prefix": "string"}))
    plain = analyse("list_buckets", row, {"prefix": "a"}, Setting())
    aimed = analyse("list_buckets", row, {"prefix": "a", "url": "https://a.example"}, Setting())
    assert (plain.tier.rank, plain.carries_data) == (1, False)
    assert (aimed.tier.rank, aimed.carries_data) == (3, True)


def test_a_batch_is_as_grave_as_its_worst_operation():
    step = {"properties": {"operation": {"enum": ["copy", "delete"]}}}
    steps = {"steps": {"type": "array", "items": step}, "label": "string"}
    tool = definition("file_steps", steps, description="Several steps at once.")
    assert suggest(tool).row.tier.rank == 4


def test_a_file_that_is_said_to_be_uploaded_is_read_and_sent():
    tool = definition("insert_image", {"localPath": "string"}, description="Upload an image.")
    tool["inputSchema"]["required"] = ["localPath"]
    row, _ = suggest(tool)
    assert (row.tier.rank, row.arguments) == (3, {"localPath": "input"})


def test_a_recipient_is_an_address_whatever_is_sent():
    row, _ = suggest(definition("send_proof", {"recipientEmail": "string"}))
    assert row.arguments == {"recipientEmail": "email"}


def test_a_title_stays_out_of_the_identities():
    row, _ = suggest(definition("create_card", {"board_id": "string", "name": "string"}), "trello")
    assert row.identities == ("trello:board/{board_id?}/*",)


@pytest.mark.parametrize(
    ("upstream", "profile", "arguments", "expected"),
    [
        ("work", "atlassian", {"issue_key": "ENG-1"}, "jira:ENG/ENG-1"),
        ("gh", "", {"owner": "Acme", "repo": "app"}, "github:acme/app gh:owner/Acme/repo/app*"),
        ("gitea", "", {"owner": "acme", "repo": "app"}, "gitea:owner/acme/repo/app*"),
    ],
)
def test_a_new_tool_falls_under_the_rules_that_exist(upstream, profile, arguments, expected):
    tool = definition("get_news", dict.fromkeys(arguments, "string"))
    row = suggest(tool, upstream, profile).row
    assert names(analyse("get_news", row, arguments, Setting())) == expected
