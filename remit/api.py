"""How commands talk to the running installation's admin API."""

import json
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, urlsplit

import click

from remit.home import Running, data_folder, find_running, setting
from remit.sdk.sessionfile import write_private

if TYPE_CHECKING:
    import httpx

# So that a script can run a command right after `remit up &`.
PATIENCE_SECONDS = 2
ANSWER_SECONDS = 120
WAIT_AT_TERMINAL_SECONDS = 600
WAIT_IN_SCRIPT_SECONDS = 10
# What to say when the token in each variable is not accepted.
ADVICE = {
    "REMIT_ADMIN_TOKEN": "REMIT_ADMIN_TOKEN is not the one that Remit was started with.",
    "REMIT_API_KEY": "The key in REMIT_API_KEY is unknown, has expired or was revoked.",
}
LOGIN_ADVICE = "Your login has expired or was revoked. Run `remit login`, or `remit logout`."

wait_option = click.option(
    "--wait",
    type=click.IntRange(1, WAIT_AT_TERMINAL_SECONDS),
    metavar="SECONDS",
    help="How long to wait for a confirmation in the browser.  "
    f"[default: {WAIT_AT_TERMINAL_SECONDS} at a terminal, otherwise {WAIT_IN_SCRIPT_SECONDS}]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")


class ApiError(click.ClickException):
    def __init__(self, status: int, body: bytes, if_unknown: str) -> None:
        self.status = status
        try:
            answer = json.loads(body)
        except ValueError:
            answer = None
        if not (isinstance(answer, dict) and isinstance(answer.get("error"), str)):
            answer = {"error": f"The admin app answered {status}: {body[:200]!r}"}
        self.problems: list[dict[str, Any]] = answer.get("problems", [])
        super().__init__(if_unknown if status == 401 else printable(answer["error"]))


class NoAnswer(click.ClickException):
    pass


def printable(text: str) -> str:
    """Text from elsewhere, with nothing in it that a terminal would obey or hide."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def say(*lines: str) -> None:
    click.echo(printable("\n".join(lines)))


def show(answer: object, as_json: bool, lines: Iterable[str]) -> None:
    click.echo(json.dumps(answer) if as_json else printable("\n".join(lines)))


def segment(name: str) -> str:
    return quote(name.strip(), safe="", errors="replace")


def local() -> Running:
    folder = data_folder()
    if running := find_running(folder, PATIENCE_SECONDS):
        return running
    raise click.ClickException(
        f"Remit is not running in {folder}. Start it with `remit up`, set REMIT_HOME to the "
        "folder of the one that is, or sign in to another with `remit login URL`."
    )


def remote(url: str) -> Running:
    """An installation of which only the admin app's address is known."""
    from remit.addresses import Origin, is_loopback

    origin = Origin().convert(url if "://" in url else f"https://{url.strip()}", None, None)
    if origin.startswith("http:") and not is_loopback(urlsplit(origin).hostname or ""):
        raise click.ClickException(f"A token would travel to {origin} unencrypted. Use https://.")
    return Running("", origin, "", "", "")


class Login(NamedTuple):
    """What `remit login` keeps. It lies on disk, so it only reads, and its person confirms."""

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


def signed_in() -> Running | None:
    """The installation of `remit login`, with that login's token."""
    login = load_login()
    if login and login.admin_url:
        return Running(
            login.gateway_url, login.admin_url, "", login.token, login.tenant, login.networked
        )
    running = find_running(data_folder()) if login else None
    return running._replace(read_token=login.token) if running and login else None


def _chosen() -> Running | None:
    """A token from the environment goes only where the environment says, never to a login's URL."""
    has_token = setting("REMIT_API_KEY") or setting("REMIT_ADMIN_TOKEN")
    if not (url := setting("REMIT_ADMIN_URL")):
        return None if has_token else signed_in()
    place = remote(url)
    if has_token:
        return place
    if (login := signed_in()) and login.admin_url == place.admin_url:
        return login
    raise click.ClickException(f"Run `remit login {place.admin_url}`, or set REMIT_API_KEY.")


def reachable() -> Running | None:
    return _chosen() or find_running(data_folder())


def installation() -> Running:
    return _chosen() or local()


class Api:
    def __init__(self, running: Running | None = None, token: str | None = None) -> None:
        self.running = running or installation()
        given = [name for name in ADVICE if setting(name)] if token is None else []
        if len(given) > 1:
            raise click.ClickException(f"Set only one of {' and '.join(given)}.")
        self._advice = ADVICE[given[0]] if given else LOGIN_ADVICE
        self._token = self.running.read_token if token is None else token
        if given:
            self._token = setting(given[0]) or ""
            if not self.running.tenant:
                caller = self.get("/v1/me")
                known = {name: caller[name] for name in ("tenant", "gateway_url", "networked")}
                self.running = self.running._replace(**known)
        if (tenant := setting("REMIT_TENANT")) and self.running.tenant not in ("", tenant):
            raise click.ClickException(
                f"REMIT_TENANT is {tenant!r}, but this installation serves {self.running.tenant!r}."
            )

    def get(self, path: str, seconds: float | None = ANSWER_SECONDS) -> Any:
        with self._request("GET", path, seconds=seconds) as response:
            return json.loads(response.read())

    def lines(self, path: str, body: object = None) -> Iterator[bytes]:
        method, sent = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        with self._request(method, path, sent, seconds=None) as response:
            # Not `iter_lines`, which also splits at Unicode's line separators.
            rest = b""
            for chunk in response.iter_bytes():
                *whole, rest = (rest + chunk).split(b"\n")
                for line in whole:
                    if line.startswith(b'{"error":'):
                        raise ApiError(503, line, self._advice)
                    yield line + b"\n"

    def post(
        self,
        path: str,
        body: object,
        wait: int | None = None,
        seconds: float | None = ANSWER_SECONDS,
    ) -> Any:
        """Ask for a change. Without the admin token, a person must confirm it in the browser."""
        with self._request("POST", path, json.dumps(body).encode(), seconds) as response:
            answer = json.loads(response.read())
        return (
            self._confirmed(answer["confirmation"], wait) if response.status_code == 202 else answer
        )

    def _confirmed(self, confirmation: dict[str, str], wait: int | None) -> Any:
        url, code = confirmation["url"], confirmation["code"]
        asking = f"Confirm this in your browser, which must show {code}:\n  {url}"
        click.echo(printable(asking), err=True)
        if sys.stderr.isatty() and url.startswith(f"{self.running.admin_url}/"):
            click.launch(url)
        wait = wait or (WAIT_AT_TERMINAL_SECONDS if sys.stderr.isatty() else WAIT_IN_SCRIPT_SECONDS)
        deadline = time.monotonic() + wait
        path = f"/v1/confirmations/{confirmation['id']}"
        while (left := deadline - time.monotonic()) > 0:
            try:
                with self._request("GET", path, None, left, confirmation["secret"]) as response:
                    if response.status_code != 202:
                        return json.loads(response.read())
            except NoAnswer:
                break
        raise click.ClickException(
            f"Nobody confirmed within {wait} s, so nothing was done. "
            "Use --wait for longer. A script needs REMIT_API_KEY, or the REMIT_ADMIN_TOKEN that "
            "Remit was started with."
        )

    @contextmanager
    def _request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        seconds: float | None = ANSWER_SECONDS,
        secret: str = "",
    ) -> Iterator["httpx.Response"]:
        import httpx

        from remit.outbound.network import options_for

        url, nearby = urlsplit(self.running.admin_url), self.running.admin_address
        headers = {
            b"Host": url.netloc.encode(),
            b"Authorization": f"Bearer {self._token}".encode() if self._token else b"",
            b"Content-Type": b"application/json",
            b"Remit-Secret": secret.encode(),
        }
        origin = f"http://{nearby}" if nearby else self.running.admin_url
        options = options_for(origin, timeout=seconds, **({"proxy": None} if nearby else {}))
        try:
            with (
                httpx.Client(**options) as http,
                http.stream(method, origin + path, content=body, headers=headers) as response,
            ):
                if response.status_code >= 300:
                    raise ApiError(response.status_code, response.read(), self._advice)
                if "json" not in response.headers.get("content-type", ""):
                    raise click.ClickException(
                        f"{self.running.admin_url} is not Remit's admin app."
                    )
                yield response
        except httpx.TimeoutException:
            raise NoAnswer("Remit did not answer in time.") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise click.ClickException(f"The connection to {url.netloc} failed: {error}") from None
