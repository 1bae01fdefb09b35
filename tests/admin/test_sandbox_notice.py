import pytest

from remit.admin.pages import servers
from remit.host.confinement import probe


@pytest.mark.parametrize("has_one", [True, False])
async def test_the_servers_page_says_what_to_install(office, world, monkeypatch, has_one):
    owner = await office.signed_in()
    monkeypatch.setattr(probe, "PROGRAMS", ())
    monkeypatch.setattr(servers, "probe", probe.Sandbox if has_one else probe.probe.__wrapped__)
    assert ("apt install bubblewrap" in (await owner.get("/servers")).text) != has_one
