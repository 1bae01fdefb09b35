"""`remit connect`."""

import re
import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import click

from remit.api import Api, printable, wait_option
from remit.connect import files
from remit.connect.changes import Change, Connection
from remit.connect.clients import APPS, ENTRY, App
from remit.connect.enrolment import end_session, enrol, troubles
from remit.connect.imports import Import, Survey, survey
from remit.hook.confining import REWRITABLE
from remit.host.confinement.probe import WITHOUT, probe


@click.command()
@click.argument("client", type=click.Choice(list(APPS), case_sensitive=False))
@click.option(
    "--agent",
    default="",
    metavar="NAME",
    help="The agent that it acts as.  [default: as before, or assistant]",
)
@click.option("--person", default="", metavar="ID", help="Whom it acts for.  [default: you]")
@click.option(
    "--hours",
    type=float,
    metavar="N",
    help="End the connection after this long.  [default: after 30 days without use]",
)
@click.option(
    "--routine",
    is_flag=True,
    help="Let the agent do routine work unasked: what is confined, can be undone, or only reads.",
)
@click.option(
    "--keep-arguments",
    type=click.IntRange(0, 3650),
    metavar="DAYS",
    help="Keep a masked, encrypted copy of every call's arguments, to see in Activity.",
)
@click.option("--no-import", is_flag=True, help="Leave the client's own servers where they are.")
@click.option("--project", is_flag=True, help="Also import the servers in this project's file.")
@click.option("--undo", is_flag=True, help="Put the client's files back, and end its session.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask at the terminal.")
@wait_option
def connect(
    client: str,
    routine: bool,
    no_import: bool,
    project: bool,
    undo: bool,
    dry_run: bool,
    yes: bool,
    wait: int | None,
    **wanted: Any,
) -> None:
    """Set up a coding agent to work through Remit: its servers, its hooks and a session."""
    app = APPS[client](Path.home(), Path.cwd())
    connection = Connection(app)
    if undo:
        _undo(connection, dry_run, yes)
        return
    # A file that cannot be changed is reported before anything is asked.
    connection.connecting([])
    api = Api()
    ask = cache(partial(_input, asks=sys.stdin.isatty() and not (yes or dry_run)))
    found = Survey() if no_import else survey(app, api, project=project, ask=ask)
    imports = _chosen(app, found, ask=not (yes or dry_run))
    if not _agreed(connection.connecting(imports), dry_run, yes):
        return
    new = [each.upstream for each in imports if each.new]
    answer = enrol(api, app, connection.session_file, wanted, new, wait, routine)
    connection.carry_out(changes := connection.connecting(imports))
    _summarise(app, answer, changed=bool(changes))
    if answer.get("lacks_routine") and _wants_routine(app, answer["agent"], ask=not yes):
        answer = enrol(api, app, connection.session_file, wanted, [], wait, routine=True)
        _summarise(app, answer, changed=False)
    if changes and wanted["keep_arguments"] is None:
        click.echo("To see in Activity what each call ran, repeat this with `--keep-arguments 30`.")
    for note in (*troubles(api, {upstream.name for upstream in new}), *_cautions(app, imports)):
        click.secho(printable(note), fg="yellow")


def _wants_routine(app: App, agent: str, ask: bool) -> bool:
    """`--yes` agrees to changing files, never to being asked less."""
    click.echo(
        printable(
            f"Agent {agent} asks before every fetch, install and delete. With routine it would not "
            "ask about remote reads, localhost, project dependencies, confined code, or changes "
            "that can be undone."
        )
    )
    if ask and sys.stdin.isatty():
        return click.confirm("Turn routine on?", default=False)
    click.echo(f"`remit connect {app.name} --routine` turns that on.")
    return False


def _input(variable: str, asks: bool) -> str | None:
    question = printable(f"The value of ${{{variable}}}, or nothing to leave its servers")
    return click.prompt(question, "", hide_input=True, show_default=False) if asks else None


def _chosen(app: App, found: Survey, ask: bool) -> list[Import]:
    for name, reason in found.left:
        click.secho(printable(f"{name} stays outside Remit. {reason}"), fg="yellow")
    if found.left and app.hook_file:
        click.echo("The hook blocks each tool of those until you accept it on the Servers page.")
    if not found.imports:
        return []
    click.echo(
        f"These servers can move from {app.title} into Remit, which then checks their calls:"
    )
    for each in found.imports:
        renamed = "" if each.name == each.upstream.name else f", as {each.upstream.name}"
        scope = ", for every project from now on" if each.section.folder else ""
        click.echo(printable(f"  {each.name}{renamed}{scope}"))
    return found.imports if not ask or _confirm("Move them?") else []


def _agreed(changes: Sequence[Change], dry_run: bool, yes: bool) -> bool:
    for change in changes:
        files.check_writable(change.path)
    for change in changes:
        files.show_change(change.path, change.old, change.new)
    click.echo(nl=bool(changes))
    if dry_run or (changes and not yes and not _confirm("Make these changes?")):
        click.echo("Nothing was changed.")
        return False
    return True


def _confirm(question: str) -> bool:
    try:
        return click.confirm(question, default=True)
    except click.Abort:
        if sys.stdin.isatty():
            raise
        raise click.ClickException("Nobody answered, so nothing was changed. Use --yes.") from None


def _summarise(app: App, answer: dict[str, Any], changed: bool) -> None:
    for edit in answer["edits"]:
        if edit["kind"] == "settings":
            click.echo(
                f"Arguments are kept for {edit['after'].get('keep_arguments_days', 0)} days."
            )
            continue
        what = {"upstreams": "server", "agents": "agent"}.get(edit["kind"], "policy")
        click.echo(
            printable(
                f"{'Added' if edit['action'] == 'create' else 'Changed'} {what} {edit['key']}."
            )
        )
    state = "is connected" if changed or answer["session"] else "was connected already"
    until = f"{answer['expires_at'][:16].replace('T', ' ')} UTC"
    until = "it has not been used for 30 days" if answer["extends"] else until
    who = f"as agent {answer['agent']} for {answer['person']}"
    click.echo(printable(f"{app.title} {state}, {who}, until {until}."))
    if changed:
        click.echo(f"Restart {app.title} to load this. {app.last_step}".strip())
        click.echo(f"`remit connect {app.name} --undo` puts its files back.")
    for name in answer["unpermitted"]:
        click.secho(printable(f"No policy permits {answer['person']} to use {name}."), fg="yellow")


def _cautions(app: App, imports: Sequence[Import]) -> Iterator[str]:
    if app.name in REWRITABLE and (problem := probe().problem):
        yield f"{problem} {WITHOUT}"
    elif app.hook_file and app.name not in REWRITABLE:
        yield f"Remit cannot confine {app.title}'s commands, so code that it wrote waits for you."
    if app.switch:
        path, place, off = app.switch
        with files.opened(path, files.read(path)) as document:
            if document.get(place) is off:
                setting = ".".join(map(str, place))
                yield f"Built-in tools are NOT checked: `{setting}` in {path} turns hooks off."
            allowed = document.get(("mcp", "allowed"))
            if isinstance(allowed, list) and ENTRY not in allowed:
                yield f"Add {ENTRY} to `mcp.allowed` in {path}, or {app.title} will not start it."
    rules = (files.read(app.hook_file) if app.hook_file else None) or ""
    for each in imports:
        if each.unset:
            yield (
                f"{', '.join(each.unset)} had no value here. "
                f"If {each.upstream.name} needs one, set it on its page in Remit."
            )
        if re.search(rf"mcp__?{re.escape(each.name)}(?![a-zA-Z0-9-])", rules):
            yield (
                f"Rules in {app.hook_file} name tools of {each.name}. Those now come from the "
                f"server remit, as {each.upstream.name}__TOOL, so the rules no longer match them."
            )


def _undo(connection: Connection, dry_run: bool, yes: bool) -> None:
    title, session_file = connection.app.title, connection.session_file
    if not _agreed(connection.disconnecting(), dry_run, yes):
        return
    moved = any(backup.taken for backup in connection.backups.values())
    connection.carry_out(changes := connection.disconnecting())
    connection.forget()
    for note in (note for change in changes for note in change.notes):
        click.secho(printable(note), fg="yellow")
    click.echo(
        f"{title} is disconnected. Restart it." if changes else f"{title} was not connected."
    )
    if moved:
        click.echo("Its servers are back, and Remit keeps its own copies of them.")
    if session_file.exists() and not end_session(session_file):
        click.echo("Its session could not be ended. Run this again when Remit is running.")
