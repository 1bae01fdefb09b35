"""What `remit login` keeps. It lies on disk, so it only reads, and asks its person to confirm."""

import json
from pathlib import Path
from typing import NamedTuple

import click

from remit.home import data_folder
from remit.sdk.sessionfile import write_private


class Login(NamedTuple):
    # Empty for the installation in this data folder, whose ports may change.
    admin_url: str
    gateway_url: str
    token: str
    tenant: str
    networked: bool


def login_file() -> Path:
    return data_folder() / "login.json"


def load_login() -> Login | None:
    try:
        return Login(**json.loads(login_file().read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):
        raise click.ClickException(f"{login_file()} is damaged. Run `remit login` again.") from None


def save_login(login: Login) -> None:
    write_private(str(login_file()), json.dumps(login._asdict()).encode())
