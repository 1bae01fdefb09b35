from remit.catalog.findings import Findings
from remit.catalog.setting import Setting
from remit.catalog.shell import classify_command
from tests.support import ROOT


def judge(command, **setting):
    findings = Findings()
    classify_command(
        command, Setting(**{"cwd": "/srv/app", "home": "/home/dev"} | setting), findings
    )
    return findings.analysis()


def identity(name):
    """Expand the short way in which these tests write a path."""
    if ":" in name:
        return name
    if name.startswith("~/"):
        return "file:///home/dev" + name[1:]
    if name.startswith("/"):
        return "file://" + name
    return "file:///srv/app" + ("" if name == "." else "/" + name.removeprefix("./"))


def labelled_commands():
    for line in (ROOT / "tests/cases/commands.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            tiers, _, rest = line.partition(" ")
            command, _, names = rest.replace("⏎", "\n").partition(" ==> ")
            yield command, int(tiers[0]), int(tiers[-1]), set(map(identity, names.split()))
