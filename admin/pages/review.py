"""What deserves a second look."""

from starlette.responses import Response

from admin.actions.review import review
from admin.rendering import render
from admin.rights import Right
from admin.routing import MenuEntry, Pages
from admin.site import Visit

pages = Pages(MenuEntry("Rules", "Review", "/review", "review", Right.SEE_ALL, under="/policies"))


@pages.get("/review", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    return render(visit, "review.html", review=await review(visit))
