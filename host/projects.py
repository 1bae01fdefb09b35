"""The repository that a folder is in, and its worktrees. The hook loads this: keep it light."""

import os

MAX_WORKTREES = 200


def repository_of(folder: str) -> str | None:
    while folder and not os.path.lexists(f"{folder}/.git"):
        folder = folder.rpartition("/")[0]
    return folder or None


def git_folder(top: str) -> str:
    """Where the repository at `top` keeps its index."""
    return _pointer(f"{top}/.git") or f"{top}/.git"


def common_git_folder(top: str) -> str:
    """Where it keeps what its worktrees share."""
    own = git_folder(top)
    return own.rpartition("/worktrees/")[0] if os.path.exists(f"{own}/commondir") else own


def project_folders(start: str, home: str) -> list[str]:
    """Where work that begins in `start` belongs, by each name. The project's real name is first.

    Empty for the home folder or one above it. A repository there, of dotfiles say, is passed over.
    """
    given, start, home = os.path.normpath(start), os.path.realpath(start), os.path.realpath(home)
    top = repository_of(start)
    top = start if not top or _holds(top, home) else top
    if _holds(top, home):
        return []
    folders = [top]
    if (own := _pointer(f"{top}/.git")) and _worktree_of(own) == top:
        common = os.path.dirname(os.path.dirname(own))
        main = common.removesuffix("/.git")
        folders = [top, common] if main == common or _holds(main, home) else [main, top]
    elif "/.git/modules/" in own:
        folders.append(own)
    # The same folder as the client spells it, through a link.
    spelled = given.removesuffix(start[len(top) :])
    return folders + [spelled] * (spelled != top and os.path.realpath(spelled) == top)


def worktrees_in(common: str) -> list[str]:
    """Only those that point back: what the repository says of them, an agent could have written."""
    try:
        names = sorted(os.listdir(f"{common}/worktrees"))[:MAX_WORKTREES]
    except OSError:
        return []
    return [top for name in names if (top := _worktree_of(f"{common}/worktrees/{name}"))]


def _worktree_of(records: str) -> str | None:
    link = _pointer(f"{records}/gitdir")
    agrees = link.endswith("/.git") and _pointer(link) == os.path.realpath(records)
    return os.path.dirname(link) if agrees else None


def _pointer(path: str) -> str:
    """The path that one of git's one-line files names, or nothing."""
    try:
        if os.path.isfile(path):
            with open(path, encoding="utf-8") as file:
                named = file.readline(4096).removeprefix("gitdir:").strip()
            return os.path.realpath(os.path.join(os.path.dirname(path), named))
    except (OSError, ValueError):
        pass
    return ""


def _holds(folder: str, inner: str) -> bool:
    return f"{inner}/".startswith(f"{folder.rstrip('/')}/")
