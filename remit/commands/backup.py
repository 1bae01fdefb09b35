"""`remit backup`."""

import asyncio
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import click

from remit.api import Api, wait_option
from remit.home import data_folder, find_running, setting


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@wait_option
def backup(file: Path | None, wait: int | None) -> None:
    """Write the embedded database, the master key and the checkpoints to one private FILE.

    Remit may be running, and then asks for a confirmation in the browser. If FILE is a folder or
    is left out, the name is remit-DATE-TIME.tar.
    """
    check_embedded()
    file = (file or Path()).expanduser()
    if file.is_dir():
        file /= f"remit-{datetime.now(UTC):%Y%m%d-%H%M%S}.tar"
    if os.path.lexists(file):
        raise click.ClickException(f"{file} exists, and a backup overwrites nothing.")
    if not os.access(file.parent, os.W_OK):
        raise click.ClickException(f"{file.parent} is not a folder that you can write to.")
    folder = data_folder()
    if running := find_running(folder):
        answer = Api(running).post("/v1/backup", {}, wait, seconds=None)
        made, has_key = answer["path"], answer["has_key"]
    else:
        made, has_key = asyncio.run(_while_stopped(folder))
    _move(Path(made), file)
    key = "It holds the master key" if has_key else "A restore needs REMIT_SECRET_KEY too"
    click.echo(f"Wrote {file}. {key}. Keep it where no agent can read it.")


def check_embedded() -> None:
    if setting("REMIT_DATABASE_URL"):
        raise click.ClickException(
            "This command is for the embedded database, but REMIT_DATABASE_URL is set. For an "
            "external one, use pg_dumpall, and keep REMIT_SECRET_KEY and the checkpoints with it."
        )


async def _while_stopped(folder: Path) -> tuple[str, bool]:
    from remit.backup import back_up
    from remit.database import embedded_folder, open_database
    from remit.host.datafolder import claim

    if not embedded_folder(folder).exists():
        raise click.ClickException(f"There is nothing to back up in {folder}. Check REMIT_HOME.")
    with claim(folder):
        async with open_database(folder, create=False) as (db, owner):
            made = await back_up(db, owner, folder, "remit")
    return made.path, made.has_key


def _move(made: Path, file: Path) -> None:
    try:
        with open(file, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as copy:
            try:
                with made.open("rb") as source:
                    shutil.copyfileobj(source, copy)
                copy.flush()
                os.fsync(copy)
            except BaseException:
                file.unlink()
                raise
    finally:
        made.unlink(missing_ok=True)
