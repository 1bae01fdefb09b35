"""The trust table, the floor and the tenant's other settings."""

from starlette.responses import Response

from remit.admin.forms import Form, convert
from remit.admin.pages.items import form_for, save_item
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.catalog.tiers import ActionTier, TrustTier
from remit.pdp.config.model import Settings

pages = Pages(MenuEntry("Set up", "Settings", "/settings", "settings", Right.SEE_ALL))


@pages.get("/settings", Right.SEE_ALL)
async def show(visit: Visit) -> Response:
    settings = visit.config.settings
    table = {
        f"trust_table.{tier}": settings.trust_table.get(tier, TrustTier.PLATFORM_TRUSTED)
        for tier in ActionTier
    }
    return render(visit, "settings.html", form=form_for(visit, "settings", settings, **table))


@pages.post("/settings", Right.CONFIGURE)
async def update(visit: Visit, form: Form) -> Response:
    with form.keeping_errors():
        fields = {
            "trust_table": form.filled(*ActionTier.__members__, under="trust_table."),
            **form.filled("floor"),
            **form.numbers("max_depth", "hold_seconds", "approval_seconds"),
        }
        await save_item(visit, form, "settings", convert(fields, Settings))
        return redirect(visit, "/settings", "Saved the settings.")
    return render(visit, "settings.html", form=form)
