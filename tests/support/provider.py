"""A real identity provider: npm's oidc-provider."""

import subprocess

import httpx
import pytest

from tests.support import NODE_MODULES, require_npm

CLIENT_SECRET = "a secret: with+odd/characters"
ADMINISTRATOR = "ada@example.com"


class IdentityProvider:
    def __init__(self, issuer):
        self.issuer = issuer
        # For `Remit(home, env)`. It makes the account "ada" an administrator.
        self.env = {
            "REMIT_OIDC_ISSUER": issuer,
            "REMIT_OIDC_CLIENT_ID": "remit",
            "REMIT_OIDC_CLIENT_SECRET": CLIENT_SECRET,
            "REMIT_OIDC_ADMINS": ADMINISTRATOR,
            "REMIT_OIDC_MEMBERS": "group:staff",
        }
        self._http = httpx.Client(base_url=issuer, trust_env=False, verify=False, timeout=30)
        self.account("ada", email=ADMINISTRATOR, email_verified=True)

    def account(self, subject, **claims):
        self._http.post("/control", json={"accounts": {subject: claims}}).raise_for_status()

    def rotate_key(self, thin=False):
        """With `thin`, claims about the person come only from the userinfo endpoint."""
        self._http.post("/control", json={"thin": thin}).raise_for_status()

    async def sign_in(self, page, subject="ada"):
        """From Remit's "Sign in to continue", in a browser that the provider does not know yet."""
        await page.get_by_role("button", name="Sign in").click()
        await page.get_by_label("Account").fill(subject)
        async with page.expect_response(
            lambda answer: answer.request.method == "POST" and "/oidc/callback" in answer.url
        ) as finishing:
            await page.get_by_role("button", name="Continue").click()
        if (await finishing.value).status == 303:
            await page.wait_for_url(lambda url: "/oidc/" not in url)
        return page


@pytest.fixture(scope="session")
def provider():
    require_npm("oidc-provider")
    command = ["node", NODE_MODULES.parent / "provider.mjs", CLIENT_SECRET]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as node:
        issuer = next(line.split()[1] for line in node.stdout if line.startswith("issuer "))
        yield IdentityProvider(issuer)
        node.terminate()
