"""The only way from a sandbox to another host: an HTTP proxy that asks first.

It is loaded at the first connection, so it may import freely.
"""

import base64
import ipaddress
import re
import socket
import subprocess
import threading
from collections import defaultdict
from urllib.parse import SplitResult, unquote, urlsplit

from remit.host.confinement.network import Socket, relay
from remit.host.confinement.plan import Plan

MAX_HEAD_BYTES = 65_536
MAX_HOSTS = 100
CONNECT_SECONDS = 30
# A browser calls these by itself, and works as well without. They are refused with no question.
BROWSERS_OWN = (
    *("update.googleapis.com", "clients2.google.com", "android.clients.google.com"),
    *("optimizationguide-pa.googleapis.com", "content-autofill.googleapis.com"),
    *("clientservices.googleapis.com", "mtalk.google.com", "detectportal.firefox.com"),
)
_HOST = re.compile(r"[a-z0-9_.-]{1,253}|[0-9a-f:.]{2,45}")
_HOP_HEADERS = (b"proxy-", b"connection:", b"host:")


class Refusal(Exception):
    pass


class Proxy:
    def __init__(self, plan: Plan, refusals: dict[str, str]) -> None:
        """It adds to `refusals` each host that it turns away, with the reason."""
        self._plan, self._refusals = plan, refusals
        self._verdicts: dict[str, str] = {}
        self._asking: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def serve(self, client: Socket) -> None:
        try:
            head, rest = _read_head(client)
            first, *headers = head.split(b"\r\n")
            method, target, version = first.decode("ascii").split(" ")
            tunnel = method == "CONNECT"
            url = urlsplit(f"https://{target}" if tunnel else target)
            host, port = (url.hostname or "").rstrip("."), url.port or (443 if tunnel else 80)
            if not _HOST.fullmatch(host) or not (tunnel or url.scheme == "http"):
                raise ValueError(target)
        except ValueError:
            _answer(client, "400 Bad Request", "This is Remit's HTTP proxy.")
            return
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        try:
            if why := self._verdict(url.scheme, host, authority):
                raise Refusal(why)
            server, through = self._connect(url.scheme, host, port)
        except Refusal as refusal:
            if host not in BROWSERS_OWN:
                self._refusals[authority] = str(refusal)
            _answer(client, "403 Blocked by Remit", str(refusal))
            return
        except OSError as error:
            _answer(client, "502 Bad Gateway", f"{authority} cannot be reached: {error}")
            return
        if tunnel and not through:
            client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
        elif through:
            # Another proxy takes a host from every request, so it only ever gets a tunnel's.
            opening = f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{_login(through)}\r\n"
            server.sendall(opening.encode())
            answer, early = _read_head(server)
            opened = answer.split(b" ")[1:2] == [b"200"]
            if tunnel or not opened:
                client.sendall(answer + b"\r\n\r\n" + early)
            if not opened:
                return
        if not tunnel:
            path = (url.path or "/") + (f"?{url.query}" if url.query else "")
            own = f"{method} {path} {version}\r\nHost: {url.netloc.rpartition('@')[2]}"
            kept = [line for line in headers if not line.lower().startswith(_HOP_HEADERS)]
            rest = b"\r\n".join([own.encode(), *kept, b"Connection: close", b"", rest])
        server.sendall(rest)
        relay(client, server)

    def _verdict(self, scheme: str, host: str, authority: str) -> str:
        """Why the host is closed, or nothing. A command asks once about each."""
        plan = self._plan
        if any(_matches(pattern, host, authority) for pattern in plan.hosts):
            return ""
        if not plan.asker:
            return f"{host} is not among the hosts under this server's `confine`."
        if host in BROWSERS_OWN:
            return f"{host} serves only a browser's own upkeep, and is closed to confined code."
        if authority not in self._asking and len(self._asking) >= MAX_HOSTS:
            return f"One command may ask for {MAX_HOSTS} hosts."
        with self._asking[authority]:
            if authority not in self._verdicts:
                asked = subprocess.run(
                    [*plan.asker, f"{scheme}://{authority}/"],
                    env=plan.outer_environment,
                    cwd="/",
                    capture_output=True,
                )
                why = asked.stdout.decode(errors="replace").strip() or "Remit could not be asked."
                self._verdicts[authority] = why if asked.returncode else ""
            return self._verdicts[authority]

    def _connect(self, scheme: str, host: str, port: int) -> tuple[Socket, SplitResult | None]:
        if through := outer_proxy(self._plan.outer_environment, scheme, host):
            if port in self._plan.closed_ports:
                raise Refusal(f"Port {port} is closed to confined code.")
            addresses = [(through.hostname or "", through.port or 80)]
        else:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            addresses = [(str(each[4][0]), port) for each in found]
            if any(self._is_closed(address, host, port) for address, _ in addresses):
                raise Refusal(f"{host} leads to an address that is closed to confined code.")
        for address in addresses:
            try:
                server = socket.create_connection(address, CONNECT_SECONDS)
            except OSError:
                if address is addresses[-1]:
                    raise
            else:
                break
        server.settimeout(None)
        return server, through

    def _is_closed(self, address: str, host: str, port: int) -> bool:
        """A name that was allowed must not lead to Remit, or to a cloud's metadata service."""
        parsed = ipaddress.ip_address(address)
        parsed = getattr(parsed, "ipv4_mapped", None) or parsed
        if parsed.is_link_local and address != host:
            return True
        return port in self._plan.closed_ports and _is_own(str(parsed))


def outer_proxy(environment: dict[str, str], scheme: str, host: str) -> SplitResult | None:
    """The proxy that the person's own programs would use."""
    variables = {name.lower(): value for name, value in sorted(environment.items())}
    for exception in variables.get("no_proxy", "").lower().replace(",", " ").split():
        if exception == "*" or f".{host}".endswith("." + exception.lstrip("*.")):
            return None
    address = variables.get(f"{scheme}_proxy", "")
    return urlsplit(address if "://" in address else f"http://{address}") if address else None


def _matches(pattern: str, host: str, authority: str) -> bool:
    return pattern in (host, authority) or (pattern[:2] == "*." and host.endswith(pattern[1:]))


def _is_own(address: str) -> bool:
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True


def _login(proxy: SplitResult) -> str:
    if not proxy.username:
        return ""
    pair = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return f"Proxy-Authorization: Basic {base64.b64encode(pair.encode()).decode()}\r\n"


def _read_head(peer: Socket) -> tuple[bytes, bytes]:
    received = b""
    while b"\r\n\r\n" not in received:
        if len(received) > MAX_HEAD_BYTES or not (more := peer.recv(MAX_HEAD_BYTES)):
            raise ConnectionError("no complete request")
        received += more
    head, _, rest = received.partition(b"\r\n\r\n")
    return head, rest


def _answer(client: Socket, status: str, text: str) -> None:
    body = text.encode() + b"\n"
    head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    client.sendall(head.encode() + body)
