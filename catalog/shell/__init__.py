"""What a shell command line does, read from its text without running it."""

from catalog.findings import Findings
from catalog.setting import Setting
from catalog.shell.limits import MAX_LENGTH, TooLarge
from catalog.shell.walker import Walker


def classify_command(text: str, setting: Setting, findings: Findings) -> None:
    if len(text) > MAX_LENGTH:
        findings.opaque("too_large")
        return
    if "\0" in text:
        # Some shells drop a NUL, and some stop at it.
        findings.opaque("unparsed")
    try:
        Walker(setting, findings).run_line(text.replace("\0", ""))
    except TooLarge:
        findings.opaque("too_large")
