"""`remit classify`: what a call is, without a running installation."""

import os
import sys
from typing import Any

import click
import msgspec

from remit.catalog.analyse import analyse
from remit.catalog.analysis import Analysis
from remit.catalog.profiles import profile_rows
from remit.catalog.setting import Setting
from remit.catalog.words import describe


class Call(msgspec.Struct):
    """Other keys are the caller's own notes, such as the expected result."""

    server: str
    tool: str
    arguments: dict[str, Any]
    id: Any = None


@click.command()
@click.argument("command", required=False)
@click.option("--cwd", metavar="FOLDER", help="Where relative paths start.  [default: here]")
@click.option("--home", metavar="FOLDER", help="What ~ stands for.  [default: your home]")
def classify(command: str | None, cwd: str | None, home: str | None) -> None:
    """Show the tier and resources of a shell COMMAND, or of calls on standard input.

    Each input line is JSON with `server` (a built-in profile), `tool` and `arguments`. Each gets
    one line of JSON in answer; a bad one gets an `error`, and the exit status is then 1.
    Nothing is run, and no file is opened.
    """
    cwd = os.path.abspath(os.path.expanduser(cwd or "."))
    home = os.path.abspath(os.path.expanduser(home or "~"))
    if command is not None:
        _print(_answer(Call("shell", "bash", {"command": command}), cwd, home))
        return
    if sys.stdin.isatty():
        raise click.UsageError("Give a shell command, or pipe in calls as JSON lines.")
    failed = False
    for number, line in enumerate(sys.stdin.buffer, 1):
        if line := line.removeprefix(b"\xef\xbb\xbf").strip():
            try:
                answer = _answer(msgspec.json.decode(line, type=Call), cwd, home)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                cause = "it is UTF-16, not UTF-8" if b"\0" in line else error
                answer = {"error": f"line {number}: {cause}"}
                click.echo(answer["error"], err=True)
                failed = True
            _print(answer)
    sys.exit(failed)


def _print(answer: dict[str, Any]) -> None:
    click.echo(msgspec.json.encode(answer))


def _answer(call: Call, cwd: str, home: str) -> dict[str, Any]:
    rows = profile_rows(call.server)
    if call.tool not in rows:
        raise ValueError(f"{call.server} has no tool {call.tool!r}; it has {', '.join(rows)}")
    setting = Setting(upstream=call.server.strip().lower(), cwd=cwd, home=home)
    answer = _report(analyse(call.tool, rows[call.tool], call.arguments, setting))
    return answer if call.id is None else {"id": call.id, **answer}


def _report(analysis: Analysis) -> dict[str, Any]:
    return {
        "tier": analysis.tier.rank,
        "tier_name": analysis.tier.name,
        "resources": list(dict.fromkeys(resource.id for resource in analysis.resources)),
        "reach": [resource for resource in analysis.resources if resource.reach != "exact"],
        "effects": sorted(analysis.effects),
        "reversible": analysis.reversible,
        "evidence": list(map(describe, analysis.evidence)),
        "faults": list(map(describe, analysis.faults)),
    }
