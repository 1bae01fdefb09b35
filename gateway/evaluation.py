"""Policies answer on the event loop if they are quick, and otherwise elsewhere, beforehand."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import asdict, replace

from remit.host.analysing import pool
from remit.host.threads import computing, within
from remit.host.workers import WorkerFailed
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.policy.request import Answer, Request, Rule, Target

MAX_SECONDS = 5
# The engines keep the GIL throughout a step, so a long one needs a process.
THREAD_SECONDS, THREAD_STEP_SECONDS = 1, 0.01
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
        job = (policies.evaluate, request, targets)
        briefly = partial(within, min(THREAD_SECONDS, MAX_SECONDS), step=THREAD_STEP_SECONDS)
        answers: list[Answer] | None = await computing.run(briefly, *job)
        if answers is None:
            try:
                answers = await pool.run(within, MAX_SECONDS, *job)
            except (OSError, WorkerFailed):
                answers = await computing.run(within, MAX_SECONDS, *job)
        if answers is None:
            answers = [Answer(errors=(_TOO_SLOW,))] * len(targets)
        return Evaluation(request, answers)
