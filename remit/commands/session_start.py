"""`remit session-start`."""

import json

import click

from remit.api import Api, wait_option


@click.command("session-start")
@click.option("--agent", required=True, metavar="NAME", help="The agent that gets the token.")
@click.option("--person", default="", metavar="ID", help="Whom it acts for.  [default: you]")
@click.option("--hours", type=float, metavar="N", help="How long it lasts.  [default: 24]")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@wait_option
def session_start(
    agent: str, person: str, hours: float | None, as_json: bool, wait: int | None
) -> None:
    """Start a session, and print the URL and token for the agent's MCP client."""
    session = Api().post("/v1/sessions", {"agent": agent, "person": person, "hours": hours}, wait)
    if as_json:
        click.echo(json.dumps(session))
        return
    click.echo(f"Delegation  {session['delegation']}")
    click.echo(f"Expires     {session['expires_at']}")
    click.echo(f"URL         {session['url']}")
    click.echo(f"Header      Authorization: Bearer {session['token']}")
