"""Webhooks: where approvals, alerts and checkpoints are announced, and whether they arrive."""

from typing import get_args

from starlette.responses import Response

from remit.admin.forms import Form, Mistake, convert
from remit.admin.pages.items import delete_item, existing, form_for, save_item
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.pdp.config.model import Webhook, WebhookEvent
from remit.store.webhooks.cursors import list_cursors

pages = Pages(
    MenuEntry("Set up", "Webhooks", "/webhooks", "bell", Right.SEE_ALL, under="/settings")
)


@pages.get("/webhooks", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    return render(visit, "webhooks.html", cursors=await list_cursors(visit.db))


@pages.get("/webhooks/-/new", Right.CONFIGURE)
async def blank(visit: Visit) -> Response:
    form = _filled(visit, Webhook("", "", format="slack"))
    return render(visit, "webhook.html", form=form, saved=None)


@pages.post("/webhooks/-/new", Right.CONFIGURE)
async def create(visit: Visit, form: Form) -> Response:
    return await _save(visit, form, None)


@pages.get("/webhooks/{name}", Right.SEE_ALL)
async def show(visit: Visit, name: str) -> Response:
    webhook = existing(visit.config.webhooks, name)
    return render(visit, "webhook.html", form=_filled(visit, webhook), saved=webhook)


@pages.post("/webhooks/{name}", Right.CONFIGURE)
async def update(visit: Visit, form: Form, name: str) -> Response:
    return await _save(visit, form, existing(visit.config.webhooks, name))


@pages.post("/webhooks/{name}/delete", Right.CONFIGURE)
async def delete(visit: Visit, _form: Form, name: str) -> Response:
    return await delete_item(visit, "webhooks", name, "/webhooks")


def _filled(visit: Visit, webhook: Webhook) -> Form:
    return form_for(visit, "webhooks", webhook, **{f"events.{e}": True for e in webhook.events})


async def _save(visit: Visit, form: Form, saved: Webhook | None) -> Response:
    with form.keeping_errors():
        events = [event for event in get_args(WebhookEvent) if form.checked(f"events.{event}")]
        if not events:
            raise Mistake("Choose at least one kind of message.")
        name = saved.name if saved else form["name"]
        fields = {
            "name": name,
            "url": form["url"],
            "events": events,
            "groups": form.lines("groups"),
        }
        webhook = convert(fields | form.filled("secret", "format"), Webhook)
        await save_item(visit, form, "webhooks", webhook, new=not saved)
        return redirect(visit, "/webhooks", f"Saved {name}.")
    return render(visit, "webhook.html", form=form, saved=saved)
