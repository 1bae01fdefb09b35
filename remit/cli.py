"""The command group. A command's module is imported only when that command runs."""

from importlib import import_module
from typing import Any

import click

from remit.home import hide_secret_settings

# `some-name` is the function `some_name` in `remit.commands.some_name`. Help keeps this order.
COMMANDS = {
    "up": "Run the gateway, the admin app and their database.",
    "service": "Start Remit at login, in the background.",
    "open": "Open the admin app in a browser.",
    "connect": "Set up a coding agent to work through Remit.",
    "login": "Sign the command line in, here or to a remote installation.",
    "logout": "Revoke and delete that login.",
    "apply": "Load a configuration file.",
    "export": "Print the configuration, without its secrets.",
    "session-start": "Give an agent a token to act for a person.",
    "session-end": "End a session with its own token.",
    "hook": "Decide a coding agent's tool call. The agent runs this.",
    "revoke": "End a delegation and all below it.",
    "approvals": "List, approve and reject held calls.",
    "undo": "Put back the files that a call changed.",
    "keep": "Bring back your settings, if the sandbox set them aside.",
    "audit": "Verify and export the audit log.",
    "mcp": "Serve MCP on standard input and output.",
    "classify": "Show a call's tier and what it touches.",
    "explain": "Show why a call was, or would be, decided as it is.",
    "policy": "Check, test, compare and try out policies.",
    "keys": "Rotate the signing and encryption keys.",
    "doctor": "Look for the usual mistakes in this installation.",
    "backup": "Write the embedded installation and its keys to a file.",
    "restore": "Fill a new data folder from a backup.",
    "serve": "Run the gateway or the admin app alone.",
    "tenant": "Make and list the tenants of a database.",
    "migrate": "Set up or upgrade a database.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            from difflib import get_close_matches

            hints = [f" Did you mean {n!r}?" for n in get_close_matches(cmd_name.lower(), COMMANDS)]
            ctx.fail("".join([f"No such command {cmd_name!r}.", *hints[:1]]))
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f"remit.commands.{name}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{error.strerror or error}") from None
        except Exception as error:
            from remit.api import printable
            from remit.errors import NotFound, Refused, Unavailable
            from remit.pdp.config.problems import Invalid
            from remit.sdk.errors import RemitError
            from remit.store.errors import UNREACHABLE

            if isinstance(error, Invalid | NotFound | Refused | Unavailable):
                raise click.ClickException(str(error)) from None
            if isinstance(error, RemitError):
                raise click.ClickException(printable(str(error))) from None
            if isinstance(error, UNREACHABLE):
                raise click.ClickException(f"Lost the connection to Postgres: {error}") from None
            raise


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="remit-gateway", prog_name="remit")
def cli() -> None:
    """An MCP gateway that keeps AI agents within the authority a person gave them.

    New here? Try `remit up --demo`.
    """
    hide_secret_settings()
