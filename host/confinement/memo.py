"""Answers that are slow to find, kept in a file from one process to the next."""

import marshal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    T = TypeVar("T")


def remembered(path: str, key: object, find: "Callable[[], T]") -> "T":
    """`find()`, unless the file has the answer for this key. It need not be writable."""
    try:
        with open(path, "rb") as file:
            stored_key, stored = marshal.loads(file.read())
        if stored_key == key:
            return stored  # type: ignore[no-any-return]
    except (OSError, ValueError, EOFError, TypeError):
        pass
    store(path, (key, answer := find()))
    return answer


def store(path: str, value: object) -> None:
    draft = f"{path}.{os.urandom(6).hex()}"
    try:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with open(draft, "wb") as file:
            file.write(marshal.dumps(value))  # type: ignore[arg-type]
        os.replace(draft, path)
    except OSError:
        pass
