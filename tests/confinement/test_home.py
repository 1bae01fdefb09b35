"""The rest of the home folder: other projects' secrets, and the caches that tools share."""

import os

import pytest

from remit.host.confinement import bubblewrap, home_secrets
from remit.host.confinement.probe import probe
from tests.confinement.conftest import finished
from tests.support import eventually, require, unavailable
from tests.workspace.desk import furnish

KEY = "API_KEY=far-away\n"


def test_an_index_has_the_secrets_that_are_too_far_to_look_for(tmp_path, monkeypatch):
    monkeypatch.setattr(home_secrets, "NEAREST_FOLDERS", 3)
    monkeypatch.setattr(home_secrets, "FIRST_SECONDS", 200)
    published = ("go/pkg/mod/a/.env", "work/node_modules/a/.env", "work/a/b/c/.env.example")
    home = furnish(tmp_path / "home", dict.fromkeys(("work/a/b/c/.env", *published), KEY))
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))

    def found():
        paths = home_secrets.secrets_in_home(str(home), [], str(tmp_path))
        return sorted(os.path.relpath(path, home) for path in paths)

    assert found() == ["work/a/b/c/.env"]
    assert sum(str(path).startswith(str(home)) for path in listed) == 3
    furnish(home, {"work/a/b/d/.env": KEY, "work/.env": KEY})
    index = f"{tmp_path}/secret-files"
    home_secrets.store(index, (str(home), 0, home_secrets._read(index)[2]))
    assert found() == ["work/.env", "work/a/b/c/.env"]
    eventually(lambda: "work/a/b/d/.env" in found(), 200)


def test_the_neighbours_of_a_project_outside_the_home_count_too(tmp_path):
    furnish(tmp_path, {"srv/app/.env": KEY, "srv/other/a/.env": KEY, "home/a": ""})
    found = home_secrets.secrets_in_home(f"{tmp_path}/home", [f"{tmp_path}/srv/app"], str(tmp_path))
    assert found == [f"{tmp_path}/srv/other/a/.env"]


def test_a_browser_starts(bench):
    line = f"{require('chromium')} --headless --no-sandbox --dump-dom 'data:text/html,shown'"
    assert "shown</body>" in bench.run(line, temporary=["/tmp"], plan={"ports": ()}).stdout


def test_other_projects_are_readable_but_for_their_secrets(bench):
    keys = {f"tls/tests/{number}.env": KEY for number in range(60)}
    furnish(bench.home, keys | {"tls/lib.c": "code\n", "tls/a/b/.env": KEY})
    done = bench.run("cat ../tls/lib.c ../tls/a/b/.env ../tls/tests/1.env")
    assert done.stdout == "code\n" and "tls/tests looks empty" in done.stderr


@pytest.mark.parametrize(
    ("manifest", "cache"),
    [("Cargo.toml", ".cargo"), ("go.mod", "go/pkg"), ("poetry.lock", ".cache/pypoetry")],
)
def test_a_project_keeps_its_downloads_to_itself(bench, manifest, cache):
    if not probe().has_overlays:
        unavailable("this bubblewrap has no overlays")
    furnish(bench.project, {f"service/{manifest}": ""})
    assert bench.run(f"echo new > ~/{cache}/new").returncode == 0
    assert os.listdir(bench.home / cache) == []
    furnish(bench.home / cache, {"old": "old\n"})
    (other := bench.home / "other").mkdir()
    eventually(lambda: bench.run(f"cat ~/{cache}/*").stdout == "new\nold\n", 100)
    assert bench.run(f"cat ~/{cache}/*", folders=[str(other)]).stdout == "old\n"
    server = bench.start("echo ready; read")
    server.stdout.readline()
    wanted = "new" if bubblewrap._can_stack() else "old"
    assert bench.run(f"cat ~/{cache}/{wanted} > ~/{cache}/meanwhile").returncode == 0
    finished(server, "\n")


def test_without_overlays_a_refused_download_moves_the_cache(bench):
    furnish(bench.home, {"project/Cargo.toml": "", ".cargo/config.toml": "mirror\n"})
    line = 'cd "${CARGO_HOME:-$HOME/.cargo}"; cat config.toml; touch "$PWD/crate"'
    assert "repeat it as it is" in bench.run(line, overlays=False).stderr
    done = bench.run(line, overlays=False)
    assert (done.returncode, done.stdout) == (0, "mirror\n")
    assert os.listdir(bench.home / ".cargo") == ["config.toml"]


def test_without_overlays_pnpm_gets_a_store_of_its_own_in_the_usual_place(bench):
    store = ".local/share/pnpm/store"
    furnish(bench.home, {"project/pnpm-lock.yaml": "", f"{store}/old": ""})
    bench.run(f"touch ~/{store}/new", overlays=False)
    assert bench.run(f"ls ~/{store}", overlays=False).stdout == "new\n"
    assert os.listdir(bench.home / store) == ["old"]
