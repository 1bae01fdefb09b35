"""The hash that OAuth's specifications share."""

import binascii
import hashlib

_TO_URL = bytes.maketrans(b"+/", b"-_")


def hash_of(data: bytes) -> str:
    """SHA-256 as `ath`, thumbprints and PKCE all write it."""
    return binascii.b2a_base64(hashlib.sha256(data).digest()).translate(_TO_URL, b"=\n").decode()
