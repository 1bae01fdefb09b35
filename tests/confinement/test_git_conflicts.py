"""Git lines that the sandbox would stop halfway run outside it, or else wait."""

import pytest

from tests.confinement.machine import HOOK, answer_always, husky

PRE_COMMIT = HOOK.format("true", "pre-commit") + "; touch .pre-commit-config.yaml"
STAGE = HOOK.format(": --hook-type", "{}")
LINT_STAGED = (
    HOOK.format("true", "pre-commit")
    + "; mkdir -p web/node_modules/.bin; touch web/node_modules/.bin/lint-staged"
)
ORIGIN = "git remote add origin ."
ONLY_REMOTE = "git remote add origin .; git fetch -q; git branch -qD other"
SIGNED = "git config commit.gpgsign true"
EDIT = "echo 2 > .vscode/settings.json"
BRANCH = f"git switch -qc other; {EDIT}; git commit -qam b; git switch -q -"


@pytest.mark.parametrize(
    ("setup", "line", "cause"),
    [
        (EDIT, "git stash && bash y.sh; git stash pop", "settings.json"),
        (f"{EDIT}; git stash -q", "git stash pop && bash y.sh", "settings.json"),
        ("echo API_KEY=newer > .env.local", "git stash; bash y.sh", ".env.local"),
        ("echo API_KEY=abc > .env", "git stash -u; bash y.sh", ".env"),
        (BRANCH, "git checkout other && bash y.sh", "settings.json"),
        (f"{BRANCH}; {PRE_COMMIT}", "git merge other", "settings.json"),
        (f"{BRANCH}; {PRE_COMMIT}", "git rebase other", "settings.json"),
        (f"{BRANCH}; {PRE_COMMIT}", "git cherry-pick HEAD..other", "settings.json"),
        (f"{EDIT}; {PRE_COMMIT}; git config rebase.autoStash true", "git rebase HEAD", ".json"),
        (f"{EDIT}; git stash; echo 2 > a; git stash", "git stash pop 1; bash y.sh", ".json"),
        (EDIT, "git stash push -m wip -- . && bash y.sh", "settings.json"),
        (f"{BRANCH}; {ONLY_REMOTE}", "git switch other; bash y.sh", "settings.json"),
        ("", "bash y.sh && git commit -S --dry-run -am b; true", "could not sign"),
    ],
)
def test_git_that_would_fail_inside_runs_apart_or_else_waits(begin, setup, line, cause):
    begin(setup).succeeds(line)
    talk = begin(setup)
    # The shell itself opens this file, so the line's commands cannot be confined one by one.
    said = talk.held(line := f"{line} && echo > log")
    assert f"{cause} inside" in said
    talk.approve(said)
    talk.succeeds(line, confined=False)


@pytest.mark.parametrize(
    ("setup", "line", "cause"),
    [
        (f"{PRE_COMMIT}; {EDIT}", "git commit --allow-empty -m b", "settings.json"),
        (f"{PRE_COMMIT}; chmod +x .vscode/*", "git commit --allow-empty -m b", "settings.json"),
        (f"{PRE_COMMIT}; {EDIT}", "git commit --allow-empty \\\n-m 'a; b' && git fetch", ".json"),
        (f"{LINT_STAGED}; {EDIT}; git add -A", "git commit -m b", "settings.json"),
        (
            f"{STAGE.format('pre-push')}; {EDIT}; {ORIGIN}",
            "git push origin @:refs/heads/b",
            ".json",
        ),
        (f"{STAGE.format('post-merge')}; {EDIT}; {ORIGIN}", "git pull origin HEAD", ".json"),
        (f"{STAGE.format('post-checkout')}; {EDIT}", "git switch -c new", ".json"),
        (f"{STAGE.format('post-commit')}; {EDIT}", "git commit --allow-empty -nm b", ".json"),
        (HOOK.format("true", "post-checkout"), "git worktree add .claude/worktrees/a", "trees/a"),
    ],
)
def test_a_line_whose_hook_could_not_finish_waits_and_then_works(begin, setup, line, cause):
    talk = begin(setup)
    said = talk.held(line)
    assert f"{cause} inside" in said
    talk.approve(said)
    talk.succeeds(line, confined=False)


@pytest.mark.parametrize(
    ("setup", "line"),
    [
        ("echo 2 > a; touch .vscode/settings.json", "git stash && bash y.sh; git stash pop"),
        (f"{EDIT}; echo 2 > a", "git checkout -- a && bash y.sh"),
        (f"{EDIT}; {HOOK.format('true', 'pre-commit')}", "git commit -am b"),
        (f"{PRE_COMMIT}; echo 2 > a", "git commit -am b"),
        (EDIT, "git fetch --all; git stash && bash y.sh"),
        (f"{PRE_COMMIT}; {EDIT}", "git add -A && git commit -m b"),
        (f"{PRE_COMMIT}; {EDIT}", "git commit --allow-empty -nm b"),
        (f"{PRE_COMMIT}; {EDIT}", "git branch chore/pre-commit && bash y.sh"),
        (f"{PRE_COMMIT}; {EDIT}; git worktree add -q w", "git -C w commit --allow-empty -m b"),
        (f"{EDIT}; echo 2 > a", "git stash push a && bash y.sh"),
        (SIGNED, "git branch revert; git merge --ff-only HEAD; bash y.sh"),
        (BRANCH, "git checkout -b new && bash y.sh"),
        (f"{BRANCH}; git branch old; git switch -q other", "git merge old && bash y.sh"),
    ],
)
def test_other_lines_run_confined(begin, setup, line):
    begin(setup).succeeds(line)


def test_a_signed_commit_waits_if_git_itself_must_be_confined(begin):
    talk = begin(f"{SIGNED}; git config merge.own.driver ./y.sh")
    assert "could not sign" in talk.held("git rebase HEAD")
    talk.succeeds("git rebase --no-gpg-sign HEAD")


def test_an_answer_for_a_push_does_not_let_a_commits_hooks_out(begin):
    talk = begin(f"{PRE_COMMIT}; git remote add origin .")
    answer_always(talk, talk.held(push := "git push origin main"))
    assert "updatedInput" in talk.ask(command=f"git commit -am one && {push}")
    talk.held(f"bash -c 'git commit -am one && {push}'")
    (talk.project / ".vscode/settings.json").write_text("[]")
    answer_always(talk, talk.held(f"git commit --allow-empty -m one && {push}"))
    assert not talk.ask(command=f"git commit --allow-empty -m two && {push}")


@pytest.mark.parametrize("line", ["bash y.sh; git revert HEAD", "git diff HEAD^!"])
def test_asking_git_runs_none_of_a_repositorys_programs(begin, line):
    filtered = "echo '* filter=f' > .gitattributes; git config filter.f.clean 'touch ran; cat'"
    talk = begin(f"{filtered}; printf [] > .vscode/settings.json; touch -d 2020-01-01 a")
    talk.ask(command=line)
    assert not (talk.project / "ran").exists()


@pytest.mark.parametrize(
    "setup",
    [
        HOOK.format('command -v git-lfs || exit 2\\ngit lfs post-merge "$@"', "post-merge"),
        husky("post-merge"),
    ],
)
def test_a_hook_that_runs_none_of_the_projects_code_does_not_count(begin, setup):
    talk = begin(setup)
    talk.succeeds("echo 2 > a", confined=False)
    assert not talk.ask(command="git pull")


def test_the_agent_hears_once_that_an_env_file_is_hidden_and_how_to_get_it(begin):
    talk = begin("echo 'echo $API_KEY > seen' > y.sh")
    assert ".env.local" in talk.ask(command="bash y.sh")["additionalContext"]
    assert "additionalContext" not in talk.ask(command="bash y.sh")
    talk.approve(talk.held(line := f"set -a; . {talk.project}/.env.local; set +a; bash y.sh"))
    talk.succeeds(line)
    assert (talk.project / "seen").read_text() == "abc\n"


def test_tests_get_the_keys_that_are_committed_for_them_and_no_others(begin):
    keys = "mkdir testdata ops; echo PRIVATE KEY | tee testdata/a.key ops/b.key"
    talk = begin(f"{keys}; git add -A; git commit -qm b; cp ops/b.key testdata/c.key")
    (talk.project / "y.sh").write_text("grep -sl KEY */*.key")
    assert talk.run("bash y.sh")[1].split() == ["testdata/a.key"]


def test_an_approved_hook_can_be_installed(begin):
    talk = begin("")
    talk.approve(talk.held(line := "bash y.sh; echo true > .git/hooks/pre-push"))
    talk.succeeds(line, confined=False)


def test_the_agent_hears_why_git_cannot_add_a_secret_file(begin):
    talk = begin("echo API_KEY=newer > .env.local")
    assert "As a call of its own" in talk.run("bash y.sh; git add -A")[1]
    talk.succeeds("git add -A", confined=False)
