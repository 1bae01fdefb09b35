"""What deserves a second look."""

from starlette.responses import Response

from remit.admin.actions.review import review
from remit.admin.rendering import render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit

pages = Pages(MenuEntry("Rules", "Review", "/review", "review", Right.SEE_ALL, under="/policies"))


@pages.get("/review", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    return render(visit, "review.html", review=await review(visit))
