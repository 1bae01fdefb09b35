"""Where a waiting command collects what came of its request."""

import asyncio
from contextlib import suppress

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from remit.admin.actions.confirmations import Answer
from remit.admin.api.operations import Api, json_response
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.store import confirmations

api = Api("Confirmations")
WAIT_SECONDS = 20
# How long a command may take to ask again.
PAUSE_SECONDS = 60


@api.get("/confirmations/{id}", Right.SEE_OWN)
async def collect_confirmation(visit: Visit, id: str) -> Response:
    """Collect the result of a request that a person had to confirm.

    Send the confirmation's secret in the `Remit-Secret` header. This waits up to 20 seconds and
    answers 202 if nobody has decided. Otherwise it gives, once, the original request's response.
    After you hang up, or a minute after a 202, nobody can confirm until you ask again.
    """
    secret = visit.request.headers.get("remit-secret", "")
    answered = asyncio.Event()
    unsubscribe = visit.db.notices.subscribe(
        confirmations.TOPIC, lambda payload: answered.set() if payload in (id, "") else None
    )
    hang_up = asyncio.create_task(_hung_up(visit.request))
    hang_up.add_done_callback(lambda _: answered.set())
    try:
        found = await confirmations.collect(visit.db, id, secret)
        if found is None:
            await confirmations.attend(visit.db, id, secret, WAIT_SECONDS + PAUSE_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(answered.wait(), WAIT_SECONDS)
            if hang_up.done():
                await confirmations.attend(visit.db, id, secret, 0)
            else:
                found = await confirmations.collect(visit.db, id, secret)
    finally:
        hang_up.cancel()
        unsubscribe()
    if found is None:
        return json_response({"state": "waiting"}, 202)
    answer = msgspec.msgpack.decode(found, type=Answer)
    return Response(answer.body, answer.status, media_type="application/json")


async def _hung_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
