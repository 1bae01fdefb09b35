"""What the catalog says about a call."""

from typing import Literal

from msgspec import Struct

from remit.catalog.routine import Consequence, Outgoing
from remit.catalog.tiers import ActionTier

Effect = Literal["reads", "writes", "sends", "destroys", "opaque"]
Reach = Literal["exact", "subtree", "unknown"]
# "list" sees names and metadata but no content; "use" is anything that the text does not tell.
Access = Literal["list", "read", "write", "delete", "send", "use"]


HistoryKind = Literal["log", "show", "diff", "tree", "object"]


class History(Struct, frozen=True):
    """The commits that a git command shows. No option here makes git write or run anything."""

    kind: HistoryKind
    # Where it runs, if that is known.
    folder: str = ""
    options: tuple[str, ...] = ()
    # Before and after `--`.
    operands: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


class Search(Struct, frozen=True):
    """Which files of a subtree a program opens. It spares a call only the search for secrets."""

    # Whether it looks at names that start with a dot, and at what ignore files name.
    hidden: bool = True
    ignored: bool = True
    # In order. One that starts with `!` leaves out, and any other leaves out all the rest.
    globs: tuple[str, ...] = ()
    # Globs on a name, one of which must match. Unlike `globs`, they do not beat an ignore file.
    types: tuple[str, ...] = ()
    # For git.
    only: Literal["", "tracked", "committed", "changed", "untracked", "none"] = ""
    history: History | None = None


class Resource(Struct, frozen=True, omit_defaults=True):
    """Something a call touches.

    With an unknown reach, `id` is the root of its kind, such as `file:///`.
    """

    id: str
    access: Access = "use"
    reach: Reach = "exact"
    # Bounds a subtree: only what this glob, relative to `id`, matches. `**` crosses folders.
    glob: str = ""
    # What the call leaves out of a subtree: identities, or globs that match a name at any depth.
    excluded: tuple[str, ...] = ()
    # Whether links met inside the subtree are followed.
    follows_links: bool = False
    # The absolute path as written, when it has `..`: after a symlink that leads somewhere else.
    written: str = ""
    # The write only makes a folder, if none is there.
    empty_folder: bool = False
    # These two are filled in last, by `catalog.workspace`. The disk may then correct `secret`.
    in_workspace: bool = False
    secret: bool = False
    search: Search | None = None
    # A secret file that the call does not name, but would meet in a subtree.
    met: bool = False
    # A file that is run later, which an archive or a copied folder might bring into the project.
    unspelled: bool = False
    # The folder and the name of a git remote, whose repository only the disk can tell.
    remote: tuple[str, str] | None = None


class Evidence(Struct, frozen=True, omit_defaults=True):
    """One finding. It goes into the audit log, so it never holds text taken from the arguments."""

    code: str
    # The catalog's own name for what acts: "rm -r", "git push", "DROP TABLE", an argument's name.
    source: str = ""
    resource: str = ""


Question = Literal[
    # Whether a path exists, and what kind an exclusion hits.
    "exists",
    "folder",
    "file",
    # Whose repository a folder is in, and whether that has a token in its settings.
    "repository",
    "settings",
    # Whether a commit there runs no hook, whether all hooks are files, and whether a merge runs
    # nothing else.
    "no_hooks",
    "stubs_suffice",
    "merges_plainly",
    # Whether another kind of git command runs one.
    "read_hooks",
    "write_hooks",
    "frequent_hooks",
    "checkout_hooks",
    "pull_hooks",
    "push_hooks",
    # Whose jobs some processes are, and whether a project has a Python environment.
    "jobs",
    "environment",
]


class DiskQuery(Struct, frozen=True):
    """What only the file system can tell."""

    kind: Question
    # An identity, an entry of `Resource.excluded`, or a choice of processes: "id NUMBER",
    # "port NUMBER,...", "name REGEX" or "line REGEX".
    about: str


class Analysis(Struct, frozen=True):
    tier: ActionTier
    effects: frozenset[Effect]
    resources: tuple[Resource, ...]
    reversible: bool
    untrusted_output: bool = False
    evidence: tuple[Evidence, ...] = ()
    # Each program run, with its subcommand if the catalog knows it: "git push". Never recorded.
    programs: tuple[str, ...] = ()
    # Whether it sends more than an address: a body, an upload, a query string, a message.
    carries_data: bool = False
    # Why the call cannot be judged, such as a relative path with no base. Any of these denies.
    faults: tuple[Evidence, ...] = ()
    # The query strings of its URLs, if they are all the data that it carries. Never recorded.
    only_queries: tuple[str, ...] = ()
    questions: tuple[DiskQuery, ...] = ()
    # Whether it runs code that Remit cannot read, or names a path known only at run time.
    needs_confinement: bool = False
    # If other parts of the line need what the sandbox withholds: where each command to confine
    # starts in its text or, with `needs_host`, that the two kinds cannot be run apart.
    confine_at: tuple[int, ...] = ()
    needs_host: bool = False
    # What `confine_at` would be, if git had to run outside. Empty if the line cannot be run so.
    parts_at: tuple[int, ...] = ()
    # Of those, the git commands that need the sandbox only for their hooks.
    hooks_at: tuple[int, ...] = ()
    # One of them needs the person's credentials, so its hooks run free unless it is run apart.
    frees_hooks: bool = False
    # It runs such code in a container or on another machine, where no sandbox follows.
    runs_elsewhere: bool = False
    # Whether it may fetch packages, and runs no script that would share the way to the registry.
    installs: bool = False
    # Whether it builds, tests or runs the project.
    builds: bool = False
    # Whether it names a git command that writes.
    writes_git: bool = False
    # All that raised the tier above READ_ONLY.
    consequences: tuple[Consequence, ...] = ()
    # What its remote reads and installs say to others. Never recorded.
    outgoing: tuple[Outgoing, ...] = ()
