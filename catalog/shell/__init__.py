"""What a shell command line does, read from its text without running it."""

from remit.catalog.analysis import Resource
from remit.catalog.findings import Findings
from remit.catalog.identities import ANY_FILE, ANY_TABLE, ANY_URL
from remit.catalog.setting import Setting
from remit.catalog.shell.limits import MAX_LENGTH, TooLarge
from remit.catalog.shell.walker import Walker


def classify_command(text: str, setting: Setting, findings: Findings) -> None:
    if "\0" in text:
        # Some shells drop a NUL, and some stop at it.
        findings.opaque("unparsed")
    try:
        if len(text) > MAX_LENGTH:
            raise TooLarge
        Walker(setting, findings).run_line(text.replace("\0", ""))
    except TooLarge:
        findings.opaque("too_large")
        # Padding a command must not hide what it names.
        for root in (ANY_FILE, ANY_URL, ANY_TABLE):
            findings.mention(Resource(root, "use", "unknown"))
