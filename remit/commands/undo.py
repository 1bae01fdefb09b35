"""`remit undo`."""

import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import click

from remit.api import ADVICE, Api, printable, wait_option
from remit.home import setting
from remit.host.projects import project_folders


@click.command()
@click.argument("record", type=click.IntRange(1), required=False)
@click.option("--session", default="", metavar="ID", help="Undo all the calls of this session.")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@click.option("--overwrite", is_flag=True, help="Also put back files that hold later work.")
@click.option(
    "--rewind",
    is_flag=True,
    help="Also take back what has changed there since, such as by a job left in the background.",
)
@wait_option
def undo(
    record: int | None, session: str, dry_run: bool, overwrite: bool, rewind: bool, wait: int | None
) -> None:
    """Put back the files that a call replaced or deleted, and remove those that it made.

    RECORD is the call's number in the audit log. Without it, the latest call that changed files in
    this project is undone; from the home folder, in any project. Run it again to go further back.
    """
    if record and session:
        raise click.UsageError("Give RECORD or --session, not both.")
    api = Api()
    query = {"record": record, "session": session.strip(), "folder": _project(), "rewind": rewind}
    stated = {name: value for name, value in query.items() if value}
    preview = api.get(f"/v1/undo?{urlencode(stated, errors='replace')}")
    _show(preview, overwrite)
    changes = preview["changes"]
    if not changes and preview["notes"]:
        raise SystemExit(1)
    if dry_run or not changes:
        return
    # Named in full, because without a name the next undo goes one call further back.
    named = preview["record"] or f"--session {preview['session']}"
    advice = f"`remit undo {named}{' --rewind' * rewind} --overwrite` replaces the later work."
    if not overwrite and all(change["later_work"] for change in changes):
        raise click.ClickException(f"Nothing was changed. {advice}")
    # Without a token, the browser asks.
    if sys.stdin.isatty() and any(map(setting, ADVICE)):
        click.confirm("Go ahead?", abort=True)
    chosen = {"record": preview["record"]} if preview["record"] else {"session": preview["session"]}
    options = {"overwrite": overwrite, "rewind": rewind, "digest": preview["digest"]}
    done = api.post("/v1/undo", chosen | options, wait)
    click.echo(f"Changed: {done['changed']}. `remit undo {done['record']}` takes this back.")
    if done["left_alone"]:
        click.echo(f"Left alone: {len(done['left_alone'])}. {advice}")
    for path, cause in done["failed"].items():
        click.echo(printable(f"{path} was not put back, because {cause}."), err=True)
    if done["failed"]:
        raise SystemExit(1)


def _project() -> str:
    """The top of this repository or worktree, or else this folder. Empty in the home folder."""
    here = os.getcwd()
    around = project_folders(here, os.path.expanduser("~"))
    return max((top for top in around if Path(here).is_relative_to(top)), key=len, default="")


def _show(preview: dict[str, Any], overwrite: bool) -> None:
    click.secho(printable(f"Undo {preview['title']}"), bold=True)
    for change in preview["changes"]:
        action = "leave" if change["later_work"] and not overwrite else change["action"]
        line = f"  {action:<10}  {change['path']}  {change['later_work']}".rstrip()
        click.echo(printable(line).replace("\n", "\\n"))
    for note in preview["notes"]:
        click.echo(printable(note), err=True)
    if not (preview["changes"] or preview["notes"]):
        click.echo("There is nothing to undo: the files are as they were.")
