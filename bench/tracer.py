"""The `remit` program, counting the bytecodes that its event loop runs.

Usage: python -P tracer.py FILE ARGUMENT...
SIGUSR1 starts the count. SIGUSR2 ends it, and writes to FILE a JSON row for each function: the
file of Remit's that it ran for, its own file, its name, the times it was entered, its bytecodes.
"""

import json
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FrameType

from remit import __main__ as program

REMIT = str(Path(program.__file__).parents[1])
counts: dict[tuple[str, CodeType], list[int]] = {}


def owner(frame: FrameType | None) -> str:
    """A library's work counts for the code that asked for it."""
    while frame:
        file = frame.f_code.co_filename
        if file.startswith(REMIT) and "-packages/" not in file[len(REMIT) :] and file != __file__:
            return "" if file.endswith("process.py") else file[len(REMIT) :]
        frame = frame.f_back
    return ""


def entered(frame: FrameType, _event: str, _argument: object) -> Callable:
    count = counts.setdefault((owner(frame), frame.f_code), [0, 0])
    count[0] += 1

    def step(_frame: FrameType, event: str, _argument: object) -> Callable:
        count[1] += event == "opcode"
        return step

    frame.f_trace_lines, frame.f_trace_opcodes = False, True
    return step


def start(*_: object) -> None:
    # Counting makes every call slow, and a slow call does more.
    for name, module in sys.modules.items():
        if name.endswith("gateway.mcp.reply"):
            vars(module)["QUICK_SECONDS"] = 60
    counts.clear()
    sys.settrace(entered)


def stop(*_: object) -> None:
    sys.settrace(None)
    rows = [(who, code.co_filename, code.co_qualname, *n) for (who, code), n in counts.items()]
    partial = output.with_suffix(".partial")
    partial.write_text(json.dumps(rows))
    partial.rename(output)


if __name__ == "__main__":
    output = Path(sys.argv.pop(1))
    signal.signal(signal.SIGUSR1, start)
    signal.signal(signal.SIGUSR2, stop)
    program.main()
