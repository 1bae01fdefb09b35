"""Match a program's arguments to its description: subcommand, options and operands."""

import re
from collections.abc import Sequence

from remit.catalog.pacing import pace
from remit.catalog.programs.arguments import HOLE, Word
from remit.catalog.programs.registry import Entry, Flag
from remit.catalog.programs.spec import DOINGS

# Each of these takes the rest of the line, options included.
TAKES_THE_REST = frozenset({"command", "joined", "module", "each"})
_ENDS_OPTIONS = TAKES_THE_REST | {"script"}
_SCRIPT = re.compile(r"[^\s:]+\.[cm]?[jt]sx?")


class Reading:
    """One pass over the arguments, as getopt and its relatives would make it."""

    def __init__(self, entry: Entry, arguments: Sequence[Word]) -> None:
        self.entry = entry
        self.traits = set(entry.traits)
        self.pattern = entry.operands
        self.implied = entry.implied
        self.flags: list[Flag] = []
        self.values: list[tuple[Flag, str, Word]] = []
        self.operands: list[Word] = []
        self.unknown: list[Word] = []
        # The unknown options, and the operands that could be anything, in their order.
        self.undescribed: list[Word] = []
        # The subcommands that only `*:*` describes.
        self.matched: list[Word] = []
        # How many operands came before `--`, if there was one.
        self.dashes: int | None = None
        # A role that takes the rest of the line, with those words.
        self.rest: tuple[str, list[Word]] | None = None
        # Whether the call is not what the description covers, or could be read another way.
        self.doubtful = False
        self.only_asks_for_help = False
        # Whether an option applies to only some of the operands, as tar's do.
        self.wanders = False
        self._left = list(reversed(arguments))
        self._after_unknown = False
        self._read()
        if "overrides" in self.traits:
            self.traits.discard("harmless")
        self.does, self.excused = self.entry.does, self.entry.excused
        for flag in self.flags:
            self._weigh(flag.does)

    def _weigh(self, does: str) -> None:
        """Take what an option does in place of what the command does, if that is more."""
        if not does or (does == "installs_globally" and self.does != "installs"):
            return
        if not self.excused or DOINGS.index(does) > DOINGS.index(self.does or does):
            self.does = does

    def roles(self) -> list[tuple[str, Word]]:
        """Each operand with its role."""
        operands, tail = self.operands, []
        if self.dashes is not None and self.entry.paths:
            tail = [(self.entry.paths, word) for word in operands[self.dashes :]]
            operands = operands[: self.dashes]
        roles: list[str] = []
        for role in self.pattern:
            if role.endswith("..."):
                roles += [role[:-3]] * max(len(operands) - len(self.pattern) + 1, 1)
            else:
                roles.append(role)
        roles += ["guess"] * (len(operands) - len(roles))
        return [*zip(roles, operands, strict=False), *tail]

    def _read(self) -> None:
        left = self._left
        if left and "bundled" in self.traits and not left[-1].text.startswith("-"):
            for letter in left.pop().text[:64]:
                self._option(self.entry.flags.get("-" + letter), Word("-" + letter), None)
        options_ended = False
        while left:
            if not len(left) % 64:
                pace()
            word = left.pop()
            text = word.text
            if not options_ended:
                if text == "--":
                    self.dashes, options_ended = len(self.operands), True
                    continue
                if text in self.entry.probes and self._is_alone():
                    self.only_asks_for_help = True
                    return
                if self._take_option(word):
                    continue
            self.doubtful |= word.loose and not options_ended and "strict" in self.traits
            if self.entry.subcommands and not self.operands and self._descend(word):
                options_ended, self.dashes = False, None
                continue
            position = len(self.operands)
            role = self.pattern[position] if position < len(self.pattern) else ""
            if role in TAKES_THE_REST:
                self._take_rest(role, word)
                return
            self.operands.append(word)
            if self.pattern in ((), ("guess...",)) or "runs_tasks" in self.traits:
                self.undescribed.append(word)
            options_ended |= role in _ENDS_OPTIONS or "options_first" in self.traits

    def _is_alone(self) -> bool:
        return not (self._left or self.flags or self.operands or self.unknown)

    def _take_rest(self, role: str, first: Word) -> None:
        self.rest = role, [first, *reversed(self._left)]
        self._left.clear()

    def _descend(self, word: Word) -> bool:
        """Step into a subcommand, or over what must be the value of an unknown option."""
        subcommands = self.entry.subcommands
        below = subcommands.get(word.text)
        if below is None and word.literal and ":" in word.text:
            below = subcommands.get("*:*")
            self.matched.append(word)
        if below is None and "*.js" in subcommands and _SCRIPT.fullmatch(word.text[-256:]):
            below = subcommands["*.js"]
            self._left.append(word)
            self._after_unknown = False
        elif below and "names_program" in below.traits:
            self._left.append(word)
        after_unknown, self._after_unknown = self._after_unknown, False
        if after_unknown and self._left and self._left[-1].text in subcommands:
            self.doubtful |= below is not None
            other = subcommands[self._left[-1].text]
            if below is None or (below.tier and other.tier and other.tier > below.tier):
                self.unknown.append(word)
                return True
        if below is None:
            return False
        self.doubtful |= bool(self.unknown) and "strict" in self.traits
        added = {trait for flag in self.flags for trait in flag.traits} - {"harmless"}
        self.entry, self.traits = below, added | below.traits
        self.pattern, self.implied = below.operands, below.implied
        return True

    def _take_option(self, word: Word) -> bool:
        text, flags = word.text, self.entry.flags
        if flag := flags.get(text):
            self._option(flag, word, None)
            return True
        name, equals, _ = text.partition("=")
        value = word.after(len(name) + 1) if equals else None
        if not text.startswith("-") or text == "-":
            if equals and (flag := flags.get(name + "=")):
                self._option(flag, word, value)
            is_variable = "assigns" in self.traits and self.operands and name.isidentifier()
            return flag is not None or bool(equals and is_variable)
        if text.startswith("--"):
            self._option(flags.get(name) or self._abbreviated(name), word, value)
        elif "no_clusters" in self.traits or (len(name) > 2 and name in flags):
            self._option(flags.get(name), word, value)
        elif not text[1:].isdigit():
            self._cluster(word)
        return True

    def _abbreviated(self, name: str) -> Flag | None:
        flags = self.entry.flags
        if "no_clusters" in self.traits and name[1:] in flags:
            return flags[name[1:]]
        if name.startswith("--no-"):
            self.traits.difference_update(("harmless", "names_only"))
        pace()
        meant = [flag for spelling, flag in flags.items() if spelling.startswith(name)]
        if "strict" not in self.traits:
            # It may be a whole option that is not described, so it must not swallow a word.
            meant = [f for f in meant if f.roles != ("text",) or f.tier.rank or f.when]
            meant = [f for f in meant if f.traits.isdisjoint(("harmless", "names_only"))]
        return max(meant, key=lambda flag: (flag.tier.rank, bool(flag.roles)), default=None)

    def _cluster(self, word: Word) -> None:
        text = word.text
        for position in range(1, min(len(text), 64)):
            if text[position] == HOLE:
                self.doubtful = True
                return
            flag = self.entry.flags.get("-" + text[position])
            if flag and flag.roles:
                attached = position + 1 < len(text)
                self._option(flag, word, word.after(position + 1) if attached else None)
                return
            if flag or not text[position].isdigit():
                self._option(flag, word, None)
        self.doubtful |= len(text) > 64

    def _option(self, flag: Flag | None, word: Word, value: Word | None) -> None:
        if flag is None:
            if not self.unknown or self.unknown[-1] is not word:
                self.unknown.append(word)
                self.undescribed.append(word)
            self._after_unknown = value is None
            return
        self.flags.append(flag)
        # It may be the value of the unknown option before it, or be switched off: `--dry-run=no`.
        unsure = self._after_unknown or (value is not None and not flag.roles)
        self.traits |= flag.traits
        if unsure and "harmless" in flag.traits:
            self.traits.remove("harmless")
        self._after_unknown = False
        self.pattern = flag.operands or self.pattern
        self.implied = flag.implied or self.implied
        for role in flag.roles:
            is_positional = role == "chdir" or (role == "exclude" and "bundled" in self.traits)
            self.wanders |= is_positional and bool(self.operands)
            if role == "suffix" and value is None and self._left and not self._left[-1].text:
                # BSD's `sed -i ''`.
                self._left.pop()
            if value is None:
                if "attached" in flag.traits or not self._left:
                    return
                value = self._left.pop()
            if role in TAKES_THE_REST:
                self._take_rest(role, value)
                return
            self.values.append((flag, role, value))
            value = None
