"""`remit export`."""

from pathlib import Path
from typing import Any, get_args

import click

from remit.api import Api
from remit.configfile.writer import dump
from remit.pdp.config.model import Language


@click.command()
@click.option(
    "--to",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write remit.yaml in this folder, with each policy in a file of its own.",
)
@click.option("--overwrite", is_flag=True, help="With --to, replace files that exist.")
def export(folder: Path | None, overwrite: bool) -> None:
    """Print the configuration as a file for `remit apply`.

    Secrets appear as ********. Applying that keeps the stored secret.
    """
    document = Api().get("/v1/config")
    if folder is None:
        click.echo(dump(document).encode(), nl=False)
        return
    files = _take_sources(document)
    files["remit.yaml"] = dump(document)
    if not overwrite and (taken := [name for name in files if (folder / name).exists()]):
        raise click.ClickException(f"{folder / taken[-1]} exists. --overwrite replaces it.")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    click.echo(f"Wrote {folder / 'remit.yaml'} and {len(files) - 1} more.")


def _take_sources(document: dict[str, Any]) -> dict[str, str]:
    """Puts a file's name in the place of each policy's text, and gives the texts by those names."""
    files: dict[str, str] = {}
    for kind in ("policies", "candidates"):
        for policy in document.get(kind, ()):
            [language] = policy.keys() & get_args(Language)
            # Reading a file would change these, so such a text stays where it is.
            if "\r" in policy[language] or policy[language].startswith("\ufeff"):
                continue
            # Some file systems take names that differ in case for one.
            stem = f"{kind}/{policy['name'][:50].lower()}"
            while f"{stem}.{language}" in files:
                stem += "_"
            policy["file"] = f"{stem}.{language}"
            files[policy["file"]] = policy.pop(language)
    return files
