"""Undoing a call, or all of a session's, within the visitor's rights."""

import os
from collections.abc import Callable
from typing import Literal, TypeVar

from msgspec import Struct

from remit.admin.actions import activity, sessions
from remit.admin.rights import Forbidden
from remit.admin.site import Visit
from remit.admin.text import diff
from remit.catalog.pacing import pace
from remit.catalog.workspace import is_within
from remit.errors import NotFound, Refused
from remit.host.threads import Threads
from remit.host.undo import undoing
from remit.host.undo.journal import DAYS, FAILURES, cause, shelf_in
from remit.host.undo.plans import Step
from remit.host.undo.undoing import Plan, Selection

T = TypeVar("T")
MAX_CANDIDATES = 30
MAX_DIFFS = 30
NO_COPIES = (
    f"Remit has no copies for this. They are kept for {DAYS} days, of the files that calls change "
    "on the machine that Remit runs on."
)

# Apart from the others, since a disk may hang.
_threads = Threads(limit=4, share=4)


class FileChange(Struct):
    path: str
    action: Literal["bring back", "remove", "revert"]
    # If set, the change is made only with `overwrite`.
    later_work: str


class Preview(Struct):
    session: str
    # None for a whole session.
    record: int | None
    title: str
    changes: list[FileChange]
    # What cannot be undone, and why.
    notes: list[str]
    # Names this very list of changes.
    digest: str


class Undone(Struct):
    # The undo's own record, which can be undone in turn.
    record: int
    changed: int
    left_alone: list[str]
    failed: dict[str, str]


class Subject(Struct):
    selection: Selection
    person: str
    title: str


async def subject_of(
    visit: Visit, record: int = 0, session: str = "", rewind: bool = False
) -> Subject:
    if session:
        found = await sessions.find(visit, session)
        title = f"all that {found.agent} did to files in this session"
        return Subject(Selection(found.session, 0, rewind), found.person, title)
    body = (await activity.find(visit, str(record))).body
    title = f"record {record}, a call to {body['tool']}" if "tool" in body else f"record {record}"
    return Subject(
        Selection(body.get("session", ""), record, rewind), body.get("person", ""), title
    )


async def latest(visit: Visit, folder: str, rewind: bool) -> Subject:
    for selection in (await _run(visit, undoing.recent, folder))[:MAX_CANDIDATES]:
        try:
            subject = await subject_of(visit, selection.record, rewind=rewind)
        except NotFound:
            continue
        plan = await plan_for(visit, subject)
        paths = (*(step.path for step in plan.steps), *plan.too_large)
        if any(is_within(os.fsdecode(path), folder) for path in paths):
            return subject
    where = folder and f" in {folder}"
    raise Refused(
        f"No recent call has changed a file that Remit keeps{where}, so there is nothing to undo."
    )


async def is_offered(visit: Visit, person: str, session: str, record: int = 0) -> bool:
    may = bool(session) and visit.visitor.may_grant(person)
    try:
        return may and await _run(visit, undoing.has_entries, session, record)
    except Refused:
        # The undo page says what is wrong with the copies.
        return True


async def plan_for(visit: Visit, subject: Subject) -> Plan:
    return await _run(visit, undoing.plan, subject.selection)


def preview(subject: Subject, plan: Plan) -> Preview:
    notes = [f"Files of record {n} were not kept, because {why}." for n, why in plan.unkept.items()]
    notes += map(_too_large, plan.too_large)
    changes = [
        FileChange(_name(step), _action(step), step.doubt and f"It {step.doubt}.")
        for step in plan.steps
    ]
    selection = subject.selection
    notes = notes or ([] if plan.has_copies else [NO_COPIES])
    return Preview(
        selection.session, selection.record or None, subject.title, changes, notes, plan.digest
    )


async def diffs(visit: Visit, subject: Subject, plan: Plan) -> dict[str, list[tuple[str, str]]]:
    """On a network, someone may be allowed to write a server's file and not to read it."""
    if visit.installation.networked or not plan.steps or subject.person != visit.actor:
        return {}
    steps = plan.steps[:MAX_DIFFS]
    texts = await _run(visit, undoing.texts, steps)
    return {
        _name(step): diff(*(text.removesuffix("\n") or None for text in texts[step.path]))
        for step in steps
        if step.path in texts
    }


def chosen_steps(plan: Plan, overwrite: bool, shown: str) -> list[Step]:
    if shown and shown != plan.digest:
        raise Refused("The files have changed since you were shown them. Nothing was done.")
    if not plan.steps and plan.too_large:
        raise Refused(_too_large(plan.too_large[0]))
    if not plan.steps:
        raise Refused("The files are already as they were." if plan.has_copies else NO_COPIES)
    if steps := [step for step in plan.steps if overwrite or not step.doubt]:
        return steps
    raise Refused("Each of these files may hold later work, and you did not ask to overwrite it.")


async def undo(visit: Visit, subject: Subject, overwrite: bool, shown: str) -> Undone:
    if not (visit.visitor.may_grant(subject.person) or visit.visitor.credential == "admin token"):
        raise Forbidden(f"Only {subject.person} can undo what their agents did.")
    selection, plan = subject.selection, await plan_for(visit, subject)
    steps = chosen_steps(plan, overwrite, shown)
    present = await _run(visit, undoing.keep_present, selection.session, steps)
    async with visit.db.change(visit.actor) as change:
        change.record(
            "undo",
            session=selection.session,
            person=subject.person,
            undoes=selection.record or None,
            files=len(steps),
            overwritten=sum(bool(step.doubt) for step in steps),
        )
    record = change.position
    failed = await _run(visit, undoing.undo, selection, steps, present, record)
    return Undone(
        record,
        len(steps) - len(failed),
        [_name(step) for step in plan.steps if step.doubt and not overwrite],
        {_name(step): failed[step.path] for step in steps if step.path in failed},
    )


async def _run(visit: Visit, job: Callable[..., T], *arguments: object) -> T:
    shelf = shelf_in(visit.installation.data_folder, visit.db.tenant)
    try:
        return await _threads.run(job, shelf, *arguments)
    except FAILURES as error:
        raise Refused(f"Remit cannot work with its copies, because {cause(error)}.") from None


def _too_large(path: bytes) -> str:
    name = path.decode(errors="backslashreplace")
    return f"{name} has grown too large for Remit to keep. Move it away, and undo again."


def _name(step: Step) -> str:
    pace()
    is_folder = (node := step.wanted or step.present) and node.is_folder
    return step.path.decode(errors="backslashreplace") + (os.sep if is_folder else "")


def _action(step: Step) -> Literal["bring back", "remove", "revert"]:
    return "remove" if not step.wanted else "revert" if step.present else "bring back"
