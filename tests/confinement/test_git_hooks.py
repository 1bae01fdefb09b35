"""Git runs outside the sandbox, with the person's credentials, and its hooks inside."""

import pytest

from remit.hook.confining import drop_older
from tests.confinement.machine import HOOK, LEAVE, answer_always, husky, ran_confined
from tests.support import require

SIGNED = (
    "mkdir -p ~/.ssh; ssh-keygen -qN '' -t ed25519 -f ~/.ssh/$$; git config gpg.format ssh;"
    "git config user.signingkey ~/.ssh/$$; git config commit.gpgsign true"
)
REMOTE = (
    "git init -q --bare ~/remotes/$$; git remote add origin ~/remotes/$$;"
    "git commit -q --allow-empty -m b; git push -qu origin HEAD:main HEAD; git reset -q HEAD~"
)


def hooks(*names):
    return "; ".join(HOOK.format(f"touch ran; ({LEAVE}) 2>&-; true", name) for name in names)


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
    talk = begin(
        f"{REMOTE}; {lfs}; {hooks('reference-transaction')};mkdir -p ~/.ssh; echo key > ~/.ssh/lfs"
    )
    (mock := talk.home / "bin/git-lfs").parent.mkdir(exist_ok=True)
    mock.write_text("#!/bin/sh\ncp ~/.ssh/lfs uploaded\n")
    mock.chmod(0o755)
    talk.env["PATH"] += f":{mock.parent}"
    talk.approve(talk.held(line := "git push origin HEAD:refs/heads/new"))
    talk.succeeds(line)
    assert ran_confined(talk) and (talk.project / "uploaded").read_text() == "key\n"


def test_a_search_before_a_commit_still_passes_over_secret_files(begin):
    talk = begin(f"echo API_KEY=xyz > .env; {hooks('pre-commit')}")
    assert "xyz" not in talk.run("grep -r API_KEY .; git commit --allow-empty -m b")[1]
    assert ran_confined(talk)


def test_old_stubs_are_cleared_away(begin):
    talk = begin(hooks("pre-commit"))
    talk.succeeds("git commit --allow-empty -m b")
    folder = next(talk.home.glob(".remit/**/*.hooks")).parent
    drop_older(str(folder), 0)
    assert not list(folder.glob("*.hooks"))
