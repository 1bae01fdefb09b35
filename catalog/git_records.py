"""What git itself reads and writes in `.git`. Other tools keep their own files there too."""

FOLDERS = (
    *("rebase-merge", "rebase-apply", "sequencer", "remotes", "branches", "refs", "reftable"),
    *("logs", "objects", "info", "worktrees", "modules", "rr-cache", "lfs", "NOTES_MERGE_WORKTREE"),
)
FILES = (
    *("HEAD*", "*_HEAD", "*_EDITMSG", "SQUASH_MSG", "MERGE_*", "AUTO_MERGE", "BISECT_*"),
    *("NOTES_MERGE_*", "EDIT_DESCRIPTION", "index*", "sharedindex.*", "commondir", "gitdir"),
    *("packed-refs*", "shallow", "gc.*"),
)
