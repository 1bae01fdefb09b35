"""A command that joins its sandbox is where, and what, it would be as bubblewrap's own child."""

import sys

import pytest

from remit.host.confinement.probe import probe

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
