"""Delivers webhooks by following the audit chain, so no call waits for one and none is lost."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from remit.audit.checkpoints import Checkpoints
from remit.errors import Unavailable
from remit.outbound.network import client_for
from remit.outbound.webhooks.events import SPAN, Event, checkpoint_event, damage_event, events_in
from remit.outbound.webhooks.messages import request_for
from remit.pdp.config.model import GROUP_PREFIX, Config, Webhook
from remit.store.audit import head
from remit.store.config import load_config
from remit.store.database import Database
from remit.store.webhooks import (
    TURN_SECONDS,
    Cursor,
    TurnLost,
    list_cursors,
    store_cursor,
    take_turn,
)

if TYPE_CHECKING:
    import httpx

POLL_SECONDS = 1
CHECKPOINT_SECONDS = 60
ANSWER_SECONDS = 10
FIRST_RETRY_SECONDS = 2
LONGEST_RETRY_SECONDS = 300
# The receiver objects to this one message, so repeating it would only hold up the others.
REJECTIONS = (400, 413, 422)

log = logging.getLogger(__name__)


class Undelivered(Exception):
    """Its words never quote the address or the answer, since either may hold a secret."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Dispatcher:
    """Every process may run one. They take turns, so each message is sent by one of them."""

    def __init__(self, db: Database, checkpoints: Checkpoints, admin_url: str) -> None:
        self._db = db
        self._checkpoints = checkpoints
        self._admin_url = admin_url
        self._config: Config | None = None
        # By webhook, for the length of its turn.
        self._clients: dict[str, httpx.AsyncClient] = {}
        # By webhook and result.
        self.attempts: Counter[tuple[str, str]] = Counter()

    async def run(self) -> None:
        """Until cancelled. Each webhook has its own task, so a slow one delays no other."""
        turns: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                turns = {name: turn for name, turn in turns.items() if not turn.done()}
                with suppress(Unavailable):
                    for webhook in await self._due():
                        if webhook.name not in turns:
                            turns[webhook.name] = group.create_task(self._turn(webhook))
                await asyncio.sleep(POLL_SECONDS)

    async def _due(self) -> list[Webhook]:
        if not (due := await list_cursors(self._db, due=True)):
            return []
        self._config = await load_config(self._db, self._config, secrets=True)
        newest, _ = await head(self._db)
        return [
            webhook
            for name, webhook in self._config.webhooks.items()
            if name in due and (due[name].seq < newest or any(self._own_news(webhook, due[name])))
        ]

    def _own_news(self, webhook: Webhook, cursor: Cursor) -> Iterator[Event]:
        """What this process knows and the chain does not."""
        if "alert" in webhook.events and self._checkpoints.damage:
            event = damage_event(self._checkpoints.damage)
            if event.id not in cursor.sent:
                yield event
        newest, last = self._checkpoints.newest, cursor.checkpoint_at
        pause = timedelta(seconds=CHECKPOINT_SECONDS)
        rested = last is None or last + pause <= datetime.now(UTC)
        if "checkpoint" in webhook.events and newest and newest.seq > cursor.checkpoint and rested:
            yield checkpoint_event(newest)

    async def _turn(self, webhook: Webhook) -> None:
        try:
            cursor, wait = await take_turn(self._db, webhook.name), 0.0
            try:
                async with await client_for(webhook.url) as self._clients[webhook.name]:
                    await self._catch_up(webhook, cursor)
            except Undelivered as failure:
                self.attempts[webhook.name, "failed"] += 1
                if not cursor.failures:
                    log.warning("Webhook %s will be tried again. %s", webhook.name, failure)
                backoff = FIRST_RETRY_SECONDS * 2 ** min(cursor.failures, 16)
                wait = min(max(backoff, failure.retry_after), LONGEST_RETRY_SECONDS)
                cursor.failures, cursor.error = cursor.failures + 1, str(failure)
            await store_cursor(self._db, cursor, wait)
        except (TurnLost, Unavailable):
            pass
        except Exception:
            log.exception("Webhook %s could not be served", webhook.name)

    async def _catch_up(self, webhook: Webhook, cursor: Cursor) -> None:
        for event in self._own_news(webhook, cursor):
            await self._deliver(webhook, cursor, event)
        newest, _ = await head(self._db)
        while cursor.seq < newest:
            through = min(cursor.seq + SPAN, newest)
            for seq, event in await events_in(self._db, cursor.seq, through):
                cursor.seq = seq - 1
                if _wants(webhook, event) and event.id not in cursor.sent:
                    await self._deliver(webhook, cursor, event)
            cursor.seq = through
            if through < newest:
                await store_cursor(self._db, cursor, TURN_SECONDS)

    async def _deliver(self, webhook: Webhook, cursor: Cursor, event: Event) -> None:
        status, now = await self._post(webhook, event), datetime.now(UTC)
        if status in REJECTIONS:
            self.attempts[webhook.name, "rejected"] += 1
            cursor.error = f"It answered {status}, so that message was dropped."
            log.warning("Webhook %s rejected a message with status %s.", webhook.name, status)
        else:
            self.attempts[webhook.name, "delivered"] += 1
            cursor.error, cursor.delivered_at = "", now
        cursor.failures = 0
        if event.type == "checkpoint":
            cursor.checkpoint, cursor.checkpoint_at = event.data["record"], now
        else:
            cursor.sent.append(event.id)
        await store_cursor(self._db, cursor, TURN_SECONDS)

    async def _post(self, webhook: Webhook, event: Event) -> int:
        import httpx

        client = self._clients[webhook.name]
        body, headers = request_for(webhook, event, self._db.tenant, self._admin_url)
        try:
            async with (
                asyncio.timeout(ANSWER_SECONDS),
                client.stream("POST", webhook.url, content=body, headers=headers) as answer,
            ):
                status, pause = answer.status_code, answer.headers.get("retry-after", "")
        except TimeoutError:
            raise Undelivered(f"It gave no answer within {ANSWER_SECONDS} s.") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Undelivered(
                    "Its certificate is not trusted, or is for another name."
                ) from None
            raise Undelivered(f"It could not be reached ({type(error).__name__}).") from None
        if not answer.is_success and status not in REJECTIONS:
            raise Undelivered(f"It answered {status}.", float(pause) if pause.isdecimal() else 0)
        return status


def _wants(webhook: Webhook, event: Event) -> bool:
    if event.type == "approval" and webhook.groups:
        asked = event.data.get("approvers", ())
        if not any(GROUP_PREFIX + group in asked for group in webhook.groups):
            return False
    return event.type in webhook.events
