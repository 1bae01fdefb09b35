"""The session file: the gateway's address, and one delegation's token and key.

Every hook process loads this module, so it imports little.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from stat import S_IMODE

from .errors import RemitError
from .light import NamedTuple, loads

MAX_BYTES = 65_536
NEWEST = "session.json"


class Credentials(NamedTuple):
    # The gateway's origin.
    gateway: str
    token: str
    delegation: str = ""
    # The private DPoP key. Without one, the token is a bearer token.
    key: str = ""
    # The data folder of a local installation, which tells its port after a restart.
    home: str = ""
    # After signing in by OAuth: what `remit mcp` renews the token with.
    refresh: str = ""
    client_id: str = ""

    def __repr__(self) -> str:
        return f"Credentials({self.gateway!r}, delegation={self.delegation!r})"


def named_path(environment: Mapping[str, str] = os.environ) -> str:
    return _absolute(environment.get("REMIT_SESSION", ""))


def default_path(environment: Mapping[str, str] = os.environ) -> str:
    """The file that REMIT_SESSION names, or else the newest session's."""
    return named_path(environment) or os.path.join(_folder(environment), NEWEST)


def _folder(environment: Mapping[str, str]) -> str:
    return _absolute(environment.get("REMIT_HOME", "")) or _absolute("~/.remit")


def _absolute(typed: str) -> str:
    return typed.strip() and os.path.abspath(os.path.expanduser(typed.strip()))


def load(path: str) -> Credentials:
    advice = "`remit session-start --agent NAME` writes one."
    try:
        with open(path, "rb") as file:
            credentials = Credentials(**loads(file.read(MAX_BYTES)))
    except FileNotFoundError:
        raise RemitError(f"There is no session file at {path}. {advice}") from None
    except OSError as error:
        raise RemitError(f"The session file {path} cannot be read: {error.strerror}.") from None
    except (ValueError, TypeError, RecursionError):
        credentials = Credentials("", "")
    if not (all(isinstance(v, str) for v in credentials) and all(credentials[:2])):
        raise RemitError(f"The session file {path} is damaged. Remove it; {advice}")
    return credentials


def save(path: str, credentials: Credentials) -> None:
    import json

    write_private(path, json.dumps(credentials._asdict(), indent=2).encode() + b"\n", durable=True)


def write_private(
    path: str | os.PathLike[str],
    content: bytes,
    *,
    durable: bool = False,
    replace: bool = True,
    like: os.stat_result | None = None,
) -> None:
    """Write a file for its owner alone, or `like` another. Readers never see a part of one."""
    folder, name = os.path.split(os.path.abspath(path))
    os.makedirs(folder, 0o700, exist_ok=True)
    draft = f"{folder}/.{name}.{os.urandom(6).hex()}"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            if like:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), like.st_uid, like.st_gid)
                os.fchmod(file.fileno(), S_IMODE(like.st_mode))
            if durable:
                os.fsync(file)
        with suppress(FileExistsError):
            (os.replace if replace else os.link)(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
    if durable:
        sync_folder(folder)


def sync_folder(folder: str | os.PathLike[str]) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def state_folder(path: str) -> str:
    """Where a session's receipts, outage cache and spool are kept."""
    return os.path.realpath(path) + ".state"


def private_paths(path: str) -> list[str]:
    """What a caller asks the gateway, which may be on another machine, to keep its agent from."""
    own = {os.path.abspath(path), os.path.realpath(path), state_folder(path)}
    return sorted(own | {_folder(os.environ)})
