"""Whose history a conversation of Claude Code begins with, when its transcript is late."""

import os
from types import SimpleNamespace

import pytest

from remit.hook import conversation

LINES = (
    '{"sessionId":"fork","type":"mode"}\n',
    '{"sessionId":"fork","requestSessionId":"grandparent"}\n',
    '{"sessionId":"fork","requestSessionId":"parent"}\n',
    '{"sessionId":"fork","message":{"content":[{"id":"toolu_1"}]}}\n',
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("CLAUDE_CODE_STARTER_SAVES_NOTHING", raising=False)
    (folder := tmp_path / "projects/app").mkdir(parents=True)
    for age, name in enumerate(("latest", "parent")):
        (folder / f"{name}.jsonl").touch()
        os.utime(folder / f"{name}.jsonl", (0, 100 - age))
    return folder


def ancestors(folder):
    event = {"session_id": "fork", "tool_use_id": "toolu_1"}
    event["transcript_path"] = str(folder / "fork.jsonl")
    return conversation.ancestors_of("claude-code", event, str(folder / "memo"))


@pytest.mark.parametrize(
    ("lines", "expected"), [(LINES, ["parent", "grandparent"]), (LINES[::3], [])]
)
def test_the_first_call_waits_until_it_is_in_the_transcript(folder, monkeypatch, lines, expected):
    pending = iter(lines)

    def save_a_line(_):
        with open(folder / "fork.jsonl", "a") as file:
            file.write(next(pending))

    with monkeypatch.context() as patch:
        patch.setattr(conversation, "time", SimpleNamespace(monotonic=float, sleep=save_a_line))
        assert ancestors(folder) == expected


def test_one_that_is_never_saved_continues_the_projects_latest(folder, monkeypatch):
    monkeypatch.setattr(conversation, "SAVING_SECONDS", 0)
    assert ancestors(folder) == ["latest", "parent"]
