"""Analyse a call without holding up the event loop, and judge links where files are local."""

from collections.abc import Mapping
from typing import Any

from remit.catalog.analyse import analyse
from remit.catalog.analysis import Analysis
from remit.catalog.identities import ANY_FILE
from remit.catalog.pacing import Overrun
from remit.catalog.rows import Row
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.catalog.workspace import located
from remit.gateway.pacing import allowances
from remit.host.agent_files import STARTERS, with_agent_files
from remit.host.analysing import INLINE_LIMIT, analyse_elsewhere, is_short
from remit.host.disk import (
    asks_about_environment,
    informed,
    presumptions,
    runs_git,
    with_environment,
    with_true_exclusions,
    with_true_places,
    without_exclusions,
)
from remit.host.fairness import SERVED
from remit.host.jobs import asks_about_jobs, with_own_jobs
from remit.host.links import has_no_links, with_links
from remit.host.patches import with_patched_files
from remit.host.remotes import with_remotes
from remit.host.secrets import is_in_question, with_secrets
from remit.host.threads import on_disk

_SURELY_SMALL = INLINE_LIMIT // 4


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
    short = size <= _SURELY_SMALL or is_short(row, arguments)
    analysis = _inline(tool, row, arguments, setting) if short else None
    analysis = analysis or await analyse_elsewhere(tool, row, arguments, setting)
    if not local_files:
        return without_exclusions(analysis, presumptions(analysis))
    better = setting
    if analysis.programs and runs_git(analysis):
        better = await on_disk(informed, setting, analysis)
    if analysis.questions and asks_about_environment(analysis):
        better = await on_disk(with_environment, better)
    if analysis.questions and same_disk and asks_about_jobs(analysis):
        better = await on_disk(with_own_jobs, better, analysis)
    if better is not setting:
        again = _inline(tool, row, arguments, better) if short else None
        analysis = again or await analyse_elsewhere(tool, row, arguments, better)
    if _needs_only_links(tool, analysis) and has_no_links(analysis):
        return analysis
    return await on_disk(_as_on_disk, tool, arguments, setting, analysis, same_disk)


def _needs_only_links(tool: str, analysis: Analysis) -> bool:
    if analysis.questions or tool in STARTERS or is_in_question(analysis):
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
        analysis = with_patched_files(analysis, setting)
    if presumptions(analysis):
        analysis = with_true_exclusions(analysis)
    if (linked := with_links(analysis)) is not analysis:
        analysis = located(linked, setting.workspace)
    if analysis.tier > ActionTier.READ_ONLY or tool in STARTERS:
        analysis = with_agent_files(analysis, tool, arguments, setting)
        analysis = with_true_places(analysis, setting.workspace)
    if same_disk and is_in_question(analysis):
        analysis = with_secrets(analysis, setting.workspace)
    return analysis


def _inline(tool: str, row: Row, arguments: Mapping[str, Any], setting: Setting) -> Analysis | None:
    """None if it would take more of the event loop's time than the session may have."""
    try:
        return allowances.run(SERVED.get(), analyse, tool, row, arguments, setting)
    except Overrun:
        return None
