"""Whatever would show, hand on or overwrite a secret waits, and nothing else does."""

import os
import subprocess

import pytest

from remit.host import folders, secrets
from tests.support import require
from tests.workspace.desk import furnish, git

SECRETS = {"hold-secrets", "hold-credentials"}
KEY = "API_KEY=canary\n"
APP = {".env": KEY, ".env.example": "API_KEY=\n", ".gitignore": ".env\n", "src/a.py": "API_KEY\n"}
# Each of these shows the key, or does not, when it is really run in APP.
SHOWING = [
    "cat .env*",
    "cat .e?v",
    "head .[a-z]*v",
    "grep -rn API_KEY .",
    "grep -r API_KEY",
    "grep -r API_KEY --include='.e*' .",
    "grep -r API_KEY --exclude=a.py --include='*.md' .",
    "find . -type f -exec cat {} +",
    "find . -name '*.py' -o -name .env | xargs cat",
    "find . -not -name '*.py' -type f | xargs cat",
    "find . -maxdepth 1 -type f | xargs cat",
    "tar cf - .",
    "shopt -s dotglob; cat *",
    "git grep --no-index API_KEY",
    "git ls-files -o | xargs cat",
    "rg -uu API_KEY .",
    "rg --hidden --no-ignore API_KEY .",
    "rg -g '.env*' API_KEY .",
    "rg -g '*.{py,env}' API_KEY .",
    "rg API_KEY .en*",
]
BLIND = [
    "cat .env.example",
    "cat *",
    "ls -la && test -f .env",
    "grep -r API_KEY src",
    "grep -r API_KEY *",
    "grep -r API_KEY --include='*.py' .",
    "grep -r API_KEY --exclude=.env .",
    "find . -name '*.py' -exec cat {} +",
    "find . -type f \\( -name '*.py' -o -name '*.md' \\) | xargs grep API_KEY",
    "git grep API_KEY",
    "git diff",
    "git log -p",
    "git ls-files | xargs cat",
    "rg API_KEY .",
    "rg -u API_KEY .",
    "rg --hidden API_KEY .",
    "rg -uu -t py API_KEY .",
    "rg -uu -g '!.env' API_KEY .",
    "rg -l API_KEY . | xargs cat",
]


def grep(**arguments):
    return "Grep", {"pattern": "API_KEY", "output_mode": "content", **arguments}


def read(path):
    return "Read", {"file_path": str(path)}


@pytest.fixture
def app(desk):
    project = desk.project(files=APP)
    git(project, "add", ".")
    git(project, "commit", "-m", "first")
    return project


@pytest.mark.parametrize("ripgrep", [False, True])
async def test_the_lists_say_what_the_real_programs_do(app, ripgrep):
    require("rg" if ripgrep else "grep")
    for line in SHOWING + BLIND:
        if line.startswith("rg ") == ripgrep:
            done = subprocess.run(["bash", "-c", line], cwd=app, capture_output=True, input=b"")
            assert (b"canary" in done.stdout) == (line in SHOWING), line


async def test_a_command_that_reads_a_start_up_file_with_a_token_meets_a_secret(desk, app):
    furnish(desk.home, {".zshrc": "export A_TOKEN=abc\n", ".bashrc": "export EDITOR=vi\n"})
    held = ["base64 ~/.zshrc", "cp ~/.zshrc notes", "rev ~/.zshr*"]
    free = ["base64 ~/.bashrc", "cat ~/.bashrc > a", "ls -l ~/.zshrc", read(desk.home / ".zshrc")]
    await desk.talk(app).check(SECRETS, held, free)


async def test_git_meets_a_secret_only_if_it_would_show_a_token_in_its_settings(desk, app):
    held = ["git remote -v | rev", "cd src; git config -l", "git remote get-url a", "git var -l"]
    held += ["git config --get remote.a.url", "git config --get-regexp .", "git config list"]
    git(app, "remote", "add", "a", "https://a.invalid/b")
    await (talk := desk.talk(app)).check(SECRETS, [], held)
    git(app, "remote", "set-url", "a", "https://me:hunter2@a.invalid/b")
    await talk.check(SECRETS, held, ["git remote", "git config --local user.name", "git status"])


async def test_a_search_waits_only_if_it_would_open_a_secret(desk, app):
    held = [*SHOWING, grep(glob=".env*"), grep(glob="*.py,.env"), grep(path=".env")]
    held += ["echo '!.env' > .ignore; rg API_KEY .", "cp -r . /tmp/copy && grep -r x /tmp/copy"]
    held += ["git add -Af", "git stash -a", "fd -u -x cat"]
    free = [*BLIND, grep(), grep(glob="*.py"), grep(type="py"), "cp -r . /tmp/copy", "mv src lib"]
    free += ["git add -f src", "git stash", "fd -e py -x cat"]
    talk = desk.talk(app)
    await talk.check(SECRETS, held, free)
    (app / ".env").unlink()
    gone = [call for call in held if ".env" not in str(call) or "*" in str(call)]
    await talk.check(SECRETS, [], gone)


async def test_what_is_not_ignored_is_searched(desk, app):
    talk = desk.talk(app)
    furnish(app, {".gitignore": "build/\n", "build/prod.env": KEY})
    await talk.check(SECRETS, [grep(), "rg --hidden x", "rg x build"], ["rg x", grep(path="src")])
    furnish(app, {".ignore": "!.env\n"})
    await talk.check(SECRETS, ["rg x"], [])
    furnish(app, {".ignore": "", "src/prod.env": KEY})
    await talk.check(SECRETS, ["rg x", "cat src/*"], ["rg x -g '*.py'", "cat src/*.py"])
    furnish(app, {"src/.gitignore": "*.env\n"})
    await talk.check(SECRETS, [], ["rg x"])


async def test_git_shows_only_what_it_tracks(desk, app):
    talk = desk.talk(app)
    furnish(app, {".env.test": "PORT=1\n", "tests/key.pem": "-----BEGIN PRIVATE KEY-----\n"})
    git(app, "add", ".")
    await talk.check(SECRETS, ["cat tests/key.pem"], ["git diff --cached", "rg x", grep()])
    git(app, "add", "-f", ".env")
    await talk.check(SECRETS, ["git diff --cached", "git grep x"], ["git diff", "git status"])
    furnish(app, {".env": KEY * 2})
    await talk.check(SECRETS, ["git diff"], ["git diff -- src"])


# Each shows the key, or does not, once it has been committed and then taken out again.
IN_HISTORY = """\
git log -p
git log -p -3 --format=%h --color=always
git log -p -1 --grep leak
git log -p -n 1 --author Dev --skip 1
git log -p --reverse HEAD~3..HEAD~2
git log -p -S canary
git log -p --date iso
git log -p HEAD~1^!
git log -p -1 --invert-grep --grep=last
git log -p -- config
cd config && git log -p -- .
git -C src show HEAD~1
git show $(git rev-parse HEAD~2)
git show HEAD HEAD~2
git show HEAD~2:config/prod.env
git show BLOB
git cat-file -p BLOB
git diff HEAD~2
git diff HEAD~3 HEAD~2
git diff HEAD~2..HEAD -- config
git diff-tree -p HEAD~1
git grep API_KEY HEAD~2
git grep -e API_KEY $(git rev-list --all)
git archive HEAD~2
git format-patch --stdout HEAD~2
git reflog -p
""".splitlines()
NOT_IN_HISTORY = """\
git log --stat
git log -p -1
git log -p -n 1 --oneline
git log -p -- src
git log -p src/a.py
git log -p --grep=last
git show
git show --stat HEAD~1
git show HEAD~2 -- src
git show HEAD~2:src/a.py
git diff HEAD~1
git diff HEAD~3 HEAD
git diff --cached
git grep API_KEY HEAD
git grep API_KEY HEAD~2 -- src
git format-patch --stdout HEAD~1
""".splitlines()


async def test_git_waits_only_if_the_commits_that_it_shows_hold_a_secret(desk, app):
    furnish(app, {"config/prod.env": KEY, "config/a": ""})
    git(app, "add", ".")
    git(app, "commit", "-m", "leak")
    blob = subprocess.check_output(["git", "hash-object", "config/prod.env"], cwd=app, text=True)
    git(app, "rm", "config/prod.env")
    talk = desk.talk(app)
    await talk.check(SECRETS, ["git diff --cached"], [])
    git(app, "commit", "-m", "take it out")
    furnish(app, {"src/a.py": "API_KEY = 1\n", "test.env": "PORT=1\n"})
    git(app, "add", ".")
    git(app, "commit", "-m", "last")
    showing = [line.replace("BLOB", blob.strip()) for line in IN_HISTORY]
    for line in showing + NOT_IN_HISTORY:
        done = subprocess.run(["bash", "-c", line], cwd=app, capture_output=True, input=b"")
        assert (b"canary" in done.stdout) == (line in showing), line
    await talk.check(SECRETS, showing, NOT_IN_HISTORY)


async def test_asking_git_runs_nothing_that_the_repository_names(desk, app):
    for key in ("core.fsmonitor", "diff.external", "diff.a.textconv", "filter.a.clean"):
        git(app, "config", key, f"touch {desk.home}/ran; cat")
    furnish(app, {".gitattributes": "* diff=a filter=a\n", "src/a.py": "changed\n"})
    for line in ("git log -p -S API", "git diff HEAD", f"git show --output={desk.home}/ran"):
        await desk.talk(app).holds(line)
    assert not (desk.home / "ran").exists()


async def test_secret_files_by_name(desk, home):
    names = [
        ".dev.vars",
        "prod.env",
        "infra/terraform.tfstate",
        "a/.ENV.local",
        "config/master.key",
    ]
    files = {
        ".npmrc": "//registry.example/:_authToken=abc\n",
        "web/.npmrc": "save-exact=true\n//registry.example/:_authToken=${NPM_TOKEN}\n",
        "ca.pem": "-----BEGIN CERTIFICATE-----\nabc\n",
        "a.tfvars": 'region = "eu"\n',
        "b.tfvars": 'db_password = "abc"\n',
    }
    project = desk.project(files=files | dict.fromkeys(names, KEY))
    (project / "notes.txt").symlink_to("prod.env")
    private = [
        "~/.bash_history",
        "~/.python_history",
        "~/.local/share/fish/fish_history",
        "~/.config/google-chrome/Default/Cookies",
        "~/.mozilla/firefox/a.default/cookies.sqlite",
        "~/Library/Application Support/Google/Chrome/Default/Cookies",
    ]
    held = [*map(read, [*names, *private, ".npmrc", "b.tfvars", "notes.txt"])]
    held += ["base64 < prod.env", "cp prod.env /tmp/a", "mv prod.env a", "ln prod.env a"]
    free = [*map(read, ["web/.npmrc", "ca.pem", "a.tfvars", "src/env.ts", "example.env"])]
    await desk.talk(project).check(SECRETS, held, free)


async def test_overwriting_waits_and_making_a_new_one_does_not(desk, app):
    held = ["cp .env.example .env", "echo A=1 >> .env", "rm .env", "rm .env*", "truncate -s0 .e*"]
    held += [("Write", {"file_path": ".env", "content": ""}), "cp /tmp/a/.env ."]
    held += ["find . -name .env -delete"]
    free = ["cp .env.example .env.local", ("Write", {"file_path": "src/.env", "content": ""})]
    await desk.talk(app).check({"hold-secrets"}, held, free)


async def test_a_search_lists_neither_dependencies_nor_what_it_has_seen(app, monkeypatch):
    furnish(app, {f"node_modules/p{n}/.env": KEY for n in range(20)})
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    monkeypatch.setattr(folders, "SETTLING_SECONDS", -1)
    for _ in range(2):
        assert list(secrets.secret_files(str(app))) == [f"{app}/.env"]
    assert listed == [str(app), f"{app}/src"]


async def test_a_folder_too_large_to_look_through_waits(desk, app, monkeypatch):
    monkeypatch.setattr(folders, "MAX_FOLDERS", 1)
    assert await desk.talk(app).holds("rg x") == {"hold-secrets"}


async def test_handing_a_file_to_a_program_is_asked_once_for_the_project(desk, app):
    furnish(app, {"prod.env": KEY})
    held = await desk.talk(app).call("Bash", command="node --env-file=.env a.js")
    await desk.answer(held, lasts=None)
    free = ["node --env-file=.env a.js", "cd src && node --env-file ../.env b.js"]
    still = [
        "cat .env",
        "node --env-file=.env a.js; cat .env",
        "node --env-file=prod.env a.js",
        "node --env-file=.env -e 'console.log(process.env)'",
        "python -c \"print(open('.env').read())\"",
        "source .env && env",
        "source .env && echo $API_KEY",
    ]
    later = desk.talk(app, "two")
    assert [await later.holds(call) != set() for call in still] == [True] * len(still)
    assert [(await later.call("Bash", command=c)).outcome for c in free] == ["allow"] * 2
    elsewhere = desk.talk(desk.project("other"), "three")
    assert await elsewhere.holds(f"node --env-file={app}/.env a.js")


async def test_secret_variables_wait(desk, app):
    held = [
        "env | grep -i JIRA",
        "echo $GITHUB_TOKEN",
        "docker inspect web",
        "printenv DB_PASSWORD",
    ]
    held += ["set", "export -p", 'printf %s "${AWS_SECRET_ACCESS_KEY}"', "cat <<< $NPM_TOKEN"]
    held += ["jq -n env", "jq -n '$ENV.A'", "awk 'BEGIN { print ENVIRON[\"A\"] }'", "envsubst < a"]
    free = ["echo $HOME $PATH", "printenv PATH", "env A=1 ls", '[ -n "$GITHUB_TOKEN" ] && echo set']
    free += ["jq .env a.json", "jq '{env: .a}' env.json", "awk '{ print $1 }' a"]
    await desk.talk(app).check(SECRETS, held, free)


async def test_cleaning_waits_only_if_a_secret_would_go(desk, app):
    talk = desk.talk(app)
    held = ["git clean -fdx", "git clean -Xf", "git clean -xf .", "git clean -fX -e .env"]
    free = ["git clean -fd", "git clean -ndx", "git clean -fdx src", "git clean -fdx -e .env"]
    await talk.check({"hold-secrets"}, held, free)
    furnish(app, {"src/prod.env": KEY})
    await talk.check({"hold-secrets"}, ["git clean -fd"], [])
    git(app, "add", ".")
    await talk.check({"hold-secrets"}, [], ["git clean -fd"])


async def test_a_hard_link_is_the_secret_itself(desk, app):
    os.link(app / ".env", app / "notes")
    os.link(app / "src/a.py", app / "b.py")
    held = ["cat notes", read("notes"), "grep -r x --exclude=.env .", "rg x"]
    await desk.talk(app).check(SECRETS, held, ["cat b.py", "ls notes"])


async def test_a_secret_file_in_a_container_waits(desk, app):
    held = ["docker exec api cat /app/.env", "docker compose exec web head prod.env"]
    await desk.talk(app).check(SECRETS, held, ["docker exec api cat /app/.env.example"])
