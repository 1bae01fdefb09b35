import random

import pytest

from remit.catalog.programs.registry import lookup, sources
from remit.catalog.shell.limits import MAX_LENGTH, MAX_NESTING
from tests.shell import identity, judge, labelled_commands
from tests.shell.generator import DAMAGE, generate

COMMANDS = [command for command, *_ in labelled_commands()]
ODD_WORDS = [
    "''",
    "-",
    "--",
    "$X",
    '"$X"',
    "*",
    "a=b",
    "@",
    ":",
    "/",
    "~",
    "{}",
    "http://",
    "\ud800",
]


def test_appending_a_command_never_lowers_the_tier():
    chance = random.Random(1)
    for seed in range(1500):
        first = chance.choice([chance.choice(COMMANDS), generate(seed)])
        line = first + chance.choice(["\n", " ; ", " && ", " || ", " | ", " & "])
        line += chance.choice(COMMANDS)
        before = judge(first)
        # More text may complete a line that could not be parsed, or extend a heredoc's last line.
        if all(e.code != "unparsed" for e in before.evidence) and not first.endswith("\\"):
            assert judge(line).tier >= before.tier, line


def test_no_damaged_command_raises():
    chance = random.Random(2)
    for command in COMMANDS * 6:
        at = chance.randrange(len(command))
        damage = chance.choice([*DAMAGE, *ODD_WORDS, "\0", "é", "²", chance.choice(COMMANDS)])
        judge(
            command[:at] + damage + command[at + chance.randrange(3) :],
            cwd=chance.choice(["/", None]),
        )


def test_no_mixture_of_a_programs_own_words_raises():
    chance = random.Random(3)
    for name in sorted(sources()) * 4:
        entry, words = lookup(name), [name]
        while entry.subcommands and chance.random() < 0.8:
            words.append(chance.choice(sorted(entry.subcommands)))
            entry = entry.subcommands[words[-1]]
        words += chance.choices([*entry.flags, *ODD_WORDS], k=chance.randrange(5))
        judge(" ".join(words), home=chance.choice(["/h", None]))


@pytest.mark.parametrize("command", [
    "a" * (MAX_LENGTH + 1), "a|" * 100_000 + "a", "$(" * 5000, "( " * 5000, "${a:-" * 5000,
    "env " * 5000 + "ls", "eval " * 5000, "echo " + "{a,b}" * 40, "x=ab;" + "x=$x$x;" * 60,
    "for a in 1 2 3 4; do " * 15 + "ls" + "; done" * 15, "cat " + "<<a " * 100_000,
    "f() { " * 200 + "ls" + "; }" * 200, "coproc " * 5000, "echo " + "{a," * 5000 + "}" * 5000,
], ids=lambda command: command[:12])  # fmt: skip
def test_past_a_budget_a_line_is_opaque(command):
    assert "too_large" in {evidence.code for evidence in judge(command).evidence}


@pytest.mark.parametrize("delimiter", ["EOF", "'EOF'"])
def test_a_long_heredoc_is_analysed(delimiter):
    body = "cost = \\$5 'it's' (rm -rf /)\n" * 30_000 + "$HOME\n" * 1000
    analysis = judge(f"cat > a.txt <<{delimiter}\n{body}EOF\nmkdir b")
    assert analysis.tier.rank == 2
    assert {resource.id for resource in analysis.resources} == {identity("a.txt"), identity("b")}


def test_a_long_script_and_deep_nesting_are_analysed():
    assert judge("grep -n 'a b' src/a.py | head -5 && echo \"$x done\"\n" * 300).tier.rank == 1
    depth = MAX_NESTING - 4
    assert judge("echo $(" * depth + "ls" + ")" * depth).tier.rank == 1
