"""Remit as users get it: installed by pip, and run far from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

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
    folder.mkdir(exist_ok=True)
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "--no-index", "-w", folder, source)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_outside_the_checkout(origin, repository, postgres, tmp_path):
    environment = tmp_path / "an environment"
    venv.create(environment, symlinks=True)
    install = (*PIP, "--python", environment / "bin" / "python", "install")
    source = repository if origin == "wheel" else f"git+{repository.as_uri()}"
    for name in ("catalog", "store", "admin"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise SystemExit('the project was imported')")
    if origin == "git" and os.environ.get("CI") == "true":
        # The whole of it, which also shows that the declared dependencies are enough.
        run(*install, "--no-compile", source)
    else:
        run(*install, "--no-deps", "--no-index", offline_wheel(source, tmp_path))
        # A folder named in a .pth file lends its packages, but not its link to the checkout.
        packages = next(environment.glob("lib/*/site-packages"))
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    program = [environment / "bin" / "remit"]
    if origin == "wheel":
        program = [environment / "bin" / "python", "-m", "remit"]
    with Remit(tmp_path / "home", tenant_env(postgres), program, cwd=tmp_path) as remit:
        remit.up("--demo").type("d")
        remit.wait_for(r"(?s)allowed .*denied ")
        for path in (remit.sign_in_link().removeprefix(remit.admin_url), "/static/app.js"):
            assert remit.api("GET", path).status_code < 400
        assert "DESTRUCTIVE" in remit.run("classify", "rm -r /srv/app").stdout
        assert str(environment) in remit.run("export").stdout


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "dist-info" not in name}


@pytest.fixture(scope="module")
def wheels(repository, tmp_path_factory):
    """The gateway's and the SDK's, each built from its source distribution."""
    folder = tmp_path_factory.mktemp("wheels")
    for source in (repository, repository / "sdk"):
        run(sys.executable, "-m", "build", "--no-isolation", "-o", folder, source, cwd=folder)
    return sorted(folder.glob("*.whl"))


def test_the_wheels_are_whole_and_share_no_file(wheels, repository, tmp_path):
    gateway, sdk = map(contents, wheels)
    walk = os.walk(repository / "remit", followlinks=True)
    source = {
        os.path.relpath(f"{at}/{name}", repository) for at, _, names in walk for name in names
    }
    assert gateway.keys() == source
    own = {
        n.replace("/", "_", 1): text for n, text in gateway.items() if n.startswith("remit/sdk/")
    }
    assert sdk == own | {"remit.py": (repository / "sdk/remit.py").read_bytes()}
    assert not [name for name, text in own.items() if b"from remit" in text]
    by_url = f"git+{repository.as_uri()}#subdirectory=sdk"
    assert contents(offline_wheel(by_url, tmp_path)) == sdk


def test_the_image_is_built_from_all_that_the_wheel_needs():
    let_in = (ROOT / ".dockerignore").read_text().split()
    links = [path.resolve().name for path in (ROOT / "remit").iterdir() if path.is_symlink()]
    assert {f"!{name}" for name in links} <= set(let_in)


USE_THE_SDK = """
import remit
from remit import Decision, Denied, RemitError, Session, Unreachable
from remit.dpop import Key
Key.generate().proof("POST", "https://remit.example/mcp")
print(Session().check("own", "look", {}).outcome, Session.__module__)
"""


@pytest.mark.parametrize("removed", ["remit-gateway", "remit-sdk"])
def test_either_wheel_gives_the_sdk_once_the_other_is_removed(wheels, remit, removed, tmp_path):
    python = tmp_path / "environment" / "bin" / "python"
    venv.create(tmp_path / "environment", symlinks=True)
    packages = next(tmp_path.glob("environment/lib/*/site-packages"))
    for path in Path(sysconfig.get_path("platlib")).glob("*"):
        if path.name == "cryptography" or path.name.startswith("_cffi_backend"):
            (packages / path.name).symlink_to(path)
    run(*PIP, "--python", python, "install", "--no-deps", "--no-index", "--no-compile", *wheels)
    remit.apply(
        {
            "upstreams": [{"name": "own", "tools": {"look": {"tier": "READ_ONLY"}}}],
            "policies": [{"name": "all", "cedar": "permit (principal, action, resource);"}],
        }
    )
    remit.run("session-start", "--agent", "assistant")
    use = ("env", f"REMIT_HOME={remit.home}", python, "-c", USE_THE_SDK)
    assert run(*use, cwd=tmp_path) == "allow remit.sdk.session\n"
    run(*PIP, "--python", python, "uninstall", "--yes", removed)
    left = "remit.sdk" if removed == "remit-sdk" else "remit_sdk"
    assert run(*use, cwd=tmp_path) == f"allow {left}.session\n"
