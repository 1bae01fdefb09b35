"""A command line taken apart into the programs that it runs, each with its own findings."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from remit.catalog.analysis import Analysis
from remit.catalog.arguments import strings_at
from remit.catalog.findings import Findings
from remit.catalog.identities import Unidentifiable, absolute_path
from remit.catalog.programs.arguments import Stream, Word
from remit.catalog.programs.site import Folders, Site
from remit.catalog.rows import Row
from remit.catalog.setting import Setting
from remit.catalog.shell.limits import TooLarge
from remit.catalog.shell.scope import Scope
from remit.catalog.shell.walker import Walker


class Step(Struct, frozen=True):
    words: tuple[Word, ...]
    folders: Folders
    # Each `NAME=value` that the line has set by then. Any of them may steer the program.
    variables: tuple[str, ...]
    has_input: bool
    # With all that the programs which it starts do.
    analysis: Analysis


class Line(Struct, frozen=True):
    text: str
    steps: list[Step]
    # What the shell does itself: redirections, built-in commands and the like.
    rest: Analysis


class _Recorder(Walker):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting, Findings())
        self.steps: list[Step] = []
        self._variables: dict[str, None] = {}

    def assign(self, name: str, value: Word, scope: Scope, site: Site, is_plain: bool) -> Scope:
        self._variables[f"{name}={value.text}"] = None
        return super().assign(name, value, scope, site, is_plain)

    def run_program(self, words: Sequence[Word], site: Site) -> Stream:
        outer, self.findings = self.findings, Findings()
        given = (
            f"{k}={v.text}" for k, v in site.environment.items() if k not in ("HOME", "TMPDIR")
        )
        variables = tuple(dict.fromkeys((*self._variables, *given)))
        first, whole = len(self.steps), tuple(words)
        output = super().run_program(words, site)
        for started in self.steps[first:]:
            self.findings.note(started.analysis.tier, "starts")
        analysis, self.findings = self.findings.analysis(), outer
        self.steps.append(Step(whole, site.folders, variables, site.stdin is not None, analysis))
        return output


def starting_folder(row: Row, arguments: Mapping[str, Any], setting: Setting) -> str:
    """The folder that the call runs in. Empty if nothing says."""
    for selector, role in row.arguments.items():
        if role in ("cwd", "repository"):
            for value in strings_at(arguments, selector, row, Findings()):
                with suppress(Unidentifiable):
                    return absolute_path(value, setting.cwd, setting.home)
    return setting.cwd or ""


def command_of(row: Row, arguments: Mapping[str, Any]) -> tuple[str, str] | None:
    """The argument that holds the call's command line, and the line. None unless there is one."""
    found = [
        (selector, text)
        for selector, role in row.arguments.items()
        if role in ("shell", "argv") and (texts := strings_at(arguments, selector, row, Findings()))
        for text in ([shlex.join(texts)] if role == "argv" else texts)
    ]
    return found[0] if len(found) == 1 else None


def line_of(text: str, setting: Setting) -> Line | None:
    """None if it is too much to go through."""
    recorder = _Recorder(setting)
    try:
        recorder.run_line(text)
    except TooLarge:
        return None
    return Line(text, recorder.steps, recorder.findings.analysis())
