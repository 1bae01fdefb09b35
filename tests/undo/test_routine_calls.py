"""Whatever a newly connected client runs unasked, `remit undo` takes back.

Each call goes through the real hook, gateway and sandbox, and is really run in a scratch project.
"""

import random
import subprocess

import pytest

from tests.confinement.machine import Conversation, connected
from tests.support import require, require_sandbox
from tests.support.running import tenant_env
from tests.undo.changes import COMMANDS, FIRST, some_command
from tests.undo.desk import state_of

MORE = [
    "git checkout -- .",
    "git restore {x}",
    "git rm -rfq {x}",
    "git mv {x} {y}",
    "git stash -q",
    "git clean -fdq d",
    "tar cf - d | tar xf - -C empty",
    "F=$(echo {x} | rev | rev); rm -rf $F",
    "sh -c 'chmod {mode} d; cp -a d z{n}' && perl -pi -e s/1/3/ d/a",
    "echo 'rm -rf d/e; ln -sf a b; chmod {mode} a' > tidy.sh && sh tidy.sh",
]


@pytest.fixture(scope="module")
def machine(postgres, tmp_path_factory):
    require_sandbox()
    require("git")
    home = tmp_path_factory.mktemp("home")
    with connected(home, "claude-code", tenant_env(postgres)) as remit:
        yield remit, home


def obey(talk, command, use):
    """Run the command as the client would, if the hook lets it."""
    event = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": use}
    answer = talk.send(hook_event_name="PreToolUse", **event)
    if "permissionDecision" not in answer:
        event["tool_input"] = answer.get("updatedInput", event["tool_input"])
        line = ["bash", "-c", event["tool_input"]["command"]]
        subprocess.run(line, cwd=talk.project, env=talk.env, input=b"", capture_output=True)
        talk.send(hook_event_name="PostToolUse", tool_response={"stdout": ""}, **event)


@pytest.mark.parametrize("seed", range(3))
def test_undoing_a_session_restores_bytes_modes_and_links(machine, seed):
    (remit, home), chance = machine, random.Random(seed)
    talk = Conversation(remit, home, {})
    unsaved = "git add a d l k && git commit -qm first && echo unsaved | tee -a a d/a d/new"
    subprocess.run(["sh", "-ec", FIRST + unsaved], cwd=talk.project, env=talk.env, check=True)
    first, earlier = state_of(talk.project), len(remit.records("decision"))
    commands = [some_command(chance, n, (COMMANDS, MORE)[n % 2]) for n in range(12)]
    for n, command in enumerate(commands):
        obey(talk, command, f"{seed}-{n}")

    records = remit.records("decision")[earlier:]
    assert {"workspace", "confined"} <= {k for r in records for k in r.get("routine", ())}
    assert state_of(talk.project) != first
    remit.run("undo", "--session", records[-1]["session"])
    assert state_of(talk.project) == first, commands


async def test_the_record_of_a_routine_delete_does_not_call_it_final(machine, page):
    remit, home = machine
    obey(Conversation(remit, home, {"a": "1"}), "rm a", "final")
    await remit.sign_in(page)
    await page.goto(f"{remit.admin_url}/activity/{remit.records('decision')[-1]['seq']}")
    text = await page.inner_text("main")
    assert "Ran unasked as routine" in text and "Cannot be undone" not in text


async def test_the_timeline_names_the_agent_whose_connection_began_the_session(machine, page):
    remit, home = machine
    obey(Conversation(remit, home, {"a": "1"}), "cat a", "named")
    await remit.sign_in(page)
    record = remit.records("decision")[-1]
    await page.goto(f"{remit.admin_url}/sessions/{record['session']}")
    assert f"{record['agent']} started a session for" in await page.inner_text("main")
