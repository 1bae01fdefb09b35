"""The trust table, the floor and the tenant's other settings."""

from msgspec.structs import replace
from starlette.responses import Response

from remit.admin.forms import Form, convert
from remit.admin.pages.items import form_for, save_item
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.catalog.tiers import ActionTier, TrustTier
from remit.pdp.config.model import Settings
from remit.saving import save

pages = Pages(MenuEntry("Set up", "Settings", "/settings", "settings", Right.SEE_ALL))
OFFERED_DAYS = 30


@pages.get("/settings", Right.SEE_ALL)
async def show(visit: Visit) -> Response:
    settings = visit.config.settings
    table = {
        f"trust_table.{tier}": settings.trust_table.get(tier, TrustTier.PLATFORM_TRUSTED)
        for tier in ActionTier
    }
    return render(visit, "settings.html", form=form_for(visit, "settings", settings, **table))


@pages.post("/settings/keep-arguments", Right.CONFIGURE)
async def keep_arguments(visit: Visit, form: Form) -> Response:
    """The checklist's offer."""
    settings = replace(visit.config.settings, keep_arguments_days=OFFERED_DAYS)
    await save(visit.db, visit.actor, put=[("settings", settings)], expect=visit.config.versions)
    return redirect(visit, "/", f"Arguments are kept for {OFFERED_DAYS} days from now on.")


@pages.post("/settings", Right.CONFIGURE)
async def update(visit: Visit, form: Form) -> Response:
    with form.keeping_errors():
        fields = {
            "trust_table": form.filled(*ActionTier.__members__, under="trust_table."),
            **form.filled("floor"),
            **form.numbers("max_depth", "hold_seconds", "approval_seconds", "keep_arguments_days"),
        }
        await save_item(visit, form, "settings", convert(fields, Settings))
        return redirect(visit, "/settings", "Saved the settings.")
    return render(visit, "settings.html", form=form)
