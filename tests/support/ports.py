"""Loopback ports for programs that must be told their port before they start."""

import itertools
import os
import socket
from contextlib import suppress

# Below those that the system hands out, so no other connection takes one before its program does.
_FIRST, _COUNT = 10_000, 20_000
_offsets = itertools.count(os.getpid() * 997)


def free_port():
    for offset in itertools.islice(_offsets, _COUNT):
        port = _FIRST + offset % _COUNT
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
