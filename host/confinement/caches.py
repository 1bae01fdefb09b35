"""Where confined code keeps its downloads. Nothing unconfined runs from there."""

import os
import sys

from remit.sdk.light import sha256

# Confined code gets these as they are, under a layer that takes its changes.
SHARED = (
    *(".cache", ".cargo", "go/pkg", ".m2", ".gradle", ".nuget", ".bun/install/cache", ".yarn"),
    *(".local/share/pnpm", ".local/share/uv", ".config/configstore", ".config/go"),
)
# For a project that has such a file, or a line that names such a program, the layer is kept.
USED_BY = {
    ".cargo": ("Cargo.toml", "cargo"),
    "go/pkg": ("go.mod", "go"),
    ".m2": ("pom.xml", "mvn"),
    ".gradle": ("gradlew", "build.gradle", "build.gradle.kts", "gradle"),
    ".local/share/pnpm": ("pnpm-lock.yaml", "pnpm"),
    ".bun/install/cache": ("bun.lock", "bun", "bunx"),
    ".yarn": (".yarnrc.yml", "yarn"),
    ".nuget": ("dotnet",),
    ".cache/pypoetry": ("poetry.lock", "poetry"),
    ".cache/pre-commit": (".pre-commit-config.yaml", "pre-commit"),
    ".local/share/virtualenvs": ("Pipfile", "pipenv"),
    ".local/share/hatch": ("hatch",),
    ".config/hatch": ("hatch",),
    ".local/share/pipx": ("pipx",),
    ".local/state/pipx": ("pipx",),
}
# The variable that moves each, and what follows its value in the path.
MOVED_BY = {
    ".cargo": ("CARGO_HOME", ""),
    "go/pkg": ("GOPATH", "/pkg"),
    ".gradle": ("GRADLE_USER_HOME", ""),
    ".cache/pypoetry": ("POETRY_CACHE_DIR", ""),
    ".cache/pre-commit": ("PRE_COMMIT_HOME", ""),
    ".local/share/virtualenvs": ("WORKON_HOME", ""),
    ".local/share/hatch": ("HATCH_DATA_DIR", ""),
    ".local/share/pipx": ("PIPX_HOME", ""),
}
# No variable can move these: the project records their paths. This part of each is swapped instead.
SWAPPED = {
    ".local/share/pnpm": "/store",
    ".yarn": "/berry",
    ".nuget": "/packages",
    ".config/hatch": "",
}
XDG_HOMES = {
    ".cache": "XDG_CACHE_HOME",
    ".config": "XDG_CONFIG_HOME",
    ".local/share": "XDG_DATA_HOME",
}
# What a tool must still find when it is moved.
CARRIED_OVER = ("bin", "config.toml", "config", "init.d", "init.gradle")
# Browsers, models and tools that a project's own cache would have to download again.
BORROWED = ("ms-playwright", "puppeteer", "Cypress", "huggingface", "node")
# The file systems on which the kernel can keep a layer.
HOLD_LAYERS = ("ext4", "xfs", "btrfs", "f2fs", "tmpfs")


def remits_cache(home: str) -> str:
    return f"{home}/Library/Caches/remit" if sys.platform == "darwin" else f"{home}/.cache/remit"


def own_cache(home: str, owner: str) -> tuple[list[str], dict[str, str]]:
    """A cache that only this owner's confined code uses, and the variables that lead there."""
    usual = os.path.dirname(remits_cache(home))
    folder = f"{remits_cache(home)}/{sha256(os.fsencode(owner)).hexdigest()[:16]}"
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        for name in BORROWED:
            if os.path.isdir(f"{usual}/{name}") and not os.path.lexists(f"{folder}/{name}"):
                os.symlink(f"{usual}/{name}", f"{folder}/{name}")
    except OSError:
        return [], {}
    tools = {"npm_config_cache": "npm", "PIP_CACHE_DIR": "pip", "UV_CACHE_DIR": "uv"}
    tools |= {"GOCACHE": "go-build", "UV_TOOL_DIR": "uv-tools"}
    # These do not start unless they can write there.
    tools |= {"CHROME_CONFIG_HOME": "chrome", "JUPYTER_RUNTIME_DIR": "jupyter"}
    tools |= {"PDM_LOG_DIR": "pdm-logs", "MPLCONFIGDIR": "matplotlib", "IPYTHONDIR": "ipython"}
    tools |= dict.fromkeys(("PIPX_BIN_DIR", "PIPX_MAN_DIR", "PIPX_COMPLETION_DIR"), "pipx-links")
    variables = {name: f"{folder}/{tool}" for name, tool in tools.items()}
    settings = os.environ.get("MPLCONFIGDIR") or _place(home, ".config/matplotlib")
    variables["MATPLOTLIBRC"] = os.environ.get("MATPLOTLIBRC") or settings
    return [folder], variables | {"XDG_CACHE_HOME": folder, "XDG_RUNTIME_DIR": folder}


def in_use(signs: set[str]) -> set[str]:
    return {name for name, own in USED_BY.items() if signs.intersection(own)}


def left_in_place(home: str, used: set[str]) -> dict[str, str]:
    """These hold the person's own environments, so `XDG_CACHE_HOME` must not move them."""
    return {MOVED_BY[name][0]: _place(home, name) for name in used if name.startswith(".cache/")}


def layers(home: str, cache: str, used: set[str]) -> tuple[list[str], dict[str, str]]:
    """The shared caches that can have a layer, and where those are kept that outlast a command."""
    with open("/proc/self/mounts", errors="replace") as table:
        mounts = {row[1].replace("\\040", " "): row[2] for row in map(str.split, table)}
    holder = cache and os.path.realpath(cache)
    while holder not in mounts and holder.strip("/"):
        holder = os.path.dirname(holder)
    layered, kept = [], {}
    for name in (*SHARED, *sorted(used.difference(SHARED))):
        folder = _place(home, name)
        if name in used and os.access(home, os.W_OK):
            try:
                os.makedirs(folder, exist_ok=True)
            except OSError:
                continue
        if not os.path.isdir(folder):
            continue
        # An overlay fails on a folder that has mounts in it.
        folder = os.path.realpath(folder)
        if not any(mount.startswith(f"{folder}/") for mount in mounts):
            layered.append(folder)
            if name in used and mounts.get(holder) in HOLD_LAYERS:
                kept[folder] = f"{cache}.layers/{_short(name)}"
    return layered, kept


def stand_ins(home: str, cache: str, used: set[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Where no layer can be had: the variables that lead to the project's own cache, and spares.

    A shared cache serves, read-only, until a download fails there. Then the launcher makes its
    spare, which serves from the next command on.
    """
    variables, spares = dict[str, str](), {}
    for name in used & {*MOVED_BY, ".m2"} if cache else ():
        shared, own = _place(home, name), f"{cache}/{_short(name)}"
        if os.path.isdir(shared) and not os.path.isdir(own):
            spares[shared] = own
            continue
        if name == ".m2":
            # Maven 3.9 and later still find the person's packages in the tail.
            local = f"-Dmaven.repo.local={own} -Dmaven.repo.local.tail={shared}/repository"
            options = f"{local} {os.environ.get('MAVEN_OPTS', '')}".strip()
            variables |= {"MAVEN_OPTS": options, "MAVEN_USER_HOME": own}
            continue
        variable, rest = MOVED_BY[name]
        variables[variable] = own
        for each in CARRIED_OVER if not os.path.islink(own) else ():
            original = f"{shared.removesuffix(rest)}/{each}"
            if os.path.exists(original) and not os.path.lexists(f"{own}/{each}"):
                os.makedirs(own, exist_ok=True)
                os.symlink(original, f"{own}/{each}")
    return variables, spares


def swaps(home: str, cache: str, used: set[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Like `stand_ins`, but gives the folders to mount over the shared ones."""
    swapped, spares = dict[str, str](), {}
    for name in used & SWAPPED.keys() if cache and sys.platform == "linux" else ():
        # Not in the cache itself, where confined code could put a link in its place.
        shared, own = _place(home, name) + SWAPPED[name], f"{cache}.layers/{_short(name)}"
        try:
            os.makedirs(shared, exist_ok=True)
            # pnpm takes a minute to fail, and needs its store only to install.
            if os.listdir(shared) and not os.path.isdir(own) and "pnpm" not in name:
                spares[shared] = own
            else:
                os.makedirs(own, exist_ok=True)
                swapped[os.path.realpath(shared)] = own
        except OSError:
            continue
    return swapped, spares


def _short(name: str) -> str:
    return name.replace(".", "").replace("/", "-")


def _place(home: str, name: str) -> str:
    variable, rest = MOVED_BY.get(name, ("", ""))
    stated = os.environ.get(variable, "").partition(":")[0]
    if os.path.isabs(stated):
        return stated.rstrip("/") + rest
    base, _, below = name.rpartition("/")
    stated = os.environ.get(XDG_HOMES.get(base, ""), "")
    return f"{stated}/{below}" if os.path.isabs(stated) else f"{home}/{name}"
