"""How sensors find this server, and know that it is this server."""

import ipaddress
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from django.conf import settings
from django.http.request import HttpRequest, split_domain_port

from nas.registry.signing import as_pem
from nas.support.keys import private_key
from sensors_agent.enrolment import certificate_pin
from sensors_agent.files import write_atomically

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8000


def _remembered() -> Path:
    return Path(settings.DATA_DIR) / "address"


def remember_address(url: str) -> None:
    write_atomically(_remembered(), url.encode())


def has_served() -> bool:
    return _remembered().exists()


def server_address(request: HttpRequest | None = None) -> str:
    if settings.PUBLIC_URL:
        return str(settings.PUBLIC_URL)
    # The address that reached us will do for a sensor too, unless it only works on this machine.
    if request and not is_loopback(split_domain_port(request.get_host())[0].strip("[]")):
        return f"{request.scheme}://{request.get_host()}"
    return _remembered().read_text() if has_served() else f"http://{DEFAULT_HOST}:{DEFAULT_PORT}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def tls_file() -> Path:
    """The server's own key and certificate, where OpenSSL can read them."""
    path: Path = settings.SCRATCH_DIR / "tls.pem"
    write_atomically(path, private_key("tls.pem", _new_identity))
    return path


def tls_certificate() -> str:
    certificate = x509.load_pem_x509_certificate(private_key("tls.pem", _new_identity))
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def tls_pin() -> str:
    return certificate_pin(tls_certificate())


def _new_identity() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "ESC-NAS")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        # Valid at any date: it is pinned, and a sensor may boot with its clock in 1970.
        .not_valid_before(datetime(1969, 1, 1, tzinfo=UTC))
        .not_valid_after(datetime(9999, 12, 31, tzinfo=UTC))
        .sign(key, hashes.SHA256())
    )
    return as_pem(key) + certificate.public_bytes(serialization.Encoding.PEM)
