"""Undo."""

from typing import Annotated

from msgspec import Meta
from starlette.exceptions import HTTPException

from remit.admin.actions import undo
from remit.admin.actions.confirmations import Proposal
from remit.admin.actions.undo import Preview, Subject, Undone
from remit.admin.api.operations import Api, Input
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.admin.text import visible_plain

api = Api("Undo")
MAX_LISTED = 500


class UndoChoice(Input, frozen=True):
    record: Annotated[int, Meta(ge=1)] | None = None
    session: str = ""
    rewind: bool = False


class UndoQuery(UndoChoice, frozen=True):
    folder: str = ""


class UndoRequest(UndoChoice, frozen=True):
    overwrite: bool = False
    digest: str = ""


async def _subject(visit: Visit, choice: UndoChoice) -> Subject:
    if bool(choice.record) == bool(choice.session):
        raise HTTPException(400, "Give either a record or a session.")
    return await undo.subject_of(visit, choice.record or 0, choice.session, choice.rewind)


@api.get("/undo", Right.SEE_OWN)
async def preview_undo(visit: Visit, query: UndoQuery) -> Preview:
    """Show what undoing a record, or a whole session, would do to files.

    With neither, it is the latest call that changed any, or with `folder`, any in that folder.
    With `rewind`, what has changed in the same places since then counts too.
    """
    if query.record or query.session:
        subject = await _subject(visit, query)
    else:
        subject = await undo.latest(visit, query.folder.rstrip("/"), query.rewind)
    return await visit.compute(undo.preview, subject, await undo.plan_for(visit, subject))


async def _describe_undo(visit: Visit, body: UndoRequest) -> Proposal:
    subject = await _subject(visit, body)
    plan = await undo.plan_for(visit, subject)
    undo.chosen_steps(plan, body.overwrite, body.digest)
    groups: dict[str, list[str]] = {}
    for change in (await visit.compute(undo.preview, subject, plan)).changes:
        later = "Overwrites later work" if body.overwrite else "Leaves later work alone"
        heading = later if change.later_work else f"Will {change.action}"
        groups.setdefault(heading, []).append(visible_plain(change.path))
    facts = {
        f"{heading} ({len(paths):,})": "\n".join(
            [*paths[:MAX_LISTED], "…" * (len(paths) > MAX_LISTED)]
        )
        for heading, paths in groups.items()
    }
    # So that the confirmation covers the files' contents too.
    return Proposal(f"undo {subject.title}", facts | {"State of the files": plan.digest[:16]})


@api.post("/undo", Right.ACT, _describe_undo)
async def undo_files(visit: Visit, body: UndoRequest) -> Undone:
    """Put back the files that a record's call, or a whole session, changed.

    Files with later work are left alone, unless `overwrite` is set. With a preview's `digest`,
    nothing is done if the files have changed since that preview.
    """
    return await undo.undo(visit, await _subject(visit, body), body.overwrite, body.digest)
