"""Reading and replacing a client's files, and showing what changes in them."""

import difflib
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from remit.api import printable
from remit.catalog.credentials import mask_text
from remit.connect.documents import BOM, Document, Unusable
from remit.connect.jsonc import Jsonc
from remit.connect.toml import Toml
from remit.host.datafolder import write_private
from remit.pdp.config.model import Upstream
from remit.pdp.config.secrets import MASK, masked

MAX_BYTES = 2**27
MAX_SHOWN_LINE = 240
SHORTEST_SECRET = 6
COLOURS = {"+": "green", "-": "red", "@": "cyan"}


class Unreadable(click.ClickException):
    pass


def read(path: Path) -> str | None:
    """None if there is no such file. Bytes that are not UTF-8 survive being written back."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
        raise Unreadable(f"{path} is not a file of at most {MAX_BYTES >> 20} MiB.")
    return path.read_bytes().decode(errors="surrogateescape")


@contextmanager
def opened(path: Path, text: str | None) -> Iterator[Document]:
    try:
        yield (Toml if path.suffix == ".toml" else Jsonc)(text or "")
    except Unusable as error:
        raise Unreadable(printable(f"{path}: {error} No file was changed.")) from None


def missing_folders(path: Path) -> list[str]:
    """Those that writing the file would create, deepest first."""
    return [str(folder) for folder in path.resolve().parents if not folder.exists()]


def check_writable(path: Path) -> None:
    real = path.resolve()
    folder = next(folder for folder in real.parents if folder.exists())
    for needed in (folder, real) if real.exists() else (folder,):
        if not os.access(needed, os.W_OK):
            raise click.ClickException(f"{needed} cannot be written to. No file was changed.")


def write(path: Path, text: str | None) -> None:
    """Replace a file in one step, or remove it. A link to it stays a link."""
    real = path.resolve()
    if text is None:
        real.unlink(missing_ok=True)
        return
    real.parent.mkdir(parents=True, exist_ok=True)
    like = real.stat() if real.exists() else None
    write_private(real, text.encode(errors="surrogateescape"), like=like)


def show_change(path: Path, old: str | None, new: str | None) -> None:
    state = " (new)" if old is None else " (removed)" if new is None else ""
    click.secho(printable(f"\n{path}{state}"), bold=True)
    secrets = [secret for text in (old, new) for secret in _secrets(path, text)]
    before, after = ((text or "").removeprefix(BOM).splitlines() for text in (old, new))
    for line in list(difflib.unified_diff(before, after, n=1, lineterm=""))[2:]:
        for secret in sorted(secrets, key=len, reverse=True):
            line = line.replace(secret, MASK)
        line = mask_text(line).expandtabs(4)
        cut = line if len(line) <= MAX_SHOWN_LINE else f"{line[:MAX_SHOWN_LINE]} …"
        click.secho(printable(cut), fg=COLOURS.get(line[:1]))


def _secrets(path: Path, text: str | None) -> Iterator[str]:
    """What the admin app would mask of each server, and of anything shaped like one."""
    with opened(path, text) as document:
        pending = [document.get(())]
    while pending:
        if not isinstance(holder := pending.pop(), dict):
            continue
        pending += holder.values()
        words = [holder.get(key) for key in ("command", "url", "httpUrl")]
        words += holder["args"] if isinstance(holder.get("args"), list) else ()
        command = tuple(word for word in words if isinstance(word, str))
        shown = masked(Upstream("any", command=command)).command if command else ()
        found = [word for word, seen in zip(command, shown, strict=True) if word != seen]
        for key in ("env", "headers", "http_headers", "oauth"):
            found += holder[key].values() if isinstance(holder.get(key), dict) else ()
        for secret in found:
            if isinstance(secret, str) and len(secret) >= SHORTEST_SECRET:
                yield from (secret, json.dumps(secret)[1:-1])
