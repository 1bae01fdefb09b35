"""Keep a sandbox from Unix sockets that were made outside it, where the kernel can (Linux 7.1).

A read-only mount does not stop a connection. Sockets that exist at the start can be covered one by
one; only Landlock also stops those that come later.
"""

import _ctypes
import posix as os
import sys

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION = PATH_BENEATH = 1
FIRST_VERSION = 9
# Moving files between folders is refused by any ruleset that does not grant it.
REFER, RESOLVE_UNIX = 1 << 13, 1 << 16


class _Function(_ctypes.CFuncPtr):
    """Importing `ctypes` takes longer than starting the sandbox."""

    _flags_ = _ctypes.FUNCFLAG_CDECL


def _syscall(*arguments: int | bytes | None) -> int:
    address = _ctypes.dlsym(_ctypes.dlopen(None), "syscall")  # type: ignore[arg-type]
    return _Function(address)(*arguments)  # type: ignore[no-any-return]


def can_limit_unix_sockets() -> bool:
    return sys.platform == "linux" and (
        _syscall(CREATE_RULESET, None, None, ASK_VERSION) >= FIRST_VERSION
    )


def limit_unix_sockets() -> None:
    """Leaves this thread and its children only the sockets that they make themselves."""
    ruleset = _checked(CREATE_RULESET, (REFER | RESOLVE_UNIX).to_bytes(8, sys.byteorder), 8, 0)
    root = os.open("/", os.O_PATH)
    rule = REFER.to_bytes(8, sys.byteorder) + root.to_bytes(4, sys.byteorder)
    _checked(ADD_RULE, ruleset, PATH_BENEATH, rule, 0)
    _checked(RESTRICT_SELF, ruleset, 0)
    os.close(root)
    os.close(ruleset)


def _checked(*arguments: int | bytes) -> int:
    if (result := _syscall(*arguments)) < 0:
        raise OSError("Landlock refused the ruleset")
    return result
