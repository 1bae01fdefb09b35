import json

import pytest
from msgspec.json import decode

from remit.gateway.upstreams.masking import masked_result
from remit.wire import jsonrpc
from tests.relay.rig import ERAS, said
from tests.relay.upstream import PREFIX

KEY = "ghp_" + "a1" * 18


@pytest.mark.parametrize("era", ERAS)
async def test_results_errors_and_notifications_are_masked_and_keep_their_order(rig, era):
    plain, masked = await rig.add("sse", era), await rig.add("sse", era, mask_credentials=True)
    client = await rig.raw(era)
    meta = {"progressToken": 1, PREFIX + "logLevel": "debug"}

    async def leak(name, **arguments):
        params = {"name": f"{name}__leak", "arguments": {"secret": KEY, **arguments}, "_meta": meta}
        return await client.request("tools/call", params)

    assert json.dumps(await leak(plain)).count(KEY) == 5
    for arguments in ({"fail": True}, {}, {"padding": 100_000}):
        answer = await leak(masked, **arguments)
        assert KEY not in json.dumps(answer) and json.dumps(answer).count("[redacted]") == 5
        assert [message["params"].get("progress") for message in answer["before"]] == [0, 1, None]
    assert said(answer).strip() == "[redacted]"


async def test_escapes_and_repeated_keys_hide_nothing_and_the_rest_is_kept():
    escaped = "\\u0067" + KEY[1:]
    kept = f'"n":1.00000000000000000001,"requestState":"{KEY}"'
    picture = f'"content":[{{"type":"image","data":"/{KEY}"}}]'
    raw = f'{{"x":{{"a":"{KEY}","a":1}},"b":"{escaped}",{kept},{picture}}}'
    masked = jsonrpc.encode(await masked_result(decode(raw, type=jsonrpc.Fields))).decode()
    assert masked == f'{{"x":{{"a":1}},"b":"[redacted]",{kept},{picture}}}'
