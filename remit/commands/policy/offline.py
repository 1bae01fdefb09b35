"""`remit policy check` and `remit policy test`, which need no installation."""

import sys
from pathlib import Path

import click

from remit.api import printable

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_TEST_NAMES = (".test.yaml", ".test.yml")


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option("--config", type=FILE, help="Take servers, tools and people from this file too.")
def check(files: tuple[Path, ...], config: Path | None) -> None:
    """Check FILES as saving them would.

    Each is a configuration (.yaml), or a single policy (.cedar, .json, .rego, .xacml).
    """
    from remit import offline

    faults, within = [], offline.checked(offline.read(config)) if config else None
    for path in files:
        try:
            file = offline.read(path)
            _, unmatched = offline.inspected(file, within=within)
        except offline.Faults as found:
            faults += found.faults
        else:
            count = sum(kind in ("policies", "candidates") for kind, _ in file.items)
            noun = "policy" if count == 1 else "policies"
            click.echo(printable(f"{path}: {count} {noun}, no problems."))
            if unmatched and not config:
                click.echo("These names are not in it. --config can say where they are.", err=True)
            for fault in unmatched:
                click.echo(printable(str(fault)), err=True)
    if faults:
        raise offline.Faults(faults)


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--config", type=FILE, help="Use this configuration, not the one that a file names.")
@click.option("--candidates", is_flag=True, help="Test as if the candidates had been promoted.")
@click.option("-v", "--verbose", is_flag=True, help="List the tests that pass too.")
def test(paths: tuple[Path, ...], config: Path | None, candidates: bool, verbose: bool) -> None:
    """Decide the calls in test files, and compare the outcomes with those expected.

    A folder stands for the *.test.yaml files in and below it. The default is this folder.
    """
    from functools import cache

    from remit import fixtures, offline
    from remit.pdp.config.rulebook import Rulebook
    from remit.pdp.workbench.candidates import promoted

    @cache
    def rulebook(path: Path, home: str) -> Rulebook:
        loaded = offline.checked(offline.read(path), home)
        return offline.rulebook_of(
            promoted(loaded, loaded.candidates.values() if candidates else ()), home
        )

    passed = failed = 0
    for path in (file for given in paths or [Path()] for file in _test_files(given)):
        suite, root = fixtures.read_as(path, fixtures.Suite)
        source = config or path.parent / suite.config
        if not source.is_file():
            message = f"there is no {source}; name the configuration with `config:` or --config"
            raise offline.Faults([root.fault(message)])
        for name, failure in fixtures.run(suite, root, rulebook(source, suite.home)):
            passed, failed = passed + (not failure), failed + bool(failure)
            if failure:
                click.echo(printable(f"FAIL {name}\n  {failure}"))
            elif verbose:
                click.echo(printable(f"ok   {name}"))
    click.echo(f"{passed} passed, {failed} failed.")
    sys.exit(bool(failed))


def _test_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(
        file
        for file in path.rglob("*")
        if file.name.lower().endswith(_TEST_NAMES) and not file.name.startswith(".")
    )
    if not found:
        raise click.ClickException(f"There is no *.test.yaml file in {path.absolute()}.")
    return found
