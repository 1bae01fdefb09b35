"""What the sandbox adds to a command, beside npm's sandbox-runtime."""

import json
import statistics
import subprocess
import time

from bench.rig import Rig, print_table
from bench.undo import python_start
from tests.confinement.machine import Conversation, connected
from tests.support import NODE_MODULES

RUNS = 10
LINE = "./program"
# What a developer's home holds. The sandbox has to hide each.
CREDENTIALS = (
    *(".ssh/id_ed25519", ".aws/credentials", ".gnupg/pubring.kbx", ".config/gcloud/credentials.db"),
    *(".config/google-chrome/Default/Cookies", ".config/gh/hosts.yml", ".kube/config"),
    *(".docker/config.json", ".bash_history", ".npmrc"),
)
PEER = NODE_MODULES / ".bin" / "srt"


def confinement(rig: Rig) -> None:
    """A script that prints a line: plain, in Remit's sandbox, and in sandbox-runtime (`npm ci`)."""
    (home := rig.folder.resolve() / "confinement").mkdir()
    files = {f"src/{n // 20}/{n}.py": "" for n in range(2000)} | {".env": "A=1\n"}
    for name in CREDENTIALS:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("secret\n")
    with connected(home, "claude-code", {}) as remit:
        talk = Conversation(remit, home, {}, files | {"program": "#!/bin/sh\necho done\n"})
        (talk.project / "program").chmod(0o755)
        allowed = {"allowWrite": ["."], "denyWrite": [], "denyRead": [".env"]}
        network = {"allowedDomains": [], "deniedDomains": []}
        (home / "srt.json").write_text(json.dumps({"filesystem": allowed, "network": network}))
        lines = {"plain": LINE, "Remit": "", "sandbox-runtime": f"{PEER} -s ~/srt.json {LINE}"}
        taken: dict[str, list[float]] = {name: [] for name in lines}
        starts = []
        for _ in range(RUNS * rig.rounds):
            starts.append(python_start())
            lines["Remit"] = talk.ask(command=LINE)["updatedInput"]["command"]
            for name, line in lines.items():
                start = time.perf_counter()
                subprocess.run(
                    ["bash", "-c", line],
                    cwd=talk.project,
                    env=talk.env,
                    input=b"",
                    check=True,
                    capture_output=True,
                )
                taken[name].append(time.perf_counter() - start)
    ms = {name: statistics.median(times) * 1e3 for name, times in taken.items()}
    added = {name: ms[name] - ms["plain"] for name in lines}
    rows = [
        (n, f"{ms[n]:.1f}", f"{added[n]:.1f}", f"{added[n] / added['Remit']:.1f}") for n in lines
    ]
    print_table(("Sandbox", "p50 ms", "Added ms", "Times Remit's"), *rows)
    print(f"\nMeanwhile `python -c pass` took {statistics.median(starts):.1f} ms.")
