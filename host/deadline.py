"""A time limit for code that every call runs. It costs a third of `asyncio.timeout`."""

import asyncio


class Deadline:
    """Cancels the task after so many seconds, and then raises TimeoutError in its place."""

    __slots__ = ("_earlier", "_passed", "_task", "_timer")

    def __init__(self, seconds: float) -> None:
        task = asyncio.current_task()
        assert task
        self._task, self._earlier, self._passed = task, task.cancelling(), False
        self._timer = task.get_loop().call_later(seconds, self._pass)

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._timer.cancel()
        # If someone else has cancelled the task too, it stays cancelled.
        is_ours = self._passed and self._task.uncancel() <= self._earlier
        if is_ours and isinstance(error, asyncio.CancelledError):
            raise TimeoutError from error

    def _pass(self) -> None:
        self._passed = True
        self._task.cancel()
