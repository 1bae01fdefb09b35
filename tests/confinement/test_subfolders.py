"""Hard links, settings and repositories, anywhere in a project."""

from remit.host.confinement import hard_links
from tests.confinement.conftest import finished
from tests.support import eventually


def test_a_hard_link_does_not_lead_out(bench):
    bench.outside("mkdir docs && ln ~/Documents/letter docs/letter && echo a > own && ln own twin")
    done = bench.run(
        "echo x > docs/letter; chmod 777 docs/letter; ln docs/letter new && echo x > new; "
        "mv docs node_modules; cat docs/letter && echo b > own && touch docs/other"
    )
    assert (done.returncode, done.stdout) == (0, "dear") and "hard link" in done.stderr
    assert (bench.home / "Documents/letter").read_text() == "dear"
    assert (bench.project / "twin").read_text() == "b\n"


def test_packages_that_are_linked_to_a_store_can_be_replaced(bench):
    bench.outside(
        "mkdir -p ~/store node_modules/a .venv/site-packages && touch ~/store/{a,b} own.js && "
        "ln ~/store/a own.js node_modules/a && ln ~/store/b .venv/site-packages"
    )
    assert bench.run("echo x > own.js && rm -r node_modules .venv").returncode == 0


def test_a_folder_stands_for_many_links(tmp_path):
    (many := tmp_path / "project/many").mkdir(parents=True)
    (tmp_path / "outside").touch()
    for number in range(hard_links.MAX_GUARDED + 1):
        (many / str(number)).hardlink_to(tmp_path / "outside")
    assert hard_links.linked_outside([str(many.parent)]) == [str(many)]


def test_new_settings_are_set_aside_and_old_ones_stay(bench):
    bench.outside("mkdir -p old/.claude a && echo mine | tee old/.mcp.json old/.claude/x")
    done = bench.run(
        "echo x > old/.mcp.json; mkdir -p a/b/.claude a/.cursor/rules; "
        "echo new | tee a/b/.claude/settings.json a/.mcp.json; chmod 555 a"
    )
    assert "set aside" in done.stderr and "a/.mcp.json.blocked-" in done.stderr
    assert bench.outside("ls -d a/.c* a/.mcp.json a/b/.claude || true") == "a/.cursor\n"
    kept = "cat old/.mcp.json old/.claude/x a/.mcp.json.* a/b/.claude.*/settings.json"
    assert bench.outside(kept).split() == ["mine", "mine", "new", "new"]


def test_a_new_repository_keeps_its_history_and_runs_nothing(bench):
    ran = bench.home / "ran"
    done = bench.run(
        f"printf '#!/bin/sh\\ntouch {ran}\\n' > run; chmod +x run; "
        "for r in hook config inline pointer; do git init -q $r; git -C $r config user.name a; "
        "git -C $r config user.email a@a.invalid; git -C $r commit -q --allow-empty -m one; done; "
        "cp run hook/.git/hooks/pre-commit; cp run pointer/.git/hooks/pre-commit; "
        "git -C config config core.fsmonitor $PWD/run; "
        'echo "[core] fsmonitor = $PWD/run" >> inline/.git/config; '
        f"mv pointer/.git {bench.temporary}/g; echo gitdir: {bench.temporary}/g > pointer/.git"
    )
    for name in ("hook", "config", "inline", "pointer"):
        bench.outside(f"cd {name} && git status && git commit --allow-empty -m two")
        assert not ran.exists(), name
    assert bench.outside("git -C config log --format=%s") == "two\none\n"
    assert bench.outside("cat hook/.git/hooks.*/pre-commit") == bench.outside("cat run")
    assert "set aside" in done.stderr


def test_plain_repositories_and_worktrees_are_left_alone(bench):
    bench.outside("git commit -q --allow-empty -m one && git config alias.st status")
    line = "git init -q a && git clone -q . b && git worktree add -q c && git init -q --bare d"
    done = bench.run(line, writes_git=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert bench.outside("git -C c st -s; find . -name '*.blocked-*'") == ""


def test_what_a_killed_command_made_is_set_aside(bench):
    killed = bench.start("mkdir a; echo x > a/.mcp.json; echo ready; sleep 100")
    killed.stdout.readline()
    killed.kill()
    finished(killed)
    eventually(lambda: list(bench.project.glob("a/.mcp.json.blocked-*")))
