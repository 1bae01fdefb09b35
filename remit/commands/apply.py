"""`remit apply`."""

from difflib import unified_diff
from pathlib import Path
from typing import Any

import click
import msgspec

from remit.api import Api, printable, wait_option
from remit.configfile.loader import load
from remit.pdp.config.model import Policy

MARKS = {"create": ("+", "green"), "update": ("~", "yellow"), "delete": ("-", "red")}


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--prune", is_flag=True, help="Delete what the file does not mention.")
@wait_option
def apply(file: Path, dry_run: bool, prune: bool, wait: int | None) -> None:
    """Merge a configuration FILE into the running installation: all of it, or none."""
    config = load(file)
    request = {"document": config.document(), "dry_run": dry_run, "prune": prune}
    with config.blamed():
        edits = Api().post("/v1/config/apply", request, wait)["edits"]
    for edit in edits:
        _show(edit)
    count = f"{len(edits)} change{'s' * (len(edits) != 1)}"
    outcome = f"{count} would be made. Nothing was changed." if dry_run else f"{count} made."
    click.echo(outcome if edits else "No changes.")


def _source(policy: dict[str, Any]) -> str:
    return msgspec.convert(policy, Policy).source


def _show(edit: dict[str, Any]) -> None:
    mark, colour = MARKS[edit["action"]]
    name = "" if edit["kind"] == "settings" else " " + (edit["key"] or '""')
    fields = f" ({', '.join(edit['fields'])})" if edit["fields"] else ""
    click.secho(printable(f"{mark} {edit['kind']}{name}{fields}"), fg=colour)
    if edit["kind"] in ("policies", "candidates") and edit["action"] == "update":
        old, new = (_source(edit[side]).expandtabs(4).splitlines() for side in ("before", "after"))
        for line in list(unified_diff(old, new, n=1, lineterm=""))[2:]:
            click.echo(printable(f"    {line}"))
    for widening in edit.get("widenings", ()):
        click.echo(printable(f"    widens: {widening}"))
    for warning in edit.get("warnings", ()):
        click.secho(printable(f"    matches nothing: {warning}"), fg="yellow")
