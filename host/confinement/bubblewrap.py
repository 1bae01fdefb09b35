"""A plan as arguments for bubblewrap, the sandbox of Linux."""

import fcntl
import os
import stat

from remit.host import libc
from remit.host.confinement.plan import Plan, RealPaths, is_within

# What root needs to treat other users' files as before. None of them changes a mount.
ROOT_CAPABILITIES = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER")
SCRATCH, WRITABLE, READ_ONLY, HIDDEN = range(4)
MAX_LAYERS = 4


def arguments(
    plan: Plan,
    *,
    own_network: bool,
    cover_sockets: bool,
    staging: str = "",
    covers: dict[str, str] | None = None,
) -> list[str]:
    """Each mount takes bubblewrap longer than the last. So if `covers` is given, it gets most
    hidden paths, each with the path that the caller must mount on it, like the drafts for git.
    """
    words = [plan.program, "--unshare-pid", "--as-pid-1", "--cap-drop", "ALL"]
    if plan.as_root:
        words += (word for name in _capabilities(plan) for word in ("--cap-add", name))
    else:
        words.append("--unshare-user")
    if not plan.open_network:
        words += ["--unshare-ipc", *(["--unshare-net"] if own_network else [])]
    if staging:
        # As a guarded path, it pins the folders above it.
        plan.read_only = (*plan.read_only, staging)
    modes = access_by_path(plan, _unix_sockets() if cover_sockets else [])
    if covers is not None:
        covers |= _covers(plan, modes)
        modes = {path: mode for path, mode in modes.items() if path not in covers}
    bind = "--dev-bind" if plan.open_network else "--bind"
    is_open = modes.pop("/") == WRITABLE
    words += [bind if is_open else "--ro-bind", "/", "/"]
    at = len(words)
    # A client's own sandbox may allow no new /proc. The one that it made shows only this command.
    if plan.open_network or own_network or not _is_proc_covered():
        # Root needs no capability to change the kernel's settings, and bubblewrap leaves them open.
        words += ["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys"]
    words += [] if plan.open_network else ["--dev", "/dev"]
    for path, mode in modes.items():
        if mode == WRITABLE:
            words += [*_pins(path, modes), "--bind", path, path]
        elif mode == READ_ONLY:
            words += ["--ro-bind", path, path]
        elif mode == SCRATCH:
            layer = _free_layer(plan.layers[path]) if path in plan.layers else []
            words += ["--overlay-src", path, *(layer or ["--tmp-overlay"]), path]
        elif os.path.isdir(path):
            words += ["--tmpfs", path]
        else:
            # No device can be opened there, so reading fails, and git will not commit it as empty.
            # Every write to /dev/null would look like a change to a server that watches the file.
            words += ["--ro-bind", "/dev/full", path]
    words += (word for path, own in plan.swapped.items() for word in ("--bind", own, path))
    for path, content in plan.replaced:
        if covers is not None and path in plan.git_configs:
            # Its draft has this content. Nothing can be mounted on what this would mount.
            continue
        # Portable builds of Python leave this out of `os`.
        descriptor = libc.call("memfd_create", b"replaced", 0)
        os.pwrite(descriptor, content, 0)
        words += ["--ro-bind-data", str(descriptor), path]
    for path, mode in modes.items():
        if mode == HIDDEN and os.path.isdir(path):
            # In a project, a folder that merely looked empty could be committed as such.
            if _mode_above(path, modes) == WRITABLE and not _below(path, modes):
                words += ["--chmod", "0", path]
            words += ["--remount-ro", path]
    if staging:
        top = os.path.realpath(plan.fresh)
        words += ["--bind", staging, top, "--ro-bind-try", f"{top}/.git", f"{top}/.git"]
    if is_open:
        # With all of `/` writable, a folder is pinned by mounting it on itself.
        pins = _ancestors("/", [path for path, mode in modes.items() if mode > WRITABLE])
        words[at:at] = (word for path in pins for word in (bind, path, path))
    return [*words, "--chdir", os.getcwd(), "--"]


def _capabilities(plan: Plan) -> list[str]:
    """Root would find a hidden folder of the project empty, and git would commit it so."""
    hidden = (path for path in plan.hidden for top in plan.watched if is_within(path, top))
    could_commit = bool(plan.git_configs) and any(map(os.path.isdir, hidden))
    return [name for name in ROOT_CAPABILITIES if not (could_commit and "DAC" in name)]


def access_by_path(plan: Plan, sockets: list[str]) -> dict[str, int]:
    """Parents come first, and a path is left out if it changes nothing."""
    wanted = {"/": READ_ONLY} if "/" not in plan.writable else {}
    locked, real = (*plan.read_only, *plan.reserved), RealPaths()
    for mode, paths in enumerate((plan.scratch, plan.writable, locked, plan.hidden)):
        wanted |= {real[path]: mode for path in paths if os.path.exists(path)}
    wanted |= dict.fromkeys(sockets, HIDDEN)
    shown = {real[path] for path in plan.shown if os.path.exists(path)} - wanted.keys()
    wanted |= dict.fromkeys(shown, READ_ONLY)
    modes = {"/": min(wanted.pop("/"), READ_ONLY)}
    for path, mode in sorted(wanted.items()):
        above = _mode_above(path, modes)
        if path in shown:
            modes |= {path: mode} if above == HIDDEN else {}
        elif (mode != above or path in plan.layers) and (above != HIDDEN or mode == WRITABLE):
            modes[path] = mode
    return modes


def _covers(plan: Plan, modes: dict[str, int]) -> dict[str, str]:
    """Of what is hidden whole in a read-only place, one file and one folder can cover the rest."""
    # The sandbox's first process would keep its working folder from under a later mount.
    inner = [*modes, *dict(plan.replaced), f"{os.getcwd()}/."]
    entered, first, covers = set(_ancestors("/", inner)), dict[bool, str](), {}
    for path, mode in modes.items():
        if mode == HIDDEN and path not in entered and _mode_above(path, modes) == READ_ONLY:
            covers[path] = first.setdefault(os.path.isdir(path), path)
    return {path: cover for path, cover in covers.items() if path != cover}


def _free_layer(stem: str) -> list[str]:
    """One sandbox at a time can use a layer. This process holds the lock until it ends.

    The next gets its own on top, so that it still finds what was installed.
    """
    for number in range(MAX_LAYERS):
        folders = [f"{stem}-{number}/{name}" for name in ("changes", "work")]
        try:
            for folder in folders:
                os.makedirs(folder, exist_ok=True)
            lock = os.open(f"{stem}-{number}/lock", os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            continue
        busy = range(number) if number and _can_stack() else ()
        below = (word for each in busy for word in ("--overlay-src", f"{stem}-{each}/changes"))
        return [*below, "--overlay", *folders]
    return []


def _can_stack() -> bool:
    """A kernel that indexes its overlays refuses to read a layer that is being written."""
    try:
        with open("/sys/module/overlay/parameters/index", "rb") as setting:
            return setting.read(1) == b"N"
    except OSError:
        return False


def _mode_above(path: str, modes: dict[str, int]) -> int | None:
    while path != "/":
        if (path := path.rpartition("/")[0] or "/") in modes:
            return modes[path]
    return None


def _below(folder: str, modes: dict[str, int]) -> list[str]:
    return [path for path in modes if path != folder and is_within(path, folder)]


def _ancestors(top: str, paths: list[str]) -> list[str]:
    found = set()
    for path in paths:
        while (path := path.rpartition("/")[0] or "/") != top and path not in found:
            found.add(path)
    return sorted(found)


def _pins(folder: str, modes: dict[str, int]) -> list[str]:
    """Keep the folders above guarded paths from being renamed, which would carry those away.

    A mount point cannot be renamed even when a later mount covers it, as the folder's own will.
    So files still move between these folders as on one file system.
    """
    pins = _ancestors(folder, _below(folder, modes))
    if _mode_above(folder, modes) == HIDDEN and pins:
        pins.insert(0, folder)
    return [word for path in pins for word in ("--ro-bind", path, path)]


def _is_proc_covered() -> bool:
    with open("/proc/self/mounts", "rb") as table:
        return b" /proc/" in table.read()


def _unix_sockets() -> list[str]:
    """Those that are bound now, and those that a container was handed from outside."""
    with open("/proc/net/unix", "rb") as table:
        rows = (row.split(None, 7) for row in table.read().splitlines())
        paths = {os.fsdecode(row[7]) for row in rows if row[7:] and row[7][:1] == b"/"}
    for folder in ("/run", "/tmp"):
        if os.access(folder, os.R_OK):
            paths.update(f"{folder}/{name}" for name in os.listdir(folder) if "sock" in name)
    real = (os.path.realpath(path) for path in paths if _is_socket(path))
    return [path for path in real if not is_within(path, "/dev")]


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False
