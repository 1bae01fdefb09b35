"""Every page in the route table: accessible, within a phone's width, and fit for its visitor."""

import asyncio
import html
import re

import pytest
from starlette.routing import compile_path

from remit.admin.app import PAGES
from remit.admin.rights import Visitor
from tests.admin.scene import furnish
from tests.support import require_npm

NOT_PAGES = {
    "/waiting",
    "/names",
    "/activity.csv",
    "/explain",
    "/approvals",
    "/approvals/{id}/arguments",
    "/confirm/{id}/private",
    "/accounts/{name}/callback",
    "/accounts/{name}/client.json",
    "/oidc/callback",
}
OTHER_VIEWS = [
    "/policies/-/new?view=form",
    "/servers/-/new?way=paste",
    "/try?mode=tool",
    "/nowhere",
]
# Colour scheme, width, and which of axe's rules to run. Most rules depend on neither of the first.
SCREENS = [("light", 1280, None), ("dark", 360, ["color-contrast", "link-in-text-block"])]
INSPECT = """async ([source, runOnly, withMenu]) => {
    const page = new DOMParser().parseFromString(source, "text/html");
    document.title = page.title;
    document.body.replaceWith(page.body);
    document.querySelectorAll("details").forEach((details) => details.open = true);
    const {violations} = await axe.run(
        {exclude: withMenu ? [] : ["#menu"]},
        {resultTypes: ["violations"], preload: false, selectors: false, ...runOnly && {runOnly}},
    );
    // A card hides what overflows it, so the width of the page alone would not tell.
    const tooWide = [document.documentElement, ...document.querySelectorAll(".card")]
        .filter((box) => box.scrollWidth > box.clientWidth + 1);
    return [
        ...violations.map(({id, nodes}) => `${id}: ${nodes[0].html.slice(0, 120)}`),
        ...tooWide.map((box) => `too wide: ${JSON.stringify(box.innerText.slice(0, 60))}`),
    ];
}"""
# Notes what is wrong with each control as Tab reaches it.
WATCH_FOCUS = """() => {
    document.querySelectorAll("details").forEach((details) => details.open = true);
    const stops = "a[href], button, input, select, textarea, summary, [tabindex='0']";
    const usable = (control) =>
        control.checkVisibility() && !control.matches(":disabled, [tabindex='-1']");
    window.unreached = new Set([...document.querySelectorAll(stops)].filter(
        (control) => usable(control) && !control.matches("[type=radio]:not(:checked)")));
    window.faults = [];
    document.addEventListener("keyup", ({target}) => {
        if (!unreached.delete(target)) return;
        const {left, right} = target.getBoundingClientRect(), name = target.outerHTML.slice(0, 90);
        if (getComputedStyle(target).outlineStyle === "none") faults.push(`no focus ring: ${name}`);
        if (right <= 0 || left >= innerWidth) faults.push(`off the screen: ${name}`);
    });
}"""
FOCUS_FAULTS = """() => [...faults, ...[...unreached].filter((control) => control.isConnected)
    .map((control) => `not reached: ${control.outerHTML.slice(0, 90)}`)]"""


@pytest.fixture
async def addresses(office, world):
    examples = await furnish(office, world)
    paths = [page.path for page in PAGES if page.method == "GET" and page.path not in NOT_PAGES]
    return [
        re.sub(r"{[^}]*}", str(example), path)
        for path in paths
        for example in (examples[path] if "{" in path else [""])
    ]


@pytest.fixture
async def inspectors(office, browser):
    """A tab for each screen, to copy pages into. Starting axe anew on each is far slower."""
    axe, tabs = require_npm("axe-core") / "axe.min.js", []
    for scheme, width, rules in SCREENS:
        tab = await browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 800})
        await tab.add_init_script(path=axe)
        await tab.goto(f"{office.url}/nowhere")
        tabs.append((tab, rules))
    yield tabs
    for tab, _ in tabs:
        await tab.close()


async def test_each_page_is_accessible_and_fits(office, inspectors, addresses, page):
    """The `page` fixture adds script errors and whatever the content security policy blocks."""
    await office.sign_in(page)
    faults, statuses = [], {}
    # A page comes in two answers, and the later one has its status.
    page.on("response", lambda response: statuses.update({response.url: response.status}))
    for address in (*addresses, *OTHER_VIEWS):
        await page.goto(office.url + address)
        assert statuses[page.url] == (404 if address == "/nowhere" else 200), address
        source = await page.content()
        found = await asyncio.gather(
            *(tab.evaluate(INSPECT, [source, rules, address == "/"]) for tab, rules in inspectors)
        )
        faults += [f"{address}: {fault}" for on_screen in found for fault in on_screen]
    assert not faults, "\n".join(faults)


async def test_tab_reaches_every_control_on_a_phone(office, addresses, page):
    await page.set_viewport_size({"width": 390, "height": 800})
    await office.sign_in(page)
    faults = []
    for address in (*addresses, *OTHER_VIEWS):
        await page.goto(office.url + address)
        await page.locator("main:not(:has(dd[data-load], dd > .block.quiet))").wait_for()
        await page.evaluate(WATCH_FOCUS)
        # A picker adds controls when it opens, so the presses cannot be counted beforehand.
        for _ in range(50):
            for _ in range(10):
                await page.keyboard.press("Tab")
            if not await page.evaluate("[...unreached].some((control) => control.isConnected)"):
                break
        faults += [f"{address}: {fault}" for fault in await page.evaluate(FOCUS_FAULTS)]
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
