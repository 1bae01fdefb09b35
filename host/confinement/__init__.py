"""Run a command or a server in the operating system's sandbox.

    plan         what it may touch                  launch       what a client runs
    guards       what precedes the sandbox          joining      the quick way into it
    supervisor   stays outside while it lives       init         the command's parent
    bubblewrap   the sandbox of Linux               seatbelt     the sandbox of macOS
    git_drafts   git's configuration, as a copy     other_jobs   signals between sandboxes

What `launch` imports is loaded for every command. So those modules use `_socket`, `_signal`
and `_thread`, and do without `re`, `typing`, `json` and `contextlib`.
"""
