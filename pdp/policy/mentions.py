"""The identities and text patterns that a Rego or XACML policy compares the resource with.

A call that reaches one of them through a folder, a glob or another letter case is judged on it.
"""

import re

from remit.catalog.identities import canonical_prefix
from remit.pdp.policy.engine import Pattern
from remit.pdp.policy.regexes import outlines

IDENTITY_PATHS = (("resource", "id"), ("resource", "ancestors"))

_IDENTITY = re.compile(r"[A-Za-z][\w+.-]*:/*[^/]")
_PATH = re.compile(r"/|~(/|$)")


class Mentions:
    def __init__(self, home: str | None) -> None:
        self.identities: set[str] = set()
        self.patterns: set[Pattern] = set()
        self._home = home

    def add(self, comparison: str, text: str, verbatim: bool) -> None:
        """Note a comparison: equal, prefix, suffix, part or regex.

        It is `verbatim` if the id itself meets the text itself. These languages compare letter
        for letter, so a spelling that no id can have then raises ValueError.
        """
        if not text:
            return
        if comparison == "equal":
            self._equal(text, verbatim)
            return
        shapes = {"prefix": (text, ""), "suffix": ("", text), "part": ("", text, "")}
        for pattern in outlines(text) if comparison == "regex" else [shapes[comparison]]:
            head, whole = pattern[0], len(pattern) == 1
            if verbatim and (comparison == "prefix" or _PATH.match(head)):
                # A letter stands in for the rest, so that a final separator is kept.
                _check_spelling(head, self._canonical(head, "" if whole else "x*"))
            if whole:
                self._equal(head, verbatim=False)
            else:
                self.patterns.add(pattern)
                if identity := self._canonical(head):
                    self.identities.add(identity)

    def _equal(self, text: str, verbatim: bool) -> None:
        identity = self._canonical(text)
        if verbatim:
            _check_spelling(text, identity)
        if identity:
            self.identities.add(identity)
        if identity and _IDENTITY.match(text):
            self.patterns.add((identity,))
        elif not verbatim:
            # It may be compared with a piece of the id, such as a file's name or its ending.
            name = f"/{text.strip('/')}"
            self.patterns.update({("", text), ("", f".{text}"), ("", name), ("", f"{name}/", "")})

    def _canonical(self, text: str, ending: str = "") -> str | None:
        if not (_IDENTITY.match(text) or _PATH.match(text)):
            return None
        try:
            return canonical_prefix(text + ending, self._home).removesuffix(ending)
        except ValueError:
            return None


def _check_spelling(text: str, canonical: str | None) -> None:
    if canonical is None and _PATH.match(text):
        raise ValueError(f'no resource is spelt "{text}": write file:// and the full path')
    if canonical not in (None, text):
        raise ValueError(f'no resource is spelt "{text}": write "{canonical}"')
