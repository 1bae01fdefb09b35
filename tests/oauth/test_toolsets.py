"""Signing in at a toolset's address."""

from tests.oauth.replica import error_of


async def test_consent_grants_the_toolset_and_binds_every_token_to_its_address(local):
    await local.submit("/toolsets/-/new", name="triage", tools="files__read\r\nmail__*")
    there = {"resource": f"{local.url}/mcp/triage"}
    page = (await local.browser.get(await local.consent_page(**there))).text
    assert "Only the toolset triage" in page
    assert "files__write" not in page
    tokens = await local.connect(**there)
    child = (await local.exchange(tokens["access_token"])).json()
    assert error_of(await local.refresh(tokens, resource=f"{local.url}/mcp")) == "invalid_target"
    for each in (tokens, child, (await local.refresh(tokens)).json()):
        token, tools = each["access_token"], ("files__read", "mail__write", "files__write")
        outcomes = [await local.outcome(token, tool, path="/mcp/triage") for tool in tools]
        assert outcomes == ["allow", "allow", "deny"]
        assert "works only at /mcp/triage" in await local.outcome(token, path="/mcp/files")
