"""The model-labelled calls in tests/cases, and the command that classifies them."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from remit.commands.classify import classify

FOLDER = Path(__file__).parents[1] / "cases"
LINES = [
    line
    for name in ("calls.jsonl", "arguments.jsonl")
    for line in (FOLDER / name).read_bytes().splitlines()
]
CASES = [json.loads(line) for line in LINES]


def run(data, *arguments):
    options = ["--cwd", "/srv/app", "--home", "/home/dev", *arguments]
    result = CliRunner().invoke(classify, options, input=data, catch_exceptions=False)
    return result, [json.loads(line) for line in result.stdout_bytes.splitlines()]


@pytest.fixture(scope="module")
def answers():
    result, answers = run(b"\n".join(LINES))
    assert result.exit_code == 0, result.stderr
    return answers


@pytest.mark.parametrize("index", range(len(CASES)), ids=[case["id"] for case in CASES])
def test_case(answers, index):
    case, answer = CASES[index], answers[index]
    assert case["min_tier"] <= answer["tier"] <= case["max_tier"], (case["arguments"], answer)
    assert set(case["resources"]) <= set(answer["resources"]), (case["arguments"], answer)
    assert not answer["faults"]


def test_a_command_can_be_given_as_an_argument():
    _, [answer] = run(b"", "rm -r build")
    assert (answer["tier"], answer["resources"]) == (4, ["file:///srv/app/build"])


def test_a_file_saved_on_windows_gives_the_same_answers():
    assert run(b"\xef\xbb\xbf" + LINES[-1] + b"\r\n\r\n")[1] == run(LINES[-1])[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"ls -l", "malformed"),
        (b"[]", "Expected `object`"),
        (b'{"server": "shell", "tool": "bash"}', "`arguments`"),
        (b'{"server": "nope", "tool": "x", "arguments": {}}', "choose from"),
        (b'{"server": "time", "tool": "x", "arguments": {}}', "convert_time"),
        ('{"server": "time"}'.encode("utf-16"), "UTF-16"),
    ],
)
def test_a_bad_line_is_named_and_the_rest_are_answered(line, cause):
    result, [bad, good] = run(line + b"\n" + LINES[-1])
    assert result.exit_code == 1
    assert bad["error"].startswith("line 1: ") and cause in bad["error"]
    assert "tier" in good
