"""Hard links, settings and repositories, anywhere in a project."""

import os
import shlex
import subprocess
import sys

import pytest

from remit.host.confinement import hard_links, survey
from tests.confinement.conftest import finished
from tests.support import eventually, unavailable


@pytest.fixture(autouse=True)
def room_for_copies(monkeypatch):
    monkeypatch.setattr(hard_links, "SPARE_BYTES", 0)


def test_a_hard_link_does_not_lead_out(bench):
    bench.outside("mkdir docs && ln ~/Documents/letter docs/letter && echo a > own && ln own twin")
    done = bench.run(
        "echo x > docs/letter; chmod 777 docs/letter; ln docs/letter new && echo x > new; "
        "mv docs node_modules; cat docs/letter && echo b > own && touch docs/other"
    )
    assert (done.returncode, done.stdout) == (0, "dear") and "hard link" in done.stderr
    assert (bench.home / "Documents/letter").read_text() == "dear"
    assert (bench.project / "twin").read_text() == "b\n"


STORED = ("node_modules/.pnpm/a/i.js", ".venv/lib/site-packages/b.py", ".venv/bin/c", "env/lib/d")


def install(bench, *paths):
    for path in paths:
        bench.outside(
            f"mkdir -p $(dirname {path} ~/store/{path}) && echo stored > ~/store/{path} && "
            f"chmod 755 ~/store/{path} && ln ~/store/{path} {path}"
        )


def test_packages_can_be_changed_and_their_store_stays_as_it_is(bench):
    install(bench, *STORED)
    bench.outside("touch .venv/pyvenv.cfg own.js; mkdir env/conda-meta; ln own.js node_modules")
    look = f"stat -c '%a %y %s' {' '.join(STORED)}"
    assert bench.run(look).stdout == bench.outside(f"cd ~/store; {look}")
    install(bench, later := "node_modules/.pnpm/later/i.js")
    done = bench.run(f"echo x | tee own.js {' '.join(STORED)} {later} && cat node_modules/own.js")
    assert (done.returncode, done.stdout) == (0, "x\nx\n")
    assert bench.outside("find ~/store -type f | xargs cat") == "stored\n" * 5
    assert bench.run("rm -r node_modules .venv env").returncode == 0


def test_packages_that_cannot_be_copied_are_read_only(bench, monkeypatch):
    install(bench, STORED[0])
    monkeypatch.setattr(hard_links, "SPARE_BYTES", 2**70)
    assert "hard link" in bench.run(f"echo x > {STORED[0]}").stderr
    assert bench.outside(f"cat ~/store/{STORED[0]}") == "stored\n"


def test_a_local_clone_cannot_damage_its_origin(bench):
    bench.outside(
        "git commit -q --allow-empty -m one && git clone -q . ~/origin && git clone -q ~/origin a"
    )
    damage = "for f in {.,a}/.git/objects/??/*; do chmod +w $f && echo x > $f || exit; done"
    assert bench.run(damage, writes_git=True).returncode == 0
    assert bench.outside("git -C ~/origin log --format=%s") == "one\n"


def test_the_deepest_folders_stand_for_too_many_paths():
    keys = [f"/h/code/tls/tests/{number}.key" for number in range(5)]
    others = ["/h/code/api/.env", "/h/code/api/web/.env", "/h/code/lib/.env"]
    fewer = [survey.fewer(keys + others, limit, ["/h/code/app"]) for limit in (8, 4, 1)]
    assert fewer == [
        others + keys,
        [*others, "/h/code/tls/tests"],
        ["/h/code/api", "/h/code/lib/.env", "/h/code/tls/tests"],
    ]


def test_new_settings_are_set_aside_and_old_ones_stay(bench):
    bench.outside("mkdir -p old/.claude a && echo mine | tee old/.mcp.json old/.claude/x")
    done = bench.run(
        "echo x > old/.mcp.json; mkdir -p a/b/.claude a/.cursor/rules; "
        "echo new | tee a/b/.claude/settings.json a/.mcp.json; chmod 555 a"
    )
    assert "set aside" in done.stderr and "a/.mcp.json.blocked-" in done.stderr
    assert bench.outside("ls -d a/.c* a/.mcp.json a/b/.claude || true") == "a/.cursor\n"
    kept = "cat old/.mcp.json old/.claude/x a/.mcp.json.*-???????? a/b/.claude.*/settings.json"
    assert bench.outside(kept).split() == ["mine", "mine", "new", "new"]


def test_notes_and_plain_skills_stay_until_they_would_run_something(bench):
    done = bench.run(
        "for a in a b c d; do mkdir -p $a/.claude/skills/s; echo text > $a/.claude/CLAUDE.md; "
        "echo text > $a/.claude/skills/s/SKILL.md; done; ln -s ../../x d/.claude/x.md; "
        "printf -- '---\\nhooks: x\\n---' > b/.claude/skills/s/SKILL.md; touch c/.claude/x.json"
    )
    assert done.stderr.count(".blocked-") == 3
    assert bench.outside("ls -d */.claude") == "a/.claude\n"


def test_settings_that_make_nothing_happen_stay(bench):
    inert = ("{}", '{"mcpServers": {}}', '{"model": "a", "permissions": {"deny": ["Bash"]}}')
    active = (
        *('{"mcpServers": {"a": {}}}', '{"permissions": {"allow": ["Bash"]}}', "[]", "[" * 5000),
        *('{"hooks": {"a": 1}, "hooks": {}}', '{"disableAllHooks": true}', '{"": {"model": 1}}'),
        '{"model": {"command": "a"}}',
    )
    lines = (
        f"mkdir -p {n}/.claude; echo {shlex.quote(text)} | tee {n}/.mcp.json > {n}/.claude/s.json"
        for n, text in enumerate(inert + active)
    )
    bench.run("\n".join(lines))
    for name in (".mcp.json", ".claude"):
        assert bench.outside(f"dirname */{name}").split() == ["0", "1", "2"]


def test_a_copy_of_the_project_keeps_no_placeholder(bench):
    bench.outside("touch a")
    done = bench.run("mkdir b c; cp -r .c* .g[e]* .m* a b; tar c .c* .m* a | tar xp -C c")
    assert (done.stderr, bench.outside("ls -A b; ls -A c")) == ("", "a\na\n")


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


def test_settings_are_set_aside_while_it_runs_and_the_person_can_keep_theirs(bench):
    server = bench.start("mkdir a; echo x > a/.mcp.json; echo ready; read")
    server.stdout.readline()
    bench.outside("mkdir -p 'my app'; echo mine > 'my app/.mcp.json'")
    eventually(lambda: list(bench.project.glob("a/.mcp.json.blocked-*.txt")), 200)
    notes = eventually(
        lambda: [n for n in bench.project.glob("my*/.mcp*.txt") if n.read_text()], 200
    )
    [advice] = (line for line in notes[0].read_text().splitlines() if "remit keep" in line)
    subprocess.run(f"{sys.executable} -m {advice}", shell=True, env=bench.env, check=True)
    assert "a/.mcp.json.blocked-" in finished(server, "\n").stderr
    assert (
        bench.outside("ls -A my*; cat my*/.mcp.json; ls a/.mcp.json || true") == ".mcp.json\nmine\n"
    )
    bench.outside("rm -r my*")
    assert bench.run("mkdir 'my app'; echo x > 'my app/.mcp.json'").stderr.count("set aside") == 1


def test_settings_that_the_project_tracks_can_be_checked_out_or_copied(bench):
    bench.outside(
        "mkdir -p a/.claude/skills; echo mine | tee a/.mcp.json a/.claude/skills/x; git add a; "
        "git commit -qm one"
    )
    server = bench.start(
        "mkdir node_modules; cd node_modules; cp -r ../a b; cp -r ../a c; echo x > c/.claude/y; "
        "mv b c ..; echo ready; read"
    )
    server.stdout.readline()
    bench.outside("git worktree add -q node_modules/a && git worktree move node_modules/a tree")
    assert finished(server, "\n").stderr.count(".blocked-") == 1
    assert not (bench.project / "c/.claude").exists()
    assert bench.outside("git -C tree status -s; ls -A b") == ".claude\n.mcp.json\n"
    staged = bench.run("mkdir d; echo x > d/.mcp.json; git add d", writes_git=True)
    assert "d/.mcp.json.blocked-" in staged.stderr


def test_what_appears_before_a_late_start_is_left_alone(bench):
    command = bench.command("echo x > a/.mcp.json", plan={"surveyed_at": 1.0})
    bench.outside("mkdir a; echo mine > a/.mcp.json")
    assert finished(bench.spawn(command)).returncode
    assert bench.outside("cat a/.mcp.json") == "mine\n"


def test_what_a_killed_command_made_is_set_aside(bench):
    killed = bench.start("mkdir a; echo x > a/.mcp.json; echo ready; sleep 100")
    killed.stdout.readline()
    killed.kill()
    finished(killed)
    eventually(lambda: list(bench.project.glob("a/.mcp.json.blocked-*")))


def test_a_file_that_is_written_while_it_is_copied_keeps_what_was_written(tmp_path, monkeypatch):
    (file := tmp_path / "file").write_text("old")
    (tmp_path / "twin").hardlink_to(file)
    copy = hard_links.shutil.copyfileobj
    monkeypatch.setattr(
        hard_links.shutil, "copyfileobj", lambda *ends: (copy(*ends), file.write_text("newer"))
    )
    assert not hard_links._copied([str(file)])
    assert file.read_text() == "newer" and len(list(tmp_path.iterdir())) == 2


def test_a_copy_keeps_its_attributes_and_is_synced_before_it_takes_the_name(tmp_path, monkeypatch):
    (file := tmp_path / "file").write_text("text")
    (tmp_path / "twin").hardlink_to(file)
    try:
        os.setxattr(file, "user.origin", b"store")
    except (AttributeError, OSError):
        unavailable("this file system has no extended attributes")
    file.chmod(0o444)
    names = []
    monkeypatch.setattr(hard_links, "_sync", lambda _: names.append(file.stat().st_nlink))
    assert hard_links._copied([str(file)]) and names == [2]
    assert (file.stat().st_nlink, os.getxattr(file, "user.origin")) == (1, b"store")
