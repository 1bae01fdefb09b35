"""What a service's settings must be."""

from msgspec.structs import replace

from remit.pdp.config.model import GROUP_PREFIX, Service

MIN_RSA_BITS = 2048


def spelled(service: Service) -> Service:
    """Raises ValueError for a key that cannot check signatures."""
    sponsor = service.sponsor.strip()
    if sponsor.lower().startswith(GROUP_PREFIX):
        sponsor = GROUP_PREFIX + sponsor[len(GROUP_PREFIX) :].strip()
    return replace(service, sponsor=sponsor, public_keys=tuple(map(_pem, service.public_keys)))


def _pem(typed: str) -> str:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

    if "PRIVATE KEY" in typed:
        raise ValueError("This is a private key. Give its public half: `openssl pkey -pubout`.")
    if typed.count("-----BEGIN") > 1:
        raise ValueError("Give each key as an item of its own.")
    try:
        key = serialization.load_pem_public_key(typed.strip("\ufeff \r\n").encode())
    except (ValueError, UnsupportedAlgorithm):
        raise ValueError("Give a key that starts with -----BEGIN PUBLIC KEY-----.") from None
    strong_rsa = isinstance(key, rsa.RSAPublicKey) and key.key_size >= MIN_RSA_BITS
    if not (strong_rsa or isinstance(key, ec.EllipticCurvePublicKey | ed25519.Ed25519PublicKey)):
        raise ValueError(f"Give an EC or Ed25519 key, or RSA of at least {MIN_RSA_BITS} bits.")
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_bytes(serialization.Encoding.PEM, form).decode()
