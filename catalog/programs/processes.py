"""Which processes a command line would signal, as a question for the machine."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from remit.catalog.analysis import DiskQuery
from remit.catalog.programs.arguments import NAME_OR_NOTHING, Stream, Word
from remit.catalog.programs.site import Site

# `%1`, or a number that the shell supplied, such as `$!`.
_JOB = re.compile(r"%[\w+%-]*|\*")
_SIGNAL = re.compile(r"-(?:1|2|9|15|(?:SIG)?(?:HUP|INT|KILL|TERM))")
_PROCESS = re.compile(r"[1-9][0-9]{0,9}")
# What every kind of regular expression reads alike.
_NAME = re.compile(r"[\w./](?:[\w ./:=@|-]|(?<=\.)\*){2,200}", re.ASCII)
_LSOF_BY_PORT = re.compile(
    r"(?=.*-[nP]*t)(?:-[nPt]+ )*-[nPt]*i ?(?:tcp|TCP)?:([0-9]{1,5}(?:,[0-9]{1,5}){0,9})"
    r"(?: -[nPt]+| -s ?(?i:tcp:listen))*"
)
_FUSER_BY_PORT = re.compile(r"-k ([0-9]{1,5})/tcp")


def is_left_to_sandbox(word: Word, site: Site) -> bool:
    """A job of the shell, or an id from a pid file or a variable. One from `ps` is the host's."""
    is_stored = not word.known and not site.shell.findings.consequences.host_needs
    return bool(_JOB.fullmatch(word.text) or is_stored) and not word.processes


def printed_by(program: str, arguments: Sequence[Word]) -> Stream | None:
    """The output of `lsof -ti :3000` or `pgrep -f vite`."""
    choice = _chosen(program, arguments) if program in ("lsof", "pgrep") else ""
    return Stream(lines=(replace(NAME_OR_NOTHING, processes=choice),)) if choice else None


def signals_only_jobs(program: str, words: Sequence[Word], site: Site) -> bool:
    """Whether it reaches nothing but what the workspace's confined commands started."""
    if site.elsewhere or program not in ("kill", "pkill", "fuser"):
        return False
    rest = words[2:] if words[1:] and _SIGNAL.fullmatch(words[1].text) else words[1:]
    choices = {_chosen(program, rest)} if program != "kill" else set(map(_chosen_by_id, rest))
    if not choices or "" in choices:
        return False
    for choice in sorted(choices):
        site.shell.findings.questions[DiskQuery("jobs", choice)] = None
    return choices <= site.shell.setting.own_jobs


def _chosen_by_id(word: Word) -> str:
    if word.literal and _PROCESS.fullmatch(word.text):
        return f"id {word.text}"
    return word.processes if word.text == NAME_OR_NOTHING.text else ""


def _chosen(program: str, arguments: Sequence[Word]) -> str:
    if not (0 < len(arguments) < 8 and all(w.literal and not w.pattern for w in arguments)):
        return ""
    *options, last = texts = [word.text for word in arguments]
    if program in ("pgrep", "pkill"):
        is_plain = options in ([], ["-f"]) and _NAME.fullmatch(last)
        return f"{'line' if options else 'name'} {last}" if is_plain else ""
    line = " ".join(texts)
    form = _LSOF_BY_PORT if program == "lsof" else _FUSER_BY_PORT
    found = form.fullmatch(line) if len(line) < 200 else None
    return f"port {found[1]}" if found else ""
