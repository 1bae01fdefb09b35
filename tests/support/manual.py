"""The examples in the manual, for tests to run."""

import os
import re
import subprocess

from tests.support import ROOT, eventually

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def blocks(page):
    """The language and text of each."""
    return FENCE.findall((ROOT / f"docs/{page}.md").read_text(encoding="utf-8"))


def examples(page, language):
    return [text for found, text in blocks(page) if found == language]


class Reader:
    """Follows a guide, section by section, on an installation's machine.

    `changes` replaces what differs from the reader's machine, such as addresses.
    """

    def __init__(self, guide, remit, changes=()):
        page = (ROOT / f"docs/guides/{guide}.md").read_text(encoding="utf-8")
        self.remit, self.changes = remit, dict(changes)
        self._output = remit.cwd / "terminal.txt"
        self._output.touch()
        self.sections = dict(part.split("\n", 1) for part in page.split("\n## ")[1:])

    def follow(self, heading):
        """Saves the section's file and runs its commands. Returns all that they printed."""
        section, printed = self.sections.pop(heading), ""
        for language, text in FENCE.findall(section):
            if language == "yaml":
                name = re.search(r"Save this as `(.+?)`", section)[1]
                (self.remit.cwd / name).write_text(self._changed(text))
            elif text == "remit up\n":
                self.remit.up()
                self.changes["http://127.0.0.1:8471"] = self.remit.admin_url
            elif language == "sh":
                printed += self._run(text)
            elif language == "console":
                printed += self._transcript(text)
        return printed

    def unfollowed(self):
        return [heading for heading, text in self.sections.items() if FENCE.search(text)]

    def _transcript(self, text):
        """In the output that a guide shows, `…` stands for anything."""
        printed = ""
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, shown = step.split("\n", 1)
            output = self._run(command)
            parts = (re.escape(part.strip()) for part in self._changed(shown).split("…"))
            assert re.fullmatch(".*".join(parts), output.strip(), re.DOTALL), output
            printed += output
        return printed

    def wait_for(self, pattern):
        """In what a command that is still running has printed."""
        return eventually(lambda: re.search(pattern, self._output.read_text()), 60)

    def _run(self, script):
        """At a terminal, where the reader says yes to a question."""
        keyboard, terminal = os.openpty()
        os.write(keyboard, b"y\n")
        with self._output.open("w") as output, open(keyboard), open(terminal) as typed:
            done = subprocess.run(
                ["bash", "-ec", self._changed(script)],
                stdin=typed,
                stdout=output,
                stderr=output,
                env={name: str(value) for name, value in self.remit.env.items() if value},
                cwd=self.remit.cwd,
                timeout=120,
            )
        assert done.returncode == 0, self._output.read_text()
        return self._output.read_text()

    def _changed(self, text):
        for old, new in self.changes.items():
            text = text.replace(old, new)
        return text
