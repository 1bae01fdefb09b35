"""The session that `remit mcp` acts in. It outlives tokens, and the file can be written anew."""

import asyncio
import base64
import json
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from remit.bridge.signin import SignIn, tokens_for
from remit.host.datafolder import try_lock
from remit.sdk import sessionfile
from remit.sdk.client import Client
from remit.sdk.errors import Rejected, RemitError
from remit.sdk.sessionfile import Credentials

# More than the difference between clocks that DPoP tolerates.
RENEW_EARLY_SECONDS = 120
# Clients give up on a server that takes half a minute to start.
PATIENCE_SECONDS = 25


class Session:
    def __init__(self, path: str, gateway: str = "") -> None:
        """With a `gateway`, the person is asked to sign in there when there is no session."""
        self.path = path
        self._gateway = gateway
        self.latest: Client | None = None
        self._stamp: tuple[int, int] | None = None
        self._renew_at = float("inf")
        self._sign_in: SignIn | None = None
        self._obtaining: asyncio.Task[None] | None = None

    async def client(self, *, may_sign_in: bool = True) -> Client:
        """With a token that is still good. Raises RemitError."""
        client = self._load()
        if client and time.time() < self._renew_at:
            return client
        if not self._obtaining or self._obtaining.done():
            self._obtaining = asyncio.create_task(self._obtain(may_sign_in))
        # Not cancelled with a request: a refresh token that was sent is spent.
        obtaining = self._obtaining
        await asyncio.wait([obtaining], timeout=PATIENCE_SECONDS)
        if not obtaining.done():
            link = f" at {self._sign_in.link}" if self._sign_in and self._sign_in.link else ""
            raise RemitError(f"Remit is waiting for the person to sign in{link} . Then try again.")
        obtaining.result()
        if client := self._load():
            return client
        raise RemitError(f"The session file {self.path} has been removed.")

    async def close(self) -> None:
        if self._obtaining and not self._sign_in:
            await asyncio.wait([self._obtaining], timeout=1)
        if self.latest:
            self.latest.close()

    def _load(self) -> Client | None:
        """None if there is no file, and signing in would make one."""
        stamp = None
        with suppress(OSError):
            status = os.stat(self.path)
            stamp = (status.st_ino, status.st_mtime_ns)
        if stamp is None and self._gateway:
            return None
        if stamp is None or stamp != self._stamp:
            client = Client(sessionfile.load(self.path))
            if self._gateway and client.transport.origin != self._gateway:
                raise RemitError(f"{self.path} is a session at another gateway, not this one.")
            client.follow_restart()
            if self.latest:
                self.latest.close()
            self.latest, self._stamp = client, stamp
            self._renew_at = _renewal_time(client.credentials)
        return self.latest

    async def _obtain(self, may_sign_in: bool) -> None:
        async with _locked(self.path):
            # Another process may have done it meanwhile.
            client = self._load()
            if client and time.time() < self._renew_at:
                return
            credentials = await self._refreshed(client.credentials) if client else None
            if credentials is None:
                credentials = await self._signed_in(may_sign_in)
            sessionfile.save(os.path.realpath(self.path), credentials)

    async def _refreshed(self, old: Credentials) -> Credentials | None:
        try:
            return await tokens_for(old, grant_type="refresh_token", refresh_token=old.refresh)
        except Rejected as error:
            if error.status != 400 or not self._gateway:
                raise
            return None

    async def _signed_in(self, may_sign_in: bool) -> Credentials:
        if self._sign_in and self._sign_in.link:
            raise RemitError("The sign-in was not completed. Restart this server to try again.")
        if not may_sign_in:
            raise RemitError("Nobody is signed in.")
        self._sign_in = SignIn(self._gateway)
        credentials = await self._sign_in.run()
        self._sign_in = None
        return credentials


def _renewal_time(credentials: Credentials) -> float:
    if not credentials.refresh:
        return float("inf")
    try:
        claims = json.loads(base64.urlsafe_b64decode(credentials.token.split(".")[1] + "=="))
        return float(claims["exp"]) - RENEW_EARLY_SECONDS
    except (ValueError, LookupError, TypeError):
        return 0


@asynccontextmanager
async def _locked(path: str) -> AsyncIterator[None]:
    """Using a refresh token twice ends its session, so one process at a time does."""
    folder = sessionfile.state_folder(path)
    try:
        os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
        os.makedirs(folder, 0o700, exist_ok=True)
        with open(f"{folder}/renewal.lock", "wb") as lock:
            while not try_lock(lock):
                await asyncio.sleep(0.1)
            yield
    except OSError as error:
        raise RemitError(f"The session cannot be kept in {path}: {error}.") from None
