"""`remit backup`, `remit restore` and `remit doctor`, on an embedded installation."""

import io
import re
import socket
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from bench.cluster import configuration, stdio_witness
from remit.doctor import service
from tests.support import ROOT, eventually
from tests.support.running import Remit

NO_TOKEN = {"REMIT_ADMIN_TOKEN": None}
KEY = "k" * 64


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backup")
    with Remit(folder / "home") as remit:
        remit.up().apply(configuration(stdio_witness(folder / "seen"), hold_seconds=0))
        eventually(lambda: remit.api("GET", "/v1/servers").json()[0]["state"] == "up")
        yield remit


def outcome(remit, session, tool="read_file", path="/srv/a"):
    result = remit.call(session, f"local__{tool}", path=path)["result"]
    return result["_meta"]["remit/decision"]["outcome"] if result["isError"] else "allow"


def test_doctor_names_mistakes_and_passes_a_sound_installation(running):
    assert outcome(running, running.session("coder")) == "allow"
    sound = running.run("doctor", env=NO_TOKEN).stdout
    assert "The gateway is ready" in sound and "Server local is up" in sound
    running.home.chmod(0o755)
    (running.home / "master.key").chmod(0o644)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"postgresql://someone:hush@127.0.0.1:{unused.getsockname()[1]}/remit"
        mistakes = {"REMIT_SECRETKEY": "x", "REMIT_PROXIES": "proxy", "REMIT_DATABASE_URL": url}
        done = running.run("doctor", env=mistakes, check=False)
    assert done.returncode == 1 and "hush" not in done.stdout
    for cause in ("mean REMIT_SECRET_KEY", "ADMIN_TOKEN", "PROXIES", "chmod", "Cannot connect"):
        assert cause in done.stdout


def test_doctor_names_a_port_that_would_stop_a_start(monkeypatch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(service, "GATEWAY_PORT", taken.getsockname()[1])
        monkeypatch.setattr(service, "ADMIN_PORT", 0)
        [_, (level, text)] = service.examine(tmp_path, external=False)
    assert level == "warning" and "--port" in text


def test_a_script_gets_no_backup_until_a_person_confirms(running, tmp_path):
    file = tmp_path / "backup.tar"
    env = {name: value for name, value in running.env.items() if name not in NO_TOKEN}
    command = [*running.program, "backup", file, "--wait", "60"]
    with (
        httpx.Client(trust_env=False, timeout=60) as browser,
        subprocess.Popen(command, env=env, cwd=ROOT, stderr=subprocess.PIPE, text=True) as script,
    ):
        url = next(line.strip() for line in script.stderr if "/confirm/" in line)
        browser.post(running.sign_in_link(), data={"browser_key": KEY})
        page = browser.get(url, headers={"remit-key": KEY}).text
        assert "The master key" in page
        assert not file.exists() and not list(running.home.glob("*.tar"))
        shown = re.search(r'name="shown" value="(\w+)"', page)[1]
        browser.post(url, data={"browser_key": KEY, "shown": shown})
    assert script.returncode == 0 and tarfile.is_tarfile(file)


def ways_in(remit, session, api_key, cookies):
    """Which of the credentials work."""
    session = session | {"url": f"{remit.gateway_url}/mcp"}
    with httpx.Client(base_url=remit.admin_url, trust_env=False) as client:
        by_key = client.get("/v1/me", headers={"authorization": f"Bearer {api_key}"})
        cookie = f"remit_sign_in_{client.base_url.port}={cookies[0]}"
        by_cookie = client.get("/", headers={"cookie": cookie, "remit-key": KEY})
    return [outcome(remit, session) == "allow", by_key.is_success, by_cookie.is_success]


def test_a_backup_made_under_load_restores_the_chain_and_no_credential(running, tmp_path):
    with httpx.Client(trust_env=False) as browser:
        browser.post(running.sign_in_link(), data={"browser_key": KEY})
        cookies = list(browser.cookies.values())
        form = {"browser_key": KEY, "name": "ci", "scopes.read": "on"}
        made = browser.post(f"{running.admin_url}/api-keys", data=form).text
    api_key = re.search(r"remit_key_\w+", made)[0]
    session, file = running.session("coder"), tmp_path / "backup.tar"
    assert outcome(running, session, "write_file") == "pending"
    running.api("POST", f"/v1/approvals/{running.pending()[0]['id']}/approve").raise_for_status()
    eventually(lambda: list(running.home.glob("checkpoints/*.jwt")))
    with ThreadPoolExecutor() as pool:
        backing_up, number = pool.submit(running.run, "backup", file), 0
        while not backing_up.done():
            assert outcome(running, session, path=f"/srv/{(number := number + 1)}") == "allow"
        backing_up.result()
    assert outcome(running, session, "write_file") == "allow"
    assert ways_in(running, session, api_key, cookies) == [True] * 3
    assert file.stat().st_mode & 0o777 == 0o600 and not list(running.home.glob("*.tar"))
    assert "overwrites nothing" in running.run("backup", file, check=False).stderr

    with Remit(tmp_path / "new") as restored:
        assert "DAMAGED" not in restored.run("restore", file).stdout
        assert "overwrites nothing" in restored.run("restore", file, check=False).stderr
        restored.run("backup", tmp_path / "while-stopped.tar", env=NO_TOKEN)
        assert ways_in(restored.up(), session, api_key, cookies) == [False] * 3
        assert outcome(restored, restored.session("coder")) == "allow"
        assert session["delegation"] in {r["delegation"] for r in restored.records("revocation")}
        assert len(restored.records("api-key-revoked")) == 1
        assert restored.api("GET", "/v1/audit/verify").json()["ok"]
        assert len(restored.records("restore")) == 1

    (tmp_path / "cut.tar").write_bytes(file.read_bytes()[:-30_000])
    with tarfile.open(tmp_path / "odd.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../elsewhere"), io.BytesIO())
    with Remit(tmp_path / "unused") as empty:
        for name in ("cut.tar", "odd.tar"):
            assert "not a backup" in empty.run("restore", tmp_path / name, check=False).stderr
        assert [path.name for path in empty.home.iterdir()] == ["remit.lock"]
