"""Random command lines that use as much of bash as possible, and then are damaged a little.

They hold no slash, so they cannot name anything outside the folder that they run in.
"""

import random
import re

COMMANDS = [
    "<name> <words>",
    "<name> <words>",
    "cat <words>",
    "cat <word> <word>",
    "cat <word>",
    "<name> <words> <redirect>",
    "<redirect> <name> <redirect> <words>",
    "<assignment> <name> <words>",
    "<assignment>",
    "<assignment> <assignment>",
    "export <assignment>",
    "declare <assignment>",
    "local <assignment>",
    "readonly <assignment>",
    "unset x",
    "read x <<< <word>",
    "printf -v x %s <word>",
    "set -- <words>",
    "shift",
    "cd <folder>",
    "cd <folder>",
    "pushd <folder>",
    "popd",
    "echo <words>",
    "f <words>",
    "exit",
    "return",
    "break",
    "continue",
    "[ -f <word> ]",
    "<wrapper> <name> <words>",
    "<wrapper> cat <words>",
    "echo <word> | xargs cat",
    "echo <word> | xargs -I{} cat {}",
    "find sub -type f -exec cat {} +",
    "find . -name sub -prune -o -type f -print | xargs cat",
    "find sub -type f | while read x; do cat $x; done",
]
COMPOUNDS = [
    "<line>; <line>",
    "<line>\n<line>",
    "<command>; <command>; <command>; cat <word>",
    "<line> && <line>",
    "<line> || <line>",
    "<line> &&\n<line>",
    "<line> | <line>",
    "<line> |& <line>",
    "<command> & wait; <line>",
    "! <line>",
    "time <line>",
    "(<line>)",
    "((<command>); <command>)",
    "{ <line>; } <redirect>",
    "{ <line>\n}",
    "if <line>; then <line>; elif <line>; then <line>; else <line>; fi",
    "if <line>\nthen <line>\nfi",
    "while <command>; do <line>; break; done",
    "until <command>; do <line>; break; done",
    "for x in <words>; do <line>; done",
    "for y; do <line>; done",
    "for ((i=0; i<2; i++)); do <line>; done",
    "case <word> in <word>|a) <line>;; (*) <line>;& b) <line>;; esac",
    "f() { <line>; }; <line>; f <words>",
    "function f { <line>; }\nf <words>; <line>",
    "[[ <word> == <word> || ( -n <word> ) ]]",
    "[[ <word> =~ (a|<word>) ]]",
    "(( x = $(<line>) + 1 ))",
    "<line> # <line>\n<line>",
    "<name> <<<delimiter>\n<body>\nE\n<line>",
    "<name> <<-<delimiter> && <command>\n\t<body>\n\tE\n<line>",
    "<name> <<<delimiter> <<F | <command>\n<body>\nE\n<body>\nF\n<line>",
    "bash -c <script> z <words>",
    "eval <script>; <line>",
    "trap <script> EXIT; <line>",
]
RULES = {
    "name": [
        "pa",
        "pb",
        "pc",
        "pd",
        "\\pa",
        "'pb'",
        'p"c"',
        "p\\\nd",
        "$'\\x70a'",
        "{pa,pb}",
        "no",
    ],
    "wrapper": [
        *("env", "env -u y x=b", "env -C sub", "command", "builtin command", "exec", "nice -n 1"),
        *("timeout -s 9 5", "nohup", "xargs", "time -p"),
    ],
    "folder": ["sub", "sub", "missing", "", "-", "$x", "~"],
    "words": ["", "<word>", "<word> <word>", "<word> \\\n <word>"],
    "word": ["<piece>", "<piece>", "<piece><piece>", "<piece><piece><piece>"],
    "piece": [
        *(
            "a",
            "b",
            "c",
            "sub",
            "a",
            "b",
            "'a b'",
            '"a b"',
            "a\\ b",
            "''",
            "\\a",
            "\\\\",
            "a#b",
            "~",
        ),
        *("$x", '"$x"', "${x}", "$y", "$1", '"$@"', "$*", '"${z[@]}"', "${z[0]}", "$z", "${#x}"),
        *(
            "$'a\\tb'",
            "$'\\''",
            '$"a"',
            "{a,b}",
            "{a,{b,c}}",
            "{1..3}",
            "{a}",
            "{,}",
            "{",
            "}",
            ",",
        ),
        *(
            "*",
            "?",
            "[ab]",
            "'*'",
            "$",
            "=",
            "!",
            "\\\n",
            "'$(pa)'",
            '"\\$(pa)"',
            '"\'"',
            "$((1+2))",
        ),
        *("<expansion>", "<expansion>", '"<expansion>"', '"a <expansion> \\" b"', "$(echo a b)"),
    ],
    "expansion": [
        *(
            "$(<line>)",
            "$( <line>\n)",
            "`<command>`",
            "`echo \\`pb\\``",
            "<(<line>)",
            "${x:-<word>}",
        ),
        *("${y:=<word>}", "${x#<word>}", "${x:+<word>}", "${x%%<word>}", "${z[$(<command>)]}"),
        *("$(($(<line>) + 1))", "$[1+`pc`]", "$((<command>) )", "${x:$(<command>):1}"),
        *("$(case a in a) <command>;; esac)", "$(pa <<E\n<body>\nE\n)", "$(pa # )\n<command>)"),
    ],
    "assignment": [
        "x=<word>",
        "y=<word>",
        "x=sub",
        "x+=<word>",
        "z=(<words>)",
        "z[1]=<word>",
        "IFS=a",
    ],
    "redirect": ["><word>", ">> <word>", "2>&1", "< a", "<<< <word>", "&>o", "3<>o", ">&2", ">|o"],
    "delimiter": ["E", "E", "'E'", '"E"', "\\E", " E", "E''"],
    "body": [
        *("text", "<line>", "  <expansion>", "'<expansion>'", "\\<expansion>", " E\npa", "Ex\npb"),
        *("a\\\nE\npc", "E\\\n\npd", "a\\\\", "# <expansion>", "E)\npa", '"'),
    ],
}
DAMAGE = [*" \t\n\\'\"`$(){}[];&|<>#!=\r", "\\\n", "$(", "${", "<<", "))", " pa "]
SLOT = re.compile("<(" + "|".join([*RULES, "line", "command", "script"]) + ")>")


def generate(seed):
    chance = random.Random(seed)

    def fill(slot, depth):
        if slot == "script":
            return "'" + fill("line", depth + 1).replace("'", "'\\''") + "'"
        if depth > 7:
            return {"line": "pd", "command": "pc", "name": "pa", "assignment": "x=a"}.get(slot, "a")
        if slot == "line":
            choices = COMPOUNDS if chance.random() < 0.95 - 0.4 * depth else COMMANDS
        else:
            choices = RULES.get(slot, COMMANDS)
        return SLOT.sub(lambda found: fill(found[1], depth + 1), chance.choice(choices))

    line = fill("line", 0)
    for _ in range(chance.choice([0, 0, 1, 1, 2, 3])):
        at = chance.randrange(len(line) + 1)
        line = line[:at] + chance.choice([*DAMAGE, *[""] * 8]) + line[at + chance.randrange(2) :]
    return line
