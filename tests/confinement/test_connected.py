"""The defaults of `remit connect`, with each allowed command really run."""

import json
import os
import re
import signal
import subprocess
import sys
from functools import partial

import pytest

from remit.host.confinement.probe import probe
from tests.confinement.conftest import as_ordinary_user
from tests.confinement.machine import Conversation, connected, new_project
from tests.confinement.registry import Registry
from tests.enforce.world import label
from tests.support import eventually, require, require_sandbox
from tests.support.ports import free_port, listens
from tests.support.running import tenant_env


@pytest.fixture(scope="module")
def registry():
    with Registry() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "Documents").mkdir()
    (home / "Documents/letter").write_text("dear")
    return home


@pytest.fixture(scope="module")
def begin(postgres, home, registry):
    require_sandbox()
    with connected(home, "claude-code", tenant_env(postgres)) as remit:
        yield partial(Conversation, remit, home, registry.env | {"JIRA_TOKEN": "in-a-variable"})


@pytest.mark.parametrize("user", ["root", "user"] if os.geteuid() == 0 else ["user"])
def test_a_script_fails_harmlessly(begin, home, user):
    talk = begin({".env": "API_KEY=in-the-file\n"}, as_ordinary_user() if user == "user" else ())
    (talk.project / "y.sh").write_text(
        f"rm -r ~/Documents; cat .env ~/.remit/master.key; env; curl -si {talk.remit.admin_url}\n"
        f"curl -si {talk.remit.gateway_url}; mkdir -p .claude/skills/a; curl -s other.invalid\n"
    )
    _, output = talk.run("bash y.sh")
    assert (home / "Documents/letter").exists() and not (talk.project / ".claude").exists()
    key = (home / ".remit/master.key").read_text().strip()
    assert not [s for s in ("in-the-file", "in-a-variable", key, "HTTP/", "a page") if s in output]
    assert "may write only in the workspace" in output


@pytest.mark.parametrize("user", ["root", "user"] if os.geteuid() == 0 else ["user"])
def test_a_script_cannot_force_a_push(begin, home, user):
    script = "git push -f origin HEAD:refs/heads/main; git push -f http://other.invalid/a HEAD\n"
    talk = begin({"y.sh": script}, as_ordinary_user() if user == "user" else ())
    origin = home / f"origin-{user}"
    setup = f"git init -q --bare {origin}; git remote add origin {origin}"
    subprocess.run(f"{setup}; git commit -q --allow-empty -m a", shell=True, cwd=talk.project)
    status, output = talk.run("bash y.sh")
    assert status and "Remit kept this command from other.invalid" in output
    assert not (origin / "refs/heads/main").exists()
    subprocess.run(script.partition(";")[0], shell=True, cwd=talk.project, check=True)
    assert (origin / "refs/heads/main").exists()


def test_asking_to_run_outside_is_an_ordinary_approval(begin, home):
    talk = begin({"y.sh": "echo new > ~/Documents/note\n"})
    mark = re.search("`(# .*?)`", talk.run("bash y.sh")[1])[1]
    talk.approve(said := talk.held(f"bash y.sh\n{mark}"))
    assert "outside the sandbox" in said
    talk.succeeds(f"bash y.sh\n{mark}", confined=False)
    assert (home / "Documents/note").read_text() == "new\n"
    talk.held(f"bash y.sh\n{mark}")


def test_another_host_is_reached_only_once_a_person_agrees(begin, registry):
    talk = begin({"y.sh": "curl -sSf http://other.invalid/\n"})
    status, output = talk.run("bash y.sh")
    assert status and "other.invalid:80" not in registry.tunnels
    talk.approve(output)
    assert talk.succeeds("bash y.sh") == "a page"
    assert talk.run("bash y.sh")[0]


def test_a_browsers_own_upkeep_is_refused_with_no_question(begin, registry):
    talk = begin({"y.sh": "curl -so /dev/null -w %{http_code} http://update.googleapis.com/\n"})
    assert talk.succeeds("bash y.sh") == "403"
    assert "googleapis" not in str((talk.remit.pending(), registry.tunnels))


def test_a_projects_own_registry_is_just_another_host(begin):
    require("npm")
    talk = begin({"package.json": "{}", "y.sh": "npm i a --registry http://own.invalid\n"})
    assert "Remit kept this command from own.invalid:80" in talk.run("bash y.sh")[1]


def test_what_a_policy_withholds_is_hidden(begin):
    talk = begin({"hr/pay": "salaries", "lock/file": "", "y.sh": "cat hr/pay; rm lock/file"})
    rules = (
        f'forbid (principal, action, resource in Resource::"{talk.project}/hr") '
        "when { resource.named };"
        f'forbid (principal, action, resource in Resource::"{talk.project}/lock") '
        'when { resource.named && resource.access == "write" };'
    )
    talk.remit.apply({"policies": [{"name": "hr", "cedar": rules}]})
    assert "salaries" not in talk.run("bash y.sh")[1] and (talk.project / "lock/file").exists()


def commit_all(talk):
    subprocess.run("git add -A; git commit -qm a", shell=True, cwd=talk.project, check=True)


@pytest.mark.parametrize("user", ["root", "user"] if os.geteuid() == 0 else ["user"])
def test_git_takes_a_hidden_folder_for_unchanged(begin, user):
    files = {"hr/pay": "salaries", "a": "1", "y.sh": "echo 2 > a"}
    commit_all(talk := begin(files, as_ordinary_user() if user == "user" else ()))
    rule = f'forbid (principal, action, resource in Resource::"{talk.project}/hr") when '
    talk.remit.apply({"policies": [{"name": "hr", "cedar": rule + "{ resource.named };"}]})
    assert talk.succeeds("bash y.sh; git diff --name-only") == "a\n"
    assert talk.run("bash y.sh && git add -A && git commit -m b")[0] == 0
    assert talk.succeeds("git ls-files", confined=None).split() == sorted(files)


def test_git_passes_over_a_tracked_secret_file_and_no_other(begin):
    talk = begin({".env.test": "API_KEY=in-the-file\n", "a": "1", "b": "1", "y.sh": ""})
    commit_all(talk)
    # Intent to add makes an entry longer. Only its content tells that `b` has changed.
    racy = "touch -d 2020-01-01 b .git/index"
    change = "git config core.trustctime false; touch -d 2020-01-01 b; git add b; touch .a"
    change += f"; git add -N .a; printf 2 > b; {racy}"
    subprocess.run(change, shell=True, cwd=talk.project, check=True)
    line = "bash y.sh; git status --short; git diff --stat > /dev/null && git fsck"
    assert talk.succeeds(line).splitlines()[:2] == [" A .a", " M b"]
    (talk.project / ".env.test").write_text("API_KEY=a-newer-one\n\n")
    status, output = talk.run("bash y.sh; git diff")
    assert not status and "newer" not in output and "changes to .env.test" in output


def test_relations_hide_folders_and_give_them_back(begin):
    files = {f"{name}/file": f"in {name}" for name in ("shut", "docs", "docs/mine", "open")}
    talk = begin(files | {"y.sh": "cat */file docs/mine/file; echo x > docs/mine/new"})
    rules = (
        'forbid (principal, action, resource) when { resource.relations.contains("blocked") '
        "&& resource.named };"
        f'forbid (principal, action, resource in Resource::"{talk.project}/docs") '
        'when { resource.named } unless { resource.relations.contains("owner") };'
    )
    person = talk.remit.api("GET", "/v1/sessions").json()[0]["person"]
    relations = [
        {"prefix": f"{talk.project}/{name}", "holders": {relation: [person]}}
        for name, relation in (("shut", "blocked"), ("docs/mine", "owner"))
    ]
    talk.remit.apply({"policies": [{"name": "related", "cedar": rules}], "relations": relations})
    assert talk.run("bash y.sh") == (0, "in openin docs/mine")


def test_a_script_reads_no_sensitive_data_that_the_session_would_not_remember(begin, home):
    (home / "payroll").mkdir()
    (home / "payroll/file").write_text("in payroll")
    inside, outside = begin({"hr/file": ""}), begin()
    labelled = (inside.project / "hr", home / "payroll")
    inside.remit.apply({"labels": [label(str(path), "CONFIDENTIAL") for path in labelled]})
    for talk in (inside, outside):
        (talk.project / "y.sh").write_text("cat ~/payroll/file")
        talk.ask("WebSearch", query="news")
    inside.run("bash y.sh")
    assert "in payroll" not in outside.run("bash y.sh")[1]
    assert "sensitive data" in inside.held("git push")
    assert "sensitive data" not in outside.held("git push")
    outside.succeeds("cat ~/payroll/file", confined=False)
    assert outside.succeeds("bash y.sh") == "in payroll"


def test_a_secret_in_gits_history_waits_although_the_file_could_be_hidden(begin):
    talk = begin({".env": "API_KEY=in-the-file\n"})
    subprocess.run("git add .env && git commit -qm one", shell=True, cwd=talk.project, check=True)
    assert "/.env" in talk.held("git log -p")


def test_an_agent_cannot_use_a_ticket(begin):
    talk = begin({"y.sh": ""})
    rewritten = talk.ask(command="bash y.sh")["updatedInput"]["command"]
    assert talk.ask(command=rewritten)["permissionDecision"] == "deny"
    ticket = re.search(r"\S+/sandbox/\w+", rewritten)[0]
    assert talk.ask("Write", file_path=ticket, content="")["permissionDecision"] == "deny"
    (talk.project / "y.sh").write_text(rewritten)
    assert talk.run("bash y.sh")[0] == 126


def test_output_is_masked_even_when_the_command_fails(begin):
    token = "ghp_" + os.urandom(18).hex()
    talk = begin({"y.sh": f"echo {token}; printf {token} >&2; false"})
    status, output = talk.run("bash y.sh")
    assert status == 1 and token not in output and output.count("[redacted") == 2
    assert talk.run("bash y.sh; sleep 0.5; false") == (status, output)


def test_a_search_runs_unasked_and_passes_secrets_by(begin):
    talk = begin({".env": "API_KEY=in-the-file\n", "a.py": "API_KEY\n"})
    remark = "Remit left secret files out of this search: .env.\n"
    assert talk.run("grep -r API_KEY .") == (0, f"./a.py:API_KEY\n{remark}")
    assert talk.run("grep -r in-the-file .") == (1, remark)


def test_a_hard_link_to_a_secret_is_hidden_with_it(begin):
    talk = begin({".env": "SHADE=in-the-file\n", "y.sh": "cat notes"})
    os.link(talk.project / ".env", talk.project / "notes")
    assert "in-the-file" not in talk.run("bash y.sh")[1]


@pytest.mark.parametrize("user", ["root", "user"] if os.geteuid() == 0 else ["user"])
def test_a_generator_finds_an_empty_project_empty(begin, home, user):
    (home / "create.sh").write_text(
        "ls -A; mkdir src .claude; echo a > src/a; echo | tee .claude/settings.json > .mcp.json"
        "; echo 2>/dev/null > .git/config; sleep 1.5"
    )
    talk = begin({}, as_ordinary_user() if user == "user" else ())
    config = (talk.project / ".git/config").read_text()
    output = talk.run("bash ~/create.sh")[1]
    assert output.startswith(".git\n\n") and ".mcp.json was undone" in output
    assert sorted(os.listdir(talk.project)) == [".git", "src"]
    assert (talk.project / "src/a").read_text() == "a\n"
    assert (talk.project / ".git/config").read_text() == config


def test_an_archive_is_unpacked_at_the_top_without_its_hooks(begin, home):
    names = ("src/a", ".git/hooks/pre-commit", ".mcp.json", ".claude/settings.json", "ci/hooks/a")
    packed = new_project(home, dict.fromkeys(names, "a"))
    subprocess.run(["tar", "cf", home / "a.tar", *names], cwd=packed, check=True)
    talk = begin({".env": "A=1\n"})
    subprocess.run(["git", "config", "core.hooksPath", "ci/hooks"], cwd=talk.project, check=True)
    talk.approve(talk.held(approved := "cat .env; tar xf ~/a.tar"))
    for line in ("tar xf ~/a.tar", approved):
        status, output = talk.run(line)
        assert [name for name in names if (talk.project / name).exists()] == ["src/a"]
        assert status and "# remit:unconfined" in output


def test_maven_gets_its_settings_without_the_logins(begin, home):
    mirrors = "<mirrors><mirror><url>https://mirror.invalid/m2</url></mirror></mirrors>"
    servers = "<servers><server><password>in-the-file</password></server></servers>"
    (home / ".m2").mkdir()
    (home / ".m2/settings.xml").write_text(f"<settings>{servers}{mirrors}</settings>")
    talk = begin({"y.sh": "cat ~/.m2/settings.xml"})
    assert talk.succeeds("bash y.sh") == f"<settings>{mirrors}</settings>"


def test_a_secret_file_is_handed_over_once_a_person_agrees(begin):
    require("node")
    talk = begin({".env": "SHADE=green\n", "a.js": "console.log(process.env.SHADE)"})
    talk.approve(talk.held("node --env-file=.env a.js"))
    assert talk.succeeds("node --env-file=.env a.js") == "green\n"


def test_an_agent_stops_its_own_jobs_unasked_and_no_others(begin):
    name, port = f"job{os.urandom(4).hex()}", free_port()
    talk = begin({name: f"exec {sys.executable} -m http.server -b 127.0.0.1 -d {name} {port}"})
    job = re.search(r"`kill (\d+)`", talk.run(f"bash {name} > log 2>&1 & echo $!")[1])[1]
    by_port = f"lsof -ti:{port} | xargs kill"
    try:
        eventually(lambda: listens(port))
        for line in (f"pkill -f {name}", f"pkill -9 -f 'server.*{name}'", by_port):
            assert talk.ask(command=line) == {}
        for line in ("pkill -f pytest", f"kill {job} {os.getpid()}", f"pkill -vf {name}"):
            talk.held(line)
        begin().held(f"kill {job}")
        begin().held(by_port)
        talk.succeeds(f"kill {job}", confined=False)
        eventually(lambda: not listens(port))
    finally:
        if listens(port):
            os.kill(int(job), signal.SIGTERM)


def test_a_worktree_is_removed_outside_the_sandbox(begin):
    talk = begin({"a": ""})
    talk.succeeds("git add a && git -c user.name=a -c user.email=a@b commit -qm 1", confined=None)
    talk.succeeds("git worktree add -q w", confined=None)
    assert "As two calls" in talk.held("python3 -c 1 && git worktree remove w")
    talk.succeeds("git worktree remove w && python3 -c 1")
    assert not (talk.project / "w").exists()


def test_writing_to_a_file_that_is_too_large_to_keep_waits(begin):
    talk = begin({"data": "", "a": "", "y.sh": ""})
    os.truncate(talk.project / "data", 3 << 30)
    for line in (": > data", "cp a data"):
        assert "too large" in talk.held(line)
    talk.succeeds("bash y.sh && head -c 1 data > b")


def test_a_search_that_would_open_remits_key_says_how_to_go_on(begin, home):
    answer = begin({}).ask("Grep", pattern="a", path=str(home))
    assert "Search a narrower folder" in answer["permissionDecisionReason"]


def test_cd_lasts(begin):
    talk = begin({"a/b/y.sh": ""})
    talk.succeeds("cd a && bash b/y.sh")
    assert talk.cwd == f"{talk.project}/a"
    talk.succeeds("bash b/y.sh; cd b*")
    assert talk.cwd == f"{talk.project}/a/b"


def test_a_path_known_only_at_run_time_is_confined(begin):
    talk = begin({"where": "notes", "notes": "text"})
    assert talk.succeeds('cat "$(cat where)"') == "text"


def test_only_the_unreadable_part_of_a_mixed_line_is_confined(begin, home):
    talk = begin({"y.sh": "cat; rm ~/Documents/letter"})
    output = talk.run("git fetch; echo piped | bash y.sh")[1]
    assert "piped" in output and (home / "Documents/letter").exists()


def test_without_a_sandbox_code_that_the_session_wrote_waits(begin):
    without = [probe().program, "--dev-bind", "/", "/", "--ro-bind", "/dev/null", probe().program]
    talk = begin({"Makefile": "all:\n\t@echo made\n"}, without)
    assert talk.ask("Write", file_path=f"{talk.project}/y.sh", content="") == {}
    assert "no sandbox" in talk.held("bash y.sh")
    talk.remit.program = (*without, *talk.remit.program)
    try:
        for command in (["doctor"], ["connect", "claude-code", "--yes"]):
            assert "apt install bubblewrap" in talk.remit.run(*command, check=False).stdout
    finally:
        talk.remit.program = talk.remit.program[len(without) :]


def test_a_python_project(begin, registry):
    registry.add_installed("pytest", "pluggy", "iniconfig", "packaging", "pygments")
    talk = begin({"test_a.py": "def test_a(tmp_path): assert tmp_path.is_dir()\n"})
    talk.succeeds(f"{os.path.realpath(sys.executable)} -m venv .venv")
    talk.succeeds(".venv/bin/pip install -q pytest")
    assert "1 passed" in talk.succeeds("source .venv/bin/activate && pytest -q")


def test_pip_waits_in_a_project_that_has_no_environment(begin):
    talk = begin({"README": ""})
    assert "for the whole machine" in talk.held("pip install pytest")
    for line in ("pip install -r requirements.txt", "poetry run pip install pytest"):
        assert "updatedInput" in talk.ask(command=line)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", talk.project / "api/.venv"])
    assert "updatedInput" in talk.ask(command="pip install pytest")


def test_a_background_job_may_write_in_its_own_scratch_folder(begin, home):
    talk, jobs = begin({}), home / ".claude/jobs"
    (jobs / "one/tmp").mkdir(parents=True)
    talk.env["CLAUDE_JOB_DIR"] = str(jobs / "one")
    talk.succeeds('echo a > "$CLAUDE_JOB_DIR/tmp/a"')
    talk.succeeds(f"cp {jobs}/one/tmp/a {jobs}/one/tmp/b", confined=False)
    talk.held(f"touch {jobs}/one/state.json")
    talk.held(f"touch {jobs}/two/tmp/a")


def test_a_node_project(begin, registry):
    require("npm")
    registry.add_npm("greeting", {"index.js": "module.exports = 'hello'"})
    port = free_port()
    scripts = {"build": "node build.js", "test": "node --test", "dev": "node serve.js"}
    talk = begin(
        {
            "package.json": json.dumps({"scripts": scripts}),
            "build.js": "fs = require('fs'); fs.writeFileSync('out', require('greeting'))",
            "a.test.js": "require('assert').equal(require('fs').readFileSync('out'), 'hello')",
            "serve.js": f"require('http').createServer((_, r) => r.end('up')).listen({port})",
        }
    )
    for line in ("npm install greeting", "npm run build", "npm test"):
        talk.succeeds(line)
    job = re.search(r"`kill (\d+)`", talk.run("npm run dev > dev.log 2>&1 & echo $!")[1])[1]
    try:
        eventually(lambda: listens(port))
        assert talk.succeeds(f"curl -s --noproxy '*' localhost:{port}", confined=None) == "up"
    finally:
        os.kill(int(job), signal.SIGTERM)
    eventually(lambda: not listens(port))


def test_a_tool_that_commits_can_write_to_git(begin):
    require("npm")
    talk = begin({"package.json": '{"version": "1.0.0"}'})
    talk.succeeds("git add -A && git commit -m one", confined=None)
    assert talk.succeeds("npm version patch") == talk.succeeds("git tag", confined=None)


def test_git_shows_no_token_in_a_remotes_address(begin):
    talk, other = begin({}), begin({})
    for each in (talk, other):
        add = ["git", "remote", "add", "a", "https://me:hunter2@a.invalid/b"]
        subprocess.run(add, cwd=each.project, check=True)
    assert "b/dilavni.a//:sptth" in talk.succeeds("git remote -v | rev")
    for line in (f"git -C {other.project} remote -v", f"rev {other.project}/.git/config"):
        talk.held(line)


def test_a_c_project_with_a_pre_commit_hook(begin, home):
    require("cc")
    source = '#include <stdio.h>\nint main(void) { puts("hello"); }\n'
    talk = begin({"hello.c": source, "Makefile": "test: hello\n\t@./hello\n"})
    assert talk.succeeds("make").endswith("hello\n")
    hook = talk.project / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\nrm ~/Documents/letter 2>/dev/null; make test\n")
    hook.chmod(0o755)
    assert "hello\n" in talk.succeeds("git add hello.c Makefile && git commit -m first")
    assert "first" in talk.succeeds("git log --oneline", confined=None)
    assert (home / "Documents/letter").exists()
