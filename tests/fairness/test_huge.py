"""Huge JSON is handled in pieces or in a worker, and comes out as small JSON would."""

import itertools
import json
import random
import re
import tracemalloc
from io import BytesIO

import pytest
from msgspec import Raw

from remit.gateway import bodies, enforce
from remit.wire import huge, jsonrpc, parsing
from remit.wire.jsonrpc import MODERN
from tests.relay.conftest import rig

__all__ = ["rig"]


@pytest.mark.parametrize("piece", [1, 2, 3, 7])
def test_values_are_counted_alike_wherever_the_pieces_end(monkeypatch, piece):
    chance = random.Random(piece)
    texts = ["".join(chance.choices('\\",[{a', k=chance.randrange(6))) for _ in range(300)]
    monkeypatch.setattr(huge, "PIECE_BYTES", piece)
    assert huge.count_values(json.dumps([{text: text} for text in texts]).encode()) == 600


async def test_pieces_make_the_same_bytes(monkeypatch):
    monkeypatch.setattr(huge, "PIECE_BYTES", 3)
    monkeypatch.setattr(huge, "ROOMY_BYTES", 4)
    result = {"a": Raw('["é😀", 1]'.encode()), 'b"': {"c": None}}
    answer = await jsonrpc.huge_answer("1", result)
    assert answer == jsonrpc.answer("1", result) and huge.is_utf8(answer)
    assert not huge.is_utf8(answer + b"\xf0\x9f") and not huge.is_utf8(b"\xff" + answer)
    buffer = BytesIO()
    for byte in answer:
        (buffer := huge.with_room(buffer)).write(bytes([byte]))
    assert buffer.getvalue() == answer


async def test_a_huge_call_is_parsed_and_digested_in_a_worker_to_the_same_effect(rig, monkeypatch):
    name = await rig.add("json")
    client, value = await rig.raw(MODERN, name), {f"k{-n}": [n / 7, "é"] for n in range(9000)}
    with monkeypatch.context() as not_here:
        not_here.setattr(parsing, "_decode", None)
        not_here.setattr(enforce, "_canonical", None)
        await client.call("echo", value=value)
    monkeypatch.setattr(bodies, "HUGE_VALUES", 10**9)
    await client.call("echo", value=value)
    assert [list(call["arguments"]["value"].items()) for call in rig.received(name)] == [
        list(value.items())
    ] * 2
    digests = "SELECT body::jsonb ->> 'digest' FROM audit WHERE kind = 'decision'"
    [first], [second] = await rig.db.pool.fetch(digests)
    assert first and first == second


async def test_a_workers_refusal_is_the_parsers_own():
    with pytest.raises(jsonrpc.RpcError, match="duplicate key") as refusal:
        await bodies.in_worker(parsing.parse, b'{"a":1,"a":2}')
    assert (refusal.value.status, refusal.value.code) == (400, jsonrpc.PARSE_ERROR)


def test_of_a_servers_huge_messages_only_results_may_have_any_number_of_values():
    many, long = [0] * 200_000, "a" * 300_000

    def decoded(**fields):
        return jsonrpc.decode_messages(jsonrpc.encode({"jsonrpc": "2.0", **fields}))

    assert decoded(id=1, result={"a": many})[0].result == {"a": Raw(jsonrpc.encode(many))}
    assert decoded(method="a", params={"b": long}) == [jsonrpc.Message(None, "a", {"b": long})]
    assert decoded(id=1, error={"data": long}) == [jsonrpc.Message(1, error={"data": long})]
    assert decoded(method="a", params={"b": many}) == []
    with pytest.raises(jsonrpc.Failure, match="100,000 values"):
        decoded(id=1, error={"data": many})


@pytest.mark.parametrize("padding", [0, 3000], ids=["small", "large"])
def test_a_servers_batch_has_a_limit(padding):
    note = {"jsonrpc": "2.0", "method": "a", "params": {"b": "c" * padding}}
    batch = [note] * (jsonrpc.MAX_BATCH - 1) + [{"jsonrpc": "2.0", "id": 1, "result": {"a": 1}}]
    *notes, answer = jsonrpc.decode_messages(b" " + jsonrpc.encode(batch))
    assert notes == [jsonrpc.Message(None, "a", note["params"])] * (jsonrpc.MAX_BATCH - 1)
    assert jsonrpc.encode(answer.result) == b'{"a":1}'
    with pytest.raises(jsonrpc.Failure, match="batch of over 100"):
        jsonrpc.decode_messages(jsonrpc.encode([*batch, note]))


def test_a_batch_has_the_room_of_one_message():
    note, answer = {"method": "a", "params": {"b": [0] * 60_000}}, {"id": 1, "result": {}}
    decoded = jsonrpc.decode_messages(jsonrpc.encode([note, note, note, answer]))
    assert [message.id for message in decoded] == [None, 1]


@pytest.mark.parametrize(
    "params", [{"b": "c" * 9 * 2**20}, {"b": [0] * 200_000}], ids=["size", "values"]
)
def test_a_dropped_notification_takes_no_room_from_the_rest_of_its_batch(params):
    batch = [{"method": "a", "params": params}, {"id": 1, "error": {"code": 1, "message": "no"}}]
    assert [message.id for message in jsonrpc.decode_messages(jsonrpc.encode(batch))] == [1]


@pytest.mark.parametrize(
    "data",
    [
        b"[%b{}]" % (b"{}," * 500_000),
        b'{"id":1,"result":[%b0]}' % (b"0," * 500_000),
        b'{"id":1,"result":{%b"":0}}' % b"".join(b'"%d":0,' % n for n in range(500_000)),
    ],
    ids=["messages", "items", "fields"],
)
def test_very_many_parts_are_refused_without_being_built(data):
    tracemalloc.start()
    try:
        with pytest.raises(jsonrpc.Failure):
            jsonrpc.fields_of(jsonrpc.decode_messages(data)[0])
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_only_half_pairs_are_mended():
    parts = [r"\ud83d", r"\uDE00", r"\\", "ud83d", "ude00", r"\n", r"\u00e9"]
    for chosen in itertools.product(parts, repeat=4):
        text = f'"{"".join(chosen)}"'
        [message] = jsonrpc.decode_messages(b'{"error":%b}' % text.encode())
        assert message.error == re.sub("[\ud800-\udfff]", "\ufffd", json.loads(text))
