"""Webhooks: where approvals, alerts and checkpoints are announced, and whether they arrive."""

from typing import get_args

from starlette.responses import Response

from remit.admin.forms import Form, Mistake, convert
from remit.admin.pages.items import add_editor, form_for
from remit.admin.rendering import render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.pdp.config.model import Webhook, WebhookEvent
from remit.store.webhooks import list_cursors

pages = Pages(
    MenuEntry("Set up", "Webhooks", "/webhooks", "bell", Right.SEE_ALL, under="/settings")
)


@pages.get("/webhooks", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    return render(visit, "webhooks.html", cursors=await list_cursors(visit.db))


def _filled(visit: Visit, webhook: Webhook) -> Form:
    return form_for(visit, "webhooks", webhook, **{f"events.{e}": True for e in webhook.events})


def _typed(_: Visit, form: Form, name: str) -> Webhook:
    events = [event for event in get_args(WebhookEvent) if form.checked(f"events.{event}")]
    if not events:
        raise Mistake("Choose at least one kind of message.")
    fields = {"name": name, "url": form["url"], "events": events, "groups": form.lines("groups")}
    return convert(fields | form.filled("secret", "format"), Webhook)


add_editor(pages, "webhooks", _filled, _typed, Webhook("", "", format="slack"))
