"""`remit policy draft`."""

import json
from pathlib import Path

import click

from remit.api import Api, json_option, say, wait_option

DAYS = click.FloatRange(0, 366, min_open=True)


@click.command()
@click.option("--agent", required=True, metavar="NAME", help="The agent whose calls are read.")
@click.option("--days", type=DAYS, default=30, show_default=True, help="How far to look back.")
@click.option("--lasts-days", type=DAYS, default=90, show_default=True, help="When it expires.")
@click.option(
    "--tests",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A new file for its tests.  [default: POLICY.test.yaml]",
)
@click.option("--dry-run", is_flag=True, help="Only print the policy.")
@json_option
@wait_option
def draft(
    tests: Path | None, dry_run: bool, as_json: bool, wait: int | None, **period: object
) -> None:
    """Keep an agent to what it has done: draft a policy, put it in shadow and write its tests."""
    api = Api()
    found = api.post("/v1/draft", period)
    policy = found["policy"]
    tests = tests or Path(f"{policy['name']}.test.yaml")
    if not dry_run:
        if tests.exists() or not tests.parent.is_dir():
            cause = "exists" if tests.exists() else "is in no folder"
            raise click.ClickException(f"{tests} {cause}. Name another file with --tests.")
        api.post("/v1/config/apply", {"document": {"candidates": [policy]}}, wait)
        try:
            tests.write_text(found["tests"], encoding="utf-8")
        except OSError as error:
            raise click.ClickException(
                f"It runs in shadow, but {tests}: {error.strerror}"
            ) from None
    if as_json:
        return click.echo(json.dumps(found))
    say(f"// {policy['description']}", *(f"// {c}" for c in found["caveats"]), "", policy["cedar"])
    if not dry_run:
        say(
            f"{policy['name']} runs in shadow, and its tests are in {tests}.",
            "See what it would change with `remit policy shadow`, then run `remit policy promote`.",
        )
    return None
