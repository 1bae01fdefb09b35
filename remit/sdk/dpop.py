"""Signs DPoP proofs (RFC 9449). A hook starts for every call, so this imports next to nothing."""

import binascii
import hashlib
import json
import os
import time

_TO_URL = bytes.maketrans(b"+/", b"-_")


class Key:
    """An Ed25519 key. `secret` is all that must be kept."""

    def __init__(self, secret: str) -> None:
        """Raises ValueError unless `secret` came from a key."""
        # The public modules take three times as long to import, and those for P-256 six times.
        from cryptography.hazmat.bindings._rust import openssl

        self.secret = secret
        self._private = openssl.ed25519.from_private_bytes(bytes.fromhex(secret))
        public = _encoded(self._private.public_key().public_bytes_raw())
        jwk = {"crv": "Ed25519", "kty": "OKP", "x": public}
        self.thumbprint = hash_of(_json(jwk))
        self._header = _encoded(_json({"typ": "dpop+jwt", "alg": "EdDSA", "jwk": jwk}))

    @classmethod
    def generate(cls) -> "Key":
        return cls(os.urandom(32).hex())

    def proof(self, method: str, url: str, token: str = "") -> str:
        """For one request, within a minute. One to the token endpoint has no `token`."""
        claims = {
            "jti": _encoded(os.urandom(16)),
            "htm": method,
            "htu": url.partition("#")[0].partition("?")[0],
            "iat": int(time.time()),
            **({"ath": hash_of(token.encode())} if token else {}),
        }
        signed = f"{self._header}.{_encoded(_json(claims))}"
        return f"{signed}.{_encoded(self._private.sign(signed.encode()))}"

    def headers(self, method: str, url: str, token: str) -> dict[str, str]:
        return {"Authorization": f"DPoP {token}", "DPoP": self.proof(method, url, token)}


def _json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def hash_of(data: bytes) -> str:
    return _encoded(hashlib.sha256(data).digest())


def _encoded(data: bytes) -> str:
    return binascii.b2a_base64(data).translate(_TO_URL, b"=\n").decode()
