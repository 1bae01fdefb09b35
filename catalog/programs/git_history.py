"""Which commits a git command shows, in words that are safe to hand to git again."""

import re
from collections.abc import Sequence

from remit.catalog.analysis import History, HistoryKind
from remit.catalog.programs.arguments import HOLE, Word
from remit.catalog.programs.options import Reading
from remit.catalog.programs.site import Site

_KINDS: dict[str, HistoryKind] = {
    **dict.fromkeys(("git log", "git whatchanged", "git reflog", "git stash list"), "log"),
    **dict.fromkeys(("git format-patch", "git fast-export", "git range-diff"), "log"),
    **dict.fromkeys(("git diff", "git diff-index", "git difftool"), "diff"),
    **dict.fromkeys(("git show", "git diff-tree", "git stash show"), "show"),
    **dict.fromkeys(("git grep", "git archive"), "tree"),
    "git cat-file": "object",
}
_COUNTS = re.compile(r"-n?\d+|--(?:max-count|skip)=\d+")
_WIDENS = re.compile(
    r"(?s)--(?:all|reflog|walk-reflogs|follow|full-diff|cc)|-[gmc]"
    r"|--(?:branches|tags|remotes|glob)(?:=.*)?"
)
_FILTERS = ("author", "committer", "grep", "since", "until", "after", "before", "diff-filter")
_NARROWS = re.compile(
    rf"(?s)--(?:first-parent|no-merges|merges)|-i|-[SG].+|--(?:{'|'.join(_FILTERS)})=.*"
)
# These change only how it looks.
_PRESENTS = re.compile(
    r"(?s)-[puwWzq]|-[UMC]\d*|--(?:patch|stat|numstat|oneline|format|pretty|color|no-color|date"
    r"|decorate|graph|reverse|unified|word-diff|abbrev|ignore-|no-ext-diff|stdout|summary).*"
)
_WITH_VALUE = {"-n": "-n", "-S": "-S", "-G": "-G"}
_WITH_VALUE |= {f"--{name}": f"--{name}=" for name in ("max-count", "skip", *_FILTERS)}
EVERY_COMMIT = ("--all", "--reflog")


def history_of(reading: Reading, arguments: Sequence[Word], site: Site) -> History | None:
    name = reading.entry.name
    operands = [word.text for word in reading.operands[: reading.dashes]]
    if name == "git grep" and not any(flag.name in ("-e", "-f") for flag in reading.flags):
        operands = operands[1:]
    if not (kind := _KINDS.get(name)) or (kind in ("tree", "object") and not operands):
        return None
    first, *others = site.folders or (None,)
    folder = first if first and HOLE not in first and not others else ""
    paths = reading.operands[reading.dashes :] if reading.dashes is not None else []
    is_known = all(word.literal for word in reading.operands[: reading.dashes])
    if not is_known or any(each.startswith("-") or "\n" in each for each in operands):
        return History("log", folder, EVERY_COMMIT)
    options = _options(arguments) if kind in ("log", "show") else []
    if name.startswith("git stash"):
        operands = [f"stash@{{{each}}}" if each.isdigit() else each for each in operands]
        operands, options = operands or ["stash"], [*options, "-m", *["-g"] * (kind == "log")]
    elif name == "git reflog":
        operands, options = [each for each in operands if each != "show"], [*options, "-g"]
    elif name == "git format-patch" and len(operands) == 1 and ".." not in operands[0]:
        operands[0] += "" if any(map(_COUNTS.fullmatch, options)) else ".."
    limits = [word.text for word in paths] if all(word.literal for word in paths) else []
    return History(kind, folder, tuple(options), tuple(operands), tuple(limits))


def _options(arguments: Sequence[Word]) -> list[str]:
    """An unknown option could turn any limit around, so with one they all go."""
    texts = iter(word.text if word.literal else "-?" for word in arguments)
    options = []
    for text in texts:
        if text == "--":
            break
        if text in _WITH_VALUE:
            text = "-?" if (value := next(texts, "-?")) == "-?" else _WITH_VALUE[text] + value
        options += [text] * (text.startswith("-") and not _PRESENTS.fullmatch(text))
    if all(any(kind.fullmatch(each) for kind in (_WIDENS, _NARROWS, _COUNTS)) for each in options):
        return options
    return list(filter(_WIDENS.fullmatch, options))
