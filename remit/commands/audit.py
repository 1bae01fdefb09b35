"""`remit audit`."""

import json
import sys
import time
from typing import Any, BinaryIO

import click

from remit.api import printable
from remit.auditlog import CSV_COLUMNS, audit_log, csv_cells, csv_row

FOLLOW_SECONDS = 1


@click.group()
def audit() -> None:
    """Verify and export the audit log. Remit need not be running."""


@audit.command()
@click.argument("export", required=False, type=click.File("rb"))
@click.option("--key", type=click.File("rb"), help="For EXPORT: what `remit audit key` printed.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def verify(export: BinaryIO | None, key: BinaryIO | None, as_json: bool) -> None:
    """Check the chain and its signed checkpoints. Exits with 1 if anything is damaged.

    Given an EXPORT and --key, this checks that file and needs no installation.
    """
    if key and not export:
        raise click.UsageError("--key is for checking an exported file. Name the file.")
    if export:
        result = _verify_export(export, key)
    else:
        with audit_log() as log:
            result = log.verify()
    message = printable(result["message"] if result["ok"] else f"DAMAGED. {result['message']}")
    click.echo(json.dumps(result) if as_json else message)
    sys.exit(0 if result["ok"] else 1)


def _verify_export(export: BinaryIO, key: BinaryIO | None) -> dict[str, Any]:
    from msgspec.structs import asdict

    from store.audit_verify import verify_export

    if key:
        return asdict(verify_export(export, key.read()))
    with audit_log() as log:
        key_set = json.dumps(log.public_keys()).encode()
    return asdict(verify_export(export, key_set))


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
            out.write(b"\xef\xbb\xbf" + csv_row(CSV_COLUMNS))
        while True:
            line = b""
            for line in log.lines(after):
                out.write(csv_row(csv_cells(line)) if form == "csv" else line)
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
