"""A gateway and its admin app in this process, and an OAuth client's steps against them."""

import secrets
from urllib.parse import parse_qsl, urlsplit

import httpx

from remit.admin import app as admin_app
from remit.admin.signin import cookie_name
from remit.gateway import app as gateway_app
from remit.gateway.enforce import Attempt, enforce
from remit.gateway.oauth.exchange import ACCESS_TOKEN, TOKEN_EXCHANGE
from remit.gateway.state import Gateway
from remit.gateway.tokens import Unauthenticated
from remit.pdp.checks.protection import Installation
from remit.store.signins import sign_in
from tests.support.keys import sha256

CALLBACK = "http://127.0.0.1:5000/callback"
VERIFIER = "v" * 43
ADMIN_TOKEN = "the admin token of these tests"
BROWSER_KEY = "k" * 64
ROWS = {"read": {"tier": "READ_ONLY"}, "write": {"tier": "INTERNAL_MODIFY"}}
AGENT = {"trust": "PLATFORM_TRUSTED", "caps": "none"}
CONFIG = {
    "people": [{"id": "owner", "roles": ["admin"]}],
    "upstreams": [{"name": "files", "tools": ROWS}, {"name": "mail", "tools": ROWS}],
    "agents": [
        {"name": "coder", **AGENT},
        {"name": "plain", "allow_bearer": True, **AGENT},
        {"name": "reader", "tools": ["files__read"], **AGENT},
    ],
    "policies": [{"name": "all", "cedar": "permit (principal, action, resource);"}],
}


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def error_of(response):
    assert response.status_code == 400, response.text
    return response.json()["error"]


class Replica:
    async def start(self, db, stack, networked):
        """Requests go straight to the applications, so these addresses are never dialled."""
        self.db = db
        self.url = "https://gateway.example" if networked else "http://127.0.0.1:1"
        admin_url = "https://admin.example" if networked else "http://127.0.0.1:2"
        installation = Installation(self.url, admin_url, networked, "/data", "/home/dev")
        self.gateway = Gateway(db, installation)
        await stack.enter_async_context(self.gateway.running())
        pages = admin_app.create_app(db, installation, ADMIN_TOKEN, None)
        self.http = _client(gateway_app.create_app(self.gateway), self.url)
        self.browser = _client(pages, admin_url, **{"remit-key": BROWSER_KEY})
        self.api = _client(pages, admin_url, authorization=f"Bearer {ADMIN_TOKEN}")
        cookie = await sign_in(db, "owner", BROWSER_KEY, "oidc" if networked else "link")
        self.browser.cookies[cookie_name(installation)] = cookie
        return self

    async def submit(self, url, **fields):
        return await self.browser.post(url, data={"browser_key": BROWSER_KEY, **fields})

    async def register(self, *uris, name="Editor"):
        metadata = {"client_name": name, "redirect_uris": uris or [CALLBACK]}
        self.client_id = (await self.http.post("/register", json=metadata)).json()["client_id"]
        return self.client_id

    async def authorize(self, **changes):
        asked = {
            "client_id": getattr(self, "client_id", None) or await self.register(),
            "response_type": "code",
            "redirect_uri": CALLBACK,
            "state": "a b&c",
            "code_challenge": sha256(VERIFIER),
            "code_challenge_method": "S256",
        }
        return await self.http.get("/authorize", params=asked | changes)

    async def consent_page(self, **changes):
        return (await self.authorize(**changes)).headers["location"]

    async def code(self, choices=None, **changes):
        page = await self.consent_page(**changes)
        answer = await self.submit(page, **{"agent": "coder", **(choices or {})})
        return query_of(answer.headers["refresh"])["code"]

    async def token(self, key=None, **form):
        headers = {"dpop": key.proof("POST", f"{self.url}/token")} if key else {}
        return await self.http.post("/token", data=form, headers=headers)

    async def redeem(self, code, key=None, **changes):
        form = {"client_id": self.client_id, "code_verifier": VERIFIER, "redirect_uri": CALLBACK}
        return await self.token(key, grant_type="authorization_code", code=code, **form | changes)

    async def connect(self, choices=None, key=None, **changes):
        response = await self.redeem(await self.code(choices, **changes), key)
        assert response.status_code == 200, response.text
        return response.json()

    async def refresh(self, tokens, key=None, **changes):
        form = {"client_id": self.client_id, "refresh_token": tokens["refresh_token"]}
        return await self.token(key, grant_type="refresh_token", **form | changes)

    async def exchange(self, token, key=None, **bounds):
        form = {"subject_token": token, "subject_token_type": ACCESS_TOKEN}
        return await self.token(key, grant_type=TOKEN_EXCHANGE, **form | bounds)

    async def session(self, agent="coder", **fields):
        return (await self.api.post("/v1/sessions", json={"agent": agent, **fields})).json()

    async def outcome(self, token, tool="files__read", key=None, proof=None, path="/mcp"):
        """The decision on a call, or why its credentials were refused."""
        if key:
            proof = key.proof("POST", self.url + path, token)
        headers = {b"authorization": f"{'Bearer' if proof is None else 'DPoP'} {token}".encode()}
        headers[b"dpop"] = (proof or "").encode()
        await self.gateway.catch_up()
        try:
            caller = await self.gateway.authenticate(headers, "POST", path)
        except Unauthenticated as error:
            return str(error)
        attempt = Attempt(*tool.split("__"), {"n": secrets.token_hex(4)})
        return (await enforce(self.gateway, caller, attempt, wait=False)).outcome


def _client(app, url, **headers):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=url, headers=headers)
