"""Where a command runs: its repository, its branch, and the targets that are selected there."""

import os
from contextlib import suppress

from msgspec.structs import replace

from remit.catalog.selections import selectors_of
from remit.catalog.steps import command_of, starting_folder
from remit.catalog.workspace import Checkout
from remit.host.projects import git_folder, repository_of
from remit.host.selections import Variables, inherited, selected_for
from remit.pdp.facts import Call

_ON_A_BRANCH = "ref: refs/heads/"
MAX_LINE = 4096


def checkout_of(folder: str) -> Checkout:
    if not (top := repository_of(folder)):
        return Checkout()
    head = ""
    # Opening a pipe would wait for ever.
    if os.path.isfile(path := f"{git_folder(top)}/HEAD"):
        with suppress(OSError, ValueError), open(path, encoding="utf-8") as file:
            head = file.readline(MAX_LINE).strip()
    return Checkout(top, head[len(_ON_A_BRANCH) :] if head.startswith(_ON_A_BRANCH) else "")


def with_surroundings(call: Call, same_disk: bool, variables: Variables) -> Call:
    """With what its command line leaves to the state of this machine, and to `variables`."""
    folder = starting_folder(call.row, call.arguments, call.setting)
    command = (
        same_disk and selectors_of(call.analysis.programs) and command_of(call.row, call.arguments)
    )
    selected = tuple(inherited(call.analysis.programs, variables))
    if command:
        selected += selected_for(command[1], call.setting.starting_in(folder or None), variables)
    return replace(call, checkout=checkout_of(folder), selected=selected)
