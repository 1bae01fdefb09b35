"""What many tests share."""

import os
import shutil
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from remit.host.confinement.probe import probe

ROOT = Path(__file__).parents[2]
NODE_MODULES = ROOT / "tests" / "node" / "node_modules"
MASTER_KEY = b"a master key that only tests use."


def unavailable(reason):
    """Skip the test. CI installs everything, so there it fails instead."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def require(program):
    """The path of a program on PATH."""
    return shutil.which(program) or unavailable(f"needs {program} on PATH")


def require_module(name):
    if not find_spec(name):
        unavailable(f"needs the Python module {name}")


def require_env(name):
    return os.environ.get(name) or unavailable(f"needs {name} to be set")


def require_npm(package):
    """The folder of a package from tests/node/package.json."""
    require("node")
    if not (NODE_MODULES / package).is_dir():
        unavailable(f"needs {package}: run `npm ci` in tests/node")
    return NODE_MODULES / package


def require_sandbox():
    if problem := probe().problem:
        unavailable(problem)


def eventually(check, seconds=30):
    """Wait until `check()` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return result


def descendants(pid=None, detail=psutil.Process.name):
    """Each process below this one, with a detail of it. Any may end while they are listed."""
    found = {}
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found[process] = detail(process)
    return found


def send_signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
