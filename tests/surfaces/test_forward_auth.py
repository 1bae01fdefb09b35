"""Forward-auth: behind a real nginx, and with the headers that Envoy and Traefik send."""

import subprocess
from http.client import HTTPConnection

import pytest

from remit.dpop import Key
from tests.support import eventually, require
from tests.support.manual import examples
from tests.support.ports import free_port, listens

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off; client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{ listen 127.0.0.1:{front}; {locations} }}
  server {{ listen 127.0.0.1:{back}; return 200 "reached $request_uri$http_authorization"; }}
}}
"""
FORGED = {
    "X-Original-Method": "GET",
    "X-Original-Origin": "https://open.example",
    "X-Original-URI": "/open",
    "X-Forwarded-Method": "GET",
    "X-Forwarded-Proto": "https",
    "X-Forwarded-Host": "open.example",
    "X-Forwarded-Uri": "/open",
}


@pytest.fixture(scope="module", autouse=True)
def rules(installation):
    cedar = 'forbid (principal, action, resource in Resource::"https://api.example.com/admin");'
    cedar += '@escalate forbid (principal, action == Action::"web__DELETE", resource);'
    installation.apply({"policies": [{"name": "api", "cedar": cedar}]})


@pytest.fixture(scope="module")
def nginx(installation, tmp_path_factory):
    """Set up exactly as the manual says."""
    folder, front, back = tmp_path_factory.mktemp("nginx"), free_port(), free_port()
    [locations] = examples("forward-auth", "nginx")
    locations = locations.replace("http://127.0.0.1:8470", installation.gateway_url)
    locations = locations.replace("http://backend", f"http://127.0.0.1:{back}")
    (folder / "nginx.conf").write_text(NGINX.format(front=front, back=back, locations=locations))
    command = [require("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: listens(front))
            yield f"127.0.0.1:{front}"
        finally:
            process.terminate()


def send(address, agent, method, target, headers=()):
    """The target goes out as it is written."""
    token = {"Authorization": f"Bearer {agent.session['token']}"} if agent else {}
    connection = HTTPConnection(address, timeout=30)
    try:
        connection.request(method, target, headers=token | dict(headers))
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers
    finally:
        connection.close()


def test_nginx_passes_only_what_is_allowed_and_keeps_the_token(nginx, free):
    assert send(nginx, free, "GET", "/items?page=2")[:2] == (200, "reached /items?page=2")
    assert send(nginx, free, "GET", "/admin/users")[0] == 403
    assert send(nginx, None, "GET", "/items")[0] == 401
    assert [(r["tool"], r["resources"][0]["id"], r["outcome"]) for r in free.decisions()] == [
        ("web__GET", "https://api.example.com/items", "allow"),
        ("web__GET", "https://api.example.com/admin/users", "deny"),
    ]


def test_a_held_request_is_refused_at_once_with_the_link(nginx, free, holding):
    status, _, headers = send(nginx, free, "DELETE", "/items/1")
    assert status == 403 and headers["Remit-Approval-Url"].endswith(free.pending()[0]["id"])
    free.approve()
    assert [send(nginx, free, "DELETE", "/items/1")[0] for _ in range(2)] == [200, 403]


@pytest.mark.parametrize(
    ("target", "headers"),
    [
        ("/admin", FORGED),
        ("/admin", {"Host": "open.example"}),
        ("http://open.example/admin", {}),
        ("/open/../admin", {}),
        ("/open/%2e%2e/admin", {}),
        ("/open%2F..%2Fadmin", {}),
        ("//admin", {}),
        ("/%61dmin", {}),
        ("/ADMIN", {}),
        ("/admin;x=1", {}),
        ("/open#/../admin", {}),
        ("/items/1", {"X-HTTP-Method-Override": "DELETE"}),
        ("/items/1?_method=DELETE", {}),
        ("/items/1?a=1&_METHOD=DELETE", {}),
        ("/items/1?.method=DELETE", {}),
        ("/items/1", {"Upgrade": "websocket", "Sec-WebSocket-Key": "a"}),
    ],
)
def test_a_client_cannot_have_another_url_judged(nginx, free, target, headers):
    assert send(nginx, free, "GET", target, headers)[0] == 403


def test_a_proof_is_for_the_original_request(nginx, installation):
    key = Key.generate()
    token = installation.session("free", dpop_jkt=key.thumbprint)["token"]
    for signed, status in (("/items", 200), ("/other", 401)):
        headers = key.headers("GET", f"https://api.example.com{signed}", token)
        assert send(nginx, None, "GET", "/items", headers)[0] == status


def as_traefik(agent, method, host, target):
    own = {"X-Forwarded-Method": method, "X-Forwarded-Host": host, "X-Forwarded-Uri": target}
    address = agent.remit.gateway_url.removeprefix("http://")
    return send(address, agent, "GET", "/v1/forward-auth/traefik/web", FORGED | own)


def as_envoy(agent, method, host, target):
    address = agent.remit.gateway_url.removeprefix("http://")
    path = f"/v1/forward-auth/envoy/web{target}"
    return send(address, agent, method, path, FORGED | {"Host": host})


@pytest.mark.parametrize("proxy", [as_traefik, as_envoy])
def test_each_proxy_is_believed_only_in_its_own_headers(free, proxy):
    assert proxy(free, "POST", "api.example.com", "/items?a=1")[0] == 200
    assert proxy(free, "GET", "api.example.com", "/admin")[0] == 403
    assert proxy(free, "GET", "api.example.com/open?", "/admin")[0] == 403
    assert proxy(free, "GET", "api.example.com@open.example", "/admin")[0] == 403
    status, body, _ = proxy(free, "DELETE", "api.example.com", "/items/1")
    assert status == 403 and "/approvals/apr_" in body
    assert [record["tool"] for record in free.decisions()] == [
        "web__POST",
        "web__GET",
        "web__DELETE",
    ]
