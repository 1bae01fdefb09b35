"""Seeded damage to sound samples. REMIT_FUZZ=100 makes a run a hundred times as long."""

import os
import random
import re

SCALE = int(os.environ.get("REMIT_FUZZ", "1"))

ODD_TEXTS = [
    *"\0\t\n\r \"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~0",
    *"\x1f\x7f\x85\xa0²ßİ\u0301\u0663\u200d\u2028\u202e\u2100\u3002\ufeff\uff0f\uffff😀",
    *["", "..", "//", "/*", "*/", "--", "\r\n", "'''", '"""', "${", "$(", "&#0;", "&a", "*a", "<<"],
    *["%00", "%2e", "%2F", "%25", "%ff", "\\u0000", "\\ud800", "\\u{0}", "xn--", "::", "[::"],
    *[
        "null",
        "true",
        "[]",
        "{}",
        "NaN",
        "-1",
        "1e999",
        "1e-999",
        "0x",
        "1.5",
        "9" * 19,
        "9" * 5000,
    ],
    *["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "a" * 300],
]
ODD_VALUES = [
    *[None, True, False, 0, -1, 0.5, 2**31, 2**63, -(2**63) - 1, 10**400, 1e308, 5e-324],
    *[[], {}, [None], [[]], [{}], [""], {"": ""}, {"\0": "\0"}, "", "\0", "\ud800", "a" * 5000],
]
_TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)


def chance_for(name):
    return random.Random(f"{name} {SCALE}")


def damaged_text(chance, text, others=()):
    """Insert, replace, drop or repeat a few tokens. New ones are odd, or from `others`."""
    tokens = _TOKEN.findall(text)
    for _ in range(chance.choice([1, 1, 1, 2, 2, 4])):
        start = chance.randint(0, len(tokens))
        end = start + chance.choice([0, 1, 1, 1, 2, 5])
        donor = _TOKEN.findall(chance.choice(others or [text]))
        at = chance.randint(0, len(donor))
        tokens[start:end] = chance.choice(
            [
                [],
                [chance.choice(ODD_TEXTS)],
                [chance.choice(ODD_TEXTS)],
                donor[at : at + 1],
                donor[at : at + chance.randint(2, 12)],
                tokens[start:end] * 2,
            ]
        )
    return "".join(tokens)


def damaged_value(chance, value):
    """A copy of a JSON value with one part changed or left out."""
    if value and isinstance(value, dict | list) and chance.random() < 0.95:
        copy = value.copy()
        key = chance.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        if chance.random() < 0.1:
            del copy[key]
        else:
            copy[key] = damaged_value(chance, copy[key])
        return copy
    if isinstance(value, str) and chance.random() < 0.7:
        return damaged_text(chance, value)
    return chance.choice(chance.choice([ODD_VALUES, ODD_VALUES, ODD_TEXTS]))
