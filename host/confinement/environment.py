"""The variables that confined code gets."""

import os

from remit.host.confinement.memo import remembered
from remit.host.confinement.plan import Plan

# They lead to agents and daemons that the sandbox cannot reach.
SOCKET_VARIABLES = ("SSH_AUTH_SOCK", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS")
PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_LIST = __file__.rsplit("/", 3)[0] + "/catalog/secrets.py"


def confined_environment(plan: Plan, proxy_port: int) -> tuple[dict[str, str], list[str]]:
    """Also gives the names that were withheld. A server's variables were chosen for it."""
    variables, withheld = dict(os.environ), []
    if plan.state:
        names = sorted(variables)
        key = (names, os.stat(_LIST).st_mtime_ns)
        secret = remembered(f"{plan.state}/variables", key, lambda: _secret_among(names))
        withheld = [name for name in secret if name not in plan.shown_variables]
        variables = {
            name: value if name in plan.shown_variables else _without_login(value)
            for name, value in variables.items()
            if name not in withheld
        }
    if proxy_port:
        proxy = dict.fromkeys(PROXY_VARIABLES, f"http://127.0.0.1:{proxy_port}")
        proxy["NO_PROXY"] = "localhost,.localhost,127.0.0.1,::1,0.0.0.0"
        variables |= proxy | {name.lower(): value for name, value in proxy.items()}
        variables |= {"NODE_USE_ENV_PROXY": "1"} if plan.is_server else {}
    return variables | plan.environment, withheld


def _secret_among(names: list[str]) -> list[str]:
    from remit.catalog.secrets import is_secret_variable

    return [
        name
        for name in names
        if is_secret_variable(name) or name in SOCKET_VARIABLES or name.startswith("REMIT_")
    ]


def _without_login(value: str) -> str:
    scheme, found, rest = value.partition("://")
    login = rest.partition("/")[0].rpartition("@")[0]
    return f"{scheme}://{rest[len(login) + 1 :]}" if found and ":" in login else value
