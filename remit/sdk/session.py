"""The Python SDK: ask before a tool of your own runs."""

import functools
import inspect
import json
import logging
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self, TypedDict, TypeVar, Unpack, cast

from . import client, sessionfile
from .client import Client, Decision, Json, Status, Steps
from .errors import RemitError
from .guard import argument_reader, as_json
from .masking import masked_error, reporting
from .sessionfile import Credentials

Tool = TypeVar("Tool", bound=Callable[..., Any])
FilePath = str | os.PathLike[str]

SHORTEST_SECRET = 10

log = logging.getLogger("remit")


class Denied(RemitError):
    """A guarded function did not run. The text is meant for the model."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        return self.decision.message


class Withheld(RemitError):
    """A guarded function ran, but the gateway could not check what it returned."""

    def __init__(self, cause: RemitError, output: object) -> None:
        super().__init__(f"The tool ran, but its output cannot be passed on. {cause}")
        # Unmasked: for the program, not for the model.
        self.output = output


class Asking(TypedDict, total=False):
    # The folder that relative paths start from.
    cwd: FilePath | None
    # The longest that a held call waits for its approval, in seconds.
    wait: float | None
    # Whether the agent has read untrusted content that Remit has not seen.
    tainted: bool


class Bounds(TypedDict, total=False):
    """A bound that is left out is the parent's."""

    tools: Sequence[str]
    max_tier: str
    escalate_at: str
    routine: Sequence[str]
    hours: float
    caps: Mapping[str, str]
    constraints: Mapping[str, str]
    budget: Mapping[str, Any]


class Session:
    """One delegation. A method that talks to the gateway has an async twin, beginning with `a`.

    It reads a session file: `file`, else REMIT_SESSION's, else the newest session's. Or give it
    the gateway's `url` and a `token`, with the DPoP `key` that the token is bound to.
    """

    def __init__(
        self, file: FilePath | None = None, *, url: str = "", token: str = "", key: str = ""
    ) -> None:
        if bool(url) != bool(token) or (file and url) or (key and not token):
            raise TypeError("Give a session file, or else both `url` and `token`.")
        self._private: list[str] = []
        if token:
            self._client = Client(Credentials(url, token.strip(), key=key))
        else:
            path = os.path.expanduser(file) if file else sessionfile.default_path()
            self._client = Client(sessionfile.load(path))
            self._private = sessionfile.private_paths(path)

    @property
    def delegation(self) -> str:
        """Its id. Empty for a session that was given only a token."""
        return self._client.credentials.delegation

    def check(
        self,
        upstream: str,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        **how: Unpack[Asking],
    ) -> Decision:
        """Decide and record one call. Run it, once, only if the decision is true."""
        return self._client.run(self._deciding(upstream, tool, arguments, how))

    async def acheck(
        self,
        upstream: str,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        **how: Unpack[Asking],
    ) -> Decision:
        return await self._client.arun(self._deciding(upstream, tool, arguments, how))

    def report(
        self,
        decision: Decision,
        output: object = None,
        *,
        status: Status = "ok",
        untrusted: bool = False,
    ) -> Any:
        """Tell how an allowed call ended. Returns the output to show the model, secrets masked."""
        return self._client.run(reporting(decision, status, output, untrusted))

    async def areport(
        self,
        decision: Decision,
        output: object = None,
        *,
        status: Status = "ok",
        untrusted: bool = False,
    ) -> Any:
        return await self._client.arun(reporting(decision, status, output, untrusted))

    def guard(
        self,
        upstream: str,
        tool: str = "",
        *,
        ignore: Collection[str] = (),
        wait: float | None = None,
    ) -> Callable[[Tool], Tool]:
        """Decorate a function, plain or async, so that it raises Denied unless it may run.

        The tool is named after the function. The parameters in `ignore` are not sent.
        """
        if not isinstance(upstream, str):
            raise TypeError('Name the upstream: @session.guard("my-tools").')

        def decorate(function: Tool) -> Tool:
            if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
                raise TypeError("A generator runs after its call returns, so use `check` in it.")
            read = argument_reader(function, [ignore] if isinstance(ignore, str) else ignore)

            def admitting(*args: Any, **kwargs: Any) -> Steps[Decision]:
                name, how = tool or function.__name__, Asking(cwd=os.getcwd(), wait=wait)
                decision = yield from self._deciding(upstream, name, read(*args, **kwargs), how)
                if not decision:
                    raise Denied(decision)
                return decision

            wrap = _guard_async if inspect.iscoroutinefunction(function) else _guard_blocking
            return cast(Tool, functools.wraps(function)(wrap(self._client, admitting, function)))

        return decorate

    def child(self, agent: str = "", **bounds: Unpack[Bounds]) -> "Session":
        """A session for a sub-agent, which can hold no more than this one does."""
        return self._client.run(self._delegating(agent, bounds))

    async def achild(self, agent: str = "", **bounds: Unpack[Bounds]) -> "Session":
        return await self._client.arun(self._delegating(agent, bounds))

    def end(self) -> None:
        """Revoke this delegation and all below it."""
        self._client.send(client.ending(self._client.credentials))

    async def aend(self) -> None:
        await self._client.asend(client.ending(self._client.credentials))

    def close(self) -> None:
        """Close idle connections. The delegation lives on."""
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def _delegating(self, agent: str, bounds: Bounds) -> Steps["Session"]:
        fields: Json = {"agent": agent or None}
        for name, value in bounds.items():
            if name == "tools":
                fields["scope"] = value if isinstance(value, str) else " ".join(bounds["tools"])
            elif name == "routine":
                fields[name] = " ".join(bounds["routine"]) or "none"
            else:
                fields[name] = json.dumps(dict(value)) if isinstance(value, Mapping) else value
        self._client.follow_restart()
        new = yield from client.exchanging(self._client.credentials, fields)
        own = self._client.credentials._replace(token=new["token"], delegation=new["delegation"])
        child = object.__new__(Session)
        child._client, child._private = Client(own), self._private
        return child

    def _deciding(
        self, upstream: str, tool: str, arguments: Mapping[str, Any] | None, how: Asking
    ) -> Steps[Decision]:
        question: Json = {"upstream": upstream, "tool": tool, "arguments": as_json(arguments)}
        question |= how | {"private": self._private}
        if cwd := how.get("cwd"):
            question["cwd"] = os.path.join(os.getcwd(), cwd)
        return client.deciding(question)


def _concluding(decision: Decision, status: Status, output: object) -> Steps[Any]:
    """The function has run, so its result is held back only if the gateway had to see it."""
    try:
        return (yield from reporting(decision, status, output, False))
    except RemitError as error:
        if decision.untrusted_output or (decision.mask and _may_hold_secret(output)):
            raise Withheld(error, output) from None
        log.warning("The result of call %s was not recorded. %s", decision.record, error)
        return output


def _may_hold_secret(output: object) -> bool:
    """A number, or a word such as "done", holds none."""
    return not isinstance(output, int | float | None) and len(repr(output)) > SHORTEST_SECRET


def _failing(decision: Decision, error: BaseException) -> Steps[None]:
    """Raises another exception if this one's text has a secret that cannot be masked in it."""
    if not isinstance(error, Exception):
        yield from _concluding(decision._replace(mask=False), "cancelled", str(error))
        return
    text = yield from _concluding(decision, "error", str(error))
    if (shown := masked_error(error, text)) is not error:
        raise shown from None


def _guard_blocking(
    gateway: Client, admitting: Callable[..., Steps[Decision]], function: Callable[..., Any]
) -> Callable[..., Any]:
    def guarded(*args: Any, **kwargs: Any) -> Any:
        decision = gateway.run(admitting(*args, **kwargs))
        try:
            output = function(*args, **kwargs)
        except BaseException as error:
            gateway.run(_failing(decision, error))
            raise
        return gateway.run(_concluding(decision, "ok", output))

    return guarded


def _guard_async(
    gateway: Client, admitting: Callable[..., Steps[Decision]], function: Callable[..., Any]
) -> Callable[..., Any]:
    async def guarded(*args: Any, **kwargs: Any) -> Any:
        decision = await gateway.arun(admitting(*args, **kwargs))
        try:
            output = await function(*args, **kwargs)
        except BaseException as error:
            await gateway.arun(_failing(decision, error))
            raise
        return await gateway.arun(_concluding(decision, "ok", output))

    return guarded
