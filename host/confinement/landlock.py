"""Keep a sandbox from Unix sockets that were made outside it, where the kernel can (Linux 7.1).

A read-only mount does not stop a connection. Sockets that exist at the start can be covered one by
one; only Landlock also stops those that come later.
"""

import posix as os
import sys

from remit.host.libc import call

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION = PATH_BENEATH = 1
FIRST_VERSION = 9
# Moving files between folders is refused by any ruleset that does not grant it.
REFER, RESOLVE_UNIX = 1 << 13, 1 << 16


def can_limit_unix_sockets() -> bool:
    try:
        return sys.platform == "linux" and (
            call("syscall", CREATE_RULESET, None, None, ASK_VERSION) >= FIRST_VERSION
        )
    except OSError:
        return False


def limit_unix_sockets() -> None:
    """Leaves this thread and its children only the sockets that they make themselves."""
    handled = (REFER | RESOLVE_UNIX).to_bytes(8, sys.byteorder)
    ruleset = call("syscall", CREATE_RULESET, handled, len(handled), 0)
    root = os.open("/", os.O_PATH)
    rule = REFER.to_bytes(8, sys.byteorder) + root.to_bytes(4, sys.byteorder)
    call("syscall", ADD_RULE, ruleset, PATH_BENEATH, rule, 0)
    call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(root)
    os.close(ruleset)
