"""`remit policy contains`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec

from remit.api import Api, printable
from remit.commands.policy.offline import FILE

Answers = Iterator[tuple[str, Any]]
_WORDS = {"contained": "contained", "not_contained": "NOT CONTAINED", "unknown": "unknown"}


@click.command()
@click.argument("candidate", type=FILE)
@click.argument("baseline", type=FILE, required=False)
@click.option("--grants", is_flag=True, help="The two files each hold the bounds of a session.")
@click.option("--json", "as_json", is_flag=True, help="Print the answers as JSON.")
def contains(candidate: Path, baseline: Path | None, grants: bool, as_json: bool) -> None:
    """Say whether CANDIDATE allows anything that BASELINE does not.

    Each is a configuration, whose policies and agents are compared, or a single policy. With no
    BASELINE, the running installation is compared with what CANDIDATE would make of it.
    The exit status is 0 if it is contained, 1 if it is not, and 3 if that is unknown.
    """
    if baseline:
        found = (_grants if grants else _files)(candidate, baseline)
    elif grants:
        raise click.UsageError("--grants needs a BASELINE.")
    else:
        found = _live(candidate)
    answers = json.loads(msgspec.json.encode(dict(found)))
    if as_json:
        click.echo(json.dumps(answers, indent=2))
    for subject, answer in () if as_json else answers.items():
        click.echo(printable(f"{subject}: {_WORDS[answer['verdict']]}. {answer['message']}"))
        request = (answer.get("example") or {}).get("request", {})
        for key in ("groups", "arguments"):
            if request.get(key):
                click.echo(f"  {key}: {json.dumps(request[key])}")
    verdicts = {answer["verdict"] for answer in answers.values()}
    sys.exit(1 if "not_contained" in verdicts else 3 if "unknown" in verdicts else 0)


def _grants(candidate: Path, baseline: Path) -> Answers:
    from remit import fixtures, offline
    from remit.pdp.config.model import Config
    from remit.pdp.delegation.minting import GrantRequest
    from remit.pdp.workbench.containment import grant_containment

    ours, theirs = (fixtures.read_as(path, GrantRequest)[0] for path in (candidate, baseline))
    yield "grant", grant_containment(ours, theirs, offline.rulebook_of(Config()))


def _new_agent(name: str) -> Any:
    return {"verdict": "not_contained", "message": f"The baseline has no agent {name}."}


def _files(candidate: Path, baseline: Path) -> Answers:
    import asyncio

    from remit import offline
    from remit.host.policy_checks import check_containment
    from remit.pdp.workbench.containment import grant_containment

    ours, theirs = (offline.checked(offline.read(path)) for path in (candidate, baseline))
    sets = (ours.policies.values(), theirs.policies.values())
    yield "policies", asyncio.run(check_containment(*sets, ours, offline.HOME))
    rulebooks = [offline.rulebook_of(config) for config in (ours, theirs)]
    for name, agent in ours.agents.items():
        if name not in theirs.agents:
            yield f"agent {name}", _new_agent(name)
        elif (agent, ours.settings) != (theirs.agents[name], theirs.settings):
            yield f"agent {name}", grant_containment(agent, theirs.agents[name], *rulebooks)


def _live(candidate: Path) -> Answers:
    from remit import offline

    file, api = offline.read(candidate), Api()
    document = file.document()
    with file.blamed():
        request = {"candidate": {"policies": document.get("policies", [])}}
        yield "policies", api.post("/v1/containment", request)
    saved = {agent["name"] for agent in api.get("/v1/config").get("agents", ())}
    for agent in document.get("agents", ()):
        name, request = agent["name"], {"candidate": {"agent": agent}}
        answer = api.post("/v1/containment", request) if name in saved else _new_agent(name)
        yield f"agent {name}", answer
