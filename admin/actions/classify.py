"""What a call would be, without deciding or running it."""

from typing import Any, Literal

from msgspec import Struct

from remit.admin.forms import Mistake
from remit.admin.site import Visit
from remit.catalog.analysis import Analysis
from remit.catalog.rows import Row, dialect_named
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.errors import Refused
from remit.host.analysing import analyse_elsewhere


class Text(Struct, frozen=True, forbid_unknown_fields=True):
    language: Literal["shell", "sql"]
    text: str
    cwd: str = ""
    dialect: str = ""


class Classified(Struct):
    analysis: Analysis
    # The hierarchy and level of each resource that has a label.
    labels: dict[str, tuple[str, str]]


async def classify_text(visit: Visit, given: Text) -> Classified:
    if given.cwd and not given.cwd.startswith("/"):
        raise Mistake("Enter an absolute path.", "cwd")
    try:
        dialect = dialect_named(given.dialect)
    except ValueError as error:
        raise Mistake(str(error), "dialect") from None
    setting = Setting(
        upstream=given.language,
        cwd=given.cwd or None,
        home=visit.installation.home,
        dialect=dialect,
        floor=visit.config.settings.floor,
        programs=tuple(visit.config.programs.values()),
    )
    row = Row(tier=ActionTier.REASONING, arguments={"command": given.language})
    return await classify(visit, "run", row, {"command": given.text}, setting)


async def classify_tool(visit: Visit, action: str, arguments: dict[str, Any]) -> Classified:
    rulebook = await visit.rulebook()
    upstream, _, tool = action.partition("__")
    row = rulebook.row(upstream, tool) if tool else None
    if row is None:
        raise Refused(f"{action} is not an accepted tool, so a call to it would be denied.")
    return await classify(visit, tool, row, arguments, rulebook.setting(upstream))


async def classify(
    visit: Visit, tool: str, row: Row, arguments: dict[str, Any], setting: Setting
) -> Classified:
    analysis = await analyse_elsewhere(tool, row, arguments, setting)
    labels = (await visit.rulebook()).labels
    marks = {resource.id: labels.of(resource.id) for resource in analysis.resources}
    return Classified(analysis, {id_: mark[:2] for id_, mark in marks.items() if mark[0]})
