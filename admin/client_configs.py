"""What to paste into each MCP client."""

import json
import shlex

from msgspec import Struct


class Snippet(Struct):
    client: str
    instruction: str
    text: str


def snippets(url: str, token: str = "") -> list[Snippet]:
    """Without a token, the client signs in with OAuth."""
    bearer = f"Bearer {token}"
    headers = {"headers": {"Authorization": bearer}} if token else {}

    def as_json(section: str, **server: object) -> str:
        return json.dumps({section: {"remit": {**server, **headers}}}, indent=2)

    def then(sign_in: str) -> str:
        return "" if token else f" Then sign in with `{sign_in}`."

    claude = ["claude", "mcp", "add", "--transport", "http", "remit", url]
    return [
        Snippet(
            "Claude Code",
            "Run this in your project's folder." + then("claude mcp login remit"),
            shlex.join([*claude, "--header", f"Authorization: {bearer}"] if token else claude),
        ),
        Snippet(
            "Codex",
            "Add this to `~/.codex/config.toml`." + then("codex mcp login remit"),
            f"[mcp_servers.remit]\nurl = {json.dumps(url)}"
            + (token and f"\nhttp_headers = {{ Authorization = {json.dumps(bearer)} }}"),
        ),
        Snippet("Cursor", "Add this to `~/.cursor/mcp.json`.", as_json("mcpServers", url=url)),
        Snippet(
            "VS Code",
            "Run “MCP: Open User Configuration” and add this.",
            as_json("servers", type="http", url=url),
        ),
        Snippet(
            "Gemini CLI",
            "Add this to `~/.gemini/settings.json`." + then("/mcp auth remit"),
            as_json("mcpServers", httpUrl=url),
        ),
        Snippet(
            "Any other client",
            "Use streamable HTTP, with this header." if token else "Use streamable HTTP.",
            f"{url}\nAuthorization: {bearer}" if token else url,
        ),
    ]
