"""`remit policy xacml`: decide a standard XACML request, with no installation."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import click

from remit.commands.policy.offline import FILE


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    from remit.pdp.policy.request import PolicyError

    try:
        yield
    except PolicyError as error:
        place = f"{path}, line {error.line}" if error.line else path
        raise click.ClickException(f"{place}: {error}") from None
    except OSError as error:
        raise click.ClickException(f"{error.filename}: {error.strerror}") from None


@click.command()
@click.argument("policy", type=FILE)
@click.argument("request", type=FILE)
def xacml(policy: Path, request: Path) -> None:
    """Print the decision of an XACML 3.0 POLICY on a REQUEST, then its obligations and advice.

    A policy that POLICY refers to is looked for in the .xml files beside it.
    """
    from remit.pdp.policy.xacml.datatypes import TYPES
    from remit.pdp.policy.xacml.elements import MAX_SIZE
    from remit.pdp.policy.xacml.standalone import load_policy, read_request

    def read(path: Path) -> bytes:
        with path.open("rb") as file:
            return file.read(MAX_SIZE + 1)

    neighbours = (
        read(path)
        for path in policy.parent.iterdir()
        if path.suffix.lower() == ".xml" and path.is_file()
    )
    with _blaming(policy):
        decide = load_policy(read(policy), neighbours)
    with _blaming(request):
        response = decide(read_request(read(request), datetime.now(UTC)))
    click.echo(response.decision)
    if response.message:
        click.echo(f"Status {response.status}: {response.message}")
    for duty in response.duties:
        click.echo(f"{duty.kind} {duty.id}")
        for attribute, type_name, value in duty.assignments:
            click.echo(f"  {attribute} = {TYPES[type_name].write(value)}")
