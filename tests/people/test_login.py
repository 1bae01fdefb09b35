"""`remit login`, from another machine's folder to a networked installation."""

import json
import stat

from tests.support.provider import ADMINISTRATOR
from tests.support.running import FREE_PORTS, Remit, tenant_env


async def test_a_remote_command_line_reads_and_has_its_changes_confirmed(
    postgres, provider, tmp_path, page
):
    with (
        Remit(tmp_path / "server", tenant_env(postgres) | provider.env) as server,
        Remit(tmp_path / "laptop", {"REMIT_ADMIN_TOKEN": None}) as laptop,
    ):
        server.launch("up", *FREE_PORTS, "--public-url", "https://mcp.example")
        server.admin_url = server.wait_for(r"Admin app +(\S+)/")[1]
        server.wait_for("Ctrl-C")
        assert "/sign-in/" not in server.output
        laptop.launch("login", server.admin_url + "/")
        code, url = laptop.wait_for(r"code (\S+):\s+(\S+)\n").groups()
        await page.goto(url)
        await provider.sign_in(page)
        await page.get_by_label("Code").fill(code)
        await page.get_by_role("button", name="Sign it in").click()
        laptop.wait_for(f"as {ADMINISTRATOR}")
        laptop.stop()
        stored = laptop.home / "login.json"
        assert stat.S_IMODE(stored.stat().st_mode) == 0o600

        laptop.launch("session-start", "--agent", "assistant", "--wait", "60")
        await page.goto(laptop.wait_for(r"(http\S+/confirm/\S+)\n")[1])
        assert server.api("GET", "/v1/sessions").json() == []
        await page.get_by_role("button", name="Confirm").click()
        laptop.wait_for("https://mcp.example/mcp")
        assert server.api("GET", "/v1/sessions").json()[0]["person"] == ADMINISTRATOR

        token = json.loads(stored.read_text())["token"]
        as_a_script = {"REMIT_ADMIN_URL": server.admin_url, "REMIT_API_KEY": token}
        assert "assistant" in laptop.run("export", env=as_a_script).stdout
        laptop.run("logout")
        assert not stored.exists()
        assert "revoked" in laptop.run("export", env=as_a_script, check=False).stderr
