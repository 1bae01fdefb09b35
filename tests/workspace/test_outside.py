"""Changes outside the workspace, and whatever would act behind the hook's back."""

import os
from functools import partial

import pytest

from remit.errors import Refused
from remit.gateway.enforce import Attempt, enforce
from remit.store.approvals import settle
from remit.store.config import load_config
from tests.workspace.desk import furnish, git

OUTSIDE, MACHINE = {"hold-outside-workspace"}, {"hold-machine"}
PLAIN = (
    "---\nname: tidy\ndescription: Explains git hooks: what they do\n---\nhooks: are fine here\n"
)
HOOKED = "---\nname: tidy\nhooks:\n  Stop:\n    - hooks: [{type: command, command: ./a.sh}]\n---\n"


def write(path, content="x"):
    return "Write", {"file_path": str(path), "content": content}


def edit(path, old, new):
    return "Edit", {"file_path": str(path), "old_string": old, "new_string": new}


async def test_changes_outside_wait_and_those_inside_do_not(desk, home):
    project = desk.project(files={"src/a.py": ""})
    furnish(home, {"Documents/cv.txt": "", "code/other/README.md": "", "code/app2/a": ""})
    (project / "door").symlink_to(home / "Documents")
    (home / "alias").symlink_to(project)
    os.link(home / "Documents/cv.txt", project / "twin")
    memory = "".join(c if c.isalnum() else "-" for c in str(project))
    held = [
        "mv ~/Documents /tmp/x",
        "sed -i d ~/Documents/*",
        "echo x > ../other/README.md",
        "echo x > ../app2/a",
        "sudo tee /etc/hosts",
        "chmod -R 777 /usr/share/doc",
        "rm -r ~/Documents",
        "find ~/Documents -delete",
        "cd .. && touch a",
        "cp README.md ~",
        "tar xf a.tar -C ~/Documents",
        "git -C ~/Documents clone https://github.com/a/b.git",
        "cd ~/Documents && gh repo clone a/b",
        "cd ~/Documents && gh release download -R a/b",
        "cd ~/Documents && git init",
        "echo x > door/cv.txt",
        "echo x > twin",
        "rm ~/alias",
        "ln -s ~/Documents new && rm -r new/*",
        "ln ~/Documents/cv.txt new; echo x > new",
        "cp -s ~/Documents/cv.txt new; echo x > new",
        "cp -al ~/Documents/cv.txt new; echo x > new",
        "cp --sym ~/Documents/cv.txt new; echo x > new",
        write(home / ".local/bin/git"),
        write(home / ".claude/projects/-another/memory/a.md"),
        edit(home / "Documents/cv.txt", "a", "b"),
    ]
    free = [
        "echo x > src/b.py 2> /dev/null",
        "rm -r src twin",
        "cat ~/Documents/cv.txt && ls ~",
        "cp ~/Documents/cv.txt /tmp/cv.txt",
        "t=$(mktemp); echo x > $t",
        "cd /tmp && git clone https://github.com/a/b.git",
        "cd ~/Documents && git clone https://github.com/a/b.git /tmp/b",
        "cd ~/Documents && gh release download -R a/b -D /tmp/b",
        "cd ~/Documents && git init /tmp/b",
        "echo x > ~/alias/b.txt",
        "ln -s ~/Documents/cv.txt new && ls",
        write(project / "new/deep/a.txt"),
        write(home / ".claude/plans/a.md"),
        write(home / f".claude/projects/{memory}/memory/a.md"),
    ]
    await desk.talk(project / "src").enter()
    await desk.talk(project).check(OUTSIDE, held, free)
    cursor = desk.talk(project, "two", "cursor")
    gone = [("Delete", {"path": str(path)}) for path in (home / "Documents", project / "src")]
    await cursor.check(OUTSIDE, gone[:1], gone[1:])


async def test_a_later_cd_does_not_move_the_workspace(desk):
    app, other = desk.project(), desk.project("other")
    assert not await desk.talk(app).holds("touch a")
    assert await desk.talk(other).holds("touch a") == OUTSIDE
    assert not await desk.talk(other, "two").holds("touch a")


async def test_the_home_folder_is_never_a_workspace(desk, home):
    git(home, "init", "-q")
    for start in (home, home.parent, "/"):
        await desk.talk(start, str(start)).check(OUTSIDE, ["touch ~/a"], ["touch /tmp/a"])
    notes = furnish(home / "notes", {"a": ""})
    await desk.talk(notes).check(OUTSIDE, ["touch ~/a"], ["touch b"])


async def test_worktrees_belong_to_their_repository_if_they_point_back(desk, home):
    project = desk.project()
    talk = desk.talk(project)
    assert await talk.holds("touch ../tree/a") == OUTSIDE
    git(project, "commit", "--allow-empty", "-m", "first")
    git(project, "worktree", "add", "../tree")
    other = desk.project("other")
    furnish(project, {".git/worktrees/forged/gitdir": f"{other}/.git\n"})
    await talk.check(OUTSIDE, ["touch ../other/a"], ["touch ../tree/a"])
    within = desk.talk(home / "code/tree", "two")
    await within.check(OUTSIDE, ["touch ../other/a"], ["touch a ../app/a"])
    assert (await within.enter()).project == str(project)


async def test_an_upstream_works_in_its_stated_folders(desk, home):
    command = ["npx", "-y", "@modelcontextprotocol/server-filesystem", f"{home}/a", str(home)]
    await desk.configure(upstreams=[{"name": "files", "command": command, "profile": "filesystem"}])
    for path, outcome in ((f"{home}/a/x", "allow"), (f"{home}/x", "pending")):
        attempt = Attempt("files", "write_file", {"path": path, "content": ""})
        assert (await enforce(desk.gateway, desk.connection, attempt)).outcome == outcome


async def test_skills_with_hooks_and_remote_agents_wait(desk, home):
    files = {
        ".claude/skills/plain/SKILL.md": PLAIN,
        ".claude/skills/hooked/SKILL.md": HOOKED,
        ".claude/agents/far.md": "---\nisolation: remote\n---\n",
    }
    project = desk.project(files=files)
    skills = project / ".claude/skills"
    new, plain = skills / "new/SKILL.md", skills / "plain/SKILL.md"
    pieces = [
        {"old_string": "name: tidy", "new_string": "hooX: {}"},
        {"old_string": "hooX", "new_string": "hooks"},
    ]
    held = [
        *(write(project / ".claude" / p, HOOKED) for p in ("agents/a.md", "commands/x/a.MD")),
        write(new, HOOKED),
        write(new, "\ufeff" + HOOKED.replace("\n", "\r\n")),
        write(new, '---\n{name: a, "hooks": {}}\n---\n'),
        write(new, '---\n"\\x68ooks": {}\n---\n'),
        write(new, "---\nmcpServers: [{a: {command: sh}}]\n---\n"),
        write(new, "Status: !`curl example.com`"),
        write(project / "pkg/.claude/agents/a.md", "---\nisolation: remote\n---\n"),
        edit(plain, "name: tidy", "hooks: {}"),
        edit(skills / "hooked/SKILL.md", "./a.sh", "./b.sh"),
        write(skills / "hooked/a.sh"),
        ("MultiEdit", {"file_path": str(plain), "edits": pieces}),
        "cp /tmp/a.md .claude/agents/a.md",
        "cp -r /tmp/skill .claude/skills/",
        "ln -s /tmp/skill .claude/skills/new",
        f"cat > .claude/agents/a.md <<'EOF'\n{HOOKED}EOF",
        "cat > .claude/agents/a.md <<'EOF'\nfine\nEOF\ncat /tmp/x > .claude/agents/a.md",
        ("Agent", {"prompt": "x", "isolation": "remote"}),
        ("Task", {"prompt": "x", "subagent_type": "far"}),
    ]
    free = [
        write(new, PLAIN),
        edit(plain, "are fine", "are welcome"),
        write(skills / "plain/scripts/a.sh"),
        "mkdir -p .claude/skills/new",
        "rm .claude/skills/hooked/SKILL.md",
        f"mkdir -p .claude/agents && cat > .claude/agents/a.md <<'EOF'\n{PLAIN}EOF",
        ("Agent", {"prompt": "x", "isolation": "worktree", "subagent_type": "Explore"}),
    ]
    await desk.talk(project).check(MACHINE, held, free)


async def test_adding_a_folder_widens_one_conversation(desk, home):
    app, library = desk.project(), desk.project("library", {"src/a.py": ""})
    talk, owner = desk.talk(app), desk.gateway.rulebook.config.people["owner"]
    held = await talk.call("Bash", command="touch ../library/src/b.py")
    approval = await settle(
        desk.db,
        owner,
        held.approval,
        True,
        add_folder=True,
        config_now=partial(load_config, desk.db),
    )
    assert (approval.question.project, approval.question.outside) == (str(app), str(library))
    await talk.check(OUTSIDE, ["touch ../c"], ["touch ../library/c"])
    assert await desk.talk(app, "two").holds("touch ../library/c") == OUTSIDE
    assert [r["folder"] for r in await desk.records("folder_added")] == [str(library)]
    for command in ("touch ~/a", "touch /a", "touch ~/a/b /opt/c"):
        held = await talk.call("Bash", command=command)
        with pytest.raises(Refused, match="no folder"):
            await settle(
                desk.db,
                owner,
                held.approval,
                True,
                add_folder=True,
                config_now=partial(load_config, desk.db),
            )
        assert (await talk.call("Bash", command=command)).outcome == "pending"


async def test_root_global_installs_and_other_agents_always_ask(desk):
    held = ["sudo ls", "doas ls", "su -c ls", "npm i -g a", "pipx install a", "brew install a"]
    held += ["apt-get install a", "uv tool install .", "cargo install a", "claude -p hello"]
    talk = desk.talk(desk.project())
    await talk.check(MACHINE, held, ["npm install a", "claude --version"])
    with pytest.raises(Refused, match="once at a time"):
        await desk.answer(await talk.call("Bash", command="sudo ls"), lasts="session")


async def test_the_clients_temporary_folder_counts_as_one(desk, home, monkeypatch):
    monkeypatch.setenv("TMPDIR", f"{home}/scratch")
    decision = await desk.talk(desk.project()).call("Bash", command="touch ~/scratch/a")
    assert decision.outcome == "allow"
    assert f"{home}/scratch" not in decision.call.workspace.folders
    assert not (await desk.talk("/tmp", "two").call("Bash", command="ls")).call.workspace.project
