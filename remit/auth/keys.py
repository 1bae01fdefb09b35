"""A tenant's keys. They rest in the database, encrypted with the master key."""

import hashlib
import math
import os
import time
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

import jwt
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from remit.errors import Refused

Purpose = Literal["sign", "seal", "digest"]
PURPOSES: tuple[Purpose, ...] = ("sign", "seal", "digest")
# A new key is used only after this long, so that every replica can read what any of them writes.
NOTICE_SECONDS = 10
NONCE_BYTES = 12
NUMBER_BYTES = 4
P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


def _encrypt(cipher: AESGCM, context: str, plain: bytes) -> bytes:
    nonce = os.urandom(NONCE_BYTES)
    return nonce + cipher.encrypt(nonce, plain, context.encode())


def _decrypt(cipher: AESGCM, context: str, sealed: bytes) -> bytes:
    return cipher.decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], context.encode())


def _master_cipher(master_key: bytes) -> AESGCM:
    return AESGCM(hashlib.sha256(master_key).digest())


def _hasher(key: bytes, data: bytes = b"") -> hashlib.blake2b:
    return hashlib.blake2b(data, key=key, digest_size=16)


def _digest(key: bytes, data: bytes) -> bytes:
    return _hasher(key, data).digest()


def new_key(master_key: bytes, tenant: str, purpose: Purpose) -> bytes:
    return _encrypt(_master_cipher(master_key), f"{tenant}/{purpose}", os.urandom(32))


class Keys:
    """Signing and sealing keys are numbered in pairs. Older ones still verify and decrypt."""

    def __init__(
        self, master_key: bytes, tenant: str, stored: Iterable[tuple[Purpose, int, bytes, float]]
    ) -> None:
        """Each stored key comes with its number and its age in seconds."""
        self._starts: dict[int, float] = {}
        master = _master_cipher(master_key)
        secrets: dict[Purpose, dict[int, bytes]] = {purpose: {} for purpose in PURPOSES}
        try:
            for purpose, number, sealed, age in stored:
                self._starts[number] = time.time() - age + NOTICE_SECONDS
                secrets[purpose][number] = _decrypt(master, f"{tenant}/{purpose}", sealed)
        except InvalidTag:
            raise Refused(
                f"The master key does not open the keys of tenant {tenant!r}. Use the data folder "
                "or the REMIT_SECRET_KEY that this database was first started with."
            ) from None
        self.newest = max(self._starts)
        self._ciphers = {number: AESGCM(secret) for number, secret in secrets["seal"].items()}
        self._signers = {
            number: ec.derive_private_key(
                int.from_bytes(secret) % (P256_ORDER - 1) + 1, ec.SECP256R1()
            )
            for number, secret in secrets["sign"].items()
        }
        self.public_keys = {str(n): signer.public_key() for n, signer in self._signers.items()}
        self._hasher = _hasher(secrets["digest"][1])
        # The same as `digest`, in a form that can be handed to a worker.
        self.portable_digest = partial(_digest, secrets["digest"][1])

    def seal(self, purpose: str, plain: bytes) -> bytes:
        """Encrypt, so that only `unseal` with the same purpose gives it back."""
        return self._seal_with(self._in_use(), purpose, plain)

    def reseal(self, purpose: str, sealed: bytes) -> bytes:
        """With the newest key, for data whose readers load the keys first."""
        return self._seal_with(self.newest, purpose, self.unseal(purpose, sealed))

    def _in_use(self) -> int:
        now = time.time()
        return max((number for number, start in self._starts.items() if start <= now), default=1)

    def _seal_with(self, number: int, purpose: str, plain: bytes) -> bytes:
        return number.to_bytes(NUMBER_BYTES) + _encrypt(self._ciphers[number], purpose, plain)

    def unseal(self, purpose: str, sealed: bytes) -> bytes:
        """Raises ValueError unless `seal` made these bytes for this purpose."""
        try:
            cipher = self._ciphers[int.from_bytes(sealed[:NUMBER_BYTES])]
            return _decrypt(cipher, purpose, sealed[NUMBER_BYTES:])
        except (KeyError, InvalidTag):
            raise ValueError("not sealed by this installation") from None

    def digest(self, data: bytes) -> bytes:
        """Sixteen bytes that nobody without the key can test a guess against."""
        hasher = self._hasher.copy()
        hasher.update(data)
        return hasher.digest()

    def sign(self, claims: dict[str, Any], audience: str) -> str:
        number = self._in_use()
        claims = {**claims, "aud": audience}
        return jwt.encode(claims, self._signers[number], "ES256", {"kid": str(number)})

    def verify(self, token: str, audience: str) -> dict[str, Any]:
        """The token's claims. Raises ValueError unless it is ours, current and for the audience."""
        try:
            key = self.public_keys[jwt.get_unverified_header(token)["kid"]]
            return jwt.decode(token, key, ["ES256"], audience=audience)
        except KeyError:
            raise ValueError("not signed by this installation") from None
        except jwt.PyJWTError as error:
            raise ValueError(str(error)) from None

    def retired_at(self, token: str) -> float:
        """When the key that signed a verified token gave way to the next."""
        return self._starts.get(int(jwt.get_unverified_header(token)["kid"]) + 1, math.inf)
