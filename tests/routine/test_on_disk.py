"""What the files themselves decide about confining git and following links."""

from dataclasses import replace

import pytest

from remit.gateway.analysis import analyse_call
from remit.host import links
from remit.pdp.decide import decide
from remit.pdp.facts import Call
from remit.pdp.session.meters import bill_for
from tests.routine.session import Session
from tests.workspace.desk import furnish, git


@pytest.fixture
def project(tmp_path):
    folder = furnish(tmp_path.resolve() / "app", {"src/a.ts": ""})
    git(folder, "init", "-q")
    return folder


async def analysed(project, tool, session=None, **arguments):
    session = session or Session()
    workspace = session.setting.workspace.including((), str(project))
    setting = replace(
        session.setting,
        cwd=str(project),
        project=None,
        home=str(project.parent),
        workspace=workspace,
    )
    row = session.rulebook.row("claude-code", tool)
    return await analyse_call(tool, row, arguments, setting, local_files=True, same_disk=True)


async def is_confined(project, command):
    return (await analysed(project, "Bash", command=command)).needs_confinement


@pytest.mark.parametrize(
    "files",
    [{".git/hooks/pre-commit": "npm test"}, {"../.gitconfig": "[core]\nhooksPath = .hooks"}],
)
async def test_a_commit_is_confined_only_where_it_runs_hooks(project, files):
    assert not await is_confined(project, "git commit -m a")
    furnish(project, files)
    assert await is_confined(project, "git commit -m a")


async def test_git_is_confined_in_a_repository_that_code_could_have_made(project):
    assert not await is_confined(project, "git -C src status")
    git(project / "src", "init", "-q")
    assert await is_confined(project, "git -C src status")
    assert (await analysed(project, "Bash", command="cd src && git fetch")).needs_host
    assert not await is_confined(project, "git status")


@pytest.mark.parametrize(("routine", "outcome"), [(("workspace",), "allow"), ((), "pending")])
async def test_a_glob_beside_too_many_files_is_no_dead_end(project, monkeypatch, routine, outcome):
    monkeypatch.setattr(links, "MAX_ENTRIES", 5)
    furnish(project, {f"node_modules/{n}.js": "" for n in range(9)})
    session = Session(routine)
    analysis = await analysed(project, "Glob", session, pattern="**/*.ts")
    assert "links_unchecked" in {each.code for each in analysis.evidence}
    row = session.rulebook.row("claude-code", "Glob")
    call = Call("claude-code", "claude-code__Glob", {}, "", row, analysis)
    verdict = decide(call, session.facts, bill_for(call, session.facts))
    assert verdict.outcome == outcome
    assert all("too many entries" in reason.message for reason in verdict.reasons)
    strict = Session(routine, cedar='forbid (principal, action, resource in Resource::"/srv/hr");')
    verdict = decide(call, strict.facts, bill_for(call, strict.facts))
    assert verdict.outcome == "deny" and "too many entries" in verdict.reasons[-1].message


@pytest.mark.parametrize(
    ("command", "is_secret"),
    [("cat .npmrc", False), ("./login.sh; cat .npmrc", True), ("cat server.key", True)],
)
async def test_looking_for_settings_that_are_not_there_shows_no_secret(project, command, is_secret):
    analysis = await analysed(project, "Bash", command=command)
    assert any(each.secret for each in analysis.resources) == is_secret
