"""DPoP proofs (RFC 9449): a request signed with the key that its token is bound to."""

import binascii
import hashlib
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Literal

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from msgspec import Meta, Struct

from remit.gateway.oauth.urls import same_url
from remit.sdk.dpop import hash_of
from remit.store.database import Database
from remit.store.oauth.proofs import SpentProofs

ALGORITHMS = ("ES256", "EdDSA", "Ed25519")
FRESH_SECONDS = 60
# How far a replica's clock may be behind the database's.
SKEW_SECONDS = 60
MAX_PROOF_BYTES = 2048
MAX_REMEMBERED_KEYS = 16_384

_ECDSA = ec.ECDSA(hashes.SHA256())
_FROM_URL = bytes.maketrans(b"-_+/=", b"+/!!!")
_PADDING = (b"", b"", b"==", b"=")
# Takes a signature and the signed bytes. Raises InvalidSignature.
Verifier = Callable[[bytes, bytes], None]


class BadProof(Exception):
    def __init__(self, fault: str) -> None:
        super().__init__(f"The DPoP proof {fault}.")


class Jwk(Struct):
    kty: str
    crv: str = ""
    x: str = ""
    y: str = ""
    d: str | None = None


class Header(Struct):
    typ: Literal["dpop+jwt"]
    alg: str
    jwk: Jwk
    crit: None = None


class Claims(Struct):
    jti: Annotated[str, Meta(min_length=1)]
    htm: str
    htu: str
    iat: float
    ath: str = ""


_decode_claims = msgspec.json.Decoder(Claims).decode


class Proofs:
    def __init__(self, db: Database) -> None:
        self._spent = SpentProofs(db)

    async def accept(
        self, proof: bytes, method: str, url: str, token_hash: str = "", key: str = ""
    ) -> str:
        """Spend a proof, and return its key's thumbprint, which must be `key` if that is given."""
        thumbprint, claims = _opened(proof)
        if key and thumbprint != key:
            raise BadProof("is signed with another key than the token is bound to")
        if claims.htm != method:
            raise BadProof(f"is for another method: htm must be {method}")
        if claims.htu != url and not same_url(claims.htu, url):
            raise BadProof(f"is for another URL: htu must be {url}")
        if token_hash and claims.ath != token_hash:
            raise BadProof("is for another token: ath must be this token's hash")
        if not abs(time.time() - claims.iat) <= FRESH_SECONDS:
            raise BadProof(f"was not made within {FRESH_SECONDS} s of now. Check the clock")
        proof_id = hashlib.sha256((thumbprint + claims.jti).encode()).digest()[:16]
        if not await self._spent.spend(proof_id, int(claims.iat) + FRESH_SECONDS + SKEW_SECONDS):
            raise BadProof("has been used. Make a new one for each request")
        return thumbprint


def _opened(proof: bytes) -> tuple[str, Claims]:
    if not proof:
        raise BadProof("is missing. Send one in the DPoP header")
    if len(proof) > MAX_PROOF_BYTES:
        raise BadProof(f"is longer than {MAX_PROOF_BYTES} bytes")
    parts = proof.strip().split(b".")
    if len(parts) != 3:
        raise BadProof("is not one signed JWT")
    header, payload, signature = parts
    try:
        thumbprint, verify = _key_in(header)
        verify(_decoded(signature), header + b"." + payload)
        return thumbprint, _decode_claims(_decoded(payload))
    except InvalidSignature:
        raise BadProof("has a wrong signature") from None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise BadProof(f"is malformed: {str(error).rstrip('.')}") from None


@lru_cache(MAX_REMEMBERED_KEYS)
def _key_in(encoded_header: bytes) -> tuple[str, Verifier]:
    header = msgspec.json.decode(_decoded(encoded_header), type=Header)
    jwk = header.jwk
    if jwk.d is not None:
        raise BadProof("contains a private key")
    members = {"crv": jwk.crv, "kty": jwk.kty, "x": jwk.x}
    x = _decoded(jwk.x.encode())
    if (header.alg, jwk.kty, jwk.crv) == ("ES256", "EC", "P-256"):
        members["y"] = jwk.y
        verify = _es256_verifier(b"\x04" + x + _decoded(jwk.y.encode()))
    elif header.alg in ("EdDSA", "Ed25519") and (jwk.kty, jwk.crv) == ("OKP", "Ed25519"):
        verify = ed25519.Ed25519PublicKey.from_public_bytes(x).verify
    else:
        raise BadProof("must be signed with ES256 and a P-256 key, or EdDSA and an Ed25519 key")
    return hash_of(msgspec.json.encode(members)), verify


def _es256_verifier(point: bytes) -> Verifier:
    key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)

    def verify(signature: bytes, signed: bytes) -> None:
        if len(signature) != 64:
            raise InvalidSignature
        r, s = int.from_bytes(signature[:32]), int.from_bytes(signature[32:])
        key.verify(encode_dss_signature(r, s), signed, _ECDSA)

    return verify


def _decoded(text: bytes) -> bytes:
    padded = text.translate(_FROM_URL) + _PADDING[len(text) % 4]
    return binascii.a2b_base64(padded, strict_mode=True)
