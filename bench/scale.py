"""Every interface on a usual installation, and on one that is ten times as large."""

import json
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import count

from bench.rig import Rig, print_table, signed_in
from remit.configfile.writer import dump
from tests.support.running import Remit

TOOLS_PER_SERVER = 20
# Of each, the usual installation has so many.
USUAL = {
    "servers": 10,
    "agents": 10,
    "policies": 50,
    "labels": 100,
    "people": 50,
    "sessions": 100,
    "approvals": 10,
    "paths": 100,
}
PAGES = (
    *("/", "/waiting", "/approvals", "/sessions", "/sessions/{session}", "/activity"),
    *("/activity/{seq}", "/try?mode=tool", "/explain/{seq}", "/servers", "/servers/s1"),
    *("/servers/s1/edit", "/servers/s1/tools/bash", "/accounts", "/agents", "/agents/agent-1"),
    *("/agents/agent-1/connect", "/clients", "/people", "/people/owner", "/effective/owner"),
    *("/api-keys", "/settings", "/programs", "/webhooks", "/policies", "/policies/team-1"),
    *("/policies/-/new", "/policies/-/grant", "/shadow", "/review", "/labels", "/try"),
)
LISTS = (
    *("/v1/me", "/v1/config", "/v1/sessions", "/v1/approvals", "/v1/principals", "/v1/servers"),
    *("/v1/audit", "/v1/principals/owner/effective", "/v1/review"),
)
COMMANDS = (
    *("apply {config}", "apply {config} --dry-run", "export", "session-start --agent agent-1"),
    *("approvals list", "explain {seq}", "classify ls", "policy check {config}"),
    *("policy test {tests}", "doctor"),
)


def scale(rig: Rig) -> None:
    """Each page, list, command and call, on a usual installation and on one ten times as large."""
    with rig.variant(tools=TOOLS_PER_SERVER) as variant, ExitStack() as stack:
        usual, large = (_Installation(stack, variant, factor).jobs() for factor in (1, 10))
        rows = []
        for name in usual:
            # Taking turns lets noise hit both alike.
            runs = [(_took(usual[name]), _took(large[name])) for _ in range(rig.rounds)]
            small, big = map(statistics.median, zip(*runs, strict=True))
            rows.append((name, f"{small:.1f}", f"{big:.1f}", f"{big / small:.1f}"))
    print("Usual:", ", ".join(f"{number} {name}" for name, number in USUAL.items()), end=". ")
    print(f"Each server has {TOOLS_PER_SERVER} tools.\n")
    print_table(("Interface", "Usual ms", "Ten times ms", "Ratio"), *rows)


def _took(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return (time.perf_counter() - began) * 1000


def configuration(size: dict[str, int], url: str) -> dict[str, list]:
    """Each team has a policy, a server and a folder. The owner may use every server."""
    read = {"tier": "READ_ONLY", "arguments": {"path": "path"}}
    tools = {f"tool_{n}": read for n in range(6, TOOLS_PER_SERVER)} | {
        "read_file": read,
        "large": read,
        "echo": {"tier": "EXTERNAL_COMMS"},
        "write_file": read | {"tier": "INTERNAL_MODIFY"},
        "bash": {"tier": "REASONING", "arguments": {"command": "shell"}},
        "query": {"tier": "READ_ONLY", "arguments": {"sql": "sql"}},
    }
    rule = (
        'permit (principal in Group::"team-{0}", action in Action::"s{1}", resource);\n'
        'forbid (principal, action, resource in Resource::"/srv/area-{0}/keys")'
        " when {{ context.tier >= 2 }};"
    )
    teams, servers = size["policies"], size["servers"]
    levels = ("PUBLIC", "INTERNAL", "CONFIDENTIAL")
    agent = {"trust": "PLATFORM_TRUSTED", "caps": {"commercial": "CONFIDENTIAL"}}
    label = {"hierarchy": "commercial", "level": "INTERNAL"}
    return {
        "people": [{"id": "owner", "roles": ["admin"], "groups": ["staff"]}]
        + [{"id": f"person-{n}", "groups": [f"team-{n % teams}"]} for n in range(size["people"])],
        "upstreams": [
            {"name": f"s{n}", "url": url, "cwd": "/srv", "tools": tools} for n in range(servers)
        ],
        "agents": [{"name": f"agent-{n}", **agent} for n in range(size["agents"])],
        "labels": [label | {"prefix": ""}]
        + [
            label | {"prefix": f"/srv/area-{n // 2}/part-{n}", "level": levels[n % 3]}
            for n in range(size["labels"])
        ],
        "policies": [
            {"name": "staff", "cedar": 'permit (principal in Group::"staff", action, resource);'}
        ]
        + [
            {"name": f"team-{n}", "cedar": rule.format(n, n % size["servers"])}
            for n in range(teams)
        ],
    }


class _Installation:
    def __init__(self, stack: ExitStack, rig: Rig, factor: int) -> None:
        size = {name: number * factor for name, number in USUAL.items()}
        self._paths, self._numbers = size["paths"], count()
        folder = rig.folder / f"times-{factor}"
        folder.mkdir()
        config, tests = folder / "remit.yaml", folder / "remit.test.yaml"
        config.write_text(dump(configuration(size, rig.upstream.url)))
        test = {"tool": "s1__read_file", "arguments": {"path": "a"}, "expect": "allow"}
        cases = [{"name": f"reads {n}", **test} for n in range(10)]
        tests.write_text(json.dumps({"person": "owner", "agent": "agent-1", "tests": cases}))
        self._remit = remit = stack.enter_context(Remit(folder / "home")).up("--config", config)
        remit.apply({"settings": {"hold_seconds": 0, "approval_seconds": 3600}})
        for n in range(size["sessions"]):
            person = "owner" if n < size["approvals"] else f"person-{n % size['people']}"
            session = remit.session(f"agent-{n % size['agents']}", person=person)
            if n < size["approvals"]:
                self._call(session, "echo", "pending", text=f"note {n}")
        self._session = remit.session("agent-1")
        self._read()
        [newest] = remit.api("GET", "/v1/audit?kind=decision&limit=1").json()
        self._names = {"config": config, "tests": tests, "seq": newest["seq"]}
        self._names["session"] = self._session["delegation"]
        self._browser = stack.enter_context(signed_in(remit))

    def jobs(self) -> dict[str, Callable[[], object]]:
        return {
            "tools/list": self._list,
            "a call": self._read,
            "a call over a whole tree": partial(self._shell, lambda: "grep -r x /srv"),
            "a call with many paths": partial(self._shell, self._many_paths),
            "saving a policy, until it binds": self._save,
            "the same, and then tools/list": lambda: (self._save(), self._list()),
            "a person's first session after that": self._start,
            **{path: partial(self._page, path) for path in PAGES},
            **{path: partial(self._get, path) for path in LISTS},
            **{f"remit {line}": partial(self._run, line) for line in COMMANDS},
        }

    def _call(self, session: dict, tool: str, expected: str, **arguments: str) -> None:
        answer = self._remit.call(session, f"s1__{tool}", **arguments)
        decision = answer["result"].get("_meta", {}).get("remit/decision", {})
        outcome = decision.get("outcome") if answer["result"]["isError"] else "allow"
        if outcome != expected:
            raise SystemExit(f"Expected {expected}, got {answer}")

    def _read(self) -> None:
        self._call(self._session, "read_file", "allow", path=f"src/{next(self._numbers)}.py")

    def _shell(self, command: Callable[[], str]) -> None:
        self._call(self._session, "bash", "allow", command=f"{command()} # {next(self._numbers)}")

    def _many_paths(self) -> str:
        run = next(self._numbers)
        paths = (f"area-{n % 50}/src/Main/java/v{run}/p{n}/File.java" for n in range(self._paths))
        return f"cat {' '.join(paths)}"

    def _save(self) -> None:
        path = f"/srv/closed-{next(self._numbers)}"
        rule = f'forbid (principal, action, resource in Resource::"{path}");'
        self._remit.apply({"policies": [{"name": "closed", "cedar": rule}]})
        self._call(self._session, "read_file", "deny", path=path)

    def _start(self) -> None:
        self._remit.session("agent-1", person=f"person-{next(self._numbers) % USUAL['people']}")

    def _list(self) -> None:
        params: dict[str, str] = {}
        while cursor := self._remit.ask(self._session, "tools/list", params)["result"].get(
            "nextCursor"
        ):
            params = {"cursor": cursor}

    def _page(self, path: str) -> None:
        self._browser.get(path.format(**self._names)).raise_for_status()

    def _get(self, path: str) -> None:
        self._remit.api("GET", path).raise_for_status()

    def _run(self, line: str) -> None:
        self._remit.run(*(word.format(**self._names) for word in line.split()))
