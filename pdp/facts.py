"""All that a decision depends on: the call, and the state of the world when it is made."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from remit.catalog.analysis import Analysis
from remit.catalog.rows import Row
from remit.catalog.selections import Selected
from remit.catalog.setting import Setting
from remit.catalog.workspace import Checkout, Workspace
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.grants import Chain
from remit.pdp.session.state import SessionState


class Call(Struct, frozen=True):
    upstream: str
    # `<upstream>__<tool>`
    action: str
    arguments: dict[str, Any]
    # Equal for calls to one tool with equal arguments.
    digest: str
    row: Row
    analysis: Analysis
    has_credential: bool = False
    # All that it can replace or delete in the workspace is kept first, or is build output.
    undoable: bool = False
    # True only if Remit's own launcher will run the call, in the sandbox.
    confined: bool = False
    workspace: Workspace = Workspace()
    # Where it runs.
    setting: Setting = Setting()
    checkout: Checkout = Checkout()
    selected: tuple[Selected, ...] = ()
    # The folder around what it changes outside the workspace, if that could be added to it.
    outside: str = ""
    # Why it is not undoable. It finishes "Remit cannot keep its files, because …".
    unkept: str = ""
    # Whether it writes to a file that is too large to keep.
    overwrites_unkept: bool = False


class Facts(Struct, frozen=True):
    rulebook: Rulebook
    chain: Chain
    session: SessionState
    # The state of each person and agent of the chain that has a daily ceiling, by `daily_ceilings`.
    daily: Mapping[str, SessionState]
    now: datetime
    # The keyed digest under which states keep a text.
    mark: Callable[[str], int]
    # The toolset at whose address the call was made, if any.
    toolset: str = ""
