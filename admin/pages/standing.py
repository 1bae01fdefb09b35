"""Standing approvals: the answers that last, and withdrawing them."""

from starlette.responses import Response

from remit.admin.actions import approvals
from remit.admin.forms import Form
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit

pages = Pages(
    MenuEntry("Watch", "Standing approvals", "/standing", "approve", Right.SEE_OWN, under="/")
)


@pages.get("/standing", Right.SEE_OWN)
async def overview(visit: Visit) -> Response:
    return render(visit, "standing.html", standing=await approvals.standing(visit))


@pages.post("/approvals/{id}/withdraw", Right.ACT)
async def withdraw(visit: Visit, form: Form, id: str) -> Response:
    others = await approvals.withdraw(visit, id) - 1
    also = f", with {others} more that allowed some of the same" if others else ""
    return redirect(visit, "/standing", f"Withdrawn{also}. These calls will ask again.")
