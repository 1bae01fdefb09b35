"""How the webhooks' deliveries stand. The webhooks themselves are part of the configuration."""

from datetime import datetime

from msgspec import Struct

from remit.admin.api.operations import Api
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.store.webhooks import list_cursors

api = Api("Webhooks")


class Delivery(Struct):
    name: str
    # All news up to this audit record has been sent.
    seq: int
    delivered_at: datetime | None
    failures: int
    error: str


@api.get("/webhooks", Right.SEE_ALL)
async def list_webhook_deliveries(visit: Visit) -> list[Delivery]:
    """List how far each webhook has got, and why it is being retried if it is."""
    cursors = (await list_cursors(visit.db)).values()
    return [Delivery(c.name, c.seq, c.delivered_at, c.failures, c.error) for c in cursors]
