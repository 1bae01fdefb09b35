"""`remit approvals`."""

import json

import click

from remit.api import Api, printable, segment, wait_option

person_option = click.option(
    "--person", default="", metavar="ID", help="Who decides, with REMIT_ADMIN_TOKEN."
)
reason_option = click.option("--reason", default="", help="Why. The agent and the record get it.")


@click.group()
def approvals() -> None:
    """List, approve and reject the calls that wait for a person."""


@approvals.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def list_pending(as_json: bool) -> None:
    """Show the pending calls, oldest first."""
    pending = Api().get("/v1/approvals")
    if as_json:
        click.echo(json.dumps(pending))
        return
    for approval in pending:
        click.secho(approval["id"], bold=True)
        where = [f"In {approval['folder']}"] if approval["folder"] else []
        votes = [f"Approved by {vote['person']}" for vote in approval["votes"]]
        for line in (approval["summary"], *where, *approval["reasons"], *votes, approval["url"]):
            click.echo("  " + printable(line).replace("\n", "\\n"))
    if not pending:
        click.echo("Nothing is waiting.")


@approvals.command()
@click.argument("id")
@click.option(
    "--lasts",
    type=click.Choice(["once", "session", "always"], case_sensitive=False),
    help="Also allow the like of it, for the session or always in its project.",
)
@click.option("--add-folder", is_flag=True, help="Add where it writes to its session's workspace.")
@reason_option
@person_option
@wait_option
def approve(
    id: str, lasts: str | None, add_folder: bool, reason: str, person: str, wait: int | None
) -> None:
    """Let a held call run."""
    answer = {"person": person, "lasts": lasts, "add_folder": add_folder, "reason": reason}
    settled = Api().post(f"/v1/approvals/{segment(id)}/approve", answer, wait)
    more = " It needs another approver too." if settled["state"] == "pending" else ""
    click.echo(f"Approved {settled['id']}.{more}")


@approvals.command()
@click.argument("id")
@reason_option
@person_option
@wait_option
def reject(id: str, reason: str, person: str, wait: int | None) -> None:
    """Refuse a held call."""
    answer = {"person": person, "reason": reason}
    settled = Api().post(f"/v1/approvals/{segment(id)}/reject", answer, wait)
    click.echo(f"Rejected {settled['id']}.")
