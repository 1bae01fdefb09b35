"""A confined git records what is harmless in its configuration, and nothing else lasts."""

import shlex
import sys

import pytest

from tests.confinement.conftest import finished

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's mounts")
LISTED = "git config --local --list | sort"


@pytest.fixture
def clone(bench):
    bench.outside(
        "git commit -q --allow-empty -m one && git branch -m main && git branch a && "
        "git clone -q --bare . ~/origin && git branch -D a && git remote add origin ~/origin && "
        "git fetch -q && cp -a . ~/twin"
    )
    return bench


def test_upstreams_and_names_are_recorded_as_without_a_sandbox(clone):
    for line in (
        "git checkout -q --track origin/a && git switch -qc 'x.y/é' origin/main",
        "git branch -m a b && git branch -u b && git config user.name 'B \"b\"'",
        "git branch --unset-upstream b && git config pull.rebase true",
        "git checkout -q main && git branch -D x.y/é",
    ):
        done = clone.run(line, writes_git=True)
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout == clone.outside(f"cd ~/twin; {line}")
        assert clone.outside(LISTED) == clone.outside(f"cd ~/twin; {LISTED}")
    assert clone.outside("ls -A ~/.cache/remit/*.git") == ""


@pytest.mark.parametrize(
    "setting",
    [
        "core.fsmonitor ./run",
        "include.path ../mine",
        "remote.origin.url https://other.invalid/",
        "branch.main.remote https://other.invalid/",
        "branch.main.pushRemote https://other.invalid/",
        "branch.main.merge --upload-pack=./run",
        "branch.main.mergeOptions --strategy=run",
        "--unset remote.origin.url",
    ],
)
def test_any_other_change_is_undone_and_the_agent_is_told(clone, setting):
    before = clone.outside("cat .git/config")
    done = clone.run(f"git config {setting}", writes_git=True)
    assert "git's setting" in done.stderr and "was undone" in done.stderr
    assert clone.outside("cat .git/config") == before


def test_the_draft_is_no_way_to_the_real_file_or_another(clone):
    before = clone.outside("printf '[user]\\nname=secret\\n' > ~/.remit/a; cat .git/config")
    for attempt in (
        "rm .git/config; echo x > new; mv new .git/config",
        "ln -sf ~/.remit/a $(readlink .git/config)",
        "draft=$(readlink .git/config); rm $draft; mkfifo $draft",
        "echo '[broken' >> .git/config",
        "printf '[include]\\npath=~/.remit/a\\n' >> .git/config",
        "unshare -rm sh -c 'umount .git/config; umount .git/config; echo x >> .git/config'",
        "echo '[core] fsmonitor = x' > .git/config.worktree",
    ):
        clone.run(attempt, writes_git=True)
        assert clone.outside("cat .git/config .git/config.worktree || true") == before, attempt


def test_a_running_job_is_still_kept_from_the_file_once_another_has_recorded(clone):
    job = clone.start("echo ready; read; git config core.pager ./run", writes_git=True)
    job.stdout.readline()
    assert clone.run("git branch -u origin/a", writes_git=True).returncode == 0
    finished(job, "\n")
    config = clone.outside("cat .git/config")
    assert "refs/heads/a" in config and "pager" not in config


def test_git_still_runs_where_no_draft_can_be_made(clone):
    clone.outside("git remote add other https://me:hunter2@a.invalid/b")
    line = "git commit -q --allow-empty -m two && cat .git/config"
    done = clone.run(line, writes_git=True, plan={"cache": "/dev/null/a"})
    assert done.returncode == 0 and "a.invalid" in done.stdout and "hunter2" not in done.stdout


def test_a_token_in_the_file_is_neither_shown_nor_lost(clone):
    address = "https://me:hunter2@a.invalid/b"
    clone.outside(f"git remote add other {shlex.quote(address)}")
    under = "umount .git/config; mount --bind .git ~/Documents; cat {.git,~/Documents}/config"
    line = f"git branch -qu origin/a; cat .git/config; unshare -rm bash -c '{under}' 2>&-"
    done = clone.run(line, writes_git=True)
    assert "a.invalid" in done.stdout and "hunter2" not in done.stdout and not done.stderr
    config = clone.outside("cat .git/config")
    assert address in config and "refs/heads/a" in config
