"""Random Cedar rules and calls over one small world, so that they often meet."""

from remit.pdp.policy.request import Provenance, SessionFacts
from tests.policy.calls import NOW, request, target

FOLDERS = ["file:///", "file:///srv", "file:///srv/a", "file:///srv/a/k.pem", "table:", "table:hr"]
FOLDERS += ["https://", "https://a.example/", "mailto:@a.example"]
IDENTITIES = [*FOLDERS[:-1], "file:///srv/ab", "file:///srv/a/b.txt", "file:///etc/k.pem"]
IDENTITIES += ["table:hr.pay", "table:hrx", "https://a.example/k.pem", "mailto:x@a.example"]
PATTERNS = ["*.pem", "file:///srv/*", "*/a/*", "file:///srv/a*", "file:///*/k.pem", "table:*"]
ACTIONS = ["files__read", "files__write", "mail__send"]
GROUPS = ["engineering", "support"]
EFFECTS = ["reads", "sends", "destroys"]
HELD_VALUES = [0, 5, 100, 101, "a", "ab", "", True, False, ["a"], ["b", "c"], [], {"n": 5}, {}]
ANY_VALUES = [*HELD_VALUES, None, 4.5, 100.5, 1e3, 10**30]


def _test(rng):
    pick, op = rng.choice, rng.choice(["<", "<=", ">", ">=", "==", "!="])
    name = pick("xy")
    argument = f"context.arguments.{name}"
    about_argument = pick(
        [
            f"{argument} {op} {pick([5, 100])}",
            f'{argument} == "{pick(["a", "ab"])}"',
            f'{argument} like "{pick(["a*", "*b"])}"',
            f'{argument}.contains("a")',
            f'["a", "b"].containsAll({argument})',
            f'["a", "ab"].contains({argument})',
            f"{argument}.isEmpty()",
            f"({argument} has n && {argument}.n > 3)",
            f"{argument} + context.tier > 6",
            argument,
        ]
    )
    return pick(
        [
            f"context.tier {op} {rng.randrange(5)}",
            f"resource.label.rank {op} {rng.randrange(3)}",
            f"context.session.calls {op} 3",
            f"context.time.hour {op} 8",
            f'context.effects.contains("{pick(EFFECTS)}")',
            f'context.effects.containsAny(["{pick(EFFECTS)}", "{pick(EFFECTS)}"])',
            f'context.provenance.state {pick(["==", "!="])} "{pick(["clean", "traced"])}"',
            pick(["context.reversible", "resource.named", "context.carries_data"]),
            f'resource.access == "{pick(["read", "write"])}"',
            f'resource.kind == "{pick(["file", "url"])}"',
            f'resource.id like "{pick(PATTERNS)}"',
            f'resource.id == "{pick(FOLDERS)}"',
            f'resource in [Resource::"{pick(FOLDERS)}", Resource::"{pick(FOLDERS)}"]',
            f'principal in Group::"{pick(GROUPS)}"',
            pick(['principal.id == "ada"', 'principal.groups.contains("support")']),
            pick(['action.id like "*__read"', 'action.upstream == "mail"', "principal is Person"]),
            f"context.arguments has {name}",
            pick(["resource has id", "context.tier is Person", '{r: resource}.r.id like "*b"']),
            f"(context.arguments has {name} && {about_argument})",
            about_argument if rng.random() < 0.7 else "true",
        ]
    )


def _condition(rng, depth=2):
    if not depth or rng.random() < 0.4:
        return _test(rng)
    a, b, c = (_condition(rng, depth - 1) for _ in range(3))
    return rng.choice(
        [f"({a} && {b})", f"({a} || {b})", f"!({a})", f"(if {a} then {b} else {c})"],
    )


def random_rule(rng, effect=None):
    pick = rng.choice
    who = pick(["", "", ' == Person::"ada"', f' in Group::"{pick(GROUPS)}"'])
    what = pick(["", "", f' == Action::"{pick(ACTIONS)}"', ' in Action::"files"'])
    where = pick(["", "", f' {pick(["in", "in", "=="])} Resource::"{pick(FOLDERS)}"'])
    clauses = [
        f"{pick(['when', 'unless'])} {{ {_condition(rng)} }}" for _ in range(pick([0, 1, 1, 2]))
    ]
    effect = effect or pick(["permit", "permit", "forbid", "@escalate forbid"])
    return f"{effect} (principal{who}, action{what}, resource{where}) {' '.join(clauses)};"


def random_call(rng, values=HELD_VALUES):
    pick = rng.choice
    call = request(
        pick(ACTIONS),
        rng.randrange(5),
        rng.sample(EFFECTS, rng.randrange(3)),
        person=pick(["ada", "bo"]),
        groups=tuple(rng.sample(GROUPS, rng.randrange(3))),
        reversible=pick([True, False]),
        carries_data=pick([True, False]),
        arguments={name: pick(values) for name in "xy" if rng.random() < 0.8},
        now=NOW + rng.randrange(86_400),
        session=SessionFacts(calls=rng.randrange(6)),
        provenance=Provenance(pick(["clean", "tainted", "traced"])),
    )
    rank = rng.randrange(-1, 3)
    return call, target(pick(IDENTITIES), pick(["read", "write"]), pick([True, False]), rank=rank)
