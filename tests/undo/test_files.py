"""What is kept, what is not, and what undo leaves alone."""

import asyncio
import os
import sqlite3
import stat
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from remit.admin.actions.undo import chosen_steps
from remit.errors import Refused
from remit.host.undo import journal, plans, restore, snapshot, undoing
from remit.host.undo.copies import id_of, open_copies
from remit.host.undo.journal import Entry
from remit.host.undo.keeper import Keeper
from remit.host.undo.snapshot import Extent
from tests.support import require


@pytest.fixture
def git():
    require("git")


needs_git = pytest.mark.usefixtures("git")
SCRIPT = "python3 -c 'import os; os.system(\"{}\")'"


async def test_a_call_that_changes_nothing_costs_nothing(desk):
    desk.sh("echo 1 > a")
    for command in ("cat a", "ls -R", "grep -r 1 . > /dev/null", "mkdir -p ."):
        await desk.call(command)
    assert not os.path.exists(desk.shelf.file)


async def test_later_work_is_overwritten_only_when_asked_and_then_is_kept(desk):
    desk.sh("echo first > a; echo first > b")
    record = await desk.call("echo agent > a; echo agent > b; mkdir new; touch new/x")
    desk.sh("echo mine > a; echo mine > new/mine")
    assert desk.doubts(record) == {"a": plans.CHANGED, "b": "", "new/x": ""}
    desk.undo(record)
    assert [desk.read(name) for name in ("a", "b", "new/mine")] == ["mine\n", "first\n", "mine\n"]
    forced = desk.undo(record, overwrite=True)
    assert desk.read("a") == "first\n"
    desk.undo(forced)
    assert desk.read("a") == "mine\n"


async def test_work_between_two_calls_survives_undoing_the_session(desk):
    await desk.call("echo 1 > a")
    desk.sh("echo mine >> a")
    await desk.call("echo 2 >> a")
    assert desk.doubts() == {"a": plans.BETWEEN}


async def test_work_done_before_the_end_was_looked_at_is_later_work(desk):
    desk.sh("echo first > a")
    record = await desk.begin("echo agent > a")
    desk.sh("echo agent > a")
    ended = time.time_ns()
    desk.sh("sleep 0.05; echo mine > a")
    journal.finish(desk.shelf, record, "s", ended)
    assert desk.doubts(record) == {"a": plans.CHANGED}


async def test_without_a_reported_end_only_what_is_missing_returns_unasked(desk):
    desk.sh("echo 1 > a; echo 1 > b")
    record = await desk.begin("rm a; : > b")
    desk.sh("rm a; : > b")
    assert desk.doubts(record) == {"a": "", "b": plans.UNREPORTED}


async def test_a_checkpoint_does_not_claim_a_concurrent_calls_work(desk):
    script = await desk.begin(SCRIPT.format("true"))
    await desk.end(await _ran(desk, "echo other > b", "other session"))
    desk.sh("echo script > a")
    await desk.end(script)
    assert desk.doubts(script) == {"a": "", "b": plans.CONCURRENT}


async def _ran(desk, command, session):
    record = await desk.begin(command, session)
    desk.sh(command)
    return record


async def test_rewinding_reaches_what_a_background_job_did(desk):
    desk.sh("echo 1 > a")
    record = await desk.call(SCRIPT.format("true"))
    desk.sh("rm a")
    assert desk.doubts(record) == {}
    desk.undo(record, rewind=True)
    assert desk.read("a") == "1\n"


async def test_a_link_put_in_a_folders_place_leads_nothing_outside(desk):
    desk.sh("mkdir d ../elsewhere; echo 1 > d/a")
    record = await desk.call("rm d/a")
    desk.sh("rmdir d; ln -s ../elsewhere d")
    desk.undo(record, overwrite=True)
    assert desk.failed
    assert not os.listdir(desk.home / "elsewhere")


async def test_odd_names_pipes_and_locked_folders(desk):
    desk.sh(r"mkdir d; echo 1 > d/$(printf '\377'); echo 1 > 'd/a" + "\nb'; mkfifo p; chmod 555 d")
    before = desk.state()
    desk.undo(await desk.call("chmod u+w d; rm -r d/*; touch d/x; chmod 500 d"))
    assert (desk.state(), desk.failed) == (before, {})


async def test_a_copy_into_a_shared_folder_keeps_only_its_own_name(desk):
    desk.sh("echo new > a; echo old > ../tmp/a; echo other > ../tmp/b")
    record = await desk.call(f"cp a {desk.home}/tmp/")
    desk.sh("rm ../tmp/b")
    assert desk.doubts(record, rewind=True).keys() == {"../tmp/a"}
    desk.undo(record)
    assert desk.read("../tmp/a") == "old\n"


async def test_unpacking_in_a_shared_folder_copies_none_of_its_files(desk):
    desk.sh("echo new > a; tar cf a.tar a; echo other > ../tmp/b")
    record = await desk.call(f"tar xf a.tar -C {desk.home}/tmp")
    desk.sh("rm ../tmp/b")
    assert desk.doubts(record, rewind=True) == {}


async def test_files_outside_the_workspace_are_kept_only_once_allowed(desk):
    desk.sh("echo 1 > ../letter")
    desk.undo(await desk.call("rm ../letter"))
    assert desk.read("../letter") == "1\n"
    assert not desk.kept.scope.named


@needs_git
async def test_ignored_untracked_and_staged_work_returns_whatever_git_is_told(desk):
    desk.sh(
        "git init -q; echo 1 > a; printf '.env\\ndata/\\n' > .gitignore; git add .;"
        "git commit -qm 1;"
        "echo staged > a; git add a; printf 'work\\r\\n' > a; echo k > .env; mkdir data;"
        "echo rows > data/x; echo new > untracked; echo '* text eol=lf' > .git/info/attributes"
    )
    before = desk.state()
    desk.undo(await desk.call("git reset --hard && git clean -fdx"))
    assert desk.state() == before
    assert desk.sh("git show :a") == "staged\n"


@needs_git
async def test_a_repositorys_configuration_runs_nothing(desk):
    trap = f"touch {desk.home}/ran"
    desk.sh(
        f"git init -q; echo 1 > a; echo '* filter=x' > .gitattributes;"
        f"git config core.fsmonitor '{trap}';"
        f"git config filter.x.clean '{trap}'; git config filter.x.smudge '{trap}'"
    )
    desk.undo(await desk.call(SCRIPT.format("rm a")))
    assert desk.read("a") == "1\n"
    assert not (desk.home / "ran").exists()


@needs_git
@pytest.mark.parametrize("command", ["rm -rf lib", SCRIPT.format("rm -rf lib"), "mv lib moved"])
async def test_a_nested_repository_returns_with_its_history(desk, command):
    desk.sh("git init -q; git init -q lib; cd lib; echo 1 > a; git add a; git commit -qm unpushed")
    before = desk.state()
    desk.undo(await desk.call(command))
    assert desk.state() == before
    assert "unpushed" in desk.sh("git -C lib log")


@needs_git
@pytest.mark.parametrize("version", [2, 4])
async def test_only_true_build_output_goes_unkept(desk, version):
    folders = "node_modules dist src/dist build out target env .venv notes pkg/__pycache__"
    desk.sh(
        f"git init -q; for d in {folders}; do mkdir -p $d; echo 1 > $d/x; done;"
        r"printf '\357\273\277dist/\r\n/build\nenv\nnotes\n' > .gitignore;"
        "touch .venv/pyvenv.cfg target/CACHEDIR.TAG notes/CACHEDIR.TAG;"
        f"git add -f build/x; git commit -qm 1; git update-index --index-version {version}"
    )
    record = await desk.call(SCRIPT.format("find . -name x -delete"))
    assert set(desk.doubts(record)) == {"build/x", "out/x", "env/x", "notes/x"}


async def test_small_build_output_is_kept_when_it_is_named(desk):
    desk.sh("mkdir -p node_modules/x; echo 1 > node_modules/x/a")
    desk.undo(await desk.call("rm -r node_modules"))
    assert desk.read("node_modules/x/a") == "1\n"


@needs_git
@pytest.mark.parametrize(
    "command", ["git branch -D x", "git branch -df x", "git stash drop", "git checkout -B x"]
)
async def test_destroying_history_is_not_undoable(desk, command):
    await desk.begin(command)
    assert "history" in desk.kept.problem


@needs_git
async def test_deleting_a_merged_branch_loses_nothing(desk):
    await desk.begin("git branch -d x")
    assert not desk.kept.problem


WITH_A_COMMIT = "git init -q; echo 1 > a; git add a; git commit -qm 1"


@needs_git
@pytest.mark.parametrize("place", [".worktrees/fix", "../tmp/fix", "../beside"])
async def test_a_removed_worktree_returns_with_its_head_and_staged_work(desk, place):
    desk.workspace = desk.workspace.including([str(desk.home / "beside")])
    desk.sh(
        f"{WITH_A_COMMIT}; git worktree add -q {place}; cd {place};"
        "echo 2 > a; git commit -qam own; echo 3 > a; git add a; echo 4 > a; echo 5 > b"
    )
    look = f"cd {place} && git log --format=%s && git status --short && git show :a && cat a b"
    before = desk.sh(look)
    record = await desk.call(f"git worktree remove --force {place}")
    assert not desk.kept.problem and not (desk.project / place).exists()
    desk.undo(record)
    assert desk.sh(look) == before


@needs_git
@pytest.mark.parametrize(
    "command",
    [
        "git worktree remove -f fix",
        "git worktree remove twin; git worktree remove twin",
        "git worktree remove -f own/*",
        'git worktree remove own; git worktree remove "$(cat name)"',
        "git worktree move ../far/fix near && git worktree remove -f near",
        "git worktree remove -f ../other",
        "git worktree remove moved",
        "git --git-dir=../other/.git worktree remove -f own",
        "GIT_DIR=../other/.git git worktree remove -f own",
        "export GIT_COMMON_DIR=../other/.git; git worktree remove -f own",
        "git --git-dir=pointer worktree remove -f own",
        "git worktree remove own; rm a{1..9}{1..9}; git worktree remove fix",
    ],
)
async def test_removing_a_worktree_that_could_be_another_is_not_undoable(desk, command):
    desk.sh(
        f"{WITH_A_COMMIT}; for w in ../far/fix own twin; do git worktree add -q $w; done;"
        "git worktree add -qd ../far/twin; git clone -q . ../other;"
        "git -C ../other worktree add -qd ../far/own; echo gitdir: ../other/.git > pointer;"
        "git worktree add -q moved; mv moved elsewhere"
    )
    await desk.begin("git worktree remove own; git worktree remove never-made")
    assert not desk.kept.problem
    await desk.begin(command)
    assert "plainly name" in desk.kept.problem


@needs_git
async def test_a_worktree_returns_with_the_branch_that_was_deleted_beside_it(desk):
    desk.sh(f"{WITH_A_COMMIT}; git worktree add -q w -b fix/w")
    desk.undo(await desk.call("git worktree remove w && git branch -d fix/w"))
    assert desk.sh("git -C w status -sb") == "## fix/w\n"


async def test_a_file_too_large_to_keep_does_not_cost_the_others_their_checkpoint(desk):
    desk.sh("mkdir d; echo 1 > d/notes; truncate -s 3G d/data; truncate -s 2M d/shrinks")
    record = await desk.call(SCRIPT.format("rm d/notes; echo 2 > d/shrinks"))
    assert "2,048 MiB" in desk.kept.problem and not desk.kept.overwrites
    assert "MiB" in undoing.plan(desk.shelf, undoing.Selection("s", record)).unkept[record]
    desk.undo(record)
    assert (desk.read("d/notes"), desk.read("d/shrinks")) == ("1\n", "2\n")


async def test_what_may_be_the_last_form_of_a_large_file_is_not_removed_unasked(desk):
    desk.sh("truncate -s 3G data; truncate -s 2M rows")
    record = await desk.call(SCRIPT.format("gzip rows"))
    assert desk.doubts(record) == {"rows.gz": plans.FROM_UNKEPT}


@pytest.fixture
def cramped(desk):
    """A snapshot has room for 8 MiB."""
    desk.shelf = replace(desk.shelf, max_bytes=2**24)
    desk.keeper = Keeper(desk.shelf)
    return desk


@pytest.mark.parametrize(
    ("calls", "last_form"),
    [
        ([SCRIPT.format("gzip -f rows")], "rows.gz"),
        ([SCRIPT.format("gzip data"), "mv data.gz moved"], "moved"),
        (["cp rows backup; " + SCRIPT.format("rm rows")], "backup"),
        (["cp rows backup", SCRIPT.format("echo 1 >> rows")], "backup"),
        (["cp rows rows.gz", SCRIPT.format("echo 1 >> rows")], "rows.gz"),
        (["gzip -c data > packed", "rm data"], "packed"),
        (["gzip -c ../far > packed; rm ../far"], "packed"),
    ],
)
async def test_the_last_form_of_an_unkept_file_stays_whichever_call_made_it(
    cramped, calls, last_form
):
    cramped.sh("truncate -s 9M data ../far; truncate -s 2M rows; echo stale > rows.gz")
    for command in calls:
        await cramped.call(command)
    assert cramped.doubts()[last_form] == plans.FROM_UNKEPT


async def test_a_small_file_is_reverted_unasked_while_the_large_ones_are_there(cramped):
    cramped.sh("truncate -s 9M data; echo 1 > a")
    assert cramped.doubts(await cramped.call(SCRIPT.format("echo 2 > a"))) == {"a": ""}


@pytest.mark.parametrize("command", ["truncate -s 2M a", "mv rows a"])
async def test_a_kept_file_that_became_large_can_return_and_go_again(cramped, command):
    cramped.sh("truncate -s 9M data; truncate -s 2M rows; echo 1 > a")
    record = await cramped.call(SCRIPT.format(command))
    after = cramped.state()
    assert cramped.doubts(record) == {"a": plans.OUTGROWN}
    undo = cramped.undo(record, overwrite=True)
    assert cramped.read("a") == "1\n"
    cramped.undo(undo)
    assert cramped.state() == after


@pytest.mark.parametrize(
    "command",
    [
        SCRIPT.format("rm a; truncate -s 9M data"),
        SCRIPT.format("rm a; truncate -s 5M data more"),
        "rm a; truncate -s 9M data",
    ],
)
async def test_a_call_that_made_a_file_too_large_to_keep_can_be_undone(cramped, command):
    cramped.sh("echo 1 > a")
    cramped.undo(await cramped.call(command))
    assert cramped.read("a") == "1\n" and (cramped.project / "data").exists()


async def test_a_file_that_outgrew_the_room_returns_once_it_is_moved_away(cramped):
    cramped.sh("echo 1 | tee a log")
    record = await cramped.call(SCRIPT.format("echo 2 > a; truncate -s 9M log"))
    cramped.undo(record, overwrite=True)
    assert cramped.read("a") == "1\n" and (cramped.project / "log").stat().st_size > 2**23
    plan = undoing.plan(cramped.shelf, undoing.Selection("s", record))
    with pytest.raises(Refused, match="/log has grown too large"):
        chosen_steps(plan, True, "")
    cramped.sh("mv log ..")
    cramped.undo(record)
    assert cramped.read("log") == "1\n"


async def test_an_undo_does_not_make_room_by_erasing_what_it_is_about_to_put_back(cramped):
    fill = "head -c 6000000 /dev/urandom > a"
    cramped.sh(fill)
    first = cramped.state()
    record = await cramped.call(fill)
    cramped.sh(fill)
    later = cramped.state()
    undo = cramped.undo(record, overwrite=True)
    assert not cramped.failed and cramped.state() == first
    cramped.undo(undo)
    assert cramped.state() == later


@pytest.mark.parametrize(
    ("command", "overwrites"),
    [("cp big d", True), ("tee d/*", True), (": > d/big", True), ("cp small d", False)],
)
async def test_a_write_to_a_file_too_large_to_keep_is_noticed(desk, command, overwrites):
    desk.sh("mkdir d; touch big small d/small; truncate -s 3G d/big")
    await desk.begin(command)
    assert desk.kept.overwrites == overwrites


@needs_git
async def test_removing_a_worktree_with_commits_on_no_branch_is_not_undoable(desk):
    desk.sh(f"{WITH_A_COMMIT}; git worktree add -qd w")
    await desk.begin("git worktree remove w")
    assert not desk.kept.problem
    await desk.begin("git -C w commit -am 2 && git worktree remove w")
    assert "no branch" in desk.kept.problem
    desk.sh("git -C w commit -q --allow-empty -m 2")
    await desk.begin("git worktree remove w")
    assert "no branch" in desk.kept.problem


@needs_git
async def test_resetting_another_repository_is_kept_but_not_counted_as_undoable(desk):
    desk.sh("git init -q ../other; cd ../other; echo 1 > a; git add a; git commit -qm 1; echo 2 >a")
    desk.undo(await desk.call("cd ../other && git reset --hard"))
    assert "outside the workspace" in desk.kept.problem
    assert desk.read("../other/a") == "2\n"


async def test_a_project_that_is_not_here_is_not_undoable(desk):
    desk.project.rmdir()
    await desk.begin("rm -r src")
    assert "not on the machine" in desk.kept.problem


def _keep(shelf, path, record=1, began=0):
    return journal.keep(
        shelf, Entry(0, record, "s", began or time.time_ns(), 0, [Extent(bytes(path))])
    )


def test_what_is_too_large_is_refused_by_name_before_it_is_copied(desk):
    desk.sh("mkdir data; truncate -s 3G data/model")
    assert str(desk.project / "data") in _keep(desk.shelf, desk.project).problem
    assert os.path.getsize(desk.shelf.file) < 2**20


def test_a_nearly_full_disk_is_not_filled(desk, monkeypatch):
    desk.sh("echo 1 > a")
    monkeypatch.setattr(snapshot, "SPARE_DISK_BYTES", 2**60)
    assert "nearly full" in _keep(desk.shelf, desk.project).problem


def test_copies_are_private_and_never_of_remits_own_data(desk):
    (desk.home / ".remit/master.key").write_text("the master key")
    _keep(desk.shelf, desk.home)
    files = list((desk.home / ".remit/undo").iterdir())
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    with open_copies(desk.shelf) as copies:
        stored = b"".join(data for (data,) in copies.sql.execute("SELECT data FROM objects"))
    assert b"project" in stored
    assert b"master" not in stored


def test_old_copies_make_room_and_are_erased(desk):
    shelf, file = replace(desk.shelf, max_bytes=2**22), desk.project / "a"
    file.write_bytes(b"a week old" * 100)
    _keep(shelf, file, began=time.time_ns() - 8 * 86400 * 10**9)
    journal.prune(shelf)
    assert not undoing.has_entries(shelf, "s")
    assert "a week old" not in desk.sh("cat ../.remit/undo/* | tr -cd '[:print:]'")
    for record in range(2, 20):
        file.write_bytes(content := os.urandom(2**19))
        assert not _keep(shelf, file, record).problem
        with open_copies(shelf) as copies:
            assert copies.size() <= shelf.max_bytes
    assert not undoing.has_entries(shelf, "s", 2)
    file.unlink()
    desk.undo(19)
    assert file.read_bytes() == content


def test_the_copies_of_a_call_that_is_being_decided_are_not_pruned(desk):
    shelf, file = replace(desk.shelf, max_bytes=2**22), desk.project / "a"
    file.write_text("first")
    deciding = _keep(shelf, file, record=0)
    for record in range(2, 12):
        file.write_bytes(os.urandom(2**20))
        _keep(shelf, file, record)
    journal.add(shelf, [replace(deciding, record=1)])
    desk.undo(1, overwrite=True)
    assert file.read_text() == "first"


async def test_many_files_return_in_batches_and_leave_no_drafts(desk, monkeypatch):
    monkeypatch.setattr(restore, "BATCH_FILES", 4)
    monkeypatch.setattr(restore, "FEW_FILES", 2)
    desk.sh("mkdir d; for n in $(seq 9); do echo $n > d/$n; done; ln -s 1 d/link")
    first = desk.state()
    record = await desk.call("rm -r d")
    steps = undoing.plan(desk.shelf, undoing.Selection("s", record)).steps
    desk.sh("mkdir d; echo later > d/5")
    with open_copies(desk.shelf) as copies:
        failed = restore.restore(copies, steps[1:])
    assert failed == {bytes(desk.project / "d/5"): "it changed just now"}
    assert desk.state() == first | {"d/5": (first["d/5"][0], b"later\n")}


async def test_the_placeholders_of_a_running_sandbox_are_not_a_calls_work(desk):
    record = await desk.begin(SCRIPT.format("true"))
    desk.sh("mkdir -m 1755 .claude .codex; touch .codex/config.toml")
    await desk.end(record)
    assert set(desk.doubts(record)) == {".codex", ".codex/config.toml"}


async def test_copies_go_to_a_new_file_once_the_old_one_is_deleted(desk):
    desk.sh("echo 1 > a")
    await desk.call("echo 2 > a")
    desk.sh("rm -r ../.remit/undo")
    record = await desk.call("echo 3 > a")
    with closing(sqlite3.connect(desk.shelf.file)) as sql:
        assert sql.execute("SELECT record FROM entries").fetchall() == [(record,)]


async def test_a_large_project_is_copied_ahead_and_a_small_one_is_not(desk):
    desk.sh("echo work > a")
    desk.keeper.prepare(desk.workspace)
    await asyncio.wait(desk.keeper._preparing)
    assert not os.path.exists(desk.shelf.file)
    desk.sh("truncate -s 20M large")
    (keeper := Keeper(desk.shelf)).prepare(desk.workspace)
    await asyncio.wait(keeper._preparing)
    with open_copies(desk.shelf) as copies:
        assert copies.get(id_of(b"work\n")) == b"work\n"
    assert not undoing.has_entries(desk.shelf, "s")
