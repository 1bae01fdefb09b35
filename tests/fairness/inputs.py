"""Small inputs that cost much."""

from tests.engines.xacml_text import apply, bag, function, policy, rule

DOUBLING = (
    "q='select 1 from t;';"
    + "q=$q$q;" * 12
    + 'a(){ psql -c "$q";};b(){ a;a;a;};c(){ b;b;b;};d(){ c;c;};d'
)
TWO_LISTS = policy(
    rule(
        "Deny",
        apply(
            "any-of-any",
            function("string-contains"),
            bag("context.arguments.left"),
            bag("context.arguments.right"),
        ),
    )
)


def two_lists(paths=990, items=100):
    return {
        "path": [f"/srv/files/{n}" for n in range(paths)],
        "left": [f"l{n}" for n in range(items)],
        "right": [f"r{n}" for n in range(items)],
    }


def page(characters, seed=0):
    """Mostly links, each to another path, on a few hundred hosts."""
    line = (
        "Read https://site{}.example.org/articles/{}-{}-a-long-title and docs/part{}/a{}.md now. "
    )
    count = characters // len(line.format(100, seed, 10_000, seed, 10_000)) + 1
    return "".join(line.format(n % 300, seed, n, seed, n) for n in range(count))
