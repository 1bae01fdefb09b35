"""Regular expressions that mean the same on every Python that Remit supports.

Before 3.11.5, and so on Debian 12, a possessive group such as `(?:a(?!b))*+` can keep the text of
its last round, which failed. A last alternative that never matches, `|(?!)`, prevents that.
"""

import pkgutil
import re
from importlib import import_module
from re import _constants as op
from re import _parser

import pytest

import remit
from remit.catalog import credentials
from remit.catalog.masking.rules import Rule
from remit.catalog.masking.spelling import expanded

CHARACTERS = (op.LITERAL, op.NOT_LITERAL, op.IN, op.ANY)
NEVER = repr(_parser.parse("(?!)"))


def ends_in_never(items):
    match list(items):
        case [(op.BRANCH, (_, [*_, last]))]:
            return ends_in_never(last)
    return repr(items) == NEVER


def is_plain(items):
    """Single characters. The last may be repeated, if it is alone or may be left out."""
    match list(items):
        case [(op.BRANCH, (_, choices))]:
            return all(map(is_plain, choices))
        case [*start, (op.MAX_REPEAT | op.POSSESSIVE_REPEAT, (least, _, run))] if len(run) == 1:
            return not (start and least) and all(kind in CHARACTERS for kind, _ in (*start, *run))
    return all(kind in CHARACTERS for kind, _ in items)


def is_portable(node):
    match node:
        case (op.POSSESSIVE_REPEAT, (_, _, body)) if not (is_plain(body) or ends_in_never(body)):
            return False
        case tuple() | list() | _parser.SubPattern():
            return all(map(is_portable, node))
    return True


def patterns_in(value):
    """The text and flags of each, also of those that are compiled only when first needed."""
    value = getattr(value, "__self__", value) if callable(value) else value
    if isinstance(value, re.Pattern):
        yield value.pattern, value.flags
    elif isinstance(value, Rule):
        yield expanded(value.pattern), 0
    elif isinstance(value, tuple | list):
        for item in value:
            yield from patterns_in(item)


@pytest.mark.parametrize("group", ["ab?c", "a(?!b)", "a|b+c", "(?!a)."])
def test_a_group_that_can_fail_halfway_needs_the_last_alternative(group):
    assert not is_portable(_parser.parse(f"x(y|(?:{group})*+)"))
    assert is_portable(_parser.parse(f"x(y|(?:{group}|(?!))*+)"))


def test_the_last_alternative_gives_a_failed_round_back():
    assert re.match("(?:ab?c|(?!))*+", "aca")[0] == "ac"


def test_every_possessive_group_is_portable():
    found = {
        (module.name, *pattern)
        for module in pkgutil.walk_packages(remit.__path__, "remit.")
        for pattern in patterns_in(list(vars(import_module(module.name)).values()))
    }
    found |= {("credentials", *pattern) for pattern in patterns_in(credentials._patterns())}
    assert len(found) > 300
    assert not [each for each in found if not is_portable(_parser.parse(*each[1:]))]
