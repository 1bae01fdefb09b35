"""Through a running gateway, no way of naming a folder gets round its label."""

import sys

import pytest

SERVER = """
from mcp.server import MCPServer

server = MCPServer("echo", log_level="WARNING")

@server.tool()
def bash(command: str) -> str:
    return "arrived"

server.run()
"""


@pytest.fixture(scope="module")
def session(remit, tmp_path_factory):
    app = tmp_path_factory.mktemp("app").resolve()
    for folder in ("secrets", "src", "docs"):
        (app / folder).mkdir()
        (app / folder / "a.txt").touch()
    (app / "docs/door").symlink_to("../secrets")
    (app / "docs/key.md").symlink_to("../secrets/a.txt")
    command = [sys.executable, "-c", SERVER]
    remit.apply(
        {
            "upstreams": [{"name": "sh", "command": command, "cwd": str(app), "profile": "shell"}],
            "agents": [
                {"name": "capped", "trust": "PLATFORM_TRUSTED", "caps": {"commercial": "INTERNAL"}}
            ],
            "labels": [
                {"prefix": "", "hierarchy": "commercial", "level": "INTERNAL"},
                {"prefix": f"{app}/secrets/", "hierarchy": "commercial", "level": "CONFIDENTIAL"},
            ],
            "policies": [{"name": "all", "cedar": "permit (principal, action, resource);"}],
        }
    )
    return remit.session("capped")


@pytest.mark.parametrize(
    "command",
    [
        "cat secrets/a.txt",
        "cat SECRETS/a.txt",
        "grep -r x .",
        "tar cf /tmp/all.tar .",
        "cat s*/a.txt",
        "cat docs/door/a.txt",
        "cat docs/door/../secrets/a.txt",
        "cat docs/*.md",
        "grep -R x docs",
        "cd secrets && cat a.txt",
        "cd docs/door && cat a.txt",
        "rg x",
        "git grep x",
        'cat "$FILE"',
        pytest.param("cat secrets/a.txt # " + "x" * 5000, id="analysed in a worker"),
    ],
)
def test_the_folder_cannot_be_read(remit, session, command):
    result = remit.call(session, "sh__bash", command=command)["result"]
    assert result["_meta"]["remit/decision"]["outcome"] == "deny"
    assert "CONFIDENTIAL" in result["content"][0]["text"]


@pytest.mark.parametrize(
    "command",
    ["grep -r x src", "grep -r x docs", "cat docs/*.txt", "grep -r x . --exclude-dir=secrets"],
)
def test_what_lies_beside_it_can(remit, session, command):
    result = remit.call(session, "sh__bash", command=command)["result"]
    assert result["content"][0]["text"] == "arrived"
