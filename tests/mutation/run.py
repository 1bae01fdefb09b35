"""Run mutmut on a copy of the code, and list the surviving mutants that nothing explains.

The arguments are groups. `admission:covers,settle` mutates only those functions of a group.
"""

import difflib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

import libcst

from remit.host.postgres import EmbeddedPostgres

ROOT = Path(__file__).parents[2]
# Each group's modules, and the tests that must notice a change in them.
GROUPS = {
    "legs": (
        ["pdp/checks/legs.py", "pdp/delegation/narrowing.py"],
        [f"pdp/test_{name}.py" for name in ("legs", "widenings", "approvers")],
    ),
    "admission": (
        ["pdp/admit.py", "pdp/effects.py", "pdp/approvals/*"],
        [
            f"pdp/test_{name}.py"
            for name in ("admit", "approvers", "effects", "handing", "scope", "standing")
        ],
    ),
    "ledger": (["store/ledger.py"], ["store/test_ledger.py"]),
}
SETTINGS = """
[tool.pytest.ini_options]
addopts = "--import-mode=importlib -p no:cacheprovider -p no:xdist -p no:hypothesispytest --tb=no"
pythonpath = ["."]
anyio_mode = "auto"
# Many a change to the ledger makes a test wait for ever.
timeout = 8
timeout_func_only = true

[tool.mutmut]
source_paths = ["remit"]
only_mutate = {modules}
pytest_add_cli_args_test_selection = {tests}
# Each string is changed in one way, not three.
disable_mutation_types = ["string.lower", "string.upper"]
timeout_multiplier = 5.0
"""


def mutate(group, only, environment):
    """The exit code of the tests under each mutant, by the function and the changed lines."""
    modules, tests = GROUPS[group]
    folder = ROOT / ".mutation" / group
    shutil.rmtree(folder, ignore_errors=True)
    # mutmut does not follow the links in remit/.
    unwanted = shutil.ignore_patterns("__pycache__", "node_modules")
    for name in ("remit", "tests"):
        shutil.copytree(ROOT / name, folder / name, ignore=unwanted)
    (folder / "pyproject.toml").write_text(
        SETTINGS.format(
            modules=json.dumps([f"remit/{path}" for path in modules]),
            tests=json.dumps([f"tests/{path}" for path in tests]),
        )
    )
    patterns = [f"*[_ǁ]{function}__mutmut_*" for function in only]
    with (folder / "log").open("w") as log:
        command = [sys.executable, "-m", "mutmut", "run", "--max-children", "4", *patterns]
        subprocess.run(command, cwd=folder, env=environment, stdout=log, stderr=log, check=True)
    for meta in sorted(folder.glob("mutants/remit/**/*.py.meta")):
        functions = _functions(libcst.parse_module(meta.with_suffix("").read_text()))
        for name, code in json.loads(meta.read_text())["exit_code_by_key"].items():
            if not only or any(fnmatchcase(name, pattern) for pattern in patterns):
                yield _change(functions, name.rpartition(".")[2]), code


def _functions(module):
    classes = [node.body.body for node in module.body if isinstance(node, libcst.ClassDef)]
    nodes = (node for body in (module.body, *classes) for node in body)
    found = (node for node in nodes if isinstance(node, libcst.FunctionDef))
    return {
        n.name.value: module.code_for_node(n.with_changes(name=libcst.Name("f"))) for n in found
    }


def _change(functions, mutant):
    function = mutant.rpartition("__mutmut_")[0]
    before, after = (functions[name].split("\n") for name in (f"{function}__mutmut_orig", mutant))
    lines = [line for line in difflib.ndiff(before, after) if line[0] in "+-" and line[1:].strip()]
    changed = [line[1:].strip() for line in lines if line[0] == "+"]
    changed = changed or [f"without {line[1:].strip()}" for line in lines]
    return f"{function.removeprefix('x_').rpartition('ǁ')[2]}: {' '.join(changed)}"


def main(groups):
    explained = tomllib.loads(Path(__file__).with_name("equivalent.toml").read_text())
    unexplained = 0
    with tempfile.TemporaryDirectory() as folder, EmbeddedPostgres(Path(folder, "pg")) as postgres:
        environment = os.environ | {"REMIT_TEST_POSTGRES": json.dumps(postgres.connect)}
        for group, _, only in (each.partition(":") for each in groups):
            known = {change for each in explained.get(group, []) for change in each["mutants"]}
            counts = Counter()
            for change, code in mutate(group, only.replace(",", " ").split(), environment):
                # No test reaches it (5, 33), or it was never run (None).
                survived = code in (0, 5, 33, None)
                fate = "equivalent" if change in known else "survived"
                counts[fate if survived else "killed" if code in (1, 3) else "hung or crashed"] += 1
                if survived and change not in known:
                    print(" ", change)
            print(f"{group}: {counts.total()} mutants, {dict(counts)}", flush=True)
            unexplained += counts["survived"]
    return bool(unexplained)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or GROUPS))
