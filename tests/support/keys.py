"""A DPoP key of the kind that the official TypeScript client makes."""

import base64
import hashlib
import secrets
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm


def sha256(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


class P256Key:
    """Signs with PyJWT, so that the gateway's own parsing is checked against another's."""

    def __init__(self):
        self.private = ec.generate_private_key(ec.SECP256R1())
        self.jwk = ECAlgorithm.to_jwk(self.private.public_key(), as_dict=True)
        self.thumbprint = sha256(
            '{{"crv":"P-256","kty":"EC","x":"{x}","y":"{y}"}}'.format(**self.jwk)
        )

    def proof(self, method, url, token="", header=None, **changes):
        claims = {"jti": secrets.token_hex(8), "htm": method, "htu": url, "iat": int(time.time())}
        claims |= {"ath": sha256(token) if token else None, **changes}
        claims = {name: value for name, value in claims.items() if value is not None}
        header = {"typ": "dpop+jwt", "jwk": self.jwk, **(header or {})}
        return jwt.encode(claims, self.private, "ES256", header)
