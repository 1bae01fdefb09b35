"""The services of compose.yaml as plain processes, behind nginx with deploy/nginx.conf.

Only addresses, paths and the admin token differ from what ships.
"""

import asyncio
import json
import re
import secrets
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPSConnection

import httpx
import psutil
import pytest
import yaml

from bench.cluster import (
    configuration,
    is_ready,
    last_message,
    modern_request,
    stdio_witness,
)
from remit.gateway.oauth.exchange import TOKEN_EXCHANGE
from remit.store.tenants import connected
from tests.support import ROOT, eventually, require
from tests.support.ports import free_port
from tests.support.running import Remit

COMPOSE = ROOT / "compose.yaml"
GATEWAYS = ("gateway-1", "gateway-2")
SECRETS = ("REMIT_OWNER_PASSWORD", "REMIT_RUNTIME_PASSWORD", "REMIT_SECRET_KEY")
SETTINGS = {
    **{name: secrets.token_hex(32) for name in SECRETS},
    "REMIT_HOST": "127.0.0.1",
    "REMIT_TLS_CERTIFICATE": "tls.pem",
    "REMIT_TLS_KEY": "tls.key",
    "REMIT_OIDC_ISSUER": f"https://127.0.0.1:{free_port()}",
    "REMIT_OIDC_CLIENT_ID": "remit",
    "REMIT_OIDC_ADMINS": "ada@example.com",
}


def replaced(text, replacements):
    assert all(old in text for old in replacements)
    return re.sub("|".join(map(re.escape, replacements)), lambda m: str(replacements[m[0]]), text)


async def create_database(postgres):
    async with connected(postgres.connect) as connection:
        password = SETTINGS["REMIT_OWNER_PASSWORD"]
        await connection.execute(f"CREATE ROLE remit_owner LOGIN SUPERUSER PASSWORD '{password}'")
        await connection.execute("CREATE DATABASE remit OWNER remit_owner")


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    nginx, openssl, folder = require("nginx"), require("openssl"), tmp_path_factory.mktemp("site")
    asyncio.run(create_database(postgres))
    ports = {name: free_port() for name in (*GATEWAYS, "admin", "8470", "8471")}
    here = {
        "postgres:5432/remit": f"/remit?host={postgres.connect['host']}&port=5432",
        "--host, 0.0.0.0": "--host, 127.0.0.1",
        "10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16": "127.0.0.1",
    }
    stated = SETTINGS | {
        "REMIT_GATEWAY_PORT": str(ports["8470"]),
        "REMIT_ADMIN_PORT": str(ports["8471"]),
    }
    text = re.sub(r"\$\{(\w+):[^}]*\}", lambda m: stated.get(m[1], ""), COMPOSE.read_text())
    services = yaml.safe_load(replaced(text, here))["services"]
    certificate = ("-keyout", "tls.key", "-out", "tls.pem", "-subj", "/CN=test", "-nodes")
    names = ("-addext", "subjectAltName=IP:127.0.0.1", "-newkey", "rsa:2048")
    subprocess.run([openssl, "req", "-x509", *certificate, *names], cwd=folder, check=True)
    with ExitStack() as stack:
        parts = {
            name: stack.enter_context(Remit(folder / name, services[name]["environment"]))
            for name in ("migrate", "admin", *GATEWAYS)
        }
        parts["migrate"].run(*services["migrate"]["command"])
        for name in ("admin", *GATEWAYS):
            command = [
                ports[name] if word.isdigit() else word for word in services[name]["command"]
            ]
            parts[name].launch(*command)
        (folder / "nginx.conf").write_text(proxy_configuration(folder, ports))
        options = ("-p", folder, "-c", "nginx.conf", "-g", "daemon off; pid nginx.pid;")
        proxy = stack.enter_context(subprocess.Popen([nginx, *options]))
        stack.callback(proxy.terminate)
        for name in ("admin", *GATEWAYS):
            parts[name].wait_for("is ready")
        yield Site(stack, folder, parts, ports)


def proxy_configuration(folder, ports):
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    return replaced(
        (ROOT / "deploy" / "nginx.conf").read_text(),
        {
            "http {": "http {" + "".join(f"{kind}_temp_path {kind};" for kind in kinds),
            "/run/secrets/tls_certificate": folder / "tls.pem",
            "/run/secrets/tls_key": folder / "tls.key",
            "admin:8471": f"127.0.0.1:{ports['admin']}",
            **{f"{name}:8470": f"127.0.0.1:{ports[name]}" for name in GATEWAYS},
            **{f"listen {port}": f"listen 127.0.0.1:{ports[port]}" for port in ("8470", "8471")},
        },
    )


class Site:
    def __init__(self, stack, folder, parts, ports):
        self.stack, self.parts, self.ports, self.seen = stack, parts, ports, folder / "seen"
        self.trust = ssl.create_default_context(cafile=folder / "tls.pem")
        self.http, self.admin = self.client("127.0.0.1"), parts["admin"]
        self.admin._http, self.admin.admin_url = self.http, f"https://127.0.0.1:{ports['8471']}"
        self.admin.apply(configuration(stdio_witness(self.seen)))
        eventually(lambda: self.admin.api("GET", "/v1/servers").json()[0]["state"] == "up")

    def client(self, address):
        transport = httpx.HTTPTransport(verify=self.trust, local_address=address)
        url = f"https://127.0.0.1:{self.ports['8470']}"
        return self.stack.enter_context(httpx.Client(transport=transport, base_url=url, timeout=60))

    def post(self, token, tool="read_file", path="/srv/a", **more):
        arguments = {"path": path, **more}
        request = modern_request(token, "tools/call", name=f"local__{tool}", arguments=arguments)
        return self.http.post("/mcp", **request)

    def call(self, *arguments, **more):
        return last_message(self.post(*arguments, **more).text)["result"]

    def process_of(self, token):
        return int(self.call(token)["content"][0]["text"])

    def gateway_of(self, token):
        above = {parent.pid for parent in psutil.Process(self.process_of(token)).parents()}
        return next(name for name in GATEWAYS if self.parts[name].process.pid in above)

    def token_on(self, name):
        tokens = (self.admin.session("coder")["token"] for _ in range(50))
        return next(token for token in tokens if self.gateway_of(token) == name)


def test_docker_compose_accepts_the_file_and_supplies_no_password():
    command = [require("docker-compose"), "--env-file", "/dev/null", "--file", COMPOSE, "config"]

    def config(env):
        return subprocess.run([*command, "--format=json"], env=env, capture_output=True, text=True)

    services = json.loads(config(SETTINGS).stdout)["services"]
    owners = {n for n, s in services.items() if SETTINGS["REMIT_OWNER_PASSWORD"] in json.dumps(s)}
    assert owners == {"postgres", "migrate"}
    assert {name for name, service in services.items() if "ports" in service} == {"proxy"}
    assert {name for name, s in services.items() if "healthcheck" not in s} == {"migrate"}
    assert [port["published"] for port in services["proxy"]["ports"]] == ["8470", "8471"]
    moved = json.loads(config(SETTINGS | {"REMIT_GATEWAY_PORT": "443"}).stdout)["services"]
    assert moved["proxy"]["ports"][0]["published"] == "443"
    assert all("https://127.0.0.1:443" in moved[name]["command"] for name in ("admin", *GATEWAYS))
    for name in SECRETS:
        assert name in config(SETTINGS | {name: ""}).stderr


def test_doctor_finds_the_runtime_role_sound_and_a_wrong_key(site):
    env = {"SSL_CERT_FILE": site.seen.parent / "tls.pem", "REMIT_ADMIN_TOKEN": None}
    sound, gateway = site.admin.run("doctor", env=env).stdout, site.parts["gateway-1"]
    assert "The master key opens" in sound and "is ready at https:" in sound
    wrong = gateway.run("doctor", env={"REMIT_SECRET_KEY": "k" * 32}, check=False)
    assert wrong.returncode == 1 and "does not open" in wrong.stdout


def test_a_session_keeps_its_process_through_refreshes_and_sub_agents(site):
    session = site.admin.session("coder")
    process, refresh = site.process_of(session["token"]), session["refresh_token"]
    for _ in range(6):
        form = {"grant_type": "refresh_token", "refresh_token": refresh}
        renewed = site.http.post("/token", data=form).json()
        form = {
            "grant_type": TOKEN_EXCHANGE,
            "subject_token": renewed["access_token"],
            "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
        }
        child, refresh = site.http.post("/token", data=form).json(), renewed["refresh_token"]
        assert {site.process_of(each["access_token"]) for each in (renewed, child)} == {process}


def test_a_noisy_address_is_limited_alone_whatever_it_claims(site):
    noisy, quiet = site.client("127.0.0.2"), site.client("127.0.0.3")
    claims = ({"x-forwarded-for": f"127.0.1.{n}"} for n in range(200))
    answers = (noisy.post("/register", content=b"{", headers=claim) for claim in claims)
    assert next(answer for answer in answers if answer.status_code == 429).headers["retry-after"]
    assert quiet.post("/register", content=b"{").status_code == 400
    stale = (noisy.post("/mcp", **modern_request("stale", "tools/list")) for _ in range(1000))
    assert next(answer for answer in stale if answer.status_code == 429).headers["retry-after"]
    assert quiet.post("/mcp", **modern_request("stale", "tools/list")).status_code == 401


@pytest.mark.parametrize(
    ("port", "path"), [("8470", "/mcp"), ("8470", "/v1/decide"), ("8471", "/v1/sessions")]
)
def test_a_refusal_leaves_the_connection_to_the_proxy_usable(site, port, path):
    def late_body():
        time.sleep(0.05)
        yield b"{}"

    with closing(HTTPSConnection("127.0.0.1", site.ports[port], context=site.trust)) as connection:
        for _ in range(2):
            connection.request("POST", path, late_body(), {"content-length": "2"})
            response = connection.getresponse()
            assert (response.status, bool(response.read())) == (401, True)


def test_a_replica_drains_and_the_other_takes_over(site):
    token, gateway = site.token_on("gateway-1"), site.parts["gateway-1"]
    listen = modern_request(token, "subscriptions/listen", notifications={"toolsListChanged": True})
    with ThreadPoolExecutor() as pool, site.http.stream("POST", "/mcp", **listen) as stream:
        events = stream.iter_lines()
        assert any("acknowledged" in line for line in events)
        held = pool.submit(site.call, token, "write_file", "/srv/held")
        [waiting] = eventually(site.admin.pending)
        slow = pool.submit(site.call, token, path="/srv/slow", seconds=4)
        eventually(lambda: "/srv/slow" in site.seen.read_text())
        gateway.process.terminate()
        assert held.result()["_meta"]["remit/decision"]["approval"] == waiting["id"]
        assert not is_ready(site.ports["gateway-1"])
        list(events)
        assert not slow.result()["isError"]
    assert gateway.process.wait(30) == 0
    [decision] = [r for r in site.admin.records("decision") if "/srv/slow" in json.dumps(r)]
    results = {record["decision"]: record["outcome"] for record in site.admin.records("result")}
    assert results[decision["seq"]] == "ok"
    site.admin.api("POST", f"/v1/approvals/{waiting['id']}/approve").raise_for_status()
    assert not site.call(token, "write_file", "/srv/held")["isError"]


def test_the_proxy_does_not_repeat_a_call_whose_replica_died(site):
    gateway = site.parts["gateway-1"]
    if gateway.process.poll() is not None:
        gateway.launch(*gateway.process.args[len(gateway.program) :])
    eventually(lambda: is_ready(site.ports["gateway-1"]), 60)
    token = site.token_on("gateway-2")
    with ThreadPoolExecutor() as pool:
        doomed = pool.submit(site.post, token, path="/srv/once", seconds=5)
        eventually(lambda: "/srv/once" in site.seen.read_text())
        site.parts["gateway-2"].process.kill()
        assert doomed.result().status_code == 502
    # A dying process may close the call's connection before it stops taking new ones.
    site.parts["gateway-2"].process.wait()
    assert site.gateway_of(token) == "gateway-1"
    assert site.seen.read_text().count("/srv/once") == 1
