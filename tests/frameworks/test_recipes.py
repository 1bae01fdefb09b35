"""The manual's recipes, in the real frameworks: the model gets the link, and the call runs once."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from remit.auth.tokens import Terms, access_token
from remit.sdk import sessionfile
from remit.sdk.dpop import Key
from tests.relay.rig import HELD
from tests.support import require_env
from tests.support.manual import examples
from tests.support.ports import free_port

MODELS = ("openai_model", "pydantic_model", "langchain_model")
RECIPES = dict(zip(MODELS, examples("frameworks", "python"), strict=True))


@pytest.fixture(scope="module")
def say(tmp_path_factory):
    """One process serves every test, since importing the frameworks takes seconds."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with subprocess.Popen(
        [require_env("FRAMEWORKS_PYTHON"), Path(__file__).with_name("scripted.py")],
        env={"PATH": path, "HOME": str(tmp_path_factory.mktemp("home"))},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        async def say(value):
            print(json.dumps(value), file=process.stdin, flush=True)
            return json.loads(await asyncio.to_thread(process.stdout.readline))

        yield say
        process.kill()


@pytest.mark.parametrize("way", ["local", "networked"])
@pytest.mark.parametrize("model", MODELS)
async def test_a_held_call_is_approved_and_repeated(rig, say, model, way):
    name = await rig.add("json", tools={"echo": HELD})
    given = [rig.url(), await rig.new_token(hold_seconds=0.1)]
    if way == "networked":
        key, port, given = Key.generate(), free_port(), [str(rig.folder / "agent.json")]
        replica = await rig.another_replica(port=port, public_url=f"http://127.0.0.1:{port}")
        token = access_token(rig.db.keys, rig.session, Terms(key.thumbprint))
        sessionfile.save(given[0], sessionfile.Credentials(replica.url, token, key=key.secret))
    job = {"recipe": RECIPES[model], "model": model, "way": way, "given": given}
    first = await say(job | {"tool": f"{name}__echo", "arguments": {"value": "it ran"}})
    too_soon = await say(True)
    (approval,) = await rig.pending()
    assert all(f"/approvals/{approval.id}" in each["shown"] for each in (first, too_soon))
    assert not rig.received(name)

    await rig.approve()
    assert "it ran" in (await say(True))["shown"]
    assert await say(False) == {"final": "Done."}
    assert len(rig.received(name)) == 1
