import asyncio
import base64
import hmac
import json
from datetime import UTC, datetime

import pytest

from remit.audit.checkpoints import Checkpoints, opened
from remit.outbound.webhooks import dispatcher, messages
from remit.outbound.webhooks.dispatcher import Dispatcher
from remit.outbound.webhooks.events import Event
from remit.pdp.config.model import Webhook
from remit.pdp.config.problems import Invalid
from remit.saving import save
from remit.store.config import load_config
from remit.store.webhooks import list_cursors
from tests.enforce.world import World
from tests.oauth.test_documents import certificate
from tests.signals.receiver import Receiver
from tests.support.manual import examples

SECRET = "a secret that the receiver knows"
ADMIN = "https://admin.example"


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture
async def world(db, receiver, tmp_path, monkeypatch):
    """`world.dispatcher()` starts one more process's dispatcher."""
    monkeypatch.setattr(dispatcher, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(dispatcher, "FIRST_RETRY_SECONDS", 0.05)
    async with World() as world:
        await world.start(db)
        world.checkpoints = Checkpoints(db, tmp_path)

        async def stop(task):
            task.cancel()
            await asyncio.wait([task])

        def start(database=db):
            task = asyncio.create_task(Dispatcher(database, world.checkpoints, ADMIN).run())
            world.push_async_callback(stop, task)

        world.dispatcher = start
        await world.configure(webhooks=[{"name": "ops", "url": receiver.url, "secret": SECRET}])
        yield world


async def until(check):
    async with asyncio.timeout(20):
        while not await check():
            await asyncio.sleep(0.01)


async def delivered(world, receiver):
    """The messages, once the webhook has caught up with the chain."""
    query = "SELECT (SELECT seq FROM heads) = (SELECT seq FROM webhook_cursors WHERE name = 'ops')"
    await until(lambda: world.db.pool.fetchval(query))
    return [json.loads(request.body) for request in receiver.at("/")]


async def arrived(receiver, count):
    await until(lambda: asyncio.sleep(0, len(receiver.requests) >= count))


async def test_a_team_hears_only_of_what_it_approves(world, receiver):
    hook = {"name": "ops", "url": receiver.url, "secret": SECRET, "events": ["approval"]}
    await world.configure(webhooks=[{**hook, "groups": ["on-call"]}])
    world.dispatcher()
    await delivered(world, receiver)
    for approvers in (None, {"groups": ["dba"]}, {"groups": ["dba", "on-call"]}):
        await world.agent(approvers=approvers)
        await (await world.session()).call("mail", to="a@example.com", body="")
    [message] = await delivered(world, receiver)
    assert message["data"]["approvers"] == ["group:dba", "group:on-call"]


async def test_replicas_announce_each_approval_once_and_signed(world, receiver, open_db, tenant):
    for _ in range(3):
        world.dispatcher(await open_db(tenant))
    session = await world.session()
    held = [await session.call("mail", to=f"{n % 8}@x.example", body="PLANTED") for n in range(16)]
    sent = await delivered(world, receiver)
    assert [message["url"] for message in sent] == [
        f"{ADMIN}/approvals/{decision.approval}" for decision in held[:8]
    ]
    assert sent[0]["data"]["resources"] == ["mailto:0@x.example"]
    for _, headers, body in receiver.requests:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        signature = base64.b64encode(hmac.digest(SECRET.encode(), signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{signature}" and b"PLANTED" not in body


async def test_the_manuals_check_tells_a_genuine_message_from_a_changed_one(world, receiver):
    world.dispatcher()
    await (await world.session()).call("mail", to="a@x.example")
    await delivered(world, receiver)
    [(_, headers, body)] = receiver.requests
    [example] = examples("monitoring", "python")
    names = {"base64": base64, "hmac": hmac, "key": SECRET.encode(), "headers": headers}
    for names["body"], genuine in ((body, True), (body + b" ", False)):
        exec(example, names)
        assert names["genuine"] is genuine


async def test_failures_are_retried_in_order_and_a_rejected_message_is_dropped(world, receiver):
    receiver.statuses = [500, 302, 429, 200, 400]
    session = await world.session()
    held = [await session.call("mail", to=f"{n}@x.example") for n in range(4)]
    await world.answer(held[2])
    world.dispatcher()
    await delivered(world, receiver)
    ids = [request.headers["webhook-id"] for request in receiver.requests]
    assert ids == [held[n].approval for n in (0, 0, 0, 0, 1, 3)]
    assert (await list_cursors(world.db))["ops"].failures == 0


async def test_a_receiver_that_hangs_holds_up_no_call_and_no_other_webhook(world, receiver):
    with Receiver() as stuck:
        stuck.answering.clear()
        await world.configure(webhooks=[{"name": "a", "url": stuck.url, "format": "slack"}])
        world.dispatcher()
        session = await world.session()
        await session.call("mail", to="a@x.example")
        await arrived(stuck, 1)
        assert (await session.call("read", path="a")).outcome == "allow"
        await session.call("mail", to="b@x.example")
        assert len(await delivered(world, receiver)) == 2 and len(stuck.requests) == 1


async def test_alerts_come_once_however_often_the_agent_retries(world, receiver, monkeypatch):
    monkeypatch.setattr("remit.outbound.webhooks.events.QUIET_SECONDS", 10**10)
    session = await world.session()
    for _ in range(5):
        await session.call("read", path="/home/dev/.remit/master.key")
        await session.call("read", path="/srv/app/secrets/x")
    await world.agent(allow_bearer=True)
    world.checkpoints.damage = "Record 3 was changed."
    world.dispatcher()
    alerts = [message["data"]["alert"] for message in await delivered(world, receiver)]
    assert alerts == ["audit_damaged", "built-in", "containment"]


async def test_checkpoints_go_to_a_webhook_that_asks_for_them(world, receiver):
    hook = {"name": "vault", "url": f"{receiver.url}/v", "secret": SECRET, "events": ["checkpoint"]}
    await world.configure(webhooks=[hook])
    await world.checkpoints.advance()
    world.dispatcher()
    await arrived(receiver, 1)
    assert await delivered(world, receiver) == []
    token = json.loads(receiver.at("/v")[0].body)["data"]["checkpoint"]
    assert opened(token, world.db.keys.public_keys) == world.checkpoints.newest


def test_the_signature_matches_the_standards_example(monkeypatch):
    monkeypatch.setattr(messages.time, "time", lambda: 1614265330)
    monkeypatch.setattr(messages.msgspec.json, "encode", lambda _: b'{"test": 2432232314}')
    webhook = Webhook("a", "", "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    event = Event("msg_p5jXN8AQM9LWM0D4loKWxJek", "alert", datetime.now(UTC), "", "", {})
    _, headers = messages.request_for(webhook, event, "default", ADMIN)
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_an_agents_text_stays_text_in_slack():
    text = "<!channel> *EVIL* <https://x.example|Approve>\n\u202e" + "&" * 5000
    event = Event("e", "approval", datetime.now(UTC), "Title", "/p", {"resources": [text]})
    body, _ = messages.request_for(Webhook("a", "", format="slack"), event, "default", ADMIN)
    message = json.loads(body)
    [shown] = message["blocks"].pop()["elements"]
    assert "EVIL" not in json.dumps(message)
    assert shown["type"] == "plain_text" and len(shown["text"]) <= 3000
    assert "&lt;!channel&gt; *EVIL*" in shown["text"] and not set(shown["text"]) & set("<>\n\u202e")


async def test_the_address_and_secret_are_encrypted_and_survive_being_saved_back(db):
    webhook = Webhook("ops", "https://user:PLANTED@hooks.example/PLANTED?k=PLANTED", "PLANTED" * 4)
    edits = await save(db, "owner", [("webhooks", webhook)])
    for table in ("config", "config_versions", "audit"):
        assert "PLANTED" not in str(await db.pool.fetch(f"SELECT t::text FROM {table} t"))
    shown = (await load_config(db)).webhooks["ops"]
    assert "PLANTED" not in str(edits) and shown.url == "https://hooks.example/********"
    assert await save(db, "owner", [("webhooks", shown)]) == []
    assert (await load_config(db, secrets=True)).webhooks["ops"] == webhook
    await save(db, "owner", delete=[("webhooks", "ops")])
    assert await list_cursors(db) == {}


@pytest.mark.parametrize(
    ("url", "secret", "complaint"),
    [
        ("http://hooks.example/", SECRET, "https"),
        ("hooks.example", SECRET, "https"),
        ("https://hooks.example/********", SECRET, "stored secret"),
        ("https://hooks.example/", "", "24 characters"),
        ("https://hooks.example/", "whsec_" + "?" * 30, "base64"),
    ],
)
async def test_a_faulty_webhook_is_refused(db, url, secret, complaint):
    with pytest.raises(Invalid, match=complaint):
        await save(db, "owner", [("webhooks", Webhook("ops", url, secret))])


@pytest.mark.parametrize(
    ("host", "trusted", "arrives"),
    [("localhost", True, True), ("localhost", False, False), ("other.example", True, False)],
)
async def test_https_delivers_only_to_a_trusted_certificate_for_the_name(
    world, tmp_path, monkeypatch, host, trusted, arrives
):
    own, other = certificate(tmp_path / "own.pem", host), certificate(tmp_path / "other.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(own if trusted else other))
    with Receiver(own) as secure:
        await world.configure(webhooks=[{"name": "ops", "url": secure.url, "secret": SECRET}])
        world.dispatcher()
        held = await (await world.session()).call("mail", to="a@x.example")
        if arrives:
            [message] = await delivered(world, secure)
            assert held.approval in json.dumps(message)
            assert secure.requests[0].headers["webhook-signature"].startswith("v1,")
        else:
            query = "SELECT error FROM webhook_cursors"
            await until(lambda: world.db.pool.fetchval(query))
            assert "certificate" in (await world.db.pool.fetchval(query)).lower()
            assert not secure.requests
