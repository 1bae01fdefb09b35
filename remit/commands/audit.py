"""`remit audit`."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import click

from remit.api import printable
from remit.audit.spreadsheet import COLUMNS, cells_of, csv_head, csv_row
from remit.auditlog import DAYS, audit_log, stored_log
from remit.home import data_folder, find_running, setting

FOLLOW_SECONDS = 1
STEPS = 1000
READ_BYTES = 2**20
TOKEN = re.compile(r"(?<![\w-])eyJ[\w-]+\.[\w-]+\.[\w-]+")


@click.group()
def audit() -> None:
    """Verify, export and prune the audit log. Remit need not be running."""


@audit.command()
@click.argument("export", required=False, type=click.File("rb"))
@click.option("--key", type=click.File("rb"), help="For EXPORT: what `remit audit key` printed.")
@click.option("--checkpoints", type=click.File("rb"), help="Checkpoints that were kept elsewhere.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def verify(
    export: BinaryIO | None, key: BinaryIO | None, checkpoints: BinaryIO | None, as_json: bool
) -> None:
    """Check the chain and its signed checkpoints. Exits with 1 if anything is damaged.

    Given an EXPORT and --key, this checks that file and needs no installation.
    """
    if key and not export:
        raise click.UsageError("--key is for checking an exported file. Name the file.")
    witnessed = _tokens_in(checkpoints) if checkpoints else []
    result = _verify_export(export, key, witnessed) if export else _verify_log(witnessed)
    message = printable(result["message"] if result["ok"] else f"DAMAGED. {result['message']}")
    click.echo(json.dumps(result) if as_json else message)
    sys.exit(0 if result["ok"] else 1)


def _tokens_in(file: BinaryIO) -> list[str]:
    """From a checkpoint file, or from whatever a webhook's receiver wrote down."""
    # Without NULs, UTF-16 reads as ASCII does.
    found = TOKEN.findall(file.read().replace(b"\0", b"").decode("ascii", "replace"))
    if not found:
        raise click.BadParameter("the file holds no checkpoint.", param_hint="--checkpoints")
    return list(dict.fromkeys(found))


@contextmanager
def _progress() -> Iterator[Callable[[float], None]]:
    """Gives a function to tell the share that is done. Only a terminal shows the bar."""
    hidden = not sys.stderr.isatty()
    with click.progressbar(length=STEPS, label="Verifying", file=sys.stderr, hidden=hidden) as bar:
        yield lambda share: bar.update(int(share * STEPS) - bar.pos)


def _verify_log(witnessed: list[str]) -> dict[str, Any]:
    with audit_log() as log, _progress() as show:
        for step in log.verifying(witnessed):
            if "ok" in step:
                return step
            show(step["checked"] / step["total"])
    raise click.ClickException("The check was broken off. See Remit's log.")


def _verify_export(export: BinaryIO, key: BinaryIO | None, witnessed: list[str]) -> dict[str, Any]:
    from msgspec.structs import asdict

    from remit.audit.verify import verify_export

    if key:
        key_set = key.read()
    else:
        with audit_log() as log:
            key_set = json.dumps(log.public_keys()).encode()

    def lines(show: Callable[[float], None]) -> Iterator[bytes]:
        while some := export.readlines(READ_BYTES):
            yield from some
            show(export.tell() / max(os.fstat(export.fileno()).st_size, 1))

    if not export.seekable():
        return asdict(verify_export(export, key_set, witnessed))
    with _progress() as show:
        return asdict(verify_export(lines(show), key_set, witnessed))


@audit.command()
@click.option("--days", type=DAYS, required=True, metavar="N", help="Keep this many days.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def prune(days: int, dry_run: bool) -> None:
    """Remove the records that are older, and leave a chain that still verifies.

    This needs the REMIT_DATABASE_URL of the database's owner, or else a stopped `remit up`.
    """
    if not setting("REMIT_DATABASE_URL") and find_running(data_folder()):
        raise click.ClickException(
            "Only Remit itself can prune its embedded database while it runs. Stop it first, or "
            "start it with REMIT_AUDIT_DAYS."
        )
    with stored_log() as log:
        gone = log.prune(days, dry_run)
    if gone:
        click.echo(f"{'Would prune' if dry_run else 'Pruned'} records {gone[0]} to {gone[-1]}.")
    else:
        click.echo("No record is that old.")


@audit.command()
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "csv"], case_sensitive=False),
    default="jsonl",
    help="JSON Lines (the default) can be verified later; CSV is for spreadsheets.",
)
@click.option(
    "--after", type=click.IntRange(0, 2**62), default=0, metavar="SEQ", help="Skip up to here."
)
@click.option("--follow", is_flag=True, help="Keep printing new records.")
def export(form: str, after: int, follow: bool) -> None:
    """Print the records, oldest first."""
    out = sys.stdout.buffer
    with audit_log(follow) as log:
        if form == "csv":
            # Without the byte-order mark, Excel misreads UTF-8.
            out.write(csv_head(COLUMNS).encode())
        while True:
            line = b""
            for line in log.lines(after):
                out.write(csv_row(cells_of(line)).encode() if form == "csv" else line)
            out.flush()
            if not follow:
                return
            after = json.loads(line)["seq"] if line else after
            time.sleep(FOLLOW_SECONDS)


@audit.command()
def key() -> None:
    """Print the public keys that checkpoints are signed with."""
    with audit_log() as log:
        click.echo(json.dumps(log.public_keys()))
