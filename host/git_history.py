"""Ask git which committed files a command would show, by having it list them instead."""

import os
import re
from collections.abc import Iterator

from remit.catalog.analysis import History
from remit.catalog.secrets import is_doubtful_name, is_secret_name
from remit.host.plumbing import Git

MAX_COMMITS = 2000
MAX_FILES = 50
_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff", "--no-textconv")
_LOG = ("--format=", "--root", "--no-notes", f"--max-count={MAX_COMMITS}")
_RANGE = re.compile(r"[^./]\.\.|^\.\.[^/]|^\^|\^[!@-]")
# A line of `--raw`, or of `ls-tree`.
_ENTRY = re.compile(rb"((?: [0-9a-f]{40,64})+)(?: [A-Z]+\0|\t)([^\0]+)\0")


def committed_secrets(history: History, folder: str) -> Iterator[tuple[str, str]]:
    """The path in its repository, and a version's text, of each that is named like a secret.

    Raises TooLarge.
    """
    git = Git(history.folder or folder)
    named: dict[str, str] = {}
    for ids, path in _ENTRY.findall(_listing(git, history)):
        name = os.path.basename(path := os.fsdecode(path))
        # What a project has committed under a doubtful name is mostly test keys.
        if is_secret_name(name) and not is_doubtful_name(name):
            named |= {each: path for each in ids.decode().split() if each.strip("0")}
    for id_, path in list(named.items())[:MAX_FILES]:
        if text := git("cat-file", "blob", id_).decode(errors="replace"):
            yield path, text


def _listing(git: Git, history: History) -> bytes:
    options, operands, paths = history.options, history.operands, history.paths
    asked = "".join(f"{each}\n" for each in operands)
    answer = git("cat-file", "--batch-check=%(objecttype)", given=asked) if asked else b""
    kinds = dict(zip(operands, answer.decode(errors="replace").splitlines(), strict=False))
    commits = [each for each, kind in kinds.items() if kind in ("commit", "tag", "tree")]
    # One that is given by its path is judged by that.
    blobs = [f"--find-object={each}" for each in kinds if kinds[each] == "blob" and ":" not in each]
    listed = git("log", *_RAW, *_LOG, "--all", "--reflog", *blobs) if blobs else b""
    ranges = list(filter(_RANGE.search, operands))
    # Without `--`, git takes a word for a path only if there is such a file.
    files = (each for each in operands if os.path.lexists(os.path.join(git.folder, each)))
    limits = ("--", *(each for each in files if each not in commits), *paths)
    if history.kind == "log":
        return git("log", *_RAW, *_LOG, *options, *commits, *ranges, *limits)
    if history.kind == "tree":
        return b"".join(git("ls-tree", "-rz", "--full-name", each, *limits) for each in commits)
    if history.kind == "diff":
        # Comparing with the files themselves would run the repository's filters.
        staged = ["--cached"] * (len(commits) < 2 and not ranges)
        return listed + git("diff", *_RAW, *staged, *commits, *ranges, *limits)
    if history.kind == "show" and (commits or ranges or "blob" not in kinds.values()):
        return listed + git("show", *_RAW, *_LOG[:-1], *options, *commits, *ranges, *limits)
    return listed
