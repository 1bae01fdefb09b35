"""Follow a parsed command line through every branch, keeping track of the shell's state."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import dropwhile

from msgspec.structs import replace

from remit.catalog.findings import Findings
from remit.catalog.programs import grammars, interpreter
from remit.catalog.programs.arguments import HOLE, SOME_NAME, UNKNOWN, UNKNOWN_STREAM, Stream, Word
from remit.catalog.programs.conduct import settle_plainly
from remit.catalog.programs.execution import set_variable
from remit.catalog.programs.guesses import guess_in_text
from remit.catalog.programs.names import seems_to_publish
from remit.catalog.programs.site import Site
from remit.catalog.setting import Setting
from remit.catalog.shell import syntax
from remit.catalog.shell.builtins import BUILTINS, Call
from remit.catalog.shell.expansion import Expander
from remit.catalog.shell.limits import Budget
from remit.catalog.shell.parser import parse
from remit.catalog.shell.redirection import keeps_output, redirect
from remit.catalog.shell.scope import Outcome, Scope
from remit.catalog.shell.search_path import without_usual_path
from remit.catalog.shell.syntax import Node
from remit.catalog.tiers import ActionTier
from remit.catalog.workspace import TEMPORARY_FOLDERS

# A loop over more words than this is followed once, for an unknown word.
_MAX_ROUNDS = 100
_PASSED_ON: tuple[str, ...] = ("HOME", "TMPDIR")
_IN_THE_SHELL = ("exec", "command", "builtin", "noglob", "kill", "hash", "enable")
_CALLED_BY_SHELL = re.compile(
    r"command_not_found_handler?|chpwd|periodic|pre(?:cmd|exec)|(?:TRAP|zsh)\w+"
)
_TIMEOUT = re.compile(r"g?timeout|-[\w=-]+|[\d.]+[smhd]?|(?:SIG)?(?:KILL|INT|TERM)")
_USUAL_VALUES = {"TMPDIR": Word("/tmp", computed=True), "USER": SOME_NAME}


class Walker:
    def __init__(self, setting: Setting, findings: Findings) -> None:
        self.setting = setting
        self.findings = findings
        self.budget = Budget()
        self.authored: set[str] = set()
        # Every body that each name has been given, and the names that are being called.
        self.functions: dict[str, list[Node]] = {}
        self.calls: list[str] = []
        self.definitions: list[tuple[str, Node, Scope]] = []
        # The ids of the bodies that have been called, and whether more calls may go unseen.
        self.called: set[int] = set()
        self.shares_functions = not setting.fresh_shell
        self.aliases: set[str] = set()
        # Variables with attributes, for which an assignment does not tell the value.
        self.untracked: set[str] = set()
        # The states at `break`, `continue` and `return`.
        self.jumps: list[Scope] = []
        # Traps, which run in whatever state the shell is in by then.
        self.deferred: list[Word] = []
        self.last_trapped: Scope | None = None
        self.line = ""

    def run_line(self, text: str) -> None:
        self.line = text
        home = {"HOME": Word(self.setting.home)} if self.setting.home else {}
        for inherited in _environments(text, self.setting):
            self._run_shell(Word(text), "", Scope((self.setting.cwd,), home | inherited), None)
            settle_plainly(0, Site(self, (), {}))
        while self.definitions:
            name, body, scope = self.definitions.pop()
            if self.shares_functions or id(body) not in self.called:
                self._call(name, [UNKNOWN], scope, None)

    def spend(self, steps: int) -> None:
        self.budget.spend(steps)

    def run_program(self, words: Sequence[Word], site: Site) -> Stream:
        self.budget.spend(3 + len(words))
        # What seems a program under a wrapper such as `noglob` may be a function.
        self.shares_functions |= words[0].text in self.functions
        with self.budget:
            return interpreter.run(words, site)

    def run_text(self, code: Word, source: str, site: Site, arguments: Sequence[Word] = ()) -> None:
        """Run text in a new shell."""
        variables = {name: value for name, value in site.environment.items() if name != "IFS"}
        if arguments:
            variables["0"] = replace(arguments[0], computed=True)
        arrays = {"@": tuple(arguments[1:])} if arguments else {}
        scope = Scope(site.folders, variables, arrays, elsewhere=site.elsewhere)
        self._run_shell(code, source, scope, site.stdin)

    def _run_shell(self, code: Word, source: str, scope: Scope, stdin: Stream | None) -> None:
        outer, self.deferred = self.deferred, []
        after = self.evaluate(code, source, scope, stdin).scope
        for trap in list(self.deferred):
            self.evaluate(trap, "trap", after, None)
        self.deferred = outer

    def _run_traps(self, scope: Scope) -> None:
        """An error or a signal can set one off before any command."""
        if scope != self.last_trapped:
            traps, self.deferred, self.last_trapped = self.deferred, [], scope
            for trap in traps:
                self.evaluate(trap, "trap", scope, None)
            self.deferred = list(dict.fromkeys(traps + self.deferred))

    def evaluate(self, code: Word, source: str, scope: Scope, stdin: Stream | None) -> Outcome:
        """Run text in this shell."""
        if not code.literal:
            self.findings.opaque("computed_command", source)
        block, complete = parse(code.text.replace(HOLE, "${_}"), self.budget)
        if not complete:
            self.findings.opaque("unparsed", source)
            if seems_to_publish(code.text):
                self.findings.note(ActionTier.EXTERNAL_COMMS, "acting_word", source)
            guess_in_text(code.text, source, self.site(scope, stdin))
        return self.walk(block, scope, stdin)

    def site(self, scope: Scope, stdin: Stream | None) -> Site:
        known = scope.variables
        environment = {name: known[name] for name in _PASSED_ON if name in known}
        return Site(self, scope.folders, environment, stdin, scope.elsewhere)

    def expander(self, scope: Scope, stdin: Stream | None) -> Expander:
        def substitute(part: syntax.Substitution, now: Scope) -> Stream:
            return self.walk(part.body, now, UNKNOWN_STREAM if part.kind == ">" else stdin).output

        return Expander(scope, self.budget, self.findings, substitute)

    def assign(self, name: str, value: Word, scope: Scope, site: Site, is_plain: bool) -> Scope:
        self.budget.spend(2 + len(scope.variables) // 64)
        set_variable(name, value, site)
        is_known = is_plain and name not in self.untracked
        return scope.assign(name, replace(value, computed=True) if is_known else UNKNOWN)

    def walk(self, node: Node, scope: Scope, stdin: Stream | None) -> Outcome:
        self.budget.spend(1 + len(scope.variables) // 8)
        if isinstance(node, syntax.Simple):
            if self.deferred:
                self._run_traps(scope)
            return self._simple(node, scope, stdin)
        if isinstance(node, syntax.Block):
            with self.budget:
                return self._block(node, scope, stdin)
        match node:
            case syntax.Pipeline():
                return self._pipeline(node, scope, stdin)
            case syntax.Chain():
                return self._chain(node, scope, stdin)
            case syntax.Negated():
                outcome = self.walk(node.body, scope, stdin)
                return Outcome(outcome.failed, outcome.succeeded)
            case syntax.Subshell():
                return Outcome(scope, scope, self.walk(node.body, scope, stdin).output)
        after = self._compound(node, scope, stdin)
        return Outcome(after, after)

    def _after(self, node: Node, stdin: Stream | None, scope: Scope) -> Scope:
        return self.walk(node, scope, stdin).scope

    def _compound(self, node: Node, scope: Scope, stdin: Stream | None) -> Scope:
        expander = self.expander(scope, stdin)
        match node:
            case syntax.Redirected():
                stdin = redirect(node.redirects, expander, self.site(scope, stdin))
                return expander.scope.merge(self.walk(node.body, expander.scope, stdin).scope)
            case syntax.If():
                return self._if(node, scope, stdin)
            case syntax.While():
                return self._repeat(scope, partial(self._while_round, node, stdin))
            case syntax.For():
                words = expander.words(node.words)
                return self._for(node, words, expander.scope, stdin)
            case syntax.Case():
                for raw in node.words:
                    expander.value(raw)
                scope = after = expander.scope
                for arm in node.arms:
                    start = after if node.falls_through else scope
                    after = after.merge(self.walk(arm, start, stdin).scope)
                return after
            case syntax.Test():
                expander.only_tests = True
                words = [expander.value(raw) for raw in node.words]
                grammars.test("test", words, self.site(scope, stdin))
                return expander.scope
        assert isinstance(node, syntax.Function)
        bodies = self.functions.setdefault(node.name, [])
        if not any(body is node.body for body in bodies):
            bodies.append(node.body)
            self.definitions.append((node.name, node.body, scope))
            self.shares_functions |= bool(_CALLED_BY_SHELL.fullmatch(node.name))
        return replace(scope, functions=scope.functions | {node.name})

    def _block(self, block: syntax.Block, scope: Scope, stdin: Stream | None) -> Outcome:
        if len(block.statements) == 1:
            return self.walk(block.statements[0], scope, stdin)
        # One command may use up or replace the input before the next sees it.
        stdin = stdin and Stream(lines=stdin.lines, piped=False)
        outcome = Outcome(scope, scope)
        for statement in block.statements:
            outcome = self.walk(statement, outcome.scope, stdin)
        return Outcome(outcome.succeeded, outcome.failed)

    def _pipeline(self, pipeline: syntax.Pipeline, scope: Scope, stdin: Stream | None) -> Outcome:
        for stage in pipeline.stages:
            outcome = self.walk(stage, scope, stdin)
            stdin = replace(outcome.output, piped=True)
        # Some shells run the last stage in themselves.
        after = scope.merge(outcome.scope)
        return Outcome(after, after, outcome.output)

    def _chain(self, chain: syntax.Chain, scope: Scope, stdin: Stream | None) -> Outcome:
        outcome = self.walk(chain.first, scope, stdin)
        stdin = stdin and Stream(lines=stdin.lines, piped=False)
        for operator, node in chain.rest:
            if operator == "&&":
                then = self.walk(node, outcome.succeeded, stdin)
                outcome = Outcome(then.succeeded, outcome.failed.merge(then.failed))
            else:
                then = self.walk(node, outcome.failed, stdin)
                outcome = Outcome(outcome.succeeded.merge(then.succeeded), then.failed)
        return outcome

    def _if(self, node: syntax.If, scope: Scope, stdin: Stream | None) -> Scope:
        after = replace(scope, ended=True)
        for condition, body in node.branches:
            outcome = self.walk(condition, scope, stdin)
            after = after.merge(self.walk(body, outcome.succeeded, stdin).scope)
            scope = outcome.failed
        return after.merge(self.walk(node.otherwise, scope, stdin).scope)

    def _while_round(self, node: syntax.While, stdin: Stream | None, scope: Scope) -> Scope:
        tested = self.walk(node.condition, scope, stdin).scope
        return tested.merge(self.walk(node.body, tested, stdin).scope)

    def _for(
        self, node: syntax.For, words: list[Word], scope: Scope, stdin: Stream | None
    ) -> Scope:
        def round_for(word: Word) -> Callable[[Scope], Scope]:
            def one_round(now: Scope) -> Scope:
                unbroken = word.loose and "IFS" not in now.variables
                value = replace(word, loose=False, optional=False, splits=False, unbroken=unbroken)
                now = self.assign(node.name, value, now, self.site(now, stdin), True)
                return self.walk(node.body, now, stdin).scope

            return one_round

        start = scope
        for word in words if 0 < len(words) <= _MAX_ROUNDS else [UNKNOWN]:
            if word.pattern or not word.known:
                scope = self._repeat(scope, round_for(word))
            else:
                scope = self._with_jumps(scope, round_for(word))
            start = start.merge(scope)
        return start

    def _with_jumps(self, scope: Scope, run: Callable[[Scope], Scope]) -> Scope:
        earlier = len(self.jumps)
        after = run(scope)
        self.budget.spend(len(self.jumps) - earlier)
        for jump in self.jumps[earlier:]:
            after = after.merge(jump)
        return after

    def _repeat(self, scope: Scope, run: Callable[[Scope], Scope]) -> Scope:
        """Run until one more round would teach nothing."""
        scope, rounds, defined = replace(scope, ended=False), 0, len(self.definitions)
        while (after := scope.merge(self._with_jumps(scope, run))) != scope:
            rounds += 1
            if rounds > 1 and after.folders != scope.folders:
                after = replace(after, folders=(HOLE,), previous=(HOLE,))
            if HOLE in scope.folders:
                after = replace(after, folders=scope.folders, previous=(HOLE,), stack=())
                if after == scope:
                    break
            scope = after
        # The next round could call it from a command that was taken for a program.
        self.shares_functions |= len(self.definitions) > defined
        return scope

    def _simple(self, command: syntax.Simple, scope: Scope, stdin: Stream | None) -> Outcome:
        start = len(self.findings.consequences.raised)
        if not (self.functions or self.aliases):
            written, command = command, without_usual_path(command, scope, self.setting)
            if command is not written:
                self.findings.raise_to(ActionTier.INTERNAL_MODIFY)
        expander = self.expander(scope, stdin)
        words = expander.command(command.words)
        expander.only_tests = False
        site = self.site(expander.scope, stdin)
        if command.redirects:
            site = replace(site, stdin=redirect(command.redirects, expander, site))
        scope = expander.scope
        for assignment in command.assignments:
            expander.scope = self._assignment(assignment, expander, site)
            site.environment[assignment.name] = expander.scope.variables[assignment.name]
        settle_plainly(start, site)
        if not words:
            outcome = Outcome(expander.scope, expander.scope)
        else:
            outcome = self._run_apart(command, words, expander.scope, site)
            if command.assignments:
                outcome = _without_prefix(outcome, command, scope)
        if not command.redirects:
            return outcome
        # If a redirection fails, the command does not run.
        output = outcome.output if keeps_output(command.redirects) else UNKNOWN_STREAM
        return Outcome(outcome.succeeded, outcome.failed.merge(scope), output)

    def _run_apart(
        self, command: syntax.Simple, words: list[Word], scope: Scope, site: Site
    ) -> Outcome:
        """Run the command, and note if it alone could be put in the sandbox."""
        found, name = self.findings.consequences, words[0].text
        start, unread, host_needs = len(found.raised), found.unread, found.host_needs
        earlier = len(found.hooked)
        outcome = self._dispatch(words, scope, site)
        settle_plainly(start, site)
        if not ((hooked := found.hooked[earlier:]) or found.unread > unread):
            return outcome
        in_shell = name in BUILTINS or name in self.functions or name in _IN_THE_SHELL
        if command.text != self.line or not words[0].literal or in_shell:
            return outcome
        # Another wrapper could drop the variable that turns git to the hooks' stubs.
        git = list(dropwhile(_TIMEOUT.fullmatch, (word.text for word in words)))
        if git and (hooked, found.unread - unread) in (([(git, True)], 0), ([(git, False)], 1)):
            found.hooks_at[command.at] = None
        elif found.unread > unread and found.host_needs == host_needs:
            found.confine_at[command.at] = None
        else:
            return outcome
        found.unread = unread
        del found.hooked[earlier:]
        return outcome

    def _assignment(self, assignment: syntax.Assignment, expander: Expander, site: Site) -> Scope:
        name, is_plain = assignment.name, not (assignment.is_partial or assignment.is_array)
        if assignment.is_array:
            values = expander.words(assignment.values)
        else:
            values = [expander.value(raw) for raw in assignment.values]
        scope = expander.scope
        for value in values or [UNKNOWN]:
            scope = self.assign(name, value, scope, site, is_plain)
        if assignment.is_partial or is_plain or any(v.text.startswith("[") for v in values):
            return scope
        elements = tuple(replace(value, computed=True) for value in values)
        return replace(scope, arrays=scope.arrays | {name: elements})

    def _dispatch(self, words: list[Word], scope: Scope, site: Site) -> Outcome:
        name = words[0].text
        if name in self.aliases or (not words[0].literal and "/" not in name):
            self.findings.opaque("computed_command")
        if name in self.functions:
            after = self._call(name, words[1:], scope, site.stdin)
            if name in scope.functions:
                return Outcome(after, after)
            scope = scope.merge(after)
        while name in ("command", "builtin") and len(words) > 1 and words[1].text[:1] != "-":
            words = words[1:]
            name = words[0].text
            if not words[0].literal:
                self.findings.opaque("computed_command")
        if builtin := BUILTINS.get(name):
            return builtin(Call(self, name, words[1:], scope, site))
        return Outcome(scope, scope, self.run_program(words, site))

    def _call(self, name: str, arguments: list[Word], scope: Scope, stdin: Stream | None) -> Scope:
        if name in self.calls:
            self.findings.opaque("computed_command")
            return scope
        self.calls.append(name)
        passed = tuple(replace(word, computed=True) for word in arguments)
        inside, after = replace(scope, arrays=scope.arrays | {"@": passed}), scope
        for body in list(self.functions[name]):
            self.called.add(id(body))
            # Merging forgets what the function changed, which may have been local to it.
            after = after.merge(self._with_jumps(inside, partial(self._after, body, stdin)))
        self.calls.pop()
        return after


def _environments(text: str, setting: Setting) -> list[dict[str, Word]]:
    """A line that uses one of the usual variables is followed with it set, and with it empty."""
    environments: list[dict[str, Word]] = [{}]
    for name, usual in _USUAL_VALUES.items():
        if (f"${name}" in text or "${" + name in text) and ".." not in text:
            # A client adds a temporary folder only if its TMPDIR is set.
            is_set = name == "TMPDIR" and {*setting.workspace.temporary} - {*TEMPORARY_FOLDERS}
            values = (usual,) if is_set else (usual, Word("", computed=True))
            environments = [each | {name: value} for each in environments for value in values]
    return environments


def _without_prefix(outcome: Outcome, command: syntax.Simple, before: Scope) -> Outcome:
    """Assignments before a command outlast it only in some shells, and for some commands."""
    names = [assignment.name for assignment in command.assignments]

    def restored(scope: Scope) -> Scope:
        variables = scope.variables | dict.fromkeys(names, UNKNOWN)
        if "IFS" in names and "IFS" not in before.variables and command.words[0] == "read":
            del variables["IFS"]
        return replace(scope, variables=variables)

    return Outcome(restored(outcome.succeeded), restored(outcome.failed), outcome.output)
