"""Remit as users get it: installed by pip, and run far from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support import ROOT, require
from tests.support.running import Remit, tenant_env

PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a new git repository, so that uncommitted changes count."""
    git, copy = require("git"), tmp_path_factory.mktemp("repository")
    ignored = (ROOT / ".gitignore").read_text().replace("/", "").split()
    ignore = shutil.ignore_patterns(".git", *ignored)
    shutil.copytree(ROOT, copy, symlinks=True, ignore=ignore, dirs_exist_ok=True)
    settings = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=0")
    for step in (["init", "-q"], ["add", "-A"], [*settings, "commit", "-qm", "Copy"]):
        run(git, *step, cwd=copy)
    return copy


def offline_wheel(source, folder):
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "--no-index", "-w", folder, source)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_outside_the_checkout(origin, repository, postgres, tmp_path):
    environment = tmp_path / "an environment"
    venv.create(environment, symlinks=True)
    install = (*PIP, "--python", environment / "bin" / "python", "install")
    source = repository if origin == "wheel" else f"git+{repository.as_uri()}"
    if origin == "git" and os.environ.get("CI") == "true":
        # The whole of it, which also shows that the declared dependencies are enough.
        run(*install, "--no-compile", source)
    else:
        run(*install, "--no-deps", "--no-index", offline_wheel(source, tmp_path))
        # A folder named in a .pth file lends its packages, but not its link to the checkout.
        packages = next(environment.glob("lib/*/site-packages"))
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    program = [environment / "bin" / "remit"]
    with Remit(tmp_path / "home", tenant_env(postgres), program, cwd=tmp_path) as remit:
        remit.up("--demo").type("d")
        remit.wait_for(r"(?s)allowed .*denied ")
        for path in (remit.sign_in_link().removeprefix(remit.admin_url), "/static/app.js"):
            assert remit.api("GET", path).status_code < 400
        assert "DESTRUCTIVE" in remit.run("classify", "rm -r /srv/app").stdout
        assert str(environment) in remit.run("export").stdout
