"""The API does all that the pages do, through the same code."""

import ast
import inspect
import re
import textwrap
from functools import cache

from openapi_spec_validator import validate

from remit.admin.app import OPERATIONS, PAGES
from tests.admin.office import ADMIN_TOKEN

# These establish who a person is or what they agree to, so they take a person at a browser.
NEED_A_BROWSER = re.compile(
    r"/(sign-in|sign-out|oidc|login|confirm|consent|accounts/{name}/callback)\b.*"
)


KEEPERS = ("remit.store.", "remit.outbound.", "remit.host.", "remit.saving")


def named_in(function):
    """What the names and dotted names in a function's source stand for."""
    yield from inspect.getclosurevars(function).nonlocals.values()
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))):
        if isinstance(node, ast.Name):
            yield function.__globals__.get(node.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            yield getattr(function.__globals__.get(node.value.id), node.attr, None)


@cache
def store_calls(handler):
    """The store's coroutines that a handler can reach through the admin app's own functions."""
    seen, waiting = set(), [handler]
    while waiting:
        new = set(filter(inspect.isfunction, named_in(waiting.pop()))) - seen
        seen |= new
        waiting += [function for function in new if function.__module__.startswith("remit.admin.")]
    return {
        f"{function.__module__}.{function.__name__}"
        for function in seen
        if function.__module__.startswith(KEEPERS) and inspect.iscoroutinefunction(function)
    }


def test_every_page_works_through_functions_that_an_operation_offers_too():
    offered = set().union(*(store_calls(operation.handler) for operation in OPERATIONS))
    pages = [page for page in PAGES if not NEED_A_BROWSER.fullmatch(page.path)]
    lacking = {(p.method, p.path): store_calls(p.handler) - offered for p in pages}
    assert not {page: calls for page, calls in lacking.items() if calls}
    # Otherwise a page whose calls cannot be followed would pass.
    idle = [page.path for page in pages if page.method == "POST" and not store_calls(page.handler)]
    assert not idle


async def test_the_openapi_document_is_valid(office):
    validate((await office.client().get("/v1/openapi.json")).json())


async def test_items_are_replaced_and_deleted_and_keep_their_history(office, first_run):
    script = office.client(ADMIN_TOKEN)
    await office.put(upstreams=[{"name": "a", "command": ["run"], "env": {"KEY": "hunter2"}}])
    bare = {"document": {"upstreams": [{"name": "a", "command": ["run"]}]}}
    assert (await script.post("/v1/config/apply", json=bare)).json() == {"edits": []}
    await script.post("/v1/config/apply", json=bare | {"replace": True})
    assert (await office.config()).upstreams["a"].env == {}
    name = {"kind": "upstreams", "key": "a"}
    for status in (200, 404):
        response = await script.post("/v1/config/apply", json={"delete": [name]})
        assert response.status_code == status
    history = await script.get("/v1/config/history", params=name)
    assert [bool(version["item"]) for version in history.json()] == [False, True, True]
    assert "hunter2" not in history.text


async def test_pages_add_up_to_the_whole_list(office, world):
    await office.put(people=[{"id": "bo"}])
    script = office.client(ADMIN_TOKEN)
    for _ in range(3):
        await (await world.session()).call("mail", to="a@example.com")
        await script.post("/v1/api-keys", json={"name": "script", "scopes": ["read"]})
    for path, cursor, place in (
        ("/v1/sessions", "before", lambda item: item["created_at"]),
        ("/v1/approvals", "after", lambda item: item["created_at"]),
        ("/v1/api-keys", "before", lambda item: item["created_at"]),
        ("/v1/principals", "after", lambda item: item["person"]["id"]),
        ("/v1/audit", "before", lambda item: item["seq"]),
    ):
        found, query = [], {"limit": 2}
        while page := (await script.get(path, params=query)).raise_for_status().json():
            assert len(page) <= 2
            found += page
            query[cursor] = place(page[-1])
        assert len(found) > 2
        assert found == (await script.get(path)).json()


async def test_the_log_is_filtered_and_a_mistyped_filter_is_an_error(office, world):
    await (await world.session()).call("read", path="a.txt")
    member = await world.session("member", "helper")
    await member.call("read", path="secrets/b.txt")
    script = office.client(ADMIN_TOKEN)
    for query in ("person=member", "agent=helper", "outcome=deny", f"session={member.id}"):
        [record] = (await script.get(f"/v1/audit?kind=decision&{query}")).json()
        assert record["body"]["outcome"] == "deny"
    assert (await script.get("/v1/audit?since=2999-01-01T00:00:00Z")).json() == []
    for query in ("persn=member", "person=member&person=owner", "limit=0"):
        assert (await script.get(f"/v1/audit?{query}")).status_code == 400
    assert (await script.post("/v1/config/apply?dry_run=true", json={})).status_code == 400
