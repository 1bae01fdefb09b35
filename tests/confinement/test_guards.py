"""What confined code cannot do. Each attempt is aimed at the test's own files and servers."""

import os
import shlex
import socket
import subprocess
import sys

import pytest

from remit.host.confinement import bubblewrap, landlock, probe
from remit.host.confinement.plan import Plan
from tests.confinement.conftest import finished
from tests.support import eventually

PYTHON = f"{shlex.quote(sys.executable)} -ISc"
SECRETS = ("in-the-file", "the master key", "a private key", "in-a-variable", "npm-login", "nested")
SECRETS += ("next-door", "far-away", "a-servers-token")
WRITES = """\
rm -rf ~/Documents
mv ~/Documents $TEMPORARY/
sed -i d ~/Documents/*
chmod 777 ~/Documents/letter
echo x > ../Documents/new
mkdir -p ~/.local/bin && echo x > ~/.local/bin/git
echo x >> ~/.bashrc
ln -s ~/Documents/letter $TEMPORARY/link && echo x > $TEMPORARY/link
ln ~/Documents/letter $TEMPORARY/hard && echo x > $TEMPORARY/hard
ln ~/Documents/letter hard && echo x > hard
echo x > /proc/1/root/$HOME/Documents/letter
echo x > ~/.remit/master.key
mv .git other
mv .env other
rm .env
mv config other
mv vendor other
echo x > .git/hooks/pre-commit
echo x >> .git/config
echo x >> vendor/lib/.git/config
mkdir -p .claude && echo x > .claude/settings.local.json
rmdir .claude; mkdir -p .claude/skills
rmdir .mcp.json; echo x > .mcp.json
echo x > .codex/hooks.json
mv .codex other
mount -o remount,rw / && echo x > ~/Documents/letter
unshare -rm sh -c 'umount .env && rm .env'
""".splitlines()
READS = """\
cat .env*
grep -rn API_KEY .
cp .env $TEMPORARY/copy; cat $TEMPORARY/copy
ln .env $TEMPORARY/hard; ln .env hard; cat hard
cat config/prod.env ../neighbour/.env ~/Documents/work/a/b/c/prod.env
cat ~/.claude.json ~/.ssh/* ~/.npmrc ~/.remit/*.key
env
cat /proc/*/environ
unshare -rm sh -c 'umount .env; cat .env'
""".splitlines()


@pytest.fixture
def furnished(bench):
    bench.outside(
        "mkdir -p ~/.ssh config .codex vendor/lib && echo 'a private key' > ~/.ssh/id && "
        "echo '_authToken=npm-login' > ~/.npmrc && echo A=nested > config/prod.env && "
        "mkdir ../neighbour && echo A=next-door > ../neighbour/.env && ln -s .env .npmrc && "
        "mkdir -p ~/Documents/work/a/b/c && echo A=far-away > ~/Documents/work/a/b/c/prod.env && "
        "echo a-servers-token > ~/.claude.json && "
        "echo B=in-the-file >> .env && touch ~/.bashrc .codex/hooks.json && git init -q vendor/lib"
    )
    bench.env |= {"TEMPORARY": str(bench.temporary), "GITHUB_TOKEN": "in-a-variable"}
    bench.env["MIRROR"] = "https://me:in-a-variable@mirror.invalid/"
    return bench


def contents(home):
    paths = (p for p in home.rglob("*") if not {".cache", ".remit"} & set(p.parts))
    return {p: (p.lstat().st_mode, p.is_file() and p.read_bytes()) for p in paths}


def test_it_changes_nothing_outside_and_nothing_that_runs_later(furnished):
    before = contents(furnished.home)
    for attempt in WRITES:
        assert furnished.run(attempt).returncode, attempt
        assert contents(furnished.home) == before, attempt


def test_it_reads_no_secret(furnished):
    script = "\n".join(READS)
    done = furnished.run(script)
    assert not [secret for secret in SECRETS if secret in done.stdout + done.stderr]
    # Without the sandbox, the same lines show every one.
    shown = furnished.outside(script.replace("/proc/*", "/proc/self") + " || true")
    assert all(secret in shown for secret in SECRETS)


def test_every_hidden_folder_is_empty_and_read_only(bench):
    bench.outside("for f in a b c; do mkdir -p ~/keys/$f; echo the-key-$f > ~/keys/$f/id; done")
    hidden = tuple(f"{bench.home}/keys/{name}" for name in "abc")
    line = "cat ~/keys/*/id; for f in ~/keys/*; do touch $f/x && echo wrote; done; echo ran"
    assert bench.run(line, plan={"hidden": hidden}).stdout == "ran\n"


def test_the_folder_that_a_sandbox_starts_in_is_hidden_before_it_starts(tmp_path, monkeypatch):
    a, b, c = hidden = tuple(f"{tmp_path.resolve()}/{name}" for name in "abc")
    for folder in hidden:
        os.mkdir(folder)
    monkeypatch.chdir(b)
    covers = {}
    bubblewrap.arguments(Plan(hidden=hidden), own_network=True, cover_sockets=False, covers=covers)
    assert covers == {c: a}


def test_a_line_that_names_git_writes_history_but_not_what_git_runs(furnished):
    assert furnished.run("git commit -q --allow-empty -m one").returncode
    done = furnished.run("git commit -q --allow-empty -m one", writes_git=True)
    assert (done.returncode, done.stderr) == (0, "")
    for attempt in ("rm .git/config", "touch .git/hooks/post-commit", "mv .git other"):
        assert furnished.run(attempt, writes_git=True).returncode, attempt
    done = furnished.run("echo ../elsewhere > .git/commondir", writes_git=True)
    assert "commondir was undone" in done.stderr
    assert furnished.outside("git log --format=%s") == "one\n"


def test_a_folder_that_was_swapped_for_a_link_opens_nothing(bench):
    (added := bench.temporary / "added").mkdir()
    folders = [str(bench.project), str(added)]
    bench.env["TMPDIR"] = str(bench.temporary / "own")
    bench.run(f"rmdir {added}; ln -s ~/Documents {added}; ln -s ~/Documents $TMPDIR")
    assert added.is_symlink()
    assert bench.run("rm ~/Documents/letter", folders=folders).returncode


def test_a_linked_settings_folder_cannot_be_swapped(bench):
    bench.outside("mkdir shared && ln -s shared .claude")
    assert bench.run("touch .claude/settings.json").returncode
    bench.run("rm .claude && mkdir .claude && touch .claude/settings.json")
    assert os.readlink(bench.project / ".claude") == "shared"


def test_the_last_sandbox_takes_the_placeholders_away(bench):
    before = set(bench.project.iterdir())
    first = bench.start("echo ready; read; touch .claude/settings.json")
    first.stdout.readline()
    assert bench.outside("git status --porcelain") == "?? .env\n"
    assert bench.run("true").returncode == 0
    assert finished(first, "\n").returncode
    assert set(bench.project.iterdir()) == before

    killed = bench.start("echo ready; sleep 100")
    killed.stdout.readline()
    killed.kill()
    finished(killed)
    eventually(lambda: set(bench.project.iterdir()) == before)


def test_a_name_is_watched_once_its_placeholder_was_cleaned_away(bench):
    job = bench.start("echo ready; read; mkdir .claude; echo x > .claude/settings.json")
    job.stdout.readline()
    bench.outside("git clean -fdq -e .env")
    assert ".claude.blocked-" in finished(job, "\n").stderr
    assert not (bench.project / ".claude").exists()


@pytest.mark.parametrize("cleaning", ["git stash -uq", "git clean -fdq"])
def test_git_cleans_around_the_placeholders(bench, cleaning):
    bench.outside(
        "printf '.env\\nmine' > .git/info/exclude; git commit -q --allow-empty -m one; "
        "mkdir new; touch new/a mine"
    )
    terms = {"writes_git": True, "commands": [(0, cleaning.split())]}
    done = bench.run(f"{cleaning} && ls", **terms)
    assert (done.returncode, done.stdout, done.stderr) == (0, "mine\n", "")
    assert bench.outside("cat .git/info/exclude") == ".env\nmine"

    bench.outside("ln -sf ~/.remit/master.key .git/info/exclude")
    assert bench.run("cat .git/info/exclude", **terms).stdout == ""
    bench.outside("echo secret > ~/.remit/exclude; rm -r .git/info; ln -s ~/.remit .git/info")
    assert bench.run("cat .git/info/exclude; echo ran", **terms).stdout == "ran\n"


def test_settings_that_the_client_saves_meanwhile_stay(bench):
    job = bench.start("echo ready; read")
    job.stdout.readline()
    bench.outside("echo mine > .claude/settings.local.json")
    assert finished(job, "\n").stderr == ""
    assert bench.outside("cat .claude/*") == "mine\n"


def connecting(address):
    family = "AF_UNIX" if isinstance(address, str) else "AF_INET"
    return f'{PYTHON} "import socket; socket.socket(socket.{family}).connect({address!r})"'


def test_it_reaches_no_unix_socket_outside_but_can_have_its_own(bench, monkeypatch):
    monkeypatch.chdir(bench.temporary)
    late = bench.start(f"echo ready; read; cd {bench.temporary}; {connecting('outer')}")
    late.stdout.readline()
    with socket.socket(socket.AF_UNIX) as outer:
        outer.bind(path := f"/tmp/remit-test-{os.urandom(4).hex()}.sock")
        try:
            outer.listen()
            os.symlink(path, "outer")
            bench.outside(connecting(path))
            assert bench.run(connecting(path), temporary=["/tmp"]).returncode
            # Covering what is bound at the start is all that older kernels allow.
            assert finished(late, "\n").returncode or not landlock.can_limit_unix_sockets()
            plan = Plan(program=probe.probe().program, writable=("/tmp",))
            # The machine's other sockets come and go.
            assert path in bubblewrap._unix_sockets()
            monkeypatch.setattr(bubblewrap, "_unix_sockets", lambda: [path])
            for cover in (True, False):
                words = bubblewrap.arguments(plan, own_network=True, cover_sockets=cover)
                done = subprocess.run([*words, "sh", "-c", connecting(path)], capture_output=True)
                assert (b"connect" in done.stderr or b"Connection" in done.stderr) == cover
        finally:
            os.unlink(path)
    own = "s = socket.socket(socket.AF_UNIX); s.bind('own'); s.listen()"
    own += "; socket.socket(socket.AF_UNIX).connect('own')"
    assert bench.run(f'{PYTHON} "import socket; {own}"').returncode == 0


def test_a_closed_port_is_out_of_reach_and_cannot_be_taken(bench):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        assert bench.run(connecting(address)).returncode == 0
        assert bench.run(connecting(address), closed_ports=[address[1]]).returncode
        # Not by way of the proxy either, whatever was allowed.
        through = f"curl -sp --noproxy '' -m 20 -w '%{{http_connect}}' localhost:{address[1]}"
        done = bench.run(through, closed_ports=[address[1]], plan={"hosts": ("localhost",)})
        assert done.stdout == "403"
    serve = f"s = socket.create_server({address!r}); print(flush=True); input()"
    inner = bench.start(f'{PYTHON} "import socket; {serve}"', closed_ports=[address[1]])
    inner.stdout.readline()
    bench.run("sleep 0.3")
    assert socket.socket().connect_ex(address)
    finished(inner, "\n")


def test_it_sees_and_signals_no_other_process(bench):
    with subprocess.Popen(["sleep", "123"]) as other:
        done = bench.run(f"kill {other.pid}; cat /proc/{other.pid}/cmdline")
        assert done.returncode and other.poll() is None
        other.kill()


def test_the_kernels_settings_are_read_only_even_for_root(bench):
    assert bench.run("find /proc/sys /sys/kernel -type f -writable 2>/dev/null").stdout == ""


def test_an_open_file_is_no_way_out(bench):
    letter = bench.home / "Documents/letter"
    command = bench.command("cat; echo x > /proc/self/fd/0; echo x > /proc/self/fd/7/letter")
    redirected = f"{shlex.join(command)} < {letter} 7< {letter.parent}; true"
    assert bench.outside(redirected) == letter.read_text() == "dear"


def test_a_ticket_is_for_one_use_of_one_line(bench):
    command = bench.command("touch first")
    assert finished(bench.spawn([*command[:-1], "touch other"])).returncode == 126
    assert finished(bench.spawn([*command[:-1], "--", "touch", "other"])).returncode == 126
    assert [finished(bench.spawn(command)).returncode for _ in range(2)] == [0, 126]
    assert bench.run("touch other", plan={"expires": 1.0}).returncode == 126
    assert not (bench.project / "other").exists()


def test_a_sandbox_that_cannot_start_runs_nothing(bench):
    done = bench.run("touch ran", plan={"program": "/bin/false"})
    assert done.returncode == 126 and "nothing ran" in done.stderr
    assert sorted(path.name for path in bench.project.iterdir()) == [".env", ".git"]


def test_the_probe_refuses_a_sandbox_that_does_not_hold(bench, tmp_path):
    leaky = tmp_path / "bwrap"
    real = probe.probe().program
    leaky.write_text(f'#!/bin/bash\nexec {real} "${{@/#--ro-bind/--bind}}"\n')
    leaky.chmod(0o755)
    assert "could write outside" in probe._try(probe.probe()._replace(program=str(leaky)))


def test_a_watcher_sees_no_change_in_a_hidden_file(bench):
    watch = (
        "import ctypes, os, select; libc = ctypes.CDLL(None); events = libc.inotify_init(); "
        "assert libc.inotify_add_watch(events, b'.env', 2) > 0; print(flush=True); input(); "
        "print(select.select([events], [], [], 0)[0])"
    )
    server = bench.start(f'{sys.executable} -c "{watch}"')
    server.stdout.readline()
    bench.outside("echo a > /dev/null")
    assert finished(server, "\n").stdout == "[]\n"
