"""Every Rego policy that Remit accepts must mean what it means to the real OPA."""

import json
import subprocess
import tempfile
from pathlib import Path

import httpx
import pytest

from remit.pdp.config.model import Policy
from remit.pdp.policy.request import PolicyError
from tests.engines.requests import call
from tests.support import eventually, require, require_module

require_module("regorus")
OPA = require("opa")

from remit.pdp.policy.rego import compile_policy  # noqa: E402

LINES = Path(__file__).with_name("rego_cases.txt").read_text(encoding="utf-8").split("\n")
CASES = [line for line in LINES if line and not line.startswith("#")]
DOCUMENT = call(
    {
        "one": 1.0,
        "price": 19.99,
        "tiny": 1e-9,
        "huge": 1e30,
        "edge": 2**53 + 1,
        "text": "a😀b",
        "lines": "one\ntwo",
        "nul": "ok\0evil",
        "quoted": '"admin"',
        "broken": "(",
        "true": True,
        "false": False,
        "null": None,
        "list": [3, 1, 2],
        "flags": [False, True, False],
        "object": {"y": [2], "x": 1},
        "rows": [{"name": "n", "tags": ["t", "u"]}, {"name": "m", "tags": ["t"]}],
    }
)


def source(case):
    """A policy whose one message holds the value, and which has none if that is undefined."""
    rules = case[2:].replace(" ¶ ", "\n") if case.startswith("=>") else f"value := ({case})"
    return (
        "package example\nimport input.context.arguments as a\n"
        f"{rules}\ndeny contains [found] if found := value\n"
    )


@pytest.fixture(scope="module")
def opa():
    """Gives OPA's messages for a policy, or "error"."""
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "opa")
        options = [
            "--server",
            "--skip-version-check",
            "--log-level=error",
            f"--addr=unix://{socket}",
        ]
        with (
            subprocess.Popen([OPA, "run", *options]) as server,
            httpx.Client(transport=httpx.HTTPTransport(uds=str(socket))) as client,
        ):

            def ask(policy):
                if client.put("http://opa/v1/policies/example", content=policy).is_error:
                    return "error"
                url = "http://opa/v1/data/example/deny?strict-builtin-errors=true"
                reply = client.post(url, json={"input": DOCUMENT})
                return "error" if reply.is_error else reply.json()["result"]

            try:
                eventually(socket.exists)
                yield ask
            finally:
                server.terminate()


def comparable(value):
    """Python holds True equal to 1, and Rego does not."""
    if isinstance(value, list):
        return [*map(comparable, value)]
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    return (value,) if isinstance(value, bool) else value


@pytest.mark.parametrize("case", [case for case in CASES if not case.startswith("refused")])
def test_it_agrees_with_opa(case, opa):
    answer = compile_policy(Policy(name="p", rego=source(case)), None).evaluate(DOCUMENT)
    ours = "error" if answer.errors else [json.loads(rule.reason) for rule in answer.forbids]
    assert comparable(ours) == comparable(opa(source(case))), answer


@pytest.mark.parametrize("case", [case[8:] for case in CASES if case.startswith("refused")])
def test_it_is_refused_with_its_line(case):
    with pytest.raises(PolicyError) as refusal:
        compile_policy(Policy(name="p", rego=source(case)), None)
    assert refusal.value.line in range(3, 4 + case.count("¶"))
