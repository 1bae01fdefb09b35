"""The decision API's client, shared by the hook, the bridge and the SDK.

Each operation is written once, as steps that yield requests. `Client.run` carries steps out while
blocking, and `Client.arun` in asyncio:

    decision = await client.arun(deciding({"upstream": "app", "tool": "read", "arguments": {}}))
"""

from __future__ import annotations

import os
from collections.abc import Generator

from .errors import Rejected, RemitError, Unreachable
from .light import NamedTuple, dumps, loads
from .sessionfile import Credentials
from .transport import Response, Transport

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal, TypeAlias, TypeVar

    from .dpop import Key

    T = TypeVar("T")
    Json: TypeAlias = dict[str, Any]
    Status: TypeAlias = Literal["ok", "error", "failed", "cancelled"]
    Steps: TypeAlias = Generator["Post", Json, T]
else:
    Json, Status, Steps = dict, str, Generator

ANSWER_SECONDS = 30
# No tenant holds a call for longer.
LONGEST_HOLD_SECONDS = 3600
MAX_REQUEST_BYTES = 8 * 2**20
MAX_SHOWN_BYTES = 6 * 2**20
# They choose the cluster, account or host that a command acts on, so an approval is bound to them.
SELECTING = (
    "HELM_KUBECONTEXT KUBECONFIG HELM_NAMESPACE HELM_KUBEAPISERVER DOCKER_CONTEXT DOCKER_HOST "
    "DOCKER_CONFIG CLOUDSDK_CORE_PROJECT CLOUDSDK_ACTIVE_CONFIG_NAME CLOUDSDK_CONFIG "
    "CLOUDSDK_CORE_ACCOUNT AWS_PROFILE AWS_ACCESS_KEY_ID AWS_CONFIG_FILE "
    "AWS_SHARED_CREDENTIALS_FILE AWS_DEFAULT_PROFILE AWS_ROLE_ARN AWS_ENDPOINT_URL AWS_REGION "
    "AWS_DEFAULT_REGION AZURE_CONFIG_DIR TF_WORKSPACE TF_DATA_DIR KUBE_CONFIG_PATH "
    "GOOGLE_PROJECT ARM_SUBSCRIPTION_ID npm_config_registry NPM_CONFIG_REGISTRY GH_REPO GH_HOST "
    "GITLAB_HOST HEROKU_APP"
)


class Post(NamedTuple):
    path: str
    body: Json
    seconds: float = ANSWER_SECONDS
    # OAuth's endpoints take a form, which holds the token.
    as_form: bool = False


class Reason(NamedTuple):
    leg: str
    code: str
    message: str


class Decision(NamedTuple):
    """True only if the call may run."""

    outcome: Literal["allow", "deny", "pending"]
    # For the model, when the call does not run.
    message: str = ""
    reasons: tuple[Reason, ...] = ()
    tier: str = ""
    # The position of its record in the audit chain.
    record: int = 0
    # The id and the page of the approval that a pending call waits for.
    approval: str = ""
    url: str = ""
    untrusted_output: bool = False
    receipt: str = ""
    # Whether the gateway masks secrets in the call's output.
    mask: bool = False
    # For the hook alone: the terms of the sandbox that the call must run in.
    confine: Json | None = None

    def __bool__(self) -> bool:
        return self.outcome == "allow"


def asking(question: Json, seconds: float | None = None) -> Steps[Json]:
    """The answer of `/v1/decide`, as it came."""
    wait = question.get("wait")
    patience = seconds or ANSWER_SECONDS + (LONGEST_HOLD_SECONDS if wait is None else wait)
    chosen = {name: os.environ[name] for name in SELECTING.split() if name in os.environ}
    variables = {name: value.encode(errors="replace").decode() for name, value in chosen.items()}
    body = question | {"variables": variables} if variables else question
    answer = yield Post("/v1/decide", body, patience)
    if answer.get("outcome") not in ("allow", "deny", "pending"):
        raise RemitError("The gateway's answer holds no decision.")
    return answer


def decision_of(answer: Json) -> Decision:
    fields = {name: answer[name] for name in Decision._fields if name in answer}
    reasons = (Reason(r["leg"], r["code"], r["message"]) for r in answer.get("reasons", ()))
    fields["reasons"] = tuple(reasons)
    return Decision(**fields)


def deciding(question: Json, seconds: float | None = None) -> Steps[Decision]:
    return decision_of((yield from asking(question, seconds)))


def result_of(decision: Decision, status: Status | None, output: object, untrusted: bool) -> Json:
    """The body for `/v1/results`. Output is sent only if it is untrusted or to be masked.

    The gateway takes untrusted output that has a size, and is not shown, to mention anything.
    """
    result: Json = {"receipt": decision.receipt, "status": status, "untrusted": untrusted}
    if output is None:
        return result
    try:
        size = len(_encode(output))
    except RemitError:
        return result | {"size": 1}
    result["size"] = size
    if (untrusted or decision.untrusted_output or decision.mask) and size <= MAX_SHOWN_BYTES:
        result |= {"output": output, "mask": True} if decision.mask else {"output": output}
    return result


def without_output(result: Json) -> Json:
    return {name: value for name, value in result.items() if name != "output"}


def reporting(
    decision: Decision, status: Status | None, output: object = None, *, untrusted: bool = False
) -> Steps[Json]:
    """Tell how an allowed call ended. Without a status, show output of one that still runs.

    The answer has an `output` if something was masked. It is empty if the output went unseen.
    """
    if not decision.receipt:
        return {}
    result = result_of(decision, status, output, untrusted)
    try:
        answer = yield Post("/v1/results", result)
        return answer if "output" in result else {}
    except Rejected as error:
        if error.status != 400 or "output" not in result:
            raise
        yield Post("/v1/results", without_output(result))
        return {}


def ending(credentials: Credentials) -> Post:
    """Revoke a delegation, and all below it, with its own token."""
    return Post("/revoke", {"token": credentials.token}, as_form=True)


def exchanging(parent: Credentials, fields: Json) -> Steps[Json]:
    """Trade a delegation's token for a child's. The answer is shaped like a new session's."""
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "subject_token": parent.token,
        "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
        **{name: value for name, value in fields.items() if value is not None},
    }
    answer = yield Post("/token", form, as_form=True)
    if "access_token" not in answer:
        raise RemitError("The gateway's answer holds no token.")
    alike = {name: answer[name] for name in ("delegation", "token_type", "expires_at")}
    return {**alike, "token": answer["access_token"], "url": answer["resource"]}


class Client:
    def __init__(self, credentials: Credentials) -> None:
        token = credentials.token
        if not (token.isascii() and token.isprintable()):
            raise RemitError("The session's token is damaged.")
        self.credentials = credentials
        self.transport = Transport(credentials.gateway)
        self.key = _key_of(credentials.key) if credentials.key else None

    def run(self, steps: Steps[T]) -> T:
        try:
            post = next(steps)
            while True:
                try:
                    answer = self.send(post)
                except RemitError as error:
                    post = steps.throw(error)
                else:
                    post = steps.send(answer)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]

    async def arun(self, steps: Steps[T]) -> T:
        try:
            post = next(steps)
            while True:
                try:
                    answer = await self.asend(post)
                except RemitError as error:
                    post = steps.throw(error)
                else:
                    post = steps.send(answer)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]

    def send(self, post: Post) -> Json:
        try:
            response = self.transport.post(*self._request(post))
        except Unreachable as error:
            self._find_again(error)
            response = self.transport.post(*self._request(post))
        return self._answer(response)

    async def asend(self, post: Post) -> Json:
        try:
            response = await self.transport.apost(*self._request(post))
        except Unreachable as error:
            self._find_again(error)
            response = await self.transport.apost(*self._request(post))
        return self._answer(response)

    def close(self) -> None:
        self.transport.close()

    def authorization(self, method: str, path: str) -> dict[str, str]:
        """The headers that authenticate one request to the gateway."""
        token = self.credentials.token
        if self.key:
            return self.key.headers(method, self.transport.origin + path, token)
        return {"Authorization": f"Bearer {token}"}

    @property
    def advice(self) -> str:
        """What to add when the gateway cannot be reached."""
        return " Is `remit up` running?" if self.credentials.home else ""

    def follow_restart(self) -> bool:
        """Whether the local installation now listens elsewhere. If so, requests go there."""
        if not self.credentials.home:
            return False
        from .running import find_running

        running = find_running(self.credentials.home)
        if not running or running.gateway_url == self.transport.origin:
            return False
        self.transport.close()
        self.transport = Transport(running.gateway_url)
        return True

    def _find_again(self, error: Unreachable) -> None:
        if not self.follow_restart():
            raise Unreachable(f"{error}{self.advice}") from None

    def _request(self, post: Post) -> tuple[str, dict[str, str], bytes, float]:
        if post.as_form:
            from urllib.parse import urlencode

            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            if self.key:
                headers["DPoP"] = self.key.proof("POST", self.transport.origin + post.path)
            return post.path, headers, urlencode(post.body, errors="replace").encode(), post.seconds
        if len(body := _encode(post.body)) > MAX_REQUEST_BYTES:
            raise RemitError(f"The call is larger than {MAX_REQUEST_BYTES >> 20} MiB.")
        headers = self.authorization("POST", post.path) | {"Content-Type": "application/json"}
        return post.path, headers, body, post.seconds

    def _answer(self, response: Response) -> Json:
        try:
            answer = loads(response.body or b"{}")
        except ValueError:
            answer = None
        if isinstance(answer, dict) and response.status in (200, 201):
            return answer
        if isinstance(answer, dict) and isinstance(answer.get("error"), str):
            raise Rejected(response.status, answer.get("error_description") or answer["error"])
        message = f"The gateway at {self.transport.origin} gave no answer (HTTP {response.status})."
        # A proxy says so when the gateway behind it is down.
        raise Unreachable(message) if response.status in (502, 503, 504) else RemitError(message)


def _key_of(secret: str) -> Key:
    from .dpop import Key

    try:
        return Key(secret)
    except ValueError:
        raise RemitError("The session's key is damaged.") from None


def _encode(value: object) -> bytes:
    try:
        return dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise RemitError(f"This cannot be sent to the gateway as JSON: {error}.") from None
