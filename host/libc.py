"""System calls that `os` lacks. Importing `ctypes` would delay every confined command."""

import _ctypes


class _Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL


def call(name: str, *arguments: int | bytes | None) -> int:
    """Raises OSError if the result is negative."""
    address = _ctypes.dlsym(_ctypes.dlopen(None), name)  # type: ignore[arg-type]
    result: int = _Function(address)(*arguments)
    if result < 0:
        raise OSError(f"the kernel refused {name} {arguments[0]!r}")
    return result
