"""Let git run outside the sandbox, with the person's credentials, and its hooks inside.

Git is told to look for hooks in a private folder. There each name is a stub, which starts the
repository's real hook through the launcher.
"""

import os

from remit.host.confinement.plan import LAUNCHER, SEQUENCES, Plan
from remit.sdk.light import shell_words

# Git may call these for every ref and file, so they get a stub only where they exist.
FREQUENT = ("reference-transaction", "post-index-change")
# What a commit runs beside `pre-commit`, and what a merge, a rebase or a pull may run.
OF_COMMIT = ("prepare-commit-msg", "commit-msg", "post-commit", "post-rewrite")
OF_MERGE = (*OF_COMMIT, "pre-merge-commit", "post-merge", "pre-rebase", "post-checkout")
NAMES = (
    *(*OF_MERGE, *FREQUENT, "pre-commit", "pre-push", "pre-auto-gc"),
    *("applypatch-msg", "pre-applypatch", "post-applypatch"),
)
_STUB = """\
#!/bin/sh
ours={setting} all=$GIT_CONFIG_PARAMETERS name=${{0##*/}}
export GIT_CONFIG_PARAMETERS="${{all%%"$ours"*}}'remit.hooks=confined'${{all#*"$ours"}}"
hook=$(git rev-parse --git-path hooks)/$name || exit
# For a new worktree, git looks in the one that it was made from.
case $name:$1:$hook in post-checkout:0000000000*:[!/]*)
  [ -f "$(git rev-parse --git-path commondir)" ] && hook=$(git rev-parse --git-common-dir)/../$hook
esac
[ -x "$hook" ] || exit 0
# These spare a sandbox for Husky's empty hooks, and leave Git LFS's own its credentials.
case $hook in *.husky/_/*)
  [ ! -f "${{hook%_/*}}$name" ] && grep -q '/h"$' "$hook" && exit 0
esac
case $(grep -v -e '^#!/bin/sh$' -e '^command -v git-lfs ' -- "$hook" 2>/dev/null) in
"git lfs $name \\"\\$@\\"") GIT_CONFIG_PARAMETERS=$all exec git lfs "$name" "$@" ;;
esac
exec {launcher} -- /bin/sh -c 'exec "$0" "$@"' "$hook" "$@"
"""


def write_stubs(folder: str, plan: Plan, *, with_frequent: bool) -> str:
    """Gives the ticket with which the launcher starts git."""
    os.mkdir(folder, 0o700)
    setting = "'core.hookspath={}'".format(folder.replace("'", "'\\''"))
    # Git has these open while a hook runs, and would obey what the hook wrote there.
    states = tuple(f"{each}/{name}" for each in plan.git_folders for name in SEQUENCES)
    messages = tuple(f"{each}/rebase-apply/final-commit" for each in plan.git_folders)
    inside = vars(plan) | {
        "read_only": plan.read_only + states,
        "writable": plan.writable + messages,
    }
    launcher = shell_words(*LAUNCHER, f"{folder}/hooks")
    files = {
        "git": Plan(git_setting=setting, expires=plan.expires).dumps(),
        "hooks": Plan(**inside).dumps(),
        "stub": os.fsencode(_STUB.format(setting=shell_words(setting), launcher=launcher)),
    }
    for name, content in files.items():
        with open(os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT, 0o700), "wb") as file:
            file.write(content)
    # Git would pass over hooks that it cannot run.
    if not os.access(f"{folder}/stub", os.X_OK):
        raise OSError(f"no program can be run from {folder}")
    for name in {*NAMES} - {*(() if with_frequent else FREQUENT)}:
        os.symlink("stub", f"{folder}/{name}")
    return f"{folder}/git"
