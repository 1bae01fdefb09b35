"""`remit session-start`."""

import json
import sys
from typing import Any

import click

from remit.api import printable, wait_option
from remit.sdk import sessionfile
from remit.starting import start_child, start_session


@click.command("session-start")
@click.option("--agent", required=True, metavar="NAME", help="The agent that gets the token.")
@click.option("--person", default="", metavar="ID", help="Whom it acts for.  [default: you]")
@click.option("--hours", type=float, metavar="N", help="How long it lasts.  [default: 24]")
@click.option("--tool", "tools", multiple=True, metavar="NAME", help="Only this tool. Repeatable.")
@click.option("--toolset", metavar="NAME", help="Only this toolset, at its own URL.")
@click.option("--max-tier", metavar="TIER", help="The highest tier that it may call.")
@click.option("--escalate-at", metavar="TIER", help="The tier from which it must ask.")
@click.option("--hold-seconds", type=float, metavar="N", help="The longest that a held call waits.")
@click.option(
    "--parent",
    metavar="FILE|TOKEN",
    help="Narrow this session for a sub-agent, with no confirmation. `-` reads a token from stdin.",
)
@click.option("--dpop-jkt", metavar="THUMBPRINT", help="Bind the token to a key of your own.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@wait_option
def session_start(
    person: str,
    tools: tuple[str, ...],
    parent: str | None,
    as_json: bool,
    wait: int | None,
    **bounds: Any,
) -> None:
    """Start a session, write its file, and print the URL and token for an MCP client.

    `remit hook`, `remit mcp` and the SDK read the file. REMIT_SESSION names it; otherwise it lies
    in the data folder, and they use the newest.
    """
    wanted = {name: value for name, value in bounds.items() if value is not None}
    if parent is None:
        wanted |= {"person": person} | ({"tools": tools} if tools else {})
        session = start_session(wanted, wait, sessionfile.named_path())
    elif "toolset" in wanted:
        raise click.UsageError("Narrow a sub-agent's tools with --tool, not --toolset.")
    elif person:
        raise click.UsageError("A sub-agent acts for its parent's person, so leave out --person.")
    else:
        parent = sys.stdin.read() if parent == "-" else parent
        session = start_child(parent, wanted | ({"scope": " ".join(tools)} if tools else {}))
    if "warning" in session:
        click.echo(printable(session["warning"]), err=True)
    if as_json:
        click.echo(json.dumps(session))
        return
    click.echo(f"Delegation  {session['delegation']}")
    click.echo(f"Expires     {session['expires_at']}")
    if lapses := session.get("token_expires_at"):
        click.echo(f"Token ends  {lapses}. --json gives its refresh token.")
    click.echo(f"URL         {session['url']}")
    if session.get("token_type") != "DPoP":
        click.echo(f"Header      Authorization: Bearer {session['token']}")
    elif "session_file" not in session:
        click.echo(f"Header      Authorization: DPoP {session['token']}")
    if "session_file" in session:
        click.echo(f"File        {session['session_file']}")
