"""Arguments that name files, read in each way that a real server might read them."""

import re

from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.analysis import Access, Resource
from remit.catalog.findings import Findings
from remit.catalog.identities import (
    ANY_FILE,
    Unidentifiable,
    absolute_path,
    glob_resource,
    path_resource,
)
from remit.catalog.identities.urls import file_url_path

_URL = re.compile(r"(?i)file:/|(?:https?|ftps?|s3|gs)://")
_OTHER_HOME = re.compile(r"~[A-Za-z_][\w-]*(?:/|$)")
_WINDOWS = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_VARIABLE = re.compile(r"\$[A-Za-z_{]")
_WILDCARD = re.compile(r"[*?\[{(\\]")
_RELATIVE_CHOICES = re.compile(r"(?:\.?\w[^{},\\]*,)*\.?\w[^{},\\]*\}")
_PROCESS_LINK = re.compile(r"/proc/[^/]+/(?:task/[^/]+/)?(?:root|cwd)(?:/|$)")


class Files(Struct, eq=False):
    """Resolves a call's paths against one folder."""

    cwd: str | None
    home: str | None
    findings: Findings

    def path(
        self,
        text: str,
        access: Access,
        source: str,
        *,
        subtree: bool = False,
        empty_folder: bool = False,
    ) -> None:
        findings = self.findings
        try:
            for reading in self._readings(text, source):
                resource = path_resource(reading, self.cwd, self.home, access, subtree=subtree)
                if empty_folder:
                    resource = replace(resource, empty_folder=True)
                findings.touch(resource, source)
                if "/proc/" in resource.id and _PROCESS_LINK.match(resource.id, 7):
                    self.anywhere(access, source)
        except Unidentifiable as error:
            findings.fault(error.code, source)

    def _readings(self, text: str, source: str) -> list[str]:
        trimmed = text.strip()
        readings = [text] if trimmed == text else [trimmed, text]
        if text.startswith("/"):
            return readings
        if trimmed[:6].lower() == "file:/":
            # Servers differ on whether `?` and `#` end the path.
            urls = dict.fromkeys((re.split("[?#]", trimmed)[0], trimmed))
            return [*map(file_url_path, urls), *self._literally(text)]
        if _URL.match(trimmed):
            self.findings.url(trimmed, source)
            return self._literally(text)
        if _OTHER_HOME.match(trimmed):
            raise Unidentifiable("unknown_home")
        if _WINDOWS.match(trimmed):
            raise Unidentifiable("windows_path")
        if trimmed.startswith("~"):
            readings += self._literally(text)
        elif trimmed.startswith(("$HOME/", "${HOME}/")):
            readings.append("~/" + trimmed.partition("/")[2])
        return readings

    @staticmethod
    def _literally(text: str) -> list[str]:
        """As a plain relative path, which matters only if it climbs out of its odd first folder."""
        return ["./" + text] if "/../" in text + "/" else []

    def enter(self, text: str, access: Access, source: str, *, subtree: bool) -> None:
        """Touch a folder and resolve later paths against it."""
        self.path(text, access, source, subtree=subtree)
        if _VARIABLE.search(text):
            # GitPython, for one, expands variables here.
            self.anywhere(access, source)
        try:
            absolute_path(text, self.cwd, self.home)
        except Unidentifiable:
            self.cwd = None
            return
        if text != text.strip() or _URL.match(text):
            self.cwd = None
        else:
            # Keep any `..`, so that links can be resolved in the paths built on it.
            folder = path_resource(text, self.cwd, self.home)
            self.cwd = folder.written or absolute_path(text, self.cwd, self.home)

    def glob(self, pattern: str, access: Access, source: str) -> None:
        # Braces may hide a slash or a `..`, so they bound nothing.
        head, brace, tail = pattern.partition("{")
        may_be_absolute = not head and "/" in tail and not _RELATIVE_CHOICES.match(tail[:1024])
        if brace and (".." in tail or may_be_absolute):
            self.anywhere(access, source)
            return
        try:
            bounded = head + "**" if brace else pattern
            resource = glob_resource(bounded, self.cwd, self.home, access, subtree=True)
            self.findings.touch(resource, source)
        except Unidentifiable as error:
            self.findings.fault(error.code, source)

    def pathspec(self, text: str, source: str) -> None:
        """As git reads it: a folder is recursive, `*` crosses folders, `:` starts magic."""
        if text.startswith(":"):
            self.path(".", "read", source, subtree=True)
        elif wildcard := _WILDCARD.search(text):
            folder = "." if ".." in text else text[: text.rfind("/", 0, wildcard.start()) + 1]
            self.path(folder, "read", source, subtree=True)
        if not text.startswith(":"):
            self.path(text, "read", source, subtree=True)

    def revision(self, text: str, source: str) -> None:
        if text.lstrip().startswith("-"):
            self.findings.opaque("option_as_value", source)
        elif path := re.sub(r"^:[0-3]:", ":", text).partition(":")[2]:
            self.path("./" + path, "read", source, subtree=True)

    def default_folder(self, access: Access, source: str, *, subtree: bool) -> None:
        """What a tool works on when it is given no path."""
        if self.cwd:
            self.path(".", access, source, subtree=subtree)
        else:
            self.anywhere(access, source)

    def anywhere(self, access: Access, source: str) -> None:
        self.findings.touch(Resource(ANY_FILE, access, "unknown"), source)
