"""What a held call does, as the acts that an answer can allow again.

An act is the call as it was written. Only what cannot change its consequences is left open: which
thing in one place is read, which file in one folder is written, which issue of one repository is
meant, and the wording of a message.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile
from typing import Any

import msgspec
from msgspec import Struct

from remit.catalog import selections
from remit.catalog.analysis import Analysis, Resource
from remit.catalog.identities import kind_of, lineage
from remit.catalog.identities.spellings import is_open
from remit.catalog.programs.arguments import HOLE, Word
from remit.catalog.steps import Line, Step, command_of, line_of, starting_folder
from remit.catalog.tiers import ActionTier
from remit.catalog.words import describe_resource, name_of
from remit.catalog.workspace import is_within
from remit.pdp.facts import Call

# Characters. Nobody can take in a longer scope, and a longer line is not taken apart.
MAX_TEXT = 4096
ANY = "…"
# Standing approvals hold a digest of these words, so rewording them would end those.
_UNNAMED_REMOTE = "its remote"
_WORDING = frozenset(
    {"body", "comment", "content", "description", "message", "notes", "subject", "text", "title"}
)
_WHICH_ISSUE = frozenset({"issue_number", "issueNumber"})
_WORDING_OPTIONS = frozenset(f"--{name}" for name in _WORDING - {"content", "text"})
# To other commands, `--body` or `--message` may be a file, a value or the instruction itself.
_TAKES_WORDING = re.compile(r"(?:^| )(?:git|(?:gh|glab)(?!.* (?:secret|variable) set )) ")
_TAKES_SHORT_WORDING = re.compile(r"gh (?:pr|issue) (?:comment|create|edit|merge|review) ")
_COMMENTS = re.compile(r"(?<=^gh pr comment )\d+(?= )|(?<=^gh issue comment )\d+(?= )")
# Arguments beside a command line that only tell the person about it, or say how to wait for it.
_REMARK = re.compile(
    r"description|explanation|justification|(?:run_in|is)_background|max_output_\w+"
    r"|(?:timeout|yield_time|block_until)_?(?:ms|s|secs?|seconds)?",
    re.IGNORECASE,
)
_PUSH_OPTIONS_WITH_VALUES = frozenset({"-o", "--push-option", "--repo", "--exec", "--receive-pack"})
_PUSH_MANNERS = frozenset({"-u", "--set-upstream", "-q", "--quiet", "-v", "--verbose"})
# Unless they name one, these act on the request of the branch that is checked out.
_CHANGES_A_REQUEST = re.compile(
    r"(?:gh pr|glab mr) (?:approve|close|edit|merge|ready|rebase|review|update|update-branch)"
    r"(?: -.*)?",
    re.DOTALL,
)
_KEEPS_THE_BRANCH = re.compile(
    r"git (?:add|commit|diff|fetch|log|merge|mv|pull|push|rev-parse|rm|show|status)"
    r"|gh (?:api|\w+ (?:checks|comment|create|diff|edit|list|status|view|watch))"
)


class Act(Struct, frozen=True, array_like=True):
    """Reads as a phrase: "run", "git push origin fix", "in /srv/app"."""

    verb: str
    what: str
    rest: str = ""

    @property
    def is_literal(self) -> bool:
        """Whether `what` is a name or a command, and not Remit's own words."""
        return (self.verb, self.what) != ("reach", _UNNAMED_REMOTE)

    def __str__(self) -> str:
        what = f"`{self.what}`" if self.is_literal else self.what
        return f"{self.verb} {what} {self.rest}".rstrip()


class _OnlyOnce(Exception):
    """The text of the call does not tell what it will do the next time."""


def acts_of(call: Call, project: str, asks_from: ActionTier) -> tuple[list[Act], list[object]]:
    """The acts, or none if only this run can be approved; and each held program as written."""
    folder, written = starting_folder(call.row, call.arguments, call.setting), []
    try:
        if command := command_of(call.row, call.arguments):
            selector, text = command
            line = len(text) <= MAX_TEXT and line_of(text, call.setting.starting_in(folder or None))
            if not line:
                raise _OnlyOnce
            held = [
                s
                for s in line.steps
                if _counts(s.analysis, call, asks_from, s.words[0].text == "git")
            ]
            written = [(step.words, step.folders) for step in held]
            acts = [*_line_acts(call, line, held, folder, project, asks_from)]
            if settings := _beside_the_line(call, selector):
                # Or the answer would also cover the line without them, on whatever is the default.
                acts = [Act(a.verb, a.what, f"{a.rest} with these settings".lstrip()) for a in acts]
                acts.append(Act("set", _json(settings)))
        else:
            acts = [*_tool_acts(call, folder)]
        # As the gateway found them, behind any link.
        deleted = (each for each in call.analysis.resources if each.access == "delete")
        acts += (Act("delete", describe_resource(each)) for each in _known(deleted))
        if "opaque" in call.analysis.effects or sum(len(act.what) for act in acts) > MAX_TEXT:
            raise _OnlyOnce
    except _OnlyOnce:
        acts = []
    return list(dict.fromkeys(acts)), [*written]


def _counts(part: Analysis, call: Call, asks_from: ActionTier, is_git: bool = False) -> bool:
    """Whether it would ask by itself, or redirect a part that asks, or escape the sandbox."""
    # Git runs only the repository's own hooks, but a sandbox that is there must not be left unseen.
    is_spared = is_git and not call.analysis.needs_host
    escapes = part.needs_confinement and not (call.confined or is_spared)
    return (
        escapes
        or _writes_to(part, selections.GIT.files)
        or max(part.tier, call.row.tier) >= asks_from
    )


def _writes_to(part: Analysis, endings: Sequence[str]) -> bool:
    written = (each.id for each in part.resources if each.access == "write")
    return any(id_.lower().endswith(ending) for id_ in written for ending in endings)


def _rewrites(call: Call, selector: selections.Selector) -> bool:
    """Whether it writes where an inherited variable says that the choice is kept."""
    moved = (each.value for each in call.selected if each.what in selector.moved_by)
    names = [path.rstrip("/").rpartition("/")[2] for value in moved for path in value.split(":")]
    written = (each.id for each in call.analysis.resources if each.access == "write")
    return any(name in id_.split("/") for id_ in written for name in names if name)


def _line_acts(
    call: Call, line: Line, held: list[Step], folder: str, project: str, asks_from: ActionTier
) -> Iterator[Act]:
    for selector in selections.selectors_of(p for step in held for p in step.analysis.programs):
        # What is selected by the time that the program runs is then not what was found.
        switched = line.steps[1:] and any(selections.switches(s, selector) for s in line.steps)
        if switched or _writes_to(call.analysis, selector.files) or _rewrites(call, selector):
            raise _OnlyOnce
    acts = [act for step in held for act in _step_acts(call, step, folder, project)]
    # What is piped in, or what a sourced file sets, is part of what a program does.
    entangled = any(step.has_input and not _only_reads(step.analysis) for step in held) or any(
        found.code == "runs_script" for found in line.rest.evidence
    )
    if entangled or not held or _counts(line.rest, call, asks_from):
        _known(line.rest.resources)
        yield Act("run", line.text, _inside(folder))
    yield from acts
    if any(each.remote for step in held for each in step.analysis.resources):
        # Where `origin` leads today, which the line does not say.
        parts = (line.rest, *(step.analysis for step in line.steps))
        spelled = {each.id for part in parts for each in part.resources if not each.remote}
        found = {each.id for each in call.analysis.resources if not is_open(each.id)} - spelled
        remotes = sorted(each for each in found if kind_of(each) not in ("file", "tool"))
        yield Act("reach", ", ".join(remotes) or _UNNAMED_REMOTE)


def _step_acts(call: Call, step: Step, folder: str, project: str) -> Iterator[Act]:
    resources, folders = _known(step.analysis.resources), [each or "" for each in step.folders]
    reads = _only_reads(step.analysis) and step.analysis.programs
    shown = step.analysis.programs[0] if reads else _as_a_kind(step)
    command = " ".join((*map(shlex.quote, step.variables), shown))
    # After `cd x; …` the program runs in either of two folders.
    where = " or ".join(folders)
    # The current context can be switched to another cluster without asking.
    any_cluster = any(each.id.startswith("k8s:-") for each in resources)
    destroys = step.analysis.tier is ActionTier.DESTRUCTIVE
    aimed = "".join(f", with {each}" for each in _selections(call, step, bool(reads)))
    if HOLE in command + where + aimed or (any_cluster and destroys):
        raise _OnlyOnce
    if reads:
        at_home = project and all(is_within(each, project) for each in folders)
        rest = aimed.removeprefix(", ") if at_home else _inside(where) + aimed
        yield Act("read with", f"{command} {ANY}", rest)
        yield from (_place(each) for each in resources if not each.remote)
    elif _follows_the_branch(step):
        others = (each for each in call.analysis.programs if each.startswith(("git", "gh", "glab")))
        is_plain = [word.text for word in step.words[1:2]] in (["push"], ["pr"], ["mr"])
        moves = not all(map(_KEEPS_THE_BRANCH.fullmatch, {*others} - {*step.analysis.programs}))
        if moves or not call.checkout.branch or where != folder or not is_plain:
            raise _OnlyOnce
        yield Act("run", command, f"on the branch {call.checkout.branch} in {where}{aimed}")
    else:
        yield Act("run", command, _inside(where) + aimed)


def _selections(call: Call, step: Step, reads: bool) -> Iterator[str]:
    """Where its programs lead, as far as the act's own words do not say."""
    found = {(each.what, each.folder): each.value for each in call.selected}
    for selector in selections.selectors_of(step.analysis.programs):
        stated = [*selections.given(step, selector.stated_by)]
        moved = [*selections.given(step, selector.moved_by)]
        yield from (f"{n}={found[n, '']}" for n in selector.variables if (n, "") in found)
        if reads:
            yield from (each for each in stated + moved if each not in step.variables)
        for folder in () if stated and selector.volatile else selector.folders(step):
            value = None if moved or folder is None else found.get((selector.what, folder))
            if value is None and selector.volatile and not reads:
                raise _OnlyOnce
            if value:
                yield f"the {selector.what} {value}"


def _follows_the_branch(step: Step) -> bool:
    if "git push" in step.analysis.programs:
        return not _names_a_branch(step.words)
    return bool(_CHANGES_A_REQUEST.fullmatch(" ".join(word.text for word in step.words)))


def _names_a_branch(words: Sequence[Word]) -> bool:
    """Otherwise `git push` pushes whichever branch is checked out."""
    after = [word.text for word in dropwhile(lambda word: word.text != "push", words)][1:]
    operands = [
        text.removeprefix("+").partition(":")[0] for text in after if not text.startswith("-")
    ]
    has_values = not _PUSH_OPTIONS_WITH_VALUES.isdisjoint(after)
    return len(operands) > 1 and not has_values and {"HEAD", "@"}.isdisjoint(operands)


def _as_a_kind(step: Step) -> str:
    """The command, less what cannot change its consequences."""
    words = step.words
    if step.analysis.programs == ("git push",) and _PUSH_OPTIONS_WITH_VALUES.isdisjoint(
        word.text for word in words
    ):
        words = tuple(word for word in words if word.text not in _PUSH_MANNERS)
    return _COMMENTS.sub(ANY, " ".join(_without_wording(words)))


def _without_wording(words: Sequence[Word]) -> Iterator[str]:
    before, text = "", " ".join(word.text for word in words)
    options = _WORDING_OPTIONS if _TAKES_WORDING.search(text) else frozenset()
    options |= {"-t", "-b"} if _TAKES_SHORT_WORDING.match(text) else set()
    options |= {"-m", "-am", "-qm"} if text.startswith("git commit ") else set()
    for word in words:
        option, equals, _ = word.text.partition("=")
        # Text known only at run time must be a whole word that cannot fall apart into several.
        whole = word.known or (word.text == HOLE and not word.loose)
        if before in options and whole and not word.text.startswith("-"):
            yield ANY
        elif equals and option in options and word.known:
            yield f"{option}={ANY}"
        elif word.computed and word.pattern:
            raise _OnlyOnce
        else:
            plain = word.pattern and not re.search(r"[\s'\"]", word.text)
            yield word.text if plain else shlex.quote(word.text)
        before = word.text


def _beside_the_line(call: Call, selector: str) -> dict[str, Any]:
    return {
        name: value
        for name, value in call.arguments.items()
        if name != selector and call.row.arguments.get(name) != "cwd"
        if value not in (None, "") and not _REMARK.fullmatch(name)
    }


def _tool_acts(call: Call, folder: str) -> Iterator[Act]:
    analysis = call.analysis
    resources = _known(analysis.resources)
    kinds = {kind_of(resource.id) for resource in resources}
    if _only_reads(analysis) or (analysis.tier is ActionTier.INTERNAL_MODIFY and kinds == {"file"}):
        yield from map(_place, resources) if resources else [Act("pass", ANY, "(any arguments)")]
        return
    # Without a known recipient, or in a request to an API, any argument may be the instruction.
    addressed = kinds and kinds.isdisjoint(("url", "table", "file"))
    mild = addressed and not call.row.sensitive and analysis.tier < ActionTier.DESTRUCTIVE
    free = _WORDING | _WHICH_ISSUE if mild else ()
    arguments = {
        name: ANY if name in free and isinstance(value, str | int) else value
        for name, value in call.arguments.items()
    }
    yield Act("pass", _json(arguments), _inside(folder))


def _only_reads(analysis: Analysis) -> bool:
    if analysis.tier <= ActionTier.READ_ONLY:
        return True
    kinds = {each.kind for each in analysis.consequences if each.tier > ActionTier.INTERNAL_MODIFY}
    to_an_address = any(kind_of(each.id) == "url" for each in analysis.resources)
    if to_an_address and not analysis.programs and analysis.tier is ActionTier.EXTERNAL_COMMS:
        # A tool that is given nothing but an address.
        return not analysis.carries_data
    return kinds == {"remote_reads"} and not (to_an_address and analysis.carries_data)


def _known(resources: Iterable[Resource]) -> list[Resource]:
    named = [resource for resource in resources if not resource.id.startswith("tool:")]
    # In a service, only the words of the call decide what it reaches.
    if any(r.reach == "unknown" and kind_of(r.id) in ("file", "url", "table") for r in named):
        raise _OnlyOnce
    return named


def _place(resource: Resource) -> Act:
    """The folder or the host that a resource lies in."""
    verb, above = "read" if resource.access == "send" else resource.access, lineage(resource.id)
    if resource.reach != "exact":
        return Act(verb, describe_resource(resource))
    if kind_of(resource.id) == "file":
        return Act(f"{verb} single files in", name_of(above[:2][-1]))
    if kind_of(resource.id) == "url":
        return Act(f"{verb} pages at", name_of(above[-2]))
    return Act(verb, name_of(resource.id))


def _inside(folder: str) -> str:
    return folder and f"in {folder}"


def _json(value: dict[str, Any]) -> str:
    return msgspec.json.encode(value, order="sorted").decode()
