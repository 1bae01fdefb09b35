"""What `remit login` keeps. It lies on disk, so it only reads, and asks its person to confirm."""

import json
import os
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import click

from remit.home import data_folder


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
    os.makedirs(data_folder(), 0o700, exist_ok=True)
    # A temporary file is private from the start.
    with NamedTemporaryFile("w", dir=data_folder(), delete=False) as draft:
        json.dump(login._asdict(), draft)
    os.replace(draft.name, login_file())
