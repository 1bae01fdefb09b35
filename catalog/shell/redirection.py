"""What redirections read, write and connect to."""

import re
from collections.abc import Sequence

from remit.catalog.programs.arguments import UNKNOWN, Stream, Word
from remit.catalog.programs.site import Site
from remit.catalog.shell.expansion import Expander
from remit.catalog.shell.syntax import Redirect

_DESCRIPTOR = re.compile(r"[0-9]*-?")
_SOCKET = re.compile(r"/dev/(tcp|udp)/([^/]*)/?(.*)", re.S)
_SOURCE = "a redirection"


def redirect(redirects: Sequence[Redirect], expander: Expander, site: Site) -> Stream | None:
    """Judge the redirections, and return the standard input that they leave."""
    stdin = site.stdin
    for each in redirects:
        operator, stream = each.operator, Stream(piped=False)
        if each.descriptor.startswith("{"):
            expander.scope = expander.scope.assign(each.descriptor[1:-1], UNKNOWN)
        if operator.startswith("<<"):
            stream = Stream(expander.value(each.target))
        else:
            for word in expander.words([each.target]):
                if not (operator.endswith("&") and _DESCRIPTOR.fullmatch(word.text)):
                    _open(operator, word, site)
                if word.text == "/dev/fd/63" and expander.process_output:
                    stream = expander.process_output
        if operator.startswith("<") and each.descriptor in ("", "0"):
            stdin = stream
    return stdin


def keeps_output(redirects: Sequence[Redirect]) -> bool:
    """Whether standard output still carries just what the command prints."""
    return all(
        each.operator.startswith("<") or (each.descriptor == "2" and each.target == "/dev/null")
        for each in redirects
    )


def _open(operator: str, word: Word, site: Site) -> None:
    if socket := _SOCKET.match(word.text):
        port = f":{socket[3]}" if socket[3].isdigit() else ""
        site.url(Word(f"{socket[1]}://{socket[2]}{port}/", computed=word.computed), _SOURCE)
        site.shell.findings.carries_data |= ">" in operator
        return
    if word.text == "-":
        word = Word("./-")
    if "<" in operator:
        site.path(word, "read", _SOURCE)
    if ">" in operator:
        site.path(word, "write", _SOURCE, authored=True)
