"""The lock has a wheel of everything on each platform that the README names."""

import os
import runpy
import subprocess
import sys
from importlib.metadata import distribution

import pytest
from packaging.requirements import Requirement

from remit.host import postgres
from tests.support import ROOT


@pytest.mark.parametrize("machine", ["arm64", "x86_64"])
def test_macos_14_needs_no_compiler(machine, tmp_path):
    if os.environ.get("CI") != "true":
        pytest.skip("asks the package index, so only CI runs it")
    # pip would judge the markers by this machine.
    there = {"sys_platform": "darwin", "platform_system": "Darwin", "platform_machine": machine}
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    locked = [Requirement(line) for line in lines if line and not line.startswith("#")]
    compiled = [
        f"{each.name}{each.specifier}"
        for each in locked
        if (not each.marker or each.marker.evaluate(there))
        and "-none-any" not in distribution(each.name).read_text("WHEEL")
    ]
    assert any(name.startswith("cryptography") for name in compiled)
    options = ("--dry-run", "--no-deps", "--only-binary=:all:", "--target", tmp_path, "--quiet")
    platform = ("--platform", f"macosx_14_0_{machine}")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, *platform, *compiled], check=True
    )


def test_on_macos_a_commit_reaches_the_drive(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    settings = runpy.run_path(postgres.__file__)["SETTINGS"]
    assert settings["wal_sync_method"] == "fsync_writethrough"
