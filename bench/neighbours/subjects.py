"""Each parser and engine that input reaches, with as much of it as the event loop is given."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, get_args

import msgspec
from msgspec import Raw

from bench.cluster import Json
from remit.catalog.analyse import analyse
from remit.catalog.credentials import holds_credential
from remit.catalog.masking.masker import Masker
from remit.catalog.masking.personal import PersonalData
from remit.catalog.rows import Row
from remit.gateway import enforce, results
from remit.gateway.upstreams import masking
from remit.gateway.upstreams.floods import SLICE_BYTES
from remit.gateway.upstreams.listing import Listing
from remit.host import analysing
from remit.pdp.config.model import Policy, Upstream
from remit.pdp.observe import Origin, observe
from remit.pdp.policy.policy_set import PolicySet
from remit.wire import jsonrpc, parsing
from remit.wire.sse import EventReader
from tests.fairness.inputs import DOUBLING, TWO_LISTS
from tests.fuzz.targets import MESSAGES, PREFIXES, SETTING, STREAMS, TARGETS, TEXTS
from tests.policy.calls import HOME, request, target

Work = Callable[[], object]
MANIFEST = "kind: List\nitems:\n- &a {kind: Pod, metadata: {name: a, labels: [[b]]}}\n- *a\n---\n"
QUERIES = ['project in (A, "B") and (key = A-1 or space = c) order by a', "repo:a/b org:c d"]
# What a command hands on to other parsers.
COMMANDS = {
    "shell": [DOUBLING] * 20 + TARGETS["shell"][1],
    "shell_sql": [DOUBLING, *(f'psql -c "{sql}"' for sql in TARGETS["sql"][1])],
    "shell_graphql": ["gh api graphql -f query='{ a(b: 1) { c } }' -f d=e"],
    "shell_yaml": [f"kubectl apply -f - <<'E'\n{MANIFEST}E\n", "helm upgrade a b --set c=d -n e"],
    "shell_code": [
        "python3 -c 'import os; os.remove(\"/a/b\")' c",
        "sed -e 's/a/b/g;w c' -e '/d/p' e",
        'awk \'{ print $1 > "a"; system("b") }\' c',
        "find . -name a -o -name b -exec rm {} +",
    ],
    "shell_globs": [
        "cat {a,b}/*/[cd]?/**/e ~/f",
        "grep -r --exclude='*.a' b c",
        "git add ':!a*' b",
    ],
}
ROLES = ("sql", "patch", "url", "uri", "links", "email", "table", "glob", "pathspec", "revision")
SERVICES = {
    "jql": ("jira:{a:jql}", QUERIES),
    "cql": ("confluence:{a:cql}", QUERIES),
    "github_search": ("github:{a:search}", QUERIES),
    "pipeline": ("mongodb:{a:pipeline}", ['[{"$lookup": {"from": "a"}}, {"$out": [1, 2]}]']),
}
POLICIES = {
    "cedar": """forbid (principal, action, resource) when { context.arguments has left &&
        (context.arguments.left.contains("a") || resource.id like "*a*b*a*b*c") };""",
    "rego": """package remit
        deny if { some a in input.context.arguments.left; some b in input.context.arguments.right
            regex.match("(a|b)*c{9}", concat("", [a, b, input.resource.id])) }""",
    "xacml": TWO_LISTS,
}
SECRETS = [
    *TEXTS,
    "password=Zq7xTv9Lm12 4111 1111 1111 1111 +1 415 555 0100 key: 'abcdefgh12345678'",
]
SCHEMA = (
    '{"type":"object","$defs":{"b":{}},"properties":{"a":{"pattern":"^(a|b)+\\\\d$"},'
    '"b":{"anyOf":[{"$ref":"#/$defs/b"},{"type":"string"}],"x-mcp-header":"B"}}}'
)


class Subject(NamedTuple):
    work: Callable[[str], Work]
    samples: list[str]
    size: int
    # If an agent can send the text: the tool's row, and the call's arguments.
    row: Json | None = None
    arguments: Callable[[str], Json] | None = None


def _analysed(row: Json, samples: list[str], size: int, name: str = "a") -> Subject:
    row = {"tier": "READ_ONLY", **row}
    read = partial(analyse, "tool", msgspec.convert(row, Row))
    return Subject(
        lambda text: partial(read, {name: text}, SETTING), samples, size, row, lambda t: {name: t}
    )


def _lists(text: str) -> Json:
    words = text.split(" ")
    paths = [f"/srv/{word[:200]}" for word in words[:64]]
    return {"path": paths, "left": words, "right": [f"!{word}" for word in words]}


def _evaluated(language: str) -> Subject:
    policies = PolicySet([Policy("p", **{language: POLICIES[language]})], HOME)

    def work(text: str) -> Work:
        arguments = _lists(text)
        targets = [target(f"file://{path}") for path in arguments["path"]]
        return partial(policies.evaluate, request(arguments=arguments), targets)

    row = {"tier": "READ_ONLY", "arguments": {"path": "path"}}
    return Subject(work, SECRETS, enforce.LARGE_CALL_BYTES // 2, row, _lists)


def _on_text(function: Callable[[str], object], samples: list[str], size: int) -> Subject:
    return Subject(lambda text: partial(function, text), samples, size)


def _observed(text: str) -> None:
    observe(Origin("a", 1, True, (), "local"), jsonrpc.encode(text), 0, hash, Masker())


def _listed(schema: str) -> None:
    Listing(Upstream("a"), [Raw(f'[{{"name":"a","inputSchema":{schema}}}]'.encode())])


_masker = Masker(frozenset({"a stored secret"}), get_args(PersonalData), [("own", r"\w+-\d{4}")])
analysing.prepare([msgspec.convert({"tier": "READ_ONLY", "arguments": {"a": "shell"}}, Row)])
SHORT = analysing.INLINE_LIMIT
SUBJECTS = {
    **{
        name: _analysed({"arguments": {"a": "shell"}}, samples, analysing.SHELL_INLINE_LIMIT)
        for name, samples in COMMANDS.items()
    },
    **{role: _analysed({"arguments": {"a": role}}, TARGETS[role][1], SHORT) for role in ROLES},
    "path": _analysed({"arguments": {"a": "path"}}, PREFIXES, SHORT),
    **{
        name: _analysed({"identities": [identity]}, samples, SHORT)
        for name, (identity, samples) in SERVICES.items()
    },
    "manifest": _analysed({"identities": ["k8s:{manifest:object}"]}, [MANIFEST], SHORT, "manifest"),
    **{language: _evaluated(language) for language in POLICIES},
    "output": _on_text(_observed, SECRETS, results.INLINE_SCAN_BYTES),
    "masking": _on_text(
        lambda text: _masker.value(text, set()), SECRETS, masking.INLINE_MASKED_BYTES
    ),
    "secrets": _on_text(
        lambda text: Masker().is_clean(text.encode()), SECRETS, masking.INLINE_BYTES
    ),
    "credentials": _on_text(holds_credential, SECRETS, enforce.INLINE_SEARCH_BYTES),
    "schema": _on_text(_listed, [SCHEMA], 2**14),
    "request": _on_text(lambda text: parsing.parse(text.encode()), MESSAGES, parsing.INLINE_BYTES),
    "answer": _on_text(lambda text: jsonrpc.decode_messages(text.encode()), MESSAGES, 2**16),
    "events": _on_text(lambda text: [*EventReader().feed(text.encode())], STREAMS, SLICE_BYTES),
}
