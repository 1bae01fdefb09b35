"""Analysis away from the event loop: in a thread if it proves quick, or else in a worker."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from remit.catalog.analyse import analyse, unanalysed
from remit.catalog.analysis import Analysis
from remit.catalog.arguments import is_small, without_content
from remit.catalog.rows import Row
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.host.threads import computing, within
from remit.host.workers import Pool, WorkerFailed

# Characters. Up to here analysis begins in this process, and leaves it if it proves slow.
INLINE_LIMIT = 1024
SHELL_INLINE_LIMIT = 8192
THREAD_SECONDS = 0.03
DEADLINE_SECONDS = 20
WORKERS = 3
SPARE_SECONDS = 3

log = logging.getLogger(__name__)


def prepare(rows: Iterable[Row], dialects: Iterable[str] = ()) -> None:
    """Load the parsers that these rows need. Call it in a thread: it takes up to a second."""
    rows = list(rows)
    roles = {role for row in rows for role in row.arguments.values()}
    if roles & {"shell", "argv"}:
        row = Row(tier=ActionTier.REASONING, arguments={"command": "shell"})
        analyse("", row, {"command": "ls"}, Setting(cwd="/"))
    # A command line can hand SQL to a database client.
    if roles & {"shell", "argv", "sql"}:
        row = Row(tier=ActionTier.REASONING, arguments={"sql": "sql"})
        for dialect in {"", *dialects, *(each.dialect for each in rows)}:
            analyse("", row, {"sql": "SELECT 1 -- each dialect"}, Setting(dialect=dialect))


def is_short(row: Row, arguments: Mapping[str, Any]) -> bool:
    limit = SHELL_INLINE_LIMIT if "shell" in row.arguments.values() else INLINE_LIMIT
    return not isinstance(arguments, dict) or is_small(row, arguments, limit)


async def analyse_elsewhere(
    tool: str, row: Row, arguments: Mapping[str, Any], setting: Setting
) -> Analysis:
    """Long work needs a process: the parsers are compiled code that keeps the GIL."""
    job = (tool, row, without_content(row, arguments), setting)
    # It may only have met cold caches, and a process takes most of a second to start.
    if is_short(row, arguments):
        found: Analysis | None = await computing.run(within, THREAD_SECONDS, analyse, *job)
        if found:
            return found
    try:
        return await pool.run(analyse, *job, seconds=DEADLINE_SECONDS)
    except (OSError, RecursionError, WorkerFailed) as error:
        log.warning("Gave up analysing a call to %s: %s", tool, type(error).__name__)
        return unanalysed(tool, row, setting)


def _warm_up() -> None:
    prepare([Row(tier=ActionTier.REASONING, arguments={"command": "shell"})])


pool = Pool(WORKERS, warm_up=_warm_up, spare_seconds=SPARE_SECONDS)
