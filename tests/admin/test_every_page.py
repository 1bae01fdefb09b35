"""Every page in the route table: accessible, within a phone's width, and fit for its visitor."""

import html
import re

import pytest
from starlette.routing import compile_path

from admin.app import PAGES
from admin.rights import Visitor
from tests.admin.scene import furnish
from tests.support import require_npm

NOT_PAGES = {
    "/waiting",
    "/approvals",
    "/approvals/{id}/arguments",
    "/confirm/{id}/private",
    "/accounts/{name}/callback",
    "/oidc/callback",
}
OTHER_VIEWS = ["/policies/-/new?view=form", "/servers/-/new?way=paste", "/nowhere"]
PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 800}
AXE = """async (options) => {
    // The menu is the same everywhere, and is much of the work.
    const context = {exclude: location.pathname === "/" ? [] : ["#menu"]};
    const lean = {resultTypes: ["violations"], preload: false, selectors: false};
    const {violations} = await axe.run(context, {...lean, ...options});
    return violations.map(({id, nodes}) => `${id}: ${nodes[0].html.slice(0, 120)}`);
}"""
# A card hides what overflows it, so the width of the page alone would not tell.
TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll(".card")]
    .filter((box) => box.scrollWidth > box.clientWidth + 1)
    .map((box) => `too wide: ${JSON.stringify(box.innerText.slice(0, 60))}`)"""


@pytest.fixture
async def addresses(office, world):
    examples = await furnish(office, world)
    paths = [page.path for page in PAGES if page.method == "GET" and page.path not in NOT_PAGES]
    return [
        re.sub(r"{[^}]*}", str(example), path)
        for path in paths
        for example in (examples[path] if "{" in path else [""])
    ]


async def test_each_page_is_accessible_and_fits_in_both_colour_schemes(office, addresses, page):
    await page.add_init_script(path=require_npm("axe-core") / "axe.min.js")
    await office.sign_in(page)
    faults = []
    for address in (*addresses, *OTHER_VIEWS):
        await page.set_viewport_size(DESKTOP)
        await page.emulate_media(color_scheme="light")
        response = await page.goto(office.url + address)
        assert response.status == (404 if address == "/nowhere" else 200), address
        await page.evaluate("document.querySelectorAll('details').forEach((d) => d.open = true)")
        found = await page.evaluate(AXE, {}) + await page.evaluate(TOO_WIDE)
        await page.set_viewport_size(PHONE)
        await page.emulate_media(color_scheme="dark")
        found += await page.evaluate(AXE, {"runOnly": ["color-contrast", "link-in-text-block"]})
        faults += [f"{address}: {fault}" for fault in found + await page.evaluate(TOO_WIDE)]
    assert not faults, "\n".join(faults)


def right_for(method, target):
    path = re.split("[?#]", html.unescape(target))[0]
    routes = (page for page in PAGES if page.method == method)
    return next(page.right for page in routes if compile_path(page.path)[0].match(path))


async def test_no_page_shows_raw_text_or_offers_what_the_role_cannot_do(office, addresses):
    people, faults = (await office.config()).people, set()
    for person in ("owner", "member", "auditor"):
        client, visitor = await office.signed_in(person), Visitor(people[person], "browser")
        for address in addresses:
            source = (await client.get(address)).text
            assert "<img/" not in source, address
            if "\u202e" in re.sub(r"<[^>]*>", "", source):
                faults.add(f"{address} hides a character")
            usable = re.sub(r"(?s)<form[^>]*>\s*<fieldset[^>]*disabled.*?</form>", "", source)
            offers = [("GET", to) for to in re.findall(r'<a [^>]*href="(/[^"]*)', usable)]
            offers += [("POST", to) for to in re.findall(r'method="post" action="([^"]*)', usable)]
            faults |= {
                f"{address} offers {to} to {person}"
                for method, to in offers
                if not visitor.may(right_for(method, to))
            }
    assert not faults, "\n".join(sorted(faults))
