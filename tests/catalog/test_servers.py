"""Real servers' tools against their model-made labels, with profiles and with suggestions alone.

Each case keeps a tool's names, types and annotations. Of its prose it keeps only the cue words.
"""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from remit.catalog.analyse import analyse
from remit.catalog.profiles import profile_rows, recognise
from remit.catalog.setting import Setting
from remit.catalog.suggest import suggest


def cases(name):
    lines = (Path(__file__).parents[1] / "cases" / name).read_text().splitlines()
    return [json.loads(line) for line in lines]


PROFILED = cases("profiled-servers.jsonl")
SERVERS = sorted({case["server"] for case in PROFILED})


def sample(name, schema, mark, folder):
    """A valid value in which `mark` can be found again."""
    for choice in schema.get("anyOf", []) + schema.get("oneOf", []):
        return sample(name, choice, mark, folder)
    if "$ref" in schema:
        return {"id": f"n{mark}"}
    kind, lower = schema.get("type"), name.lower()
    kind = kind[0] if isinstance(kind, list) else kind
    if "enum" in schema:
        return schema["enum"][0]
    if kind == "array":
        return [sample(name, schema.get("items", {}), mark, folder)]
    if kind == "object":
        needed = [key for key in schema.get("required", []) if key in schema.get("properties", {})]
        return {key: sample(key, schema["properties"][key], mark, folder) for key in needed}
    if kind in ("integer", "number", "boolean"):
        return kind != "boolean" and mark
    for pattern, value in (
        ("url", f"https://a.example/{mark}"),
        ("^(to|cc|bcc|attendees)$|email$", f"{mark}@a.example"),
        ("path|file(?!_id)|^(source|destination|attachments)$", f"{folder}f{mark}"),
        ("^directory$", folder),
        ("^sql$", "SELECT 1"),
        ("^query$", "SELECT 1" if "SQL" in schema.get("description", "") else "what is new"),
        ("^command$", f"cat {folder}f{mark}"),
        ("issue_.*key|epic_key", f"ENG-{mark}"),
    ):
        if re.search(pattern, lower):
            return value
    return f"n{mark}"


def judged(case, row, folder="/srv/"):
    """The analysis of a call with the needed and the naming arguments, and the names it lacks."""
    schema, names = case["tool"]["inputSchema"], case.get("resource_args", [])
    marks = {name: 7100 + at for at, name in enumerate(schema.get("properties", {}))}
    arguments = {
        name: sample(name, schema["properties"][name], mark, folder)
        for name, mark in marks.items()
        if name in names or name in schema.get("required", [])
    }
    analysis = analyse(case["tool"]["name"], row, arguments, Setting(case["server"]))
    found = " ".join(resource.id for resource in analysis.resources)
    shown = {n: arguments[n] if "enum" in schema["properties"][n] else marks[n] for n in names}
    return analysis, [name for name in names if str(shown[name]) not in found]


def is_denied(analysis):
    return bool(analysis.faults) or any(each.id == "file:///" for each in analysis.resources)


@pytest.mark.parametrize("server", SERVERS)
def test_every_label_holds_with_the_profile(server):
    rows, wrong = profile_rows(server), []
    for case in (case for case in PROFILED if case["server"] == server):
        name = case["tool"]["name"]
        analysis, missed = judged(case, rows[name])
        least, most = case.get("tiers", (0, 4))
        faults = {
            "tier": not least <= analysis.tier.rank <= most,
            "denied": is_denied(analysis) or is_denied(judged(case, rows[name], "docs/")[0]),
            "output": rows[name].untrusted_output != case.get("untrusted_output", True)
            and "tiers" in case,
            **dict.fromkeys(missed, True),
        }
        wrong += [(name, fault) for fault, found in faults.items() if found]
    assert wrong == []


@pytest.mark.parametrize("server", SERVERS)
def test_a_server_is_recognised_by_its_tools_or_a_part_of_them(server):
    tools = [case["tool"] for case in PROFILED if case["server"] == server]
    assert recognise([], "", tools) == server
    assert recognise([], "", tools[:15]) == server


@pytest.mark.parametrize("name", ["profiled-servers.jsonl", "other-servers.jsonl"])
def test_suggestions_can_be_accepted_unread(name):
    count = Counter()
    for case in (case for case in cases(name) if "tiers" in case):
        row, doubts = suggest(case["tool"], case["server"])
        analysis, missed = judged(case, row)
        risky, read, asks = case["tiers"][0] >= 3, case["tiers"][1] <= 1, analysis.tier.rank >= 3
        count.update(
            tools=1,
            doubted=bool(doubts),
            risky=risky,
            unasked=risky and not asks,
            reads=read,
            stopped=read and asks,
            denied=is_denied(analysis) or is_denied(judged(case, row, "docs/")[0]),
            names=len(case["resource_args"]),
            missed=len(missed),
        )
    assert count["denied"] == 0
    assert count["unasked"] <= 0.03 * count["risky"]
    assert count["stopped"] <= 0.02 * count["reads"]
    assert count["missed"] <= 0.15 * count["names"]
    assert count["doubted"] <= 0.2 * count["tools"]
