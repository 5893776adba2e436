"""The key that sensors trust. They learn its public half when they enrol."""

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nas.support.keys import private_key
from sensors_agent.bundle import public_bytes


def as_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def signing_key() -> ec.EllipticCurvePrivateKey:
    pem = private_key("signing.pem", lambda: as_pem(ec.generate_private_key(ec.SECP256R1())))
    key = serialization.load_pem_private_key(pem, password=None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key


def public_key() -> bytes:
    return public_bytes(signing_key())
