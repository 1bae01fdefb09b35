"""Where a tool runs: what is needed to read its arguments as it would."""

from dataclasses import dataclass, field, replace

from remit.catalog.analysis import DiskQuery
from remit.catalog.programs.spec import Program
from remit.catalog.tiers import ActionTier
from remit.catalog.workspace import Workspace


@dataclass(frozen=True)
class Setting:
    upstream: str = ""
    # Absolute paths. Without them a relative path, or `~`, cannot be judged.
    cwd: str | None = None
    home: str | None = None
    # Without a `cwd`: the folder that the server's process starts in, if it is given no other.
    started_in: str | None = None
    # The SQL dialect. Empty leaves it to the tool's row.
    dialect: str = ""
    # The tier of a program that nobody has described.
    floor: ActionTier = ActionTier.EXTERNAL_COMMS
    # Whether each command gets a new shell, so that its functions end with it.
    fresh_shell: bool = False
    # The tenant's own descriptions of programs.
    programs: tuple[Program, ...] = ()
    # The folder whose scripts are ordinary work, if that is not `cwd`.
    project: str | None = None
    # From a caller that can see the files: the top of the repository that `cwd` is in, and the
    # identities that exist among those that an earlier analysis asked about.
    repository: str | None = None
    existing: frozenset[str] = frozenset()
    # Likewise, the folders asked about whose repository is not one of the workspace's own,
    # and the questions about git's hooks to which the answer is yes.
    foreign: frozenset[str] = frozenset()
    confirmed: frozenset[DiskQuery] = frozenset()
    # Whether the project was searched for a Python environment, in vain.
    lacks_environment: bool = False
    # And the choices of processes that reach only the workspace's confined jobs.
    own_jobs: frozenset[str] = frozenset()
    # The identities of Remit's own folders.
    private: tuple[str, ...] = ()
    workspace: Workspace = field(default_factory=Workspace)

    def starting_in(self, cwd: str | None) -> "Setting":
        """A call that chooses where it starts does not get to move the project with it."""
        if cwd == self.cwd:
            return self
        return replace(self, cwd=cwd, project=self.project or self.cwd)
