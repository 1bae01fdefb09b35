"""A command that joins its sandbox is where, and what, it would be as bubblewrap's own child."""

import os
import sys
from itertools import product

import pytest

from remit.host.confinement.plan import RealPaths
from remit.host.confinement.probe import probe
from tests.support import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's namespaces")
IS_JOINED = "test $PPID = 0"
STANDING = (
    "grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp|SigBlk|SigIgn|Umask)' /proc/self/status; "
    "ls /proc/self/fd; cat /proc/self/uid_map; cut -d: -f1 /proc/net/dev; pwd"
)


def test_both_ways_in_give_the_same(bench, tmp_path):
    # Nothing joins a sandbox that is not the child of the program that was started.
    wrapper = tmp_path / "bwrap"
    wrapper.write_text(f'#!/bin/bash\n{probe().program} "$@" <&0\nexit\n')
    wrapper.chmod(0o755)
    joined = bench.run(f"{STANDING}; {IS_JOINED}")
    started = bench.run(f"{STANDING}; {IS_JOINED}", plan={"program": str(wrapper)})
    assert (joined.returncode, started.returncode) == (0, 1)
    assert joined.stdout == started.stdout and "NoNewPrivs:\t1" in joined.stdout


def test_a_command_joins_although_the_first_sandbox_fails(bench, tmp_path):
    wrapper = tmp_path / "bwrap"
    wrapper.write_text(f'#!/bin/bash\nmkdir $0.tried && exit 1\nexec {probe().program} "$@"\n')
    wrapper.chmod(0o755)
    assert bench.run(IS_JOINED, plan={"program": str(wrapper)}).returncode == 0


def test_a_sandbox_starts_although_paths_vanish_meanwhile(bench, tmp_path):
    first, second = vanishing = [str(bench.home / name) for name in "ab"]
    bench.outside(f"mkdir {first} {second}")
    wrapper = tmp_path / "bwrap"
    wrapper.write_text(
        f'#!/bin/bash\n(rmdir {first} || rmdir {second}) 2>&-\nexec {probe().program} "$@"\n'
    )
    wrapper.chmod(0o755)
    done = bench.run("echo ran", plan={"program": str(wrapper), "hidden": tuple(vanishing)})
    assert (done.returncode, done.stdout) == (0, "ran\n")


def test_orphans_are_reaped_even_after_the_waiting_shell_was_killed(bench):
    orphan = "id=$(sleep 0.1 >/dev/null & echo $!); while test -e /proc/$id; do sleep 0.05; done"
    done = bench.run(
        f"{IS_JOINED} && grep -q until /proc/2/cmdline && kill -9 2 && {{ {orphan}; }}"
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_a_script_cannot_take_the_launchers_python_for_its_interpreter(bench):
    (script := bench.project / "script").write_text("#!/proc/self/exe -V\n")
    script.chmod(0o755)
    launcher = bench.command("")[:-1]
    with bench.spawn([*launcher, "--", "./script"]) as process:
        output, complaint = process.communicate("")
    assert "Python" not in output and "option" in complaint


def test_the_secrets_of_many_projects_are_all_covered(bench):
    bench.outside("for n in $(seq 60); do mkdir ~/p$n; echo API_KEY=theirs > ~/p$n/.env; done")
    attempt = "umount ~/p*/.env; cat ~/p*/.env"
    done = bench.run(f"{attempt}; unshare -Urm sh -c '{attempt}'; {IS_JOINED}")
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.count(".env: Permission denied") >= 60
    assert bench.outside("cat ~/p*/.env").count("theirs") == 60


def test_remembered_real_paths_are_the_usual_ones(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    for name, target in {"l": "a/b", "a/up": "..", "root": "/", "loop": "loop"}.items():
        (tmp_path / name).symlink_to(target)
    real, names = RealPaths(), ("a", "b", "l", "up", "root", "..", ".", "", "absent")
    paths = [f"{tmp_path}/{'/'.join(each)}" for each in product(names, repeat=3)]
    for path in (*paths, f"{tmp_path}/loop/a", "/", "/tmp", "a/b", ""):
        assert real[path] == os.path.realpath(path)


def test_a_job_that_keeps_handing_over_to_a_new_process_goes_on(bench):
    relay = "go() { if test $1 = 0; then touch done; else go $(($1 - 1)) & fi; }"
    assert bench.run(f"{relay}; go 200 >/dev/null 2>&1 &").returncode == 0
    eventually((bench.project / "done").exists)
