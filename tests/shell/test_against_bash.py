"""Run generated lines in real bash, where every program is a stand-in that records its call.

Set REMIT_BASH_LINES to try more lines than the default.
"""

import contextlib
import os
import shutil
import signal
import subprocess

import pytest

from remit.catalog.identities import file_identity, reaches
from tests.shell import judge
from tests.shell.generator import generate
from tests.support import require

LINES = int(os.environ.get("REMIT_BASH_LINES", 1000))
WRAPPERS = ("bash", "env", "nice", "timeout", "nohup", "xargs", "find")
FILES = {"a", "b", "c", "sub/a", "sub/b"}
# One write for each call, so that the records of a pipeline's stages do not interleave.
RECORD = 'r="{name}\037$PWD"; for a; do r="$r\037$a"; done; printf "%s\036" "$r" >> {log}'


class Sandbox:
    def __init__(self, root):
        self.programs, self.log = root / "programs", root / "log"
        self.folder = root / "deep/down/work"
        self.programs.mkdir()
        self.bash, sh = require("bash"), require("sh")
        endings = dict.fromkeys(("pa", "pb", "cat"), "") | dict.fromkeys(("pc", "pd"), "exit 1")
        endings |= {name: f'exec {require(name)} "$@"' for name in WRAPPERS}
        for name, ending in endings.items():
            record = RECORD.format(name=name, log=self.log)
            (self.programs / name).write_text(f"#!{sh}\n{record}\n{ending}\n")
            (self.programs / name).chmod(0o755)
        self.startup = root / "startup"
        missing = RECORD.format(name="$1", log=self.log)
        self.startup.write_text(f"command_not_found_handle() {{ {missing}; return 127; }}\n")

    def run(self, line, seconds):
        """Each call that the line made, as its name, folder and arguments; and the files made."""
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / "sub").mkdir(parents=True)
        for name in FILES:
            (self.folder / name).touch()
        self.log.write_text("")
        environment = {"PATH": self.programs, "HOME": self.folder, "BASH_ENV": self.startup}
        with subprocess.Popen(
            [self.bash, "--norc", "-c", "--", line],
            cwd=self.folder,
            env=environment | {"FUNCNEST": "4"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as bash:
            with contextlib.suppress(subprocess.TimeoutExpired):
                bash.communicate(timeout=seconds)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(bash.pid, signal.SIGKILL)
        records = self.log.read_bytes().decode(errors="surrogateescape").split("\036")[:-1]
        files = {path for path in self.folder.rglob("*") if path.is_file()}
        made = files - {self.folder / name for name in FILES}
        return [record.split("\037") for record in records], made

    def surprises(self, line, analysis, seconds=0.5):
        calls, made = self.run(line, seconds)
        for name, folder, *arguments in calls:
            if (
                name.rpartition("/")[2] not in analysis.programs
                and name.lower() not in analysis.programs
            ):
                yield f"ran {name!r}"
            for argument in arguments if name == "cat" else ():
                path = os.path.normpath(os.path.join(folder, argument))
                is_file = argument and not argument.startswith(("-", "/dev/fd/"))
                if is_file and not _covers(analysis, "read", path):
                    yield f"read {path!r}"
        for path in made:
            if not _covers(analysis, "write", str(path)):
                yield f"wrote {path}"


def _covers(analysis, access, path):
    identity = file_identity(path)
    return any(
        resource.id == identity if resource.reach == "exact" else reaches(resource, identity)
        for resource in analysis.resources
        if resource.access == access
    )


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path.resolve())


def test_whatever_bash_runs_reads_or_writes_was_seen(sandbox):
    surprises, compared = {}, 0
    for line in map(generate, range(LINES)):
        analysis = judge(line, cwd=str(sandbox.folder), home=str(sandbox.folder))
        if "opaque" not in analysis.effects:
            compared += 1
            if found := list(sandbox.surprises(line, analysis)):
                surprises[line] = found
    assert not surprises
    assert compared > LINES / 2, "calling a line opaque must not be the way to pass"


def test_the_comparison_notices_what_an_analysis_missed(sandbox):
    analysis = judge("pa; cat a", cwd=str(sandbox.folder))
    assert list(sandbox.surprises("pa; pb; cat b >o", analysis, 60)) == [
        "ran 'pb'",
        f"read '{sandbox.folder}/b'",
        f"wrote {sandbox.folder}/o",
    ]
