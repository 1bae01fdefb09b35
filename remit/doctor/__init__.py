"""Finds the usual mistakes in an installation, and changes nothing."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import click

from remit.doctor import database, machine, service
from remit.doctor.findings import Finding
from remit.errors import Refused, Unavailable
from remit.home import data_folder, setting


def examine() -> Iterator[Finding]:
    folder, url = data_folder(), setting("REMIT_DATABASE_URL")
    yield from _guarded(machine.environment)
    yield from _guarded(partial(machine.data_folder, folder))
    yield from _guarded(machine.open_files)
    yield from _guarded(machine.sandbox)
    if url:
        yield from _guarded(lambda: asyncio.run(database.examine(url, folder)))
    yield from _guarded(lambda: service.examine(folder, external=bool(url)))


def _guarded(check: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    """What would stop Remit from starting is a finding, and the other checks still run."""
    try:
        yield from check()
    except (Refused, Unavailable, OSError, click.ClickException) as error:
        yield "fault", str(error)
