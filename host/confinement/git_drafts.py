"""Let a confined git write its configuration, as a draft of which only harmless settings are kept.

Git replaces the file whole, which a mount forbids. But it follows a link. So in the sandbox the
file is a link to a copy. This is loaded only for a line that names a git command that writes.
"""

import os
import stat

from remit.host.confinement.plan import Plan

MAX_BYTES = 2**20
MAX_KEPT = 100
SECONDS = 20
Settings = dict[str, list[str]]


class GitDrafts:
    def __init__(self, plan: Plan) -> None:
        """Also makes the drafts' folder writable in the plan."""
        self._path = plan.outer_environment.get("PATH", os.defpath)
        self._folder = f"{plan.cache}.git/{os.urandom(8).hex()}"
        os.makedirs(self._folder, 0o700)
        plan.writable = (*plan.writable, self._folder)
        # For each configuration, the link to mount on it, and what its draft last held.
        self.links: dict[str, str] = {}
        self._texts: dict[str, bytes] = {}
        shown = dict(plan.replaced)
        for number, config in enumerate(plan.git_configs):
            self._texts[config] = shown[config] if config in shown else read_plain(config)
            self.links[config] = link = f"{self._folder}/{number}"
            with open(f"{link}.config", "wb") as draft:
                draft.write(self._texts[config])
            os.symlink(f"{link}.config", link)

    def keep(self) -> list[str]:
        """Gives the settings that were changed since the last call, and not kept."""
        dropped: list[str] = []
        for config, link in self.links.items():
            try:
                old, new = self._texts[config], read_plain(f"{link}.config")
                self._texts[config] = new
                dropped += self._keep(config, old, new) if old != new else ()
            except OSError:
                dropped.append(config)
        return dropped

    def remove(self) -> None:
        links, self.links = self.links, {}
        if not links:
            return
        try:
            for link in links.values():
                os.unlink(link)
                os.unlink(f"{link}.config")
            os.rmdir(self._folder)
        except OSError:
            import shutil

            shutil.rmtree(self._folder, ignore_errors=True)

    def _keep(self, config: str, old: bytes, new: bytes) -> list[str]:
        before, after = self._settings(old), self._settings(new)
        changed = [key for key in before | after if before.get(key) != after.get(key)]
        remotes = {".", *(k[7:-4] for k in before if k[:7] == "remote." and k[-4:] == ".url")}
        kept = [key for key in changed if _is_harmless(key, after.get(key, []), remotes)][:MAX_KEPT]
        if kept:
            self._write(config, {key: after.get(key, []) for key in kept})
        return [f"git's setting {key[:100]!r}" for key in changed if key not in kept]

    def _write(self, config: str, changes: Settings) -> None:
        """Under git's lock, but in place: a new file would be out of running sandboxes' guard."""
        from remit.host.undo.folders import parent_of

        with parent_of(config) as (folder, name):
            os.close(os.open(f"{name}.lock", os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder))
            try:
                with open(os.open(name, os.O_RDWR | os.O_NOFOLLOW, dir_fd=folder), "r+b") as file:
                    text = self._edited(file.read(), changes)
                    file.seek(0)
                    file.truncate(file.write(text))
            finally:
                os.unlink(f"{name}.lock", dir_fd=folder)

    def _edited(self, text: bytes, changes: Settings) -> bytes:
        present, copy = self._settings(text), f"{self._folder}.new"
        with open(copy, "wb") as file:
            file.write(text)
        try:
            for key, values in changes.items():
                if values or key in present:
                    action = "--replace-all" if values else "--unset-all"
                    self._git(b"", copy, action, "--", key, *values)
            return read_plain(copy)
        finally:
            os.unlink(copy)

    def _settings(self, text: bytes) -> Settings:
        settings: Settings = {}
        for entry in self._git(text, "-", "--no-includes", "--list", "-z").split("\0")[:-1]:
            key, has_value, value = entry.partition("\n")
            settings.setdefault(key, []).append(value if has_value else "true")
        return settings

    def _git(self, text: bytes, file: str, *words: str) -> str:
        import subprocess

        try:
            done = subprocess.run(
                ["git", "config", "--file", file, *words], env={"PATH": self._path}, cwd="/",
                input=text, timeout=SECONDS, capture_output=True, check=True,
            )  # fmt: skip
        except subprocess.SubprocessError as error:
            raise OSError(error) from None
        return os.fsdecode(done.stdout)


def _is_harmless(key: str, values: list[str], remotes: set[str]) -> bool:
    """Where git expects a remote's name, it takes an address too."""
    from remit.host.confinement.disarming import PREFERENCES

    name = f"{key.partition('.')[0]}.{key.rpartition('.')[2]}"
    if len(values) > 1:
        return False
    if name in ("branch.remote", "branch.pushremote"):
        return remotes.issuperset(values)
    if name == "branch.merge":
        return all(value.startswith("refs/") for value in values)
    return bool(PREFERENCES.fullmatch(name))


def read_plain(path: str) -> bytes:
    """Confined code may have put a link or a pipe in its place."""
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
            raise OSError(f"{path} is not a small, plain file")
        return file.read(MAX_BYTES)
