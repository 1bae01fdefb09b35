"""A link that a line makes is not on the disk when the line is judged."""

import pytest


@pytest.mark.parametrize(
    "line",
    ["ln .claude/settings.json a; echo > a", "ln -sT $PWD/.claude a; echo > a/settings.json"],
)
async def test_hook_settings_are_not_changed_through_a_link_that_the_line_makes(desk, line):
    talk = desk.talk(desk.project(files={".claude/settings.json": "{}"}))
    decision = await talk.call("Bash", command=line)
    assert any("hook_settings" in reason.code for reason in decision.reasons)
