"""The signed file that carries a model to a sensor.

    header (16 bytes) | .tflite | manifest (JSON) | signature (64 bytes)

The model follows the header directly, so a microcontroller can run it 16-byte aligned from flash.
"""

import struct
from dataclasses import dataclass

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils

from sensors_agent.errors import InputError
from sensors_agent.manifest import Manifest

FORMAT = 1
MAX_BUNDLE_BYTES = 64 * 2**20
MAGIC = b"ESCN"
HEADER = struct.Struct("<4sIII")  # magic, format, model bytes, manifest bytes
SIGNATURE_BYTES = 64
_ECDSA = ec.ECDSA(hashes.SHA256())


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    tflite: bytes


def public_bytes(key: ec.EllipticCurvePrivateKey) -> bytes:
    """The 65-byte uncompressed point that sensors keep."""
    point = key.public_key().public_numbers()  # `serialization` would cost a sensor a megabyte
    return b"\x04" + point.x.to_bytes(32) + point.y.to_bytes(32)


def pack(bundle: Bundle, key: ec.EllipticCurvePrivateKey) -> bytes:
    manifest = msgspec.json.encode(bundle.manifest)
    body = HEADER.pack(MAGIC, FORMAT, len(bundle.tflite), len(manifest))
    body += bundle.tflite + manifest
    r, s = utils.decode_dss_signature(key.sign(body, _ECDSA))
    return body + r.to_bytes(32) + s.to_bytes(32)


def unpack(content: bytes, public_key: bytes) -> Bundle:
    """Nothing past the header is parsed until the signature has been checked."""
    if len(content) < HEADER.size or not content.startswith(MAGIC):
        raise InputError("This is not a model bundle.")
    _, version, model_size, manifest_size = HEADER.unpack_from(content)
    if version != FORMAT:
        raise InputError(f"The bundle has format {version}, and this agent reads format {FORMAT}.")
    expected = HEADER.size + model_size + manifest_size + SIGNATURE_BYTES
    if len(content) != expected:
        raise InputError(f"The bundle is damaged: it has {len(content)} bytes, not {expected}.")
    body, signature = content[:-SIGNATURE_BYTES], content[-SIGNATURE_BYTES:]
    der = utils.encode_dss_signature(int.from_bytes(signature[:32]), int.from_bytes(signature[32:]))
    key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), public_key)
    try:
        key.verify(der, body, _ECDSA)
    except InvalidSignature:
        raise InputError(
            "The bundle's signature is wrong: it was altered, or signed by another server."
        ) from None
    model_end = HEADER.size + model_size
    try:
        manifest = msgspec.json.decode(body[model_end:], type=Manifest)
    except msgspec.DecodeError as error:
        raise InputError(f"This agent cannot read the bundle's manifest: {error}") from error
    return Bundle(manifest, body[HEADER.size : model_end])
