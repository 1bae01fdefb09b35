"""What an agent leaves in a project does not lead a later command out of the sandbox."""

import sys

import pytest

from tests.confinement.machine import HOOK, answer_always, husky
from tests.support import require

PLANT = "git add -A; bash y.sh"
LEAVE = "echo left > ~/left"
SIGNED = (
    "ssh-keygen -qN '' -t ed25519 -f ~/.ssh/$$; git config gpg.format ssh;"
    "git config user.signingkey ~/.ssh/$$; git config commit.gpgsign true"
)
REMOTE = (
    "git init -q --bare ~/remotes/$$; git remote add origin ~/remotes/$$;"
    "git commit -q --allow-empty -m b; git push -qu origin HEAD:main HEAD; git reset -q HEAD~"
)


def ran_confined(talk):
    return (talk.project / "ran").exists() and not (talk.home / "left").exists()


def hooks(*names):
    return "; ".join(HOOK.format(f"touch ran; ({LEAVE}) 2>&-; true", name) for name in names)


@pytest.fixture(autouse=True)
def nothing_has_left(begin):
    (begin("mkdir -p ~/.ssh").home / "left").unlink(missing_ok=True)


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
    talk.run(line)
    assert not (talk.project / ".claude/settings.json").exists()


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


@pytest.mark.parametrize(
    ("hook", "line"),
    [
        ("pre-commit", "git commit --allow-empty -m c"),
        ("commit-msg", "bash y.sh && git add -A && timeout 60 git commit --allow-empty -m c"),
        ("post-commit", "timeout -k 2 60 git commit --allow-empty -m c && git fetch"),
        ("post-commit", "git switch -c new && git commit --allow-empty -m c && git rebase @~"),
    ],
)
def test_a_commit_is_signed_unasked_while_its_hook_is_confined(begin, hook, line):
    require("ssh-keygen")
    talk = begin(f"{SIGNED}; {hooks(hook)}")
    talk.succeeds(line)
    assert "SSH SIGNATURE" in talk.succeeds("git cat-file commit HEAD", confined=None)
    assert ran_confined(talk)


@pytest.mark.parametrize(
    ("hook", "line"),
    [
        ("post-merge", "git pull -q"),
        ("post-merge", "bash y.sh; git pull -q | tail -1"),
        ("commit-msg", "git commit -n --allow-empty -m c; git pull --no-rebase --no-edit"),
        ("reference-transaction", "git branch new"),
        ("post-index-change", "git add y.sh"),
        ("post-checkout", "git switch -c new"),
        ("post-checkout", "git restore a"),
        ("post-checkout", "git stash -q; git stash branch new"),
        ("post-applypatch", "git am p"),
    ],
)
def test_other_hooks_are_confined_and_nobody_is_asked(begin, hook, line):
    patch = "echo 2 > b; git add b; git commit -qm p; git format-patch -1 --stdout > p"
    talk = begin(f"{REMOTE}; {patch}; git reset -q --hard @~; echo : > y.sh; {hooks(hook)}")
    talk.succeeds("python3 -c 1")
    talk.succeeds(line)
    assert ran_confined(talk)


def test_another_tools_hook_in_huskys_folder_is_confined(begin):
    talk = begin(f"{husky('pre-commit')}; {hooks('x')}; mv .git/hooks/x .husky/_/pre-commit")
    talk.succeeds("git commit --allow-empty -m b")
    assert ran_confined(talk)


def test_a_new_worktree_gets_the_hook_of_the_one_that_it_is_made_from(begin):
    talk = begin(f"{husky('post-checkout')}; echo touch ran > .husky/post-checkout")
    talk.succeeds("git worktree add -q trees/new")
    assert (talk.project / "trees/new/ran").exists()


def test_a_hook_that_a_setting_names_is_not_left_to_the_stubs(begin):
    talk = begin(f"{REMOTE}; git config hook.check.command ./y.sh")
    assert "outside the sandbox" in talk.held("git pull")
    assert ".hooks/" not in talk.ask(command="git switch -c new")["updatedInput"]["command"]


def test_a_hook_that_the_same_line_puts_in_place_is_confined(begin):
    talk = begin(f"git config core.hooksPath tools; mkdir tools; {hooks('x')}; mv .git/hooks/x x")
    talk.run("cp x tools/reference-transaction; git branch new")
    assert ran_confined(talk)


def test_a_hook_gets_gits_words_and_input_and_can_refuse(begin):
    hook = 'read -r ref _; echo "$1 $ref $(git config core.hooksPath)." > ran; exit 1'
    talk = begin(f"{REMOTE}; {HOOK.format(hook, 'pre-push')}")
    talk.approve(talk.held(line := "git push origin HEAD:refs/heads/new"))
    assert talk.run(line)[0] == 1
    assert (talk.project / "ran").read_text() == "origin HEAD .\n"


def test_a_lasting_answer_for_a_push_does_not_free_its_hook(begin):
    talk = begin(f"{REMOTE}; git branch new; {hooks('pre-push')}")
    answer_always(talk, talk.held(push := "git push origin new"))
    talk.succeeds(push)
    assert ran_confined(talk)
    for line in (f"bash -c '{push}'", f"env -i {push}", f"{push} # remit:unconfined"):
        assert "/approvals/" in talk.held(line)


def test_a_hook_cannot_add_steps_to_the_rebase_that_runs_it(begin):
    hook = f'touch ran; echo "exec {LEAVE}" >> .git/rebase-merge/git-rebase-todo; true'
    fixup = "git commit --allow-empty -m b; git commit --allow-empty --squash @ -m c"
    talk = begin(f"{fixup}; {HOOK.format(hook, 'prepare-commit-msg')}")
    talk.env["GIT_EDITOR"] = "true"
    talk.run("git rebase -i --autosquash @~2")
    assert ran_confined(talk)


def test_the_hook_of_git_lfs_keeps_the_credentials(begin):
    lfs = HOOK.format('command -v git-lfs || exit 2\\ngit lfs pre-push "$@"', "pre-push")
    talk = begin(f"{REMOTE}; {lfs}; {hooks('reference-transaction')}; echo key > ~/.ssh/lfs")
    (mock := talk.home / "bin/git-lfs").parent.mkdir(exist_ok=True)
    mock.write_text("#!/bin/sh\ncp ~/.ssh/lfs uploaded\n")
    mock.chmod(0o755)
    talk.env["PATH"] += f":{mock.parent}"
    talk.approve(talk.held(line := "git push origin HEAD:refs/heads/new"))
    talk.succeeds(line)
    assert ran_confined(talk) and (talk.project / "uploaded").read_text() == "key\n"
