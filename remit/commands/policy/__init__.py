"""`remit policy`: commands for people who write policies."""

import click

from remit.commands.policy.containment import contains
from remit.commands.policy.draft import draft
from remit.commands.policy.live import promote, replay, review, rollback, shadow, versions
from remit.commands.policy.offline import check, test
from remit.commands.policy.standalone import xacml

policy = click.Group(
    commands=[
        check,
        test,
        contains,
        xacml,
        draft,
        shadow,
        replay,
        promote,
        versions,
        rollback,
        review,
    ],
    help="Check, test, compare and try out policies.",
)
