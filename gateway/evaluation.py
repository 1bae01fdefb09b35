"""Policies answer on the event loop if they are quick, and otherwise in a thread, beforehand."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from remit.host.threads import computing, within
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.policy.request import Answer, Request, Rule, Target

MAX_SECONDS = 5
_TOO_SLOW = Rule("", "", f"The policies need over {MAX_SECONDS} seconds for this call.")


class Evaluation(Struct, frozen=True):
    request: Request
    answers: Sequence[Answer]

    def holds_for(self, policies: PolicySet, request: Request) -> bool:
        """Whether the same call, decided now, differs only in time and in what no rule reads."""
        then, now = self.request.session, request.session
        if replace(request, now=self.request.now, session=then) != self.request:
            return False
        if not (then and now):
            return then is now
        before = asdict(replace(then, elapsed_seconds=now.elapsed_seconds))
        changed = (name for name, value in asdict(now).items() if before[name] != value)
        return not policies.may_read({("context", "session", name) for name in changed})


class Unevaluated(Exception):
    """The policies were stopped. `evaluate` finishes their work."""

    def __init__(self, request: Request, targets: Sequence[Target]) -> None:
        if session := request.session:
            # These two are the session's own, which goes on changing.
            by_tier, by_tool = dict(session.calls_by_tier), dict(session.calls_by_tool)
            session = replace(session, calls_by_tier=by_tier, calls_by_tool=by_tool)
        self.request, self.targets = replace(request, session=session), targets

    async def evaluate(self, policies: PolicySet) -> Evaluation:
        request, targets = self.request, self.targets
        answers = await computing.run(within, MAX_SECONDS, policies.evaluate, request, targets)
        if answers is None:
            answers = [Answer(errors=(_TOO_SLOW,))] * len(targets)
        return Evaluation(request, answers)
