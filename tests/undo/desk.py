"""A scratch project in which commands really run, each kept and reported as the gateway does it."""

import itertools
import os
import stat
import subprocess

from remit.catalog.analyse import analyse
from remit.catalog.rows import Row
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.catalog.workspace import Workspace, located
from remit.host.links import with_links
from remit.host.undo import undoing
from remit.host.undo.journal import shelf_in
from remit.host.undo.keeper import Keeper
from remit.host.undo.scope import may_change_files
from remit.host.undo.undoing import Selection

SHELL = Row(tier=ActionTier.REASONING, arguments={"command": "shell"})


def state_of(folder):
    """Every name below a folder, but for git's own files, with its mode and its bytes or target."""
    found = {}
    for at, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if (at, name) != (str(folder), ".git")]
        for path in (os.path.join(at, name) for name in folders + files):
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, folder)] = (mode, content)
    return found


class Desk:
    def __init__(self, home):
        self.home, self.project = home, home / "project"
        for folder in (self.project, home / ".remit", home / "tmp"):
            folder.mkdir(parents=True)
        self.shelf = shelf_in(str(home / ".remit"), "test")
        self.keeper = Keeper(self.shelf)
        folders = (str(self.project),)
        self.workspace = Workspace(folders[0], folders, (str(home / "tmp"),), (str(home),))
        self._records = itertools.count(1)

    def sh(self, command, check=True):
        """As the person does, with no call."""
        who = {
            f"GIT_{role}_{key}": "t"
            for role in ("AUTHOR", "COMMITTER")
            for key in ("NAME", "EMAIL")
        }
        env = {"PATH": os.environ["PATH"], "HOME": str(self.home), **who}
        done = subprocess.run(["sh", "-c", command], cwd=self.project, env=env, capture_output=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout.decode()

    async def begin(self, command, session="s"):
        setting = Setting(cwd=str(self.project), home=str(self.home), workspace=self.workspace)
        analysis = located(
            with_links(analyse("", SHELL, {"command": command}, setting)), self.workspace
        )
        record, self.kept = next(self._records), None
        if may_change_files(analysis):
            self.kept = await self.keeper.before(session, analysis, self.workspace, setting.cwd)
            await self.keeper.decided(self.kept, record)
        return record

    async def end(self, record):
        await self.keeper.ended(record)
        await self.keeper.idle()

    async def call(self, command, check=True):
        record = await self.begin(command)
        self.sh(command, check)
        await self.end(record)
        return record

    def doubts(self, record=0, **options):
        steps = undoing.plan(self.shelf, Selection("s", record, **options)).steps
        return {os.path.relpath(os.fsdecode(s.path), self.project): s.doubt for s in steps}

    def undo(self, record=0, overwrite=False, **options):
        selection, own = Selection("s", record, **options), next(self._records)
        steps = [s for s in undoing.plan(self.shelf, selection).steps if overwrite or not s.doubt]
        present = undoing.keep_present(self.shelf, "s", steps)
        self.failed = undoing.undo(self.shelf, selection, steps, present, own)
        return own

    def state(self):
        return state_of(self.project)

    def read(self, name):
        return (self.project / name).read_text()
