import asyncio
import socket
from contextlib import AsyncExitStack

import pytest
import uvicorn

from remit.pdp.config.model import Person, Upstream, UpstreamOAuth
from tests.accounts.provider import Provider
from tests.admin.office import Office, text_of
from tests.relay.rig import MODERN, READ, Rig, said, until


class Scene:
    """A gateway, the admin app, and an upstream called `notes` that signs people in."""

    def __init__(self, rig, office, provider):
        self.rig, self.office, self.provider = rig, office, provider
        self.browsers = {}

    async def register(self, path="/mcp", **oauth):
        url, oauth = self.provider.url + path, UpstreamOAuth(**oauth)
        await self.rig.put(Upstream("notes", url, oauth=oauth, tools={"whoami": READ}))

    async def browser(self, person):
        if person not in self.browsers:
            self.browsers[person] = await self.office.signed_in(person)
        return self.browsers[person]

    async def begin(self, person="owner"):
        return await (await self.browser(person)).submit("/accounts/notes/connect")

    async def authorize(self, person="owner", user=None):
        """The URL that the provider sends the person back to."""
        leaving, browser = await self.begin(person), await self.browser(person)
        assert leaving.status_code == 200, text_of(leaving)
        login = await browser.get(leaving.headers["refresh"].partition("url=")[2])
        back = await browser.post(login.headers["location"], data={"user": user or person})
        return back.headers["location"]

    async def connect(self, person="owner", user=None):
        back = await (await self.browser(person)).get(await self.authorize(person, user))
        assert back.status_code == 303, text_of(back)

    async def caller(self, person="owner", era=MODERN):
        client = await self.rig.raw(era, token=await self.rig.new_token(person=person))

        async def whoami():
            return said(await client.call("notes__whoami"))

        whoami.client = client
        return whoami

    async def status(self, **wanted):
        async def reached():
            status = await self.rig.status("notes")
            return status and all(getattr(status, k) == v for k, v in wanted.items()) and status

        return await until(reached)


async def serve_provider(stack):
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    provider = Provider(f"http://127.0.0.1:{listener.getsockname()[1]}")
    config = uvicorn.Config(provider, log_config=None, lifespan="off", interface="asgi3", ws="none")
    server = uvicorn.Server(config)

    async def serve():
        async with provider.server.session_manager.run():
            await server.serve([listener])

    async def stop():
        server.should_exit = server.force_exit = True
        await serving

    serving = asyncio.create_task(serve())
    stack.push_async_callback(stop)
    return provider


@pytest.fixture
async def scene(db, tmp_path, caplog):
    async with AsyncExitStack() as stack:
        provider, office = await serve_provider(stack), await Office(db, stack).open(tmp_path)
        rig = Rig(db, tmp_path, stack)
        await rig.start(admin_url=office.url)
        await rig.put(Person("member"))
        yield Scene(rig, office, provider)
        logged = [r for r in caplog.get_records("call") if r.name.startswith("remit")]
        assert not [r.getMessage() for r in logged if r.exc_info]
