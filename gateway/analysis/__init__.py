"""Analyse a call without holding up the event loop, and judge links where files are local."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from remit.catalog.analyse import analyse, unanalysed
from remit.catalog.analysis import Analysis
from remit.catalog.arguments import is_small, without_content
from remit.catalog.identities import ANY_FILE
from remit.catalog.pacing import Overrun
from remit.catalog.rows import Row
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.catalog.workspace import located
from remit.gateway.pacing import allowances, within
from remit.host.agent_files import STARTERS, with_agent_files
from remit.host.disk import (
    informed,
    presumptions,
    runs_git,
    with_true_exclusions,
    with_true_places,
    without_exclusions,
)
from remit.host.fairness import SERVED
from remit.host.jobs import asks_about_jobs, with_own_jobs
from remit.host.links import is_quick, with_links
from remit.host.remotes import with_remotes
from remit.host.secrets import is_in_question, with_secrets
from remit.host.threads import computing, on_disk
from remit.host.workers import Pool, WorkerFailed

# Characters. Up to here analysis begins on the event loop, and leaves it if it proves slow.
INLINE_LIMIT = 1024
SHELL_INLINE_LIMIT = 8192
_SURELY_SMALL = INLINE_LIMIT // 4
THREAD_SECONDS = 0.05
DEADLINE_SECONDS = 20
WORKERS = 3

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


async def analyse_call(
    tool: str,
    row: Row,
    arguments: Mapping[str, Any],
    setting: Setting,
    *,
    local_files: bool,
    same_disk: bool = True,
    size: int = INLINE_LIMIT,
) -> Analysis:
    """An ordinary call is answered without suspending.

    Without `same_disk` the files may be another machine's, so what is missing here proves nothing.
    `size` is at least that of the arguments as JSON, if the caller knows it.
    """
    is_short = size <= _SURELY_SMALL or _is_short(row, arguments)
    analysis = _inline(tool, row, arguments, setting) if is_short else None
    analysis = analysis or await _elsewhere(tool, row, arguments, setting, is_short)
    if not local_files:
        return without_exclusions(analysis, presumptions(analysis))
    better = setting
    if analysis.programs and runs_git(analysis):
        better = await on_disk(informed, setting, analysis)
    if analysis.questions and same_disk and asks_about_jobs(analysis):
        better = await on_disk(with_own_jobs, better, analysis)
    if better is not setting:
        again = _inline(tool, row, arguments, better) if is_short else None
        analysis = again or await _elsewhere(tool, row, arguments, better, is_short)
    if _needs_only_links(tool, analysis):
        try:
            linked = allowances.run(SERVED.get(), with_links, analysis)
            linked = analysis if linked is analysis else located(linked, setting.workspace)
            if linked is analysis or not is_in_question(linked):
                return linked
        except Overrun:
            pass
    return await on_disk(_as_on_disk, tool, arguments, setting, analysis, same_disk)


def _needs_only_links(tool: str, analysis: Analysis) -> bool:
    if analysis.questions or tool in STARTERS or not is_quick(analysis) or is_in_question(analysis):
        return False
    changes = analysis.tier > ActionTier.READ_ONLY
    for resource in analysis.resources:
        if resource.remote or (changes and resource.id.startswith(ANY_FILE)):
            return False
    return True


def _as_on_disk(
    tool: str, arguments: Mapping[str, Any], setting: Setting, analysis: Analysis, same_disk: bool
) -> Analysis:
    if analysis.programs and same_disk:
        analysis = with_remotes(analysis, f"tool:{setting.upstream}/{tool}")
    if presumptions(analysis):
        analysis = with_true_exclusions(analysis)
    if (linked := with_links(analysis)) is not analysis:
        analysis = located(linked, setting.workspace)
    if analysis.tier > ActionTier.READ_ONLY or tool in STARTERS:
        analysis = with_agent_files(analysis, tool, arguments, setting)
        analysis = with_true_places(analysis, setting.workspace)
    return with_secrets(analysis) if same_disk and is_in_question(analysis) else analysis


def _is_short(row: Row, arguments: Mapping[str, Any]) -> bool:
    limit = SHELL_INLINE_LIMIT if "shell" in row.arguments.values() else INLINE_LIMIT
    return not isinstance(arguments, dict) or is_small(row, arguments, limit)


def _inline(tool: str, row: Row, arguments: Mapping[str, Any], setting: Setting) -> Analysis | None:
    """None if it would take more of the event loop's time than the session may have."""
    try:
        return allowances.run(SERVED.get(), analyse, tool, row, arguments, setting)
    except Overrun:
        return None


async def _elsewhere(
    tool: str, row: Row, arguments: Mapping[str, Any], setting: Setting, is_short: bool
) -> Analysis:
    """Long work needs a process: the parsers are compiled code that keeps the GIL."""
    job = (tool, row, without_content(row, arguments), setting)
    # It may only have met cold caches, and a process takes most of a second to start.
    if is_short:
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


pool = Pool(WORKERS, warm_up=_warm_up)
