"""What one sandbox allows. Whoever decided writes it, and the launcher only carries it out."""

import marshal
import os
import sys

LAUNCHER = (sys.executable, "-IS", os.path.dirname(__file__) + "/launch.py")
CANNOT_RUN = 126
# Ends a command line whose author wants it run outside the sandbox, once a person agrees.
OUTSIDE_MARK = "# remit:unconfined"
# Stands for a ticket's path when the plan comes in this variable.
PLAN_VARIABLE = "REMIT_SANDBOX"
# A client reads these when it starts in the folder, and runs what they name.
RESERVED = (".claude", ".codex", ".cursor", ".gemini", ".mcp.json")
# In `.git`, while a rebase or the like is under way. They say what git will run next.
SEQUENCES = ("rebase-merge", "rebase-apply", "sequencer")


class Plan:
    """Paths are absolute. One that does not exist is skipped, and the deepest one decides."""

    # With this, there is no sandbox: the command is git, and this turns it to `git_hooks`' stubs.
    git_setting = ""
    # The sandbox program.
    program = ""
    # For root: do without a user namespace, so that other users' files behave as before.
    as_root = False
    # Folders that are writable, but whose changes end with the sandbox.
    scratch: tuple[str, ...] = ()
    # For some of those, where their changes are kept instead.
    layers: dict[str, str] = {}
    # Caches that are read-only, and the folders whose presence turns a tool away from each.
    spare_caches: dict[str, str] = {}
    # Caches in whose place another folder is mounted, writable.
    swapped: dict[str, str] = {}
    writable: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    # Readable, although they lie in a hidden folder.
    shown: tuple[str, ...] = ()
    # Files that are shown with other content.
    replaced: tuple[tuple[str, bytes], ...] = ()
    # Read-only, and cannot be made if absent.
    reserved: tuple[str, ...] = ()
    # Removed if they appear. No placeholder can stand for these.
    banned: tuple[str, ...] = ()
    # Settings and git hooks that appear anywhere in these are set aside.
    watched: tuple[str, ...] = ()
    # Those that were there already, and when.
    surveyed: tuple[str, ...] = ()
    surveyed_at = 0.0
    # Git's folders that are writable. See `GitRecords`.
    git_folders: tuple[str, ...] = ()
    # Git may write these as drafts. See `GitDrafts`.
    git_configs: tuple[str, ...] = ()
    # For each index of git's that is read-only: its work tree, and what is hidden in that.
    git_indexes: dict[str, tuple[str, list[str]]] = {}
    # The project's own cache. Folders beside it, which no sandbox can write, share its name.
    cache = ""
    # A project that, if it is empty, must look so. See `Placeholders`.
    fresh = ""
    # What to tell the agent when the command has ended.
    remark = ""

    # Whether it has the machine's own network, Unix sockets and devices.
    open_network = False
    # The loopback ports that it reaches. None is all but the closed ones, in both directions.
    ports: tuple[int, ...] | None = None
    closed_ports: tuple[int, ...] = ()
    # Reached through the proxy. Any other host needs a yes from the program `asker`.
    hosts: tuple[str, ...] = ()
    asker: tuple[str, ...] = ()
    # The person's own variables, for `asker` and for the proxy that their network may need.
    outer_environment: dict[str, str] = {}

    # A server gets its standard streams as they are, and takes all that it started with it.
    is_server = False
    # How many process ids to pass over before the command gets one.
    skipped_ids = 0
    environment: dict[str, str] = {}
    # The folder for remembering which variables are secret, and those that it gets anyway.
    state = ""
    shown_variables: tuple[str, ...] = ()
    # The whole command line. Without one, the launcher runs the words that follow `--`.
    line = ""
    shell = ""
    # A module whose `masked_stream` masks the output, and that function's arguments.
    masker: tuple[str, ...] = ()
    # The arguments for `quick_mask`, if the gateway is on this machine.
    quick_mask: tuple[str, int, str, str] | None = None
    # Becomes a link to the folder that the line ends in.
    cwd_link = ""
    expires = 0.0

    def __init__(self, **fields: object) -> None:
        if unknown := fields.keys() - vars(Plan).keys():
            raise ValueError(f"a plan has no {min(unknown)}")
        vars(self).update(fields)

    def dumps(self) -> bytes:
        return marshal.dumps(vars(self))

    @staticmethod
    def loads(data: bytes) -> "Plan":
        return Plan(**marshal.loads(data))

    def starting(self, command: tuple[str, ...]) -> tuple[tuple[str, ...], dict[str, str]]:
        """The command and the added variables that run `command` under this plan."""
        return (*LAUNCHER, PLAN_VARIABLE, "--", *command), {PLAN_VARIABLE: self.dumps().hex()}


class RealPaths(dict[str, str]):
    """`os.path.realpath`, with one look at each folder. Make a new one for each job."""

    def __missing__(self, path: str) -> str:
        folder, _, name = path.rpartition("/")
        real = f"{self[folder].rstrip('/')}/{name}" if folder and name.strip(".") else ""
        self[path] = real if real and not os.path.islink(real) else os.path.realpath(path)
        return self[path]


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")
