"""Analyse a call without holding up the event loop, and judge links where files are local."""

import asyncio
import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

import anyio.to_thread

from remit.catalog.analyse import analyse, unanalysed
from remit.catalog.analysis import Analysis
from remit.catalog.arguments import is_small, without_content
from remit.catalog.rows import Row
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.catalog.workspace import located
from remit.host.agent_files import STARTERS, with_agent_files
from remit.host.disk import (
    informed,
    presumptions,
    with_true_exclusions,
    with_true_places,
    without_exclusions,
)
from remit.host.links import is_quick, with_links
from remit.host.remotes import with_remotes
from remit.host.secrets import is_in_question, with_secrets
from remit.host.workers import Pool, WorkerFailed

# Characters. Up to here even text made to be slow takes only milliseconds.
INLINE_LIMIT = 1024
DEADLINE_SECONDS = 20
MAX_WORKERS = 4

log = logging.getLogger(__name__)
_pool = Pool(min(os.cpu_count() or 1, MAX_WORKERS))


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


async def analyse_call(
    tool: str,
    row: Row,
    arguments: Mapping[str, Any],
    setting: Setting,
    *,
    local_files: bool,
    same_disk: bool = True,
) -> Analysis:
    """An ordinary call is answered without suspending.

    Without `same_disk` the files may be another machine's, so what is missing here proves nothing.
    """
    analysis = await _analyse(tool, row, arguments, setting)
    if not local_files:
        return without_exclusions(analysis, presumptions(analysis))
    if analysis.programs and (better := informed(setting, analysis)) is not setting:
        analysis = await _analyse(tool, row, arguments, better)
    if analysis.programs and same_disk:
        analysis = with_remotes(analysis, f"tool:{setting.upstream}/{tool}")
    if analysis.questions and presumptions(analysis):
        analysis = await anyio.to_thread.run_sync(with_true_exclusions, analysis)
    if is_quick(analysis):
        linked = with_links(analysis)
    else:
        linked = await anyio.to_thread.run_sync(with_links, analysis)
    analysis = analysis if linked is analysis else located(linked, setting.workspace)
    if analysis.tier > ActionTier.READ_ONLY or tool in STARTERS:
        analysis = with_agent_files(analysis, tool, arguments, setting)
        analysis = with_true_places(analysis, setting.workspace)
    if same_disk and is_in_question(analysis):
        analysis = await anyio.to_thread.run_sync(with_secrets, analysis)
    return analysis


async def _analyse(tool: str, row: Row, arguments: Mapping[str, Any], setting: Setting) -> Analysis:
    if not isinstance(arguments, dict) or is_small(row, arguments, INLINE_LIMIT):
        return analyse(tool, row, arguments, setting)
    return await _analyse_elsewhere(tool, row, without_content(row, arguments), setting)


async def _analyse_elsewhere(
    tool: str, row: Row, arguments: Mapping[str, Any], setting: Setting
) -> Analysis:
    """In a process: the parsers are compiled code that keeps the GIL, so a thread would not do."""
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            return await _pool.run(analyse, tool, row, arguments, setting)
    except (OSError, RecursionError, WorkerFailed) as error:
        log.warning("Gave up analysing a call to %s: %s", tool, type(error).__name__)
        return unanalysed(tool, row, setting)
