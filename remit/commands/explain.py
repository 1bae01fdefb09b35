"""`remit explain`."""

import json
from collections.abc import Iterator
from typing import Any

import click

from remit.api import Api, json_option, segment, show

_OUTCOMES = {"allow": "Allowed", "pending": "Held for a person", "deny": "Denied"}
_CHANGES = {
    "allow": "Any of these would stop it",
    "pending": "To let it run",
    "deny": "To get it past these refusals",
}


@click.command()
@click.argument("subject", metavar="RECORD|TOOL")
@click.argument("arguments", required=False)
@click.option("--person", help="Who the agent acts for.")
@click.option("--agent", help="Needed if there are several.")
@click.option("--delegation", help="Decide within this session, with its bounds and history.")
@click.option(
    "--cwd",
    type=click.Path(resolve_path=True, readable=False),
    help="Where a coding client runs the call. In a new session, that is also its project.",
)
@click.option("--candidates", is_flag=True, help="As if the candidate policies were live.")
@json_option
def explain(
    subject: str, arguments: str | None, as_json: bool, **options: str | bool | None
) -> None:
    """Show each leg of a decision, the deciding rules, and what would change the outcome.

    Give the number of a RECORD in the audit log, or a TOOL's full name and its ARGUMENTS as JSON.
    Nothing is run or recorded.
    """
    given = {name: value for name, value in options.items() if value}
    if not subject.strip().isdecimal():
        call = {"tool": subject.strip(), "arguments": _parsed(arguments or "{}"), **given}
        found = Api().post("/v1/explain", call)
    elif arguments or given:
        raise click.UsageError("A RECORD takes no arguments, and no option but --json.")
    else:
        found = Api().get(f"/v1/explain/{segment(subject)}")
    show(found, as_json, _lines(found))


def _parsed(text: str) -> dict[str, Any]:
    try:
        if isinstance(arguments := json.loads(text), dict):
            return arguments
        cause = "it is another kind of value"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise click.UsageError(f"""ARGUMENTS must be a JSON object, like '{{"path": "a"}}': {cause}""")


def _lines(found: dict[str, Any]) -> Iterator[str]:
    tier = f" ({found['tier']})" if found["tier"] else ""
    who = f"{found['agent']} for {found['person']}"
    yield f"{_OUTCOMES[found['outcome']]}: {found['tool']}{tier}, by {who}"
    yield from (f"  {each.get('access', 'use')} {each['id']}" for each in found["resources"])
    yield ""
    for leg in found["legs"]:
        yield f"{leg['leg']:<11} {leg['result']}"
        yield from (f"  {reason['code']}: {reason['message']}" for reason in leg["reasons"])
    if found["rules"]:
        yield "\nDeciding rules"
    for rule in found["rules"]:
        place = f"version {rule['version']}" + f", line {rule['line']}" * bool(rule["line"])
        yield f"  {rule['effect']}: {rule['policy']}/{rule['rule']} ({place})"
        yield from (f"    {line}" for line in rule["text"].expandtabs(4).splitlines())
    yield from found["caveats"]
    if found["would_change"]:
        yield f"\n{_CHANGES[found['outcome']]}"
    yield from (f"  - {remedy['text']}." for remedy in found["would_change"])
