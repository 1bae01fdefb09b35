"""The audit log for commands: from the running installation, or else straight from its database."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from remit.api import Api, reachable
from remit.home import Running, data_folder, setting

if TYPE_CHECKING:
    from remit.store.database import Database

T = TypeVar("T")
# How long records may be kept. No setting gets rid of what has just happened.
DAYS = click.IntRange(1, 36_500)


class LiveLog:
    def __init__(self, running: Running) -> None:
        self._api = Api(running)

    def verifying(self, witnessed: list[str]) -> Iterator[dict[str, Any]]:
        return map(json.loads, self._api.lines("/v1/audit/verify", {"checkpoints": witnessed}))

    def public_keys(self) -> dict[str, Any]:
        return dict(self._api.get("/v1/audit/key"))

    def lines(self, after: int) -> Iterator[bytes]:
        return self._api.lines(f"/v1/audit/export?after={after}")


class StoredLog:
    def __init__(
        self, runner: asyncio.Runner, db: "Database", given: dict[str, Any], folder: Path
    ) -> None:
        self._run = runner.run
        self._db = db
        self._given = given
        self._folder = folder

    def verifying(self, witnessed: list[str]) -> Iterator[dict[str, Any]]:
        from msgspec.structs import asdict

        from remit.audit.verify import verifying

        return map(asdict, self._each(verifying(self._db, self._folder, witnessed)))

    def prune(self, days: int, dry_run: bool) -> range:
        from remit.audit.prune import prune
        from remit.store.tenants import connected

        async def as_owner() -> range:
            async with connected(self._given) as owner:
                before = datetime.now(UTC) - timedelta(days)
                return await prune(self._db, owner, self._folder, before, dry_run)

        return self._run(as_owner())

    def public_keys(self) -> dict[str, Any]:
        from remit.audit.checkpoints import public_keys

        return public_keys(self._db)

    def lines(self, after: int) -> Iterator[bytes]:
        from remit.audit.export import export_lines

        for chunk in self._each(export_lines(self._db, self._folder, after)):
            yield from chunk.splitlines(keepends=True)

    def _each(self, items: AsyncIterator[T]) -> Iterator[T]:
        async def following() -> T | None:
            return await anext(items, None)

        while (item := self._run(following())) is not None:
            yield item


@contextmanager
def audit_log(following: bool = False) -> Iterator[LiveLog | StoredLog]:
    if running := reachable():
        yield LiveLog(running)
    else:
        with stored_log(following) as log:
            yield log


@contextmanager
def stored_log(following: bool = False) -> Iterator[StoredLog]:
    from remit.database import embedded_folder, open_database
    from remit.host.datafolder import claim

    folder = data_folder()
    with ExitStack() as stack:
        if not setting("REMIT_DATABASE_URL"):
            if not embedded_folder(folder).exists():
                raise click.ClickException(f"There is no audit log in {folder}. Check REMIT_HOME.")
            if following:
                raise click.ClickException(f"Remit is not running in {folder}: nothing to follow.")
            stack.enter_context(claim(folder))
        runner, opened = stack.enter_context(asyncio.Runner()), AsyncExitStack()
        stack.callback(lambda: runner.run(opened.aclose()))
        db, given = runner.run(opened.enter_async_context(open_database(folder, create=False)))
        yield StoredLog(runner, db, given, folder)
