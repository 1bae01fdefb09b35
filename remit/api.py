"""How commands talk to the running installation's admin API."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any
from urllib.parse import quote, urlsplit

import click

from remit.home import Running, data_folder, find_running, setting

# So that a script can run a command right after `remit up &`.
PATIENCE_SECONDS = 2
ANSWER_SECONDS = 120
WAIT_AT_TERMINAL_SECONDS = 600
WAIT_IN_SCRIPT_SECONDS = 10

wait_option = click.option(
    "--wait",
    type=click.IntRange(1, WAIT_AT_TERMINAL_SECONDS),
    metavar="SECONDS",
    help="How long to wait for a confirmation in the browser.  "
    f"[default: {WAIT_AT_TERMINAL_SECONDS} at a terminal, otherwise {WAIT_IN_SCRIPT_SECONDS}]",
)


class ApiError(click.ClickException):
    def __init__(self, status: int, body: bytes) -> None:
        try:
            answer = json.loads(body)
        except ValueError:
            answer = {"error": f"The admin app answered {status}: {body[:200]!r}"}
        self.problems: list[dict[str, Any]] = answer.get("problems", [])
        message = answer["error"]
        if status == 401 and setting("REMIT_ADMIN_TOKEN"):
            message = "REMIT_ADMIN_TOKEN is not the one that Remit was started with."
        super().__init__(printable(message))


class NoAnswer(click.ClickException):
    pass


def printable(text: str) -> str:
    """Text from elsewhere, with nothing in it that a terminal would obey or hide."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def segment(name: str) -> str:
    return quote(name.strip(), safe="", errors="replace")


def installation() -> Running:
    folder = data_folder()
    if running := find_running(folder, PATIENCE_SECONDS):
        return running
    raise click.ClickException(
        f"Remit is not running in {folder}. Start it with `remit up`, or set REMIT_HOME to the "
        "folder of the one that is."
    )


class Api:
    def __init__(self, running: Running | None = None) -> None:
        self.running = running or installation()
        if (tenant := setting("REMIT_TENANT")) not in (None, self.running.tenant):
            raise click.ClickException(
                f"REMIT_TENANT is {tenant!r}, but this REMIT_HOME serves {self.running.tenant!r}."
            )
        self._token = setting("REMIT_ADMIN_TOKEN") or self.running.read_token

    def get(self, path: str, seconds: float | None = ANSWER_SECONDS) -> Any:
        with self._request("GET", path, seconds=seconds) as response:
            return json.load(response)

    def lines(self, path: str) -> Iterator[bytes]:
        with self._request("GET", path, seconds=None) as response:
            # Iterating over the response would take a broken stream for a finished one.
            rest = b""
            while chunk := response.read1(2**16):
                *whole, rest = (rest + chunk).split(b"\n")
                yield from (line + b"\n" for line in whole)

    def post(self, path: str, body: object, wait: int | None = None) -> Any:
        """Ask for a change. Without the admin token, a person must confirm it in the browser."""
        with self._request("POST", path, json.dumps(body).encode()) as response:
            answer = json.load(response)
        return self._confirmed(answer["confirmation"], wait) if response.status == 202 else answer

    def _confirmed(self, confirmation: dict[str, str], wait: int | None) -> Any:
        url, code = confirmation["url"], confirmation["code"]
        click.echo(f"Confirm this in your browser, which must show {code}:\n  {url}", err=True)
        if sys.stderr.isatty():
            click.launch(url)
        wait = wait or (WAIT_AT_TERMINAL_SECONDS if sys.stderr.isatty() else WAIT_IN_SCRIPT_SECONDS)
        deadline = time.monotonic() + wait
        path = f"/v1/confirmations/{confirmation['id']}"
        while (left := deadline - time.monotonic()) > 0:
            try:
                with self._request("GET", path, None, left, confirmation["secret"]) as response:
                    if response.status != 202:
                        return json.load(response)
            except NoAnswer:
                break
        raise click.ClickException(
            f"Nobody confirmed within {wait} s, and nothing is done unless someone still does. "
            "Use --wait for longer. A script needs the REMIT_ADMIN_TOKEN that Remit was started "
            "with."
        )

    @contextmanager
    def _request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        seconds: float | None = ANSWER_SECONDS,
        secret: str = "",
    ) -> Iterator[HTTPResponse]:
        headers = {
            "Host": urlsplit(self.running.admin_url).netloc.encode(),
            "Authorization": f"Bearer {self._token}".encode(),
            "Content-Type": b"application/json",
            "Remit-Secret": secret.encode(),
        }
        # Not httpx, which takes longer to import than these commands take to run.
        connection = HTTPConnection(self.running.admin_address, timeout=seconds)
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            if response.status >= 300:
                raise ApiError(response.status, response.read())
            yield response
        except TimeoutError:
            raise NoAnswer("Remit did not answer in time.") from None
        except (OSError, HTTPException) as error:
            raise click.ClickException(f"The connection to Remit broke: {error}") from None
        finally:
            connection.close()
