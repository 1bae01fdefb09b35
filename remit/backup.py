"""One file that holds an embedded installation: its database, its key and its checkpoints."""

import asyncio
import os
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from remit.audit.verify import verify
from remit.errors import Refused
from remit.host.datafolder import master_key, write_private
from remit.host.postgres import EmbeddedPostgres, binary
from remit.sdk.sessionfile import sync_folder
from remit.store.access import end_all_access
from remit.store.database import Database
from remit.store.tenants import connected, embedded_runtime, list_tenants, restoring, runtime_group

MANIFEST, DUMP, KEY = "remit-backup.json", "database.dump", "master.key"
# In the order of restoring: a folder is an installation once it has the last.
RESTORED = (KEY, "checkpoints", "postgres")
MEMBER = re.compile(rf"{MANIFEST}|{DUMP}|{KEY}|checkpoints/[\w-]+\.jwt")
GROUP = re.compile(r"remit_[0-9a-f]{8}")


class Manifest(Struct, frozen=True):
    made_at: datetime
    # Roles belong to the server, so the dump leaves them out.
    runtime_group: str
    tenants: list[str]


class Backup(Struct, frozen=True):
    path: str
    # False when the master key comes from REMIT_SECRET_KEY, which is then needed to restore.
    has_key: bool


async def back_up(db: Database, owner: dict[str, Any], folder: Path, actor: str) -> Backup:
    """Write a backup inside the data folder, for the caller to move. Calls may go on meanwhile."""
    async with db.change(actor) as change:
        change.record("backup")
    async with connected(owner) as connection:
        group = await runtime_group(connection)
        tenants = list(await list_tenants(connection))
    manifest = Manifest(datetime.now(UTC), group, tenants)
    with _scratch(folder) as scratch:
        (scratch / MANIFEST).write_bytes(msgspec.json.encode(manifest))
        # Before the dump, so that no checkpoint is ahead of the records.
        (scratch / "checkpoints").mkdir()
        for file in folder.glob("checkpoints/*.jwt"):
            shutil.copy(file, scratch / "checkpoints")
        has_key = (folder / KEY).exists() and (folder / KEY).read_bytes().strip() == db.master_key
        if has_key:
            shutil.copy(folder / KEY, scratch)
        await _client(owner, "pg_dump", "--format=custom", "--file", scratch / DUMP)
        return Backup(str(await asyncio.to_thread(_pack, scratch, folder)), has_key)


async def restore(file: Path, folder: Path, actor: str) -> tuple[Manifest, list[str]]:
    """Fill a claimed data folder, or leave it as it was. Also gives each chain's verdict."""
    if taken := [name for name in RESTORED if (folder / name).exists()]:
        raise Refused(
            f"{folder} already has {' and '.join(taken)}, and a restore overwrites nothing. "
            "Move that folder away, or set REMIT_HOME to a new one."
        )
    with _scratch(folder) as scratch:
        manifest = _unpack(file, scratch)
        if not (scratch / KEY).exists() and not os.environ.get("REMIT_SECRET_KEY"):
            raise Refused("This backup has no master key. Set the REMIT_SECRET_KEY that it used.")
        with EmbeddedPostgres(scratch / "postgres") as server:
            async with restoring(server.connect, manifest.runtime_group):
                whole = ("--single-transaction", "--dbname", server.connect["database"])
                await _client(server.connect, "pg_restore", *whole, scratch / DUMP)
            verdicts = [
                await _reopen(server.connect, tenant, scratch, actor, manifest.made_at)
                for tenant in manifest.tenants
            ]
        for name in RESTORED:
            if (scratch / name).exists():
                (scratch / name).rename(folder / name)
    sync_folder(folder)
    return manifest, verdicts


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=folder, prefix=".unfinished-") as scratch:
        yield Path(scratch)


def _pack(scratch: Path, folder: Path) -> Path:
    files = [path for path in sorted(scratch.rglob("*")) if path.is_file()]
    draft = scratch / "draft"
    draft.touch(0o600)
    with tarfile.open(draft, "w") as archive:
        for path in files:
            path.chmod(0o600)
            archive.add(path, str(path.relative_to(scratch)))
    return draft.rename(folder / f"backup-{scratch.name.removeprefix('.unfinished-')}.tar")


def _unpack(file: Path, scratch: Path) -> Manifest:
    try:
        with tarfile.open(file) as archive:
            for member in archive:
                if not MEMBER.fullmatch(member.name) or not member.isfile():
                    raise ValueError(f"it holds {member.name[:100]!r}")
                content, path = archive.extractfile(member), scratch / member.name
                assert content
                path.parent.mkdir(mode=0o700, exist_ok=True)
                if member.name == DUMP:
                    with path.open("wb") as dump:
                        shutil.copyfileobj(content, dump)
                else:
                    write_private(path, content.read())
        # The manifest comes last, so a file that was cut short has none.
        manifest = msgspec.json.decode((scratch / MANIFEST).read_bytes(), type=Manifest)
        if not GROUP.fullmatch(manifest.runtime_group):
            raise ValueError("its roles are not Remit's")
    except (tarfile.TarError, EOFError, FileNotFoundError):
        raise Refused(f"{file} is not a backup of Remit, or is cut short.") from None
    except ValueError as error:
        raise Refused(f"{file} is not a backup of Remit: {error}.") from None
    return manifest


async def _reopen(
    owner: dict[str, Any], tenant: str, folder: Path, actor: str, made_at: datetime
) -> str:
    db = await Database.open(await embedded_runtime(owner, tenant), master_key(folder))
    try:
        async with db.change(actor) as change:
            change.record("restore", backup_made_at=made_at)
            # Any of it may have been revoked or used up since, and the backup cannot tell which.
            await end_all_access(db, change)
        verdict = await verify(db, folder)
    finally:
        await db.close()
    return f"Tenant {tenant}: {'' if verdict.ok else 'DAMAGED. '}{verdict.message}"


async def _client(owner: dict[str, Any], program: str, *arguments: str | Path) -> None:
    settings = {f"PG{key.upper()}": str(owner[key]) for key in ("host", "port", "user", "database")}
    # Other processes can read an environment, so the password goes through a pipe.
    process = await asyncio.create_subprocess_exec(
        *(binary(program), "--password", *arguments),
        env=settings,
        stdin=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    try:
        _, errors = await process.communicate(f"{owner['password']}\n".encode())
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        cause = errors.decode(errors="replace").removeprefix("Password:").strip()
        raise Refused(f"The database could not be copied. {cause[-1000:]}")
