"""What keeping files for undo adds to a hook."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench.rig import Rig, print_table
from bench.surfaces import CLAUDE_CODE, session_file
from tests.support import ROOT

SIZES = (100, 50_000)
FILES_A_FOLDER = 20
RUNS = 10
# An agent's model answers far more slowly than this.
THINKING_SECONDS = 0.3
CALLS = {
    "read": ("Bash", lambda n: {"command": f"cat src/0/0/{n % FILES_A_FOLDER}.py"}),
    "write one file": ("Bash", lambda n: {"command": f"echo {n} > notes.md"}),
    "checkpoint": ("Bash", lambda n: {"command": f"python3 edit.py {n}"}),
}


def undo(rig: Rig) -> None:
    """Whole hook processes, before and after a call, in repositories of 100 and 50,000 files."""
    rig.installation.apply(CLAUDE_CODE)
    compileall.compile_dir(ROOT / "remit", quiet=1)
    file, rows = session_file(rig, None), []
    for size in SIZES:
        project = _repository(rig.folder.resolve() / f"project-{size}", size)
        first = sum(_call(file, project, "checkpoint", -1))
        taken: dict[str, list[tuple[float, float]]] = {name: [] for name in CALLS}
        for n in range(RUNS * rig.rounds):
            for name in CALLS:
                taken[name].append(_call(file, project, name, n))
        rig.asked += 1 + len(CALLS) * RUNS * rig.rounds
        _check_undo(rig, project)
        medians = {
            name: [statistics.median(s) for s in zip(*t, strict=True)] for name, t in taken.items()
        }
        for name, (before, after) in medians.items():
            figures = (
                f"{before * 1e3:.1f}",
                f"{before / medians['read'][0]:.2f}",
                f"{after * 1e3:.1f}",
            )
            rows.append((f"{size:,}", name, *figures))
        rows.append((f"{size:,}", "first checkpoint, once", f"{first * 1e3:.0f}", "", ""))
    print_table(("Files", "Call", "Hook before, p50 ms", "Ratio", "Hook after, p50 ms"), *rows)


def _repository(project: Path, size: int) -> Path:
    for n in range(size):
        number, name = divmod(n, FILES_A_FOLDER)
        folder = project / "src" / str(number // 50) / str(number % 50)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.py").write_text(f"value = {n}\n" * 150)
    for command in (["init", "-q"], ["add", "."]):
        subprocess.run(["git", *command], cwd=project, check=True)
    return project


def _call(file: Path, project: Path, name: str, n: int) -> tuple[float, float]:
    tool, arguments = CALLS[name]
    event = {"session_id": project.name, "cwd": str(project), "tool_name": tool}
    event |= {"tool_input": arguments(n), "tool_use_id": f"{project.name}-{name}-{n}"}
    command = [sys.executable, "-EP", "-m", "remit", "hook", "claude-code", "--session", str(file)]
    env, seconds = os.environ | {"CLAUDE_PROJECT_DIR": str(project)}, []
    for moment in ("PreToolUse", "PostToolUse"):
        text = json.dumps(event | {"hook_event_name": moment}).encode()
        began = time.perf_counter()
        subprocess.run(command, input=text, env=env, stdout=subprocess.DEVNULL, check=True)
        seconds.append(time.perf_counter() - began)
        if moment == "PreToolUse" and name != "read":
            changed = "notes.md" if name == "write one file" else f"src/0/1/{n % FILES_A_FOLDER}.py"
            (project / changed).write_text(f"changed by call {n}\n")
    time.sleep(THINKING_SECONDS)
    return seconds[0], seconds[1]


def _check_undo(rig: Rig, project: Path) -> None:
    preview = rig.installation.api("GET", f"/v1/undo?folder={project}").json()
    if [change["action"] for change in preview.get("changes", ())] != ["revert"] or (
        "/src/0/1/" not in preview["changes"][0]["path"]
    ):
        raise SystemExit(f"The last checkpoint cannot be undone: {preview}")
