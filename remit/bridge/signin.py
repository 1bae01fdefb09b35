"""Signing in from a gateway's address alone: OAuth with PKCE, DPoP and a loopback redirect."""

import asyncio
import secrets
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from urllib.parse import parse_qsl

from remit.auth.clients import authorization_url
from remit.bridge.stdio import log
from remit.sdk.client import Client, Json, Post
from remit.sdk.dpop import Key
from remit.sdk.errors import RemitError
from remit.sdk.sessionfile import Credentials

SIGN_IN_SECONDS = 600
_PAGE = b"HTTP/1.1 %d \r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n%s"


async def tokens_for(held: Credentials, **grant: str) -> Credentials:
    """Ask the token endpoint, proving the key in `held`."""
    form = {**grant, "client_id": held.client_id}
    answer = await _ask(held, Post("/token", form, as_form=True))
    try:
        token, refresh = answer["access_token"], answer["refresh_token"]
        return held._replace(token=token, refresh=refresh, delegation=answer["delegation"])
    except KeyError:
        raise RemitError(f"What answers at {held.gateway} is not a Remit gateway.") from None


async def _ask(held: Credentials, post: Post) -> Json:
    with closing(Client(held)) as client:
        return await client.asend(post)


class SignIn:
    def __init__(self, gateway: str) -> None:
        self._gateway = gateway
        self._key = Key.generate()
        self._state, self._verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
        # Where the person has been sent.
        self.link = ""

    async def run(self) -> Credentials:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            redirect = f"http://127.0.0.1:{listener.getsockname()[1]}/callback"
            client_id = await self._register(redirect)
            reply = await self._ask_the_person(listener, self._authorization(client_id, redirect))
        if reply.get("iss") != self._gateway:
            raise RemitError(f"The sign-in was answered by another server than {self._gateway}.")
        if "code" not in reply:
            cause = reply.get("error_description") or reply.get("error")
            raise RemitError(f"The sign-in was refused: {cause}")
        return await tokens_for(
            Credentials(self._gateway, "", key=self._key.secret, client_id=client_id),
            grant_type="authorization_code",
            code=reply["code"],
            code_verifier=self._verifier,
            redirect_uri=redirect,
        )

    async def _register(self, redirect: str) -> str:
        about = {"client_name": f"remit mcp on {socket.gethostname()}", "redirect_uris": [redirect]}
        answer = await _ask(Credentials(self._gateway, ""), Post("/register", about))
        if "client_id" not in answer:
            raise RemitError(f"{self._gateway} did not register this client.")
        return str(answer["client_id"])

    def _authorization(self, client_id: str, redirect: str) -> str:
        place = (f"{self._gateway}/authorize", client_id, redirect)
        terms = {"resource": f"{self._gateway}/mcp", "dpop_jkt": self._key.thumbprint}
        return authorization_url(*place, self._state, self._verifier, **terms)

    async def _ask_the_person(self, listener: socket.socket, link: str) -> Mapping[str, str]:
        reply: asyncio.Future[Mapping[str, str]] = asyncio.get_running_loop().create_future()

        async def receive(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
                head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
                query = dict(parse_qsl(head.partition(" HTTP/")[0].partition("?")[2]))
                state = query.get("state", "").encode()
                if reply.done() or not secrets.compare_digest(state, self._state.encode()):
                    writer.write(_PAGE % (400, b"This is not the sign-in that is awaited."))
                    return
                writer.write(_PAGE % (200, b"Remit has the answer. You can close this page."))
                reply.set_result(query)

        server = await asyncio.start_server(receive, sock=listener)
        try:
            self.link = link
            log(f"Sign in at {link}")
            await _open_browser(link)
            return await asyncio.wait_for(reply, SIGN_IN_SECONDS)
        except TimeoutError:
            raise RemitError(f"Nobody signed in within {SIGN_IN_SECONDS // 60} minutes.") from None
        finally:
            server.close()


async def _open_browser(link: str) -> None:
    """From a process of its own, since a browser would read and write the protocol's streams."""
    quiet = subprocess.DEVNULL
    command = (sys.executable, "-I", "-m", "webbrowser", "-t", link)
    await asyncio.to_thread(
        lambda: subprocess.Popen(
            command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
        )
    )
