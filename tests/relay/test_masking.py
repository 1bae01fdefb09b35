import json

import pytest
from msgspec.json import decode

from remit.catalog.masking.masker import Masker
from remit.gateway.upstreams.masking import maskable, with_masked
from remit.wire import jsonrpc
from tests.relay.rig import ERAS, said
from tests.relay.upstream import PREFIX

KEY = "ghp_" + "a1" * 18


@pytest.mark.parametrize("era", ERAS)
async def test_results_errors_and_notifications_are_masked_and_keep_their_order(rig, era):
    plain, masked = await rig.add("sse", era, mask_credentials=False), await rig.add("sse", era)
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


def test_escapes_hide_nothing_and_the_rest_is_kept():
    escaped = "\\u0067" + KEY[1:]
    picture = f'"content":[{{"type":"image","data":"{"Ab9" * 40}/{KEY}"}},{{"blob":"{KEY}"}}]'
    kept = f'"n":1.00000000000000000001,{picture},"requestState":"{KEY}"'
    result = decode(f'{{"b":"{escaped}",{kept}}}', type=jsonrpc.Fields)
    masked = with_masked(result, Masker().json(jsonrpc.encode(maskable(result)), set()))
    assert jsonrpc.encode(masked).decode() == f'{{"b":"[redacted]",{kept}}}'
