"""The `remit policy` commands that ask the running installation."""

from pathlib import Path
from typing import Any

import click

from remit.api import Api, json_option, say, segment, show, wait_option
from remit.commands.policy.offline import FILE


@click.command()
@click.argument("name")
@json_option
def versions(name: str, as_json: bool) -> None:
    """List the versions of the policy NAME, with their authors and diffs."""
    found = Api().get(f"/v1/policies/{segment(name)}/versions")
    lines = []
    for each in found:
        deleted = "" if each["policy"] else " (deleted)"
        lines += [f"Version {each['version']}{deleted}, by {each['author']} at {each['saved_at']}"]
        lines += [f"  {sign} {line.expandtabs(4)}" for sign, line in each["diff"]] or [""]
    show(found, as_json, lines)


@click.command()
@click.argument("name")
@click.argument("version", type=click.IntRange(1))
@wait_option
def rollback(name: str, version: int, wait: int | None) -> None:
    """Save an earlier VERSION of the policy NAME again, as its newest."""
    done = Api().post(f"/v1/policies/{segment(name)}/rollback", {"version": version}, wait)
    say(f"{name} is back at version {version}." if done["edits"] else "No changes.")


@click.command()
@json_option
def shadow(as_json: bool) -> None:
    """List where the candidate policies have disagreed with the live ones."""
    found = Api().get("/v1/shadow")
    lines = [
        f"Candidates: {', '.join(found['candidates'])}",
        f"{found['judged']:,} calls judged, {found['differing']:,} answered differently,"
        f" {found['skipped']:,} not judged in time.",
        *map(_flip, found["flips"]),
    ]
    none = "There are no candidates. Add them under `candidates:` and run `remit apply`."
    show(found, as_json, lines if found["candidates"] else [none])


@click.command()
@wait_option
def promote(wait: int | None) -> None:
    """Make all the candidate policies live."""
    api = Api()
    found = api.get("/v1/shadow")
    api.post("/v1/shadow/promote", {"trial": found["trial"]}, wait)
    say(f"Now in force: {', '.join(found['candidates'])}.")


@click.command()
@click.argument("file", type=FILE, required=False)
@click.option("--calls", type=click.IntRange(1), help="How many of the latest.  [default: 5000]")
@json_option
def replay(file: Path | None, calls: int | None, as_json: bool) -> None:
    """Run the policies in FILE, or else the candidates, over the recorded decisions."""
    request: dict[str, Any] = {"calls": calls} if calls else {}
    if file:
        from remit import offline

        config = offline.read(file)
        document = config.document()
        tried = {
            p["name"]: p for kind in ("policies", "candidates") for p in document.get(kind, ())
        }
        with config.blamed():
            found = Api().post("/v1/replay", {**request, "policies": list(tried.values())})
    else:
        found = Api().post("/v1/replay", request)
    lines = (
        f"{found['calls']:,} calls replayed: {found['same']:,} answered alike,"
        f" {found['flipped']:,} differently, {found['cannot_judge']:,} cannot be judged.",
        *map(_flip, found["flips"]),
        *(
            f"{each['calls']:>7,}  cannot judge  {each['tool']}: the audit log does not keep its"
            f" {' or '.join(each['missing'])} (record {each['record']})"
            for each in found["unjudged"]
        ),
    )
    show(found, as_json, lines)


def _flip(flip: dict[str, Any]) -> str:
    change = f"{flip['live']} -> {flip['candidate']}".replace("pending", "hold")
    return (
        f"{flip['calls']:>7,}  {change}  {flip['tool']} by {flip['agent']} for {flip['person']},"
        f" last on {', '.join(flip['resources'])} (record {flip['record']})"
        + f"; rules {', '.join(flip['rules'])}"
        * bool(flip["rules"])
    )


@click.command()
@json_option
def review(as_json: bool) -> None:
    """List wide and expiring grants, unused and dominant rules, and bursts of denials."""
    found = Api().get("/v1/review")
    since = f", back to {found['since']}" if found["since"] else ""
    lines = [f"Traffic is the latest {found['decisions']:,} decisions{since}."]
    for key, title, line in (
        ("unmatched", "Names that match nothing", "{kind}/{key}: {message}"),
        ("bursts", "Bursts of denials", "{agent}: {denials} for {reason} from {start}"),
        ("wildcards", "Wildcard grants", "{kind}/{key}: {what}"),
        ("expiring", "Expiring grants", "{name}: {expires}"),
        ("heavy", "Rules that carry much of the traffic", "{policy}/{rule}: {allowed} calls"),
        ("unused", "Rules never used", "{policy}/{rule} ({effect}, line {line})"),
    ):
        lines += ["", title, *([f"  {line.format(**each)}" for each in found[key]] or ["  None"])]
    show(found, as_json, lines)
