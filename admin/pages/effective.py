"""All that a person has handed out."""

from starlette.responses import Response

from remit.admin.actions import people
from remit.admin.pages import sessions
from remit.admin.rendering import render
from remit.admin.rights import Right
from remit.admin.routing import Pages
from remit.admin.site import Visit

pages = Pages(sessions.pages.menu)
SHOWN = 200


@pages.get("/effective/{id:path}", Right.SEE_OWN)
async def show(visit: Visit, id: str) -> Response:
    return render(visit, "effective.html", report=await people.handed_out(visit, id), shown=SHOWN)
