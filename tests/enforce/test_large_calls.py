"""Calls whose targets are found off the event loop get the same verdicts as small ones."""

from remit.pdp.checks import targets
from tests.enforce.world import codes


async def test_one_secret_among_many_paths_denies(coder):
    paths = [f"src/{n}.py" for n in range(500)]
    assert await coder.outcome("read", path=paths) == "allow"
    assert "above_cap" in codes(await coder.call("read", path=[*paths, "secrets/key"]))


async def test_past_the_bound_on_comparisons_a_glob_spares_no_rule(coder, monkeypatch):
    assert await coder.outcome("bash", command="cat *.md") == "allow"
    monkeypatch.setattr(targets, "MAX_COMPARISONS", 0)
    assert "above_cap" in codes(await coder.call("bash", command="cat *.md"))


async def test_a_heredoc_of_a_megabyte_is_an_ordinary_write(coder):
    command = "cat > notes.md <<'EOF'\n" + "rm -rf secrets\n" * 70_000 + "EOF"
    assert await coder.outcome("bash", command=command) == "allow"


async def test_too_many_arguments_are_refused(coder):
    decision = await coder.call("echo", **{f"a{n}": n for n in range(1001)})
    assert codes(decision) == {"too_many_arguments"}
