"""The changes to a client's files, and the record from which they are undone."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import click
import msgspec
from msgspec import Struct

from remit.connect import edits, files
from remit.connect.clients import ENTRY, App
from remit.connect.documents import BOM, Place
from remit.connect.imports import Import
from remit.home import data_folder
from remit.sdk.sessionfile import write_private


class Backup(Struct):
    """One file, without Remit and as Remit wrote it. It holds whatever secrets the file did."""

    before: bytes | None
    after: bytes
    # The servers that were moved into Remit.
    taken: list[Place]
    created_folders: list[str]
    # Kept here, since a variable that said where the client's files are may be unset later.
    has_entry: bool
    has_hooks: bool


@dataclass
class Change:
    path: Path
    old: str | None
    new: str | None
    backup: Backup | None = None
    notes: list[str] = field(default_factory=list)


def session_file_of(client: str, folder: Path) -> Path:
    return folder / "sessions" / f"{client}.json"


class Connection:
    def __init__(self, app: App) -> None:
        self.app = app
        self.session_file = session_file_of(app.name, data_folder())
        self._record = data_folder() / "backups" / f"{app.name}.json"
        self.backups: dict[str, Backup] = {}
        try:
            self.backups = msgspec.json.decode(self._record.read_bytes(), type=dict[str, Backup])
        except FileNotFoundError:
            pass
        except msgspec.DecodeError as error:
            raise click.ClickException(f"The backup {self._record} is damaged: {error}") from None

    def connecting(self, imports: Sequence[Import]) -> list[Change]:
        """From the files as they are this moment: a running client keeps rewriting some."""
        paths = dict.fromkeys([*self._own_files(), *(each.section.file for each in imports)])
        changes = (self._connect(path, imports) for path in paths)
        return [change for change in changes if change.old != change.new]

    def disconnecting(self) -> list[Change]:
        paths = dict.fromkeys([*map(Path, self.backups), *self._own_files()])
        changes = (self._disconnect(path, files.read(path)) for path in paths)
        return [change for change in changes if change.old != change.new]

    def carry_out(self, changes: Sequence[Change]) -> None:
        """Backups come first, so that nothing is lost wherever this is interrupted."""
        if kept := {str(change.path): change.backup for change in changes if change.backup}:
            self.backups |= kept
            write_private(str(self._record), msgspec.json.encode(self.backups), durable=True)
        for change in changes:
            files.write(change.path, change.new)

    def forget(self) -> None:
        folders = {folder for backup in self.backups.values() for folder in backup.created_folders}
        for folder in sorted(folders, key=len, reverse=True):
            with suppress(OSError):
                os.rmdir(folder)
        self._record.unlink(missing_ok=True)

    def _own_files(self) -> list[Path]:
        """The hooks come first, so that they guard whatever follows."""
        return [path for path in (self.app.hook_file, self.app.sections[0].file) if path]

    def _roles(self, path: Path) -> tuple[bool, bool]:
        return path == self.app.sections[0].file, path == self.app.hook_file

    def _connect(self, path: Path, imports: Sequence[Import]) -> Change:
        app, old, taken = self.app, files.read(path), []
        with files.opened(path, old) as document:
            if path == app.sections[0].file:
                place, entry = app.sections[0].place, app.server_entry(self.session_file)
                present = document.members(place).get(ENTRY)
                # What the person has added to Remit's entry, such as a timeout, stays.
                if not (isinstance(present, dict) and entry.items() <= present.items()):
                    document.put((*place, ENTRY), entry)
            if path == app.hook_file:
                edits.add_hooks(document, app.name, app.hook_entries(self.session_file))
            for each in imports:
                if each.section.file == path and document.get(each.place) == each.entry:
                    document.remove(each.place)
                    taken.append(each.place)
        earlier = self.backups.get(str(path))
        before = self._disconnect(path, old).new if earlier else old
        folders = files.missing_folders(path)
        if earlier:
            taken = list(dict.fromkeys([*earlier.taken, *taken, *self._renamed(path, before, old)]))
            folders += earlier.created_folders
        after = _encoded(document.text) or b""
        backup = Backup(_encoded(before), after, taken, folders, *self._roles(path))
        return Change(path, old, document.text, backup)

    def _renamed(self, path: Path, before: str | None, old: str | None) -> list[Place]:
        """The servers that undoing would bring back under another name."""
        holders = {place[:-1] for place in self.backups[str(path)].taken}
        with files.opened(path, before) as undone, files.opened(path, old) as now:
            return [
                (*holder, name)
                for holder in holders
                for name in undone.members(holder).keys() - now.members(holder).keys()
            ]

    def _disconnect(self, path: Path, old: str | None) -> Change:
        app, backup = self.app, self.backups.get(str(path))
        original = _decoded(backup.before) if backup else None
        if backup and _encoded(old) in (backup.before, backup.after):
            return Change(path, old, original)
        if old is None and not (backup and backup.taken):
            return Change(path, None, None)
        has_entry, has_hooks = (backup.has_entry, backup.has_hooks) if backup else self._roles(path)
        with files.opened(path, old) as document, files.opened(path, original) as before:
            own = app.sections[0].place if has_entry else None
            notes = [
                *edits.take_back_servers(document, before, own, backup.taken if backup else [])
            ]
            if has_hooks:
                edits.take_back_hooks(document, before, app.name)
        emptied = (
            backup and original is None and document.text.removeprefix(BOM).strip() in ("", "{}")
        )
        return Change(path, old, None if emptied else document.text, notes=notes)


def _encoded(text: str | None) -> bytes | None:
    return None if text is None else text.encode(errors="surrogateescape")


def _decoded(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="surrogateescape")
