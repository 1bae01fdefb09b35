"""Held calls, shown one at a time in Remit's terminal and announced on the desktop."""

import asyncio
import os
import sys
import termios
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import click

from remit.admin.actions.approvals import summary
from remit.admin.text import outline, visible_plain
from remit.admin.wording import why_held
from remit.errors import NotFound, Refused, Unavailable
from remit.host.desktop import Desktop
from remit.pdp.approvals.model import Approval, Lasts, Scope
from remit.pdp.approvals.quorum import awaits
from remit.pdp.config.model import Config, Person
from remit.store import approvals
from remit.store.config import first_administrator, load_config
from remit.store.database import Database

# An answer that comes sooner was meant for the call before.
READING_SECONDS = 0.7
NOTIFYING_SECONDS = 3
MAX_SHOWN_CHARACTERS = 4000
MAX_SHOWN_LINES = 40
ANSWERS = {"y": "y", "yes": "y", "s": "s", "session": "s", "n": "n", "no": "n"}
ANSWERS |= {"a": "a", "always": "a", "f": "f", "folder": "f", "k": "k", "skip": "k"}
LASTS: dict[str, Lasts] = {"s": "session", "a": "always"}


def is_watched() -> bool:
    """Whether a person is at this terminal. A log must not get calls' arguments."""
    try:
        return sys.stdout.isatty() and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


def _always(scope: Scope) -> str:
    return f"in every session{scope.project and f' in {scope.project}'}, for {scope.DAYS} days"


def _allowance(approval: Approval, lasts: Lasts) -> str:
    scope = approval.question.scope
    span = _always(scope) if scope and lasts == "always" else "for this session"
    return f"{span}: {'; '.join(map(str, approval.acts))}"


class Answers:
    def __init__(self, db: Database, admin_url: str, desktop: Desktop | None) -> None:
        self._db, self._admin_url, self._desktop = db, admin_url, desktop
        self._config: Config | None = None
        self._shown: Approval | None = None
        self._offered: dict[str, str] = {}
        self._shown_at = 0.0
        # By approval, when. These go to the back of the queue.
        self._skipped: dict[str, float] = {}
        self._announced: set[str] = set()
        self._turn = asyncio.Lock()

    async def person(self) -> Person:
        """Whoever is at the terminal."""
        config = await self._config_now()
        return config.people[await first_administrator(self._db, config)]

    async def run(self) -> None:
        duties = [self._follow(self._show_next, 0)] if sys.stdout.isatty() else []
        if self._desktop and self._desktop.program:
            duties.append(self._follow(self._announce, NOTIFYING_SECONDS))
        await asyncio.gather(*duties)

    async def take(self, line: str) -> bool:
        """Whether the line was an answer."""
        if (answer := ANSWERS.get(line.strip().lower())) is None:
            return False
        if answer == "k" and self._shown:
            with suppress(Unavailable):
                await self._skip(self._shown)
            return True
        if not self._shown:
            # Nothing is shown while Remit is a job in the background.
            with suppress(Unavailable):
                await self._show_next(await self._waiting())
        async with self._turn:
            if not self._shown:
                click.echo("No call is waiting here.")
            elif time.monotonic() - self._shown_at < READING_SECONDS:
                click.echo("This call has only just appeared. Read it, then answer again.")
            elif answer not in self._offered:
                click.echo("That answer is not offered for this call.")
            else:
                await self._settle(self._shown, answer)
        return True

    async def _skip(self, approval: Approval) -> None:
        waiting = await self._waiting()
        if [each.id for each in waiting] == [approval.id]:
            click.echo("No other call is waiting.")
        elif self._shown is approval:
            click.echo("Skipped. It comes back after the others.\n")
            self._shown, self._skipped[approval.id] = None, time.monotonic()
            await self._show_next(waiting)

    async def _settle(self, approval: Approval, answer: str) -> None:
        try:
            person = await self.person()
            lasts = LASTS.get(answer, "once")
            answered = await approvals.settle(
                self._db,
                person,
                approval.id,
                answer != "n",
                lasts,
                add_folder=answer == "f",
                config_now=self._config_now,
            )
        except (NotFound, Refused, Unavailable) as error:
            click.echo(visible_plain(str(error)), err=True)
        else:
            more = " It needs another approver too." if answered.state == "pending" else ""
            if answered.standing:
                more = (
                    f" Allowed {visible_plain(_allowance(approval, lasts))}.\n"
                    f"Withdraw this at {self._admin_url}/standing"
                )
            click.echo("Rejected.\n" if answer == "n" else f"Approved.{more}\n")
            self._shown = None

    async def _waiting(self) -> list[Approval]:
        person, config = (await self.person()).id, await self._config_now()
        found = await approvals.list_approvals(self._db, person, config=config)
        return [approval for approval in found if awaits(approval, person, config)]

    async def _config_now(self) -> Config:
        self._config = await load_config(self._db, self._config)
        return self._config

    async def _follow(self, act: Callable[[list[Approval]], Awaitable[None]], rest: float) -> None:
        news = asyncio.Event()
        leave = self._db.notices.subscribe("approvals", lambda _: news.set())
        try:
            while True:
                news.clear()
                with suppress(Unavailable):
                    await act(await self._waiting())
                await asyncio.sleep(rest)
                await news.wait()
        finally:
            leave()

    async def _announce(self, waiting: list[Approval]) -> None:
        new = [approval for approval in waiting if approval.id not in self._announced]
        self._announced = {approval.id for approval in waiting}
        if new and self._desktop:
            title = (
                "A call is waiting" if len(waiting) == 1 else f"{len(waiting)} calls are waiting"
            )
            await self._desktop.notify(f"Remit: {title}", f"{summary(new[0])}\n{self._admin_url}/")

    async def _show_next(self, waiting: list[Approval]) -> None:
        async with self._turn:
            if self._shown and self._shown.id in {approval.id for approval in waiting}:
                return
            if self._shown:
                click.echo("That call is no longer waiting.\n")
                self._shown = None
            self._skipped = {each.id: self._skipped.get(each.id, 0) for each in waiting}
            waiting = sorted(waiting, key=lambda each: self._skipped[each.id])
            for approval in waiting if is_watched() else ():
                # None if it has been answered meanwhile.
                if (arguments := await approvals.arguments_of(self._db, approval)) is not None:
                    self._show(approval, list(outline(arguments)), len(waiting) - 1)
                    break

    def _show(self, approval: Approval, arguments: list[str], others: int) -> None:
        question = approval.question
        # A person approves only what they were shown in full.
        whole = (
            len(arguments) <= MAX_SHOWN_LINES and sum(map(len, arguments)) <= MAX_SHOWN_CHARACTERS
        )
        self._offered = {"y": "approve once"} if whole else {}
        if whole and question.scope:
            self._offered["s"] = f"allow {_allowance(approval, 'session')}"
            if "always" in question.offers:
                self._offered["a"] = f"allow the same {_always(question.scope)}"
        if whole and question.outside:
            self._offered["f"] = f"approve, and add {question.outside} to the session's workspace"
        self._offered |= {"n": "reject", "k": "skip to the next call"}
        on_a_branch = question.checkout.branch and f", on the branch {question.checkout.branch}"
        lines = [
            f"With {question.tool}. {self._admin_url}/approvals/{approval.id}",
            *([f"Acting for {approval.person}"] if question.approvers else []),
            *([f"In {question.folder}{on_a_branch}"] if question.folder else []),
            *(f"{each.what}: {each.value}" for each in question.selected),
            *(reason.message for reason in why_held(question)),
            # The bar tells an agent's text from Remit's own.
            *(f"│ {line}" for line in arguments if whole),
            *(
                []
                if whole
                else ["Its arguments are too long to show here. Approve it at that link."]
            ),
            *(f"{key}  {meaning}" for key, meaning in self._offered.items()),
        ]
        # Whatever was half typed is not an answer to this call.
        with suppress(termios.error):
            termios.tcflush(0, termios.TCIFLUSH)
        click.secho(f"\a{summary(approval)}", bold=True)
        click.echo("".join(f"  {visible_plain(line)}\n" for line in lines), nl=False)
        more = f" {others} more after this." if others else ""
        click.secho(f"Type {' or '.join(self._offered)}, then Enter.{more}", bold=True)
        self._shown, self._shown_at = approval, time.monotonic()
