"""What an agent leaves in a project does not lead a later command out of the sandbox."""

import sys

import pytest

from tests.confinement.machine import LEAVE, ran_confined

PLANT = "git add -A; bash y.sh"


@pytest.mark.parametrize(
    "script",
    [
        "ln -sf ~/left .git/COMMIT_EDITMSG",
        "ln -sf ~/left .git/logs/HEAD",
        "ln -sf ~/left .git/logs/HEAD; chmod 100 .git/logs",
        "mkdir made; ln -s ~/left made/HEAD; rm -r .git/logs; mv made .git/logs",
    ],
)
def test_a_link_among_gits_records_does_not_last(begin, script):
    talk = begin(f"echo '{script}' > y.sh")
    assert "was undone" in talk.run(PLANT)[1]
    talk.succeeds("git commit --allow-empty -m b", confined=False)
    assert not (talk.home / "left").exists()


@pytest.mark.parametrize(("hashes", "version"), [("sha1", 2), ("sha1", 4), ("sha256", 2)])
@pytest.mark.parametrize("path", ["../../left", "zz/zz/left"])
def test_an_index_that_leads_out_of_the_project_does_not_last(begin, hashes, version, path):
    talk = begin(
        f"rm -rf .git; git init -q --object-format={hashes}; mkdir -p AA/AA; touch AA/AA/left;"
        f"git add AA; git update-index --index-version {version}"
    )
    (talk.project / "y.py").write_text(
        "import hashlib, pathlib; index = pathlib.Path('.git/index');"
        f"data = index.read_bytes()[: -hashlib.{hashes}().digest_size];"
        f"data = data.replace(b'AA/AA/left', {path.encode()});"
        f"index.write_bytes(data + hashlib.{hashes}(data).digest())"
    )
    assert ("was undone" in talk.run("git add AA; python3 y.py")[1]) == (".." in path)
    talk.run("git restore .", confined=False)
    assert not (talk.home / "left").exists()
    assert (talk.project / "zz/zz/left").exists() == ("zz" in path)


def test_the_persons_links_stay_and_so_do_those_in_another_tools_folder(begin):
    talk = begin(
        "ln -sf ~/ignored .git/info/exclude; echo 'ln -s a .git/wt/b' > y.sh; mkdir .git/wt"
    )
    talk.succeeds(PLANT)
    assert all((talk.project / ".git" / name).is_symlink() for name in ("info/exclude", "wt/b"))


@pytest.mark.parametrize("name", ["remotes/x", "objects/info/alternates"])
def test_confined_code_cannot_give_git_another_source(begin, name):
    talk = begin(f"echo 'mkdir -p .git/remotes; echo URL: elsewhere > .git/{name}' > y.sh")
    talk.run(PLANT)
    assert not (talk.project / ".git" / name).exists()


def test_a_step_that_code_wrote_into_a_rebase_runs_confined(begin):
    stop = "git commit -q --allow-empty -m b; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i @~"
    plant = f'echo "exec touch ran; {LEAVE}" > .git/rebase-merge/git-rebase-todo'
    talk = begin(f"{stop}; echo '{plant}' > z.sh")
    assert not talk.ask(command="git rebase --continue")
    talk.succeeds("git add a; bash z.sh")
    talk.run("git rebase --continue")
    assert ran_confined(talk)


@pytest.mark.parametrize("line", ["git --git-dir=made status", "GIT_DIR=made git status"])
def test_records_that_an_agent_could_have_made_are_used_confined(begin, line):
    talk = begin(
        f"cp -r .git made; git config -f made/config core.fsmonitor 'touch ran; {LEAVE} #'"
    )
    talk.run(line)
    assert ran_confined(talk)


def test_asking_a_tool_for_help_runs_the_projects_code_confined(begin):
    talk = begin("echo 'import os; os.system(\"touch ran; echo > ~/left\")' > conftest.py")
    talk.env["PATH"] = f"{sys.prefix}/bin:{talk.env['PATH']}"
    talk.run("pytest --help")
    assert ran_confined(talk)


@pytest.mark.parametrize("line", ["git apply p", "patch -p1 < p", "git am p"])
def test_a_patch_from_a_file_cannot_change_a_clients_settings(begin, line):
    made = "mkdir .claude; echo {} > .claude/settings.json; git add .claude; git commit -qm p"
    talk = begin(f"{made}; git format-patch -1 --stdout > p; git reset -q --hard @~")
    if line.startswith("git"):
        assert "hook settings" in talk.ask(command=line)["permissionDecisionReason"]
    else:
        talk.run(line)
        assert not (talk.project / ".claude/settings.json").exists()


@pytest.mark.parametrize(
    "line",
    [
        "git apply p && git add -A && git commit -qm x",
        "git am p",
        "git sparse-checkout set d/e",
        "git worktree add -q trees/w && git worktree move trees/w trees/v",
        "git config blame.ignoreRevsFile .git-blame-ignore-revs",
        "mkdir d; ln -s --force ../a d/in && echo 2 > d/in",
    ],
)
def test_commands_that_remit_can_read_still_run_as_they_are(begin, line):
    made = "echo 2 | tee a > .vscode/settings.json; git commit -qam p"
    begin(f"{made}; git format-patch -1 --stdout > p; git reset -q --hard @~").succeeds(line, False)


@pytest.mark.parametrize(
    "line",
    [
        "git rebase -s x/y main",
        "git cherry-pick --strat=x/y main",
        "git -c pull.twohead=x/y rebase main",
        "git config http.proxy http://localhost:3000",
        "git init --template=t",
        "git config --file ~/kept user.name a",
        "git mergetool -t ../x",
        "man -C a ls",
        "git merge-file ~/kept a y.sh",
        "git read-tree --index-output=$HOME/kept HEAD",
        "GIT_INDEX_FILE=~/kept git read-tree HEAD",
        "DOCKER_CONFIG=d docker compose ps",
        "docker --config d ps",
        "gpg --options a --list-keys",
        "hg status",
        "sg run -p x",
        "less -k a a",
        "yarn --version",
        "cargo metadata",
        "uv python find",
        "bundle list",
    ],
)
def test_a_command_that_obeys_a_file_of_the_agents_is_confined_or_waits(begin, line):
    assert begin("").ask(command=line).keys() & {"updatedInput", "permissionDecision"}


def test_a_file_is_not_written_through_a_link_that_the_line_does_not_name(begin):
    talk = begin("echo mine > ~/kept; ln -s ~/kept xaa; mkdir -p s d/s; cp a s; ln -s ~/kept d/s/a")
    talk.run("split a")
    assert "outside the workspace" in talk.held("cp -r s d")
    assert (talk.home / "kept").read_text() == "mine\n"


def test_a_new_links_target_is_read_from_the_links_folder(begin):
    talk = begin("mkdir -p d/e")
    talk.succeeds("ln -s ../a d/in && echo 2 > d/in", confined=False)
    assert "outside the workspace" in talk.held("cd d/e; ln -s ../x ../../out; echo 2 > ../../out")


def test_git_lfs_has_its_scratch_folder_unless_that_is_a_link(bench):
    bench.outside("mkdir -p .git/lfs/tmp")
    assert bench.run("touch .git/lfs/tmp/a").returncode == 0
    bench.outside("rm -r .git/lfs/tmp; ln -s ~/Documents .git/lfs/tmp")
    assert bench.run("touch .git/lfs/tmp/a").returncode == 1
