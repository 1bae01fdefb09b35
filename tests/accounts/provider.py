"""The SDK's own MCP server and authorization server, on loopback, with a page to sign in on."""

import asyncio
import secrets
import time

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, RedirectResponse

LOGIN = '<form method="post"><input name="user" aria-label="User"><button>Allow</button></form>'


class Provider:
    def __init__(self, url):
        self.url = url
        self.clients, self.requests, self.codes, self.access, self.refresh = {}, {}, {}, {}, {}
        self.rotates, self.life = True, 3600
        self.renewals, self.ran = 0, []
        # ASGI apps that answer a path in the SDK's place, and every request's path and headers.
        self.instead, self.seen = {}, []
        settings = AuthSettings(
            issuer_url=url,
            resource_server_url=f"{url}/mcp",
            validate_token_resource=True,
            required_scopes=["notes"],
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        self.server = MCPServer("notes", auth_server_provider=self, auth=settings, log_level=None)
        self.server.tool()(self.whoami)
        self.server.custom_route("/login", ["GET", "POST"])(self.login)
        self.app = self.server.streamable_http_app()

    async def __call__(self, scope, receive, send):
        self.seen.append((scope["path"], Headers(scope=scope)))
        await self.instead.get(scope["path"], self.app)(scope, receive, send)

    async def whoami(self) -> str:
        """Says whose account this is."""
        self.ran.append(get_access_token().subject)
        return self.ran[-1]

    async def login(self, request):
        if request.method == "GET":
            return HTMLResponse(LOGIN)
        client, asked = self.requests[request.query_params["request"]]
        code = AuthorizationCode(
            code=secrets.token_hex(20),
            client_id=client.client_id,
            expires_at=time.time() + 60,
            subject=(await request.form())["user"],
            **asked.model_dump(exclude={"state"}),
        )
        self.codes[code.code] = code
        answer = {"code": code.code, "state": asked.state, "iss": self.url}
        return RedirectResponse(construct_redirect_uri(str(asked.redirect_uri), **answer), 303)

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        self.requests[key := secrets.token_hex(8)] = client, params
        return f"{self.url}/login?request={key}"

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return self._issue(code, with_refresh=True)

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        self.renewals += 1
        await asyncio.sleep(0.05)
        if self.rotates:
            self.refresh.pop(token.token, None)
        return self._issue(token, with_refresh=self.rotates)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.refresh.pop(token.token, None)

    def _issue(self, grant, with_refresh):
        terms = grant.model_dump(include={"client_id", "scopes", "resource", "subject"})
        access, refresh = secrets.token_hex(20), secrets.token_hex(20) if with_refresh else None
        self.access[access] = AccessToken(token=access, **terms)
        if refresh:
            self.refresh[refresh] = RefreshToken(token=refresh, **terms)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.life)
