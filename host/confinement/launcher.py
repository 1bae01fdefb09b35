"""Redeem a ticket, leave the sandbox to a supervisor, and end as the command does."""

import _signal  # type: ignore[import-not-found]
import os
import time

from remit.host.confinement.guards import Guards, close_all_but
from remit.host.confinement.plan import CANNOT_RUN, PLAN_VARIABLE, Plan

FORWARDED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGWINCH")


def main(words: list[str]) -> None:
    try:
        plan, command = _redeem(*words)
    except (OSError, ValueError, EOFError, TypeError):
        os.write(2, b"Remit: this ticket is used up, or not for this command. Nothing ran.\n")
        os._exit(CANNOT_RUN)
    if plan.git_setting:
        _become_git(plan.git_setting, command)
    guards = Guards(plan)
    signals_in, signals_out = os.pipe()
    status_in, status_out = os.pipe()
    # In its own session, the supervisor lives to clean up. Clients also kill a command's
    # descendants one by one, so there it is an orphan too.
    if not (child := os.fork()):
        os.setsid()
        if plan.is_server or not os.fork():
            os.close(signals_out)
            os.close(status_in)
            from remit.host.confinement.supervisor import supervise

            supervise(plan, guards, command, signals_in, status_out)
        os._exit(0)
    close_all_but(2, signals_out, status_in)
    os.set_blocking(signals_out, False)
    _signal.set_wakeup_fd(signals_out)
    for name in FORWARDED:
        _signal.signal(getattr(_signal, name), lambda *_: None)
    status = int(os.read(status_in, 16) or -_signal.SIGKILL)
    os.waitpid(child, 0)
    _end_with(status)


def _redeem(ticket: str, *words: str) -> tuple[Plan, list[str]]:
    if ticket == PLAN_VARIABLE:
        return Plan.loads(bytes.fromhex(os.environ.pop(PLAN_VARIABLE, ""))), list(words[1:])
    with open(ticket, "rb") as file:
        plan = Plan.loads(file.read())
    if time.time() > plan.expires or (words != (plan.line,) if plan.line else words[:1] != ("--",)):
        raise ValueError(ticket)
    if not plan.line:
        return plan, list(words[1:])
    # Inside a client's own sandbox the folder is read-only.
    if os.access(os.path.dirname(ticket), os.W_OK):
        os.unlink(ticket)
    return plan, [plan.shell, "-c", plan.line]


def _become_git(setting: str, command: list[str]) -> None:
    inherited = os.environ.get("GIT_CONFIG_PARAMETERS", "")
    # Python ignores these, and so would git and all that it starts.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    variables = os.environ | {"GIT_CONFIG_PARAMETERS": f"{inherited} {setting}".lstrip()}
    os.execvpe(command[0], command, variables)


def _end_with(status: int) -> None:
    # Signals that dump core would dump this interpreter's.
    if -status in (_signal.SIGHUP, _signal.SIGINT, _signal.SIGTERM, _signal.SIGKILL):
        if -status != _signal.SIGKILL:
            _signal.signal(-status, _signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(128 - status if status < 0 else status)
