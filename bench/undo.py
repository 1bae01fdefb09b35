"""What keeping files for undo adds to a hook."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench.rig import Rig, print_table
from remit.host.confinement.probe import probe
from tests.confinement.machine import Conversation, connected
from tests.support.running import Remit

SIZES = (100, 50_000)
FILES_A_FOLDER = 20
RUNS = 10
EDITED_FILES = 10
# An agent's model answers far more slowly than this.
THINKING_SECONDS = 0.3
SCRIPT = "python3 edit.py {n}"
CALLS = {
    "read": "cat src/0/0/1.py",
    "write one file": "echo {n} > notes.md",
    "checkpoint, nothing changed": SCRIPT,
    f"checkpoint, {EDITED_FILES} fresh edits": SCRIPT,
}


def undo(rig: Rig) -> None:
    """The hook that `remit connect` installs, in repositories of 100 and 50,000 files."""
    if problem := probe().problem:
        raise SystemExit(problem)
    (home := rig.folder.resolve() / "undo").mkdir()
    rows, starts = [], []
    with connected(home, "claude-code", {}) as remit:
        for size in SIZES:
            talk = Conversation(
                remit, home, {}, {_name(n): f"value = {n}\n" * 150 for n in range(size)}
            )
            subprocess.run(["git", "add", "."], cwd=talk.project, check=True)
            first = _call(talk, SCRIPT.format(n="first"))[0]
            taken: dict[str, list[tuple[float, float]]] = {name: [] for name in CALLS}
            for n in range(RUNS * rig.rounds):
                starts.append(python_start())
                for name, line in CALLS.items():
                    for edited in range(EDITED_FILES if "edits" in name else 0):
                        path = talk.project / _name(edited * size // EDITED_FILES)
                        path.write_text(f"edited = {n}, {edited}\n" * 150)
                    taken[name].append(_call(talk, line.format(n=n)))
            _check_undo(remit, talk.project)
            medians = {n: [*map(statistics.median, zip(*t, strict=True))] for n, t in taken.items()}
            for name, (before, after) in medians.items():
                ratio = before / medians["read"][0]
                rows.append((f"{size:,}", name, f"{before:.1f}", f"{ratio:.2f}", f"{after:.1f}"))
            rows.append((f"{size:,}", "checkpoint as the very first call", f"{first:.0f}", "", ""))
    print_table(("Files", "Call", "Hook before, p50 ms", "Ratio", "Hook after, p50 ms"), *rows)
    print(f"\nMeanwhile `python -c pass` took {statistics.median(starts):.1f} ms.")


def python_start() -> float:
    """In milliseconds. It shows how fast the machine was during a run."""
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", "pass"], check=True)
    return (time.perf_counter() - began) * 1e3


def _name(n: int) -> str:
    folder, file = divmod(n, FILES_A_FOLDER)
    return f"src/{folder // 50}/{folder % 50}/{file}.py"


def _call(talk: Conversation, line: str) -> tuple[float, float]:
    """Milliseconds for each hook, with the shell that the client starts it in."""
    event = {"session_id": talk.project.name, "cwd": str(talk.project), "tool_name": "Bash"}
    event |= {"tool_input": {"command": line}, "tool_use_id": str(time.time_ns())}
    before = _hook(talk, event | {"hook_event_name": "PreToolUse"})
    if not line.startswith("cat"):
        changed = "notes.md" if line.startswith("echo") else _name(1)
        (talk.project / changed).write_text(event["tool_use_id"])
    output = {"stdout": "done", "stderr": ""}
    after = _hook(talk, event | {"hook_event_name": "PostToolUse", "tool_response": output})
    time.sleep(THINKING_SECONDS)
    return before, after


def _hook(talk: Conversation, event: dict) -> float:
    env = talk.env | {"CLAUDE_PROJECT_DIR": str(talk.project)}
    command, text = ["sh", "-c", talk.hook], json.dumps(event).encode()
    began = time.perf_counter()
    subprocess.run(command, input=text, env=env, stdout=subprocess.PIPE, check=True)
    return (time.perf_counter() - began) * 1e3


def _check_undo(remit: Remit, project: Path) -> None:
    preview = remit.api("GET", f"/v1/undo?folder={project}").json()
    changes = [(change["action"], change["path"]) for change in preview.get("changes", ())]
    if changes != [("revert", f"{project}/{_name(1)}")]:
        raise SystemExit(f"The last checkpoint cannot be undone: {preview}")
