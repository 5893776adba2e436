"""Trading a one-time code for a credential, and reaching the server with it."""

import base64
import hashlib
import http.client
import secrets
import ssl
import urllib.error
import urllib.request
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import msgspec

from sensors_agent import protocol
from sensors_agent.bundle import MAX_BUNDLE_BYTES
from sensors_agent.errors import InputError
from sensors_agent.files import write_atomically

TIMEOUT_SECONDS = 20
_BUSY = (http.HTTPStatus.REQUEST_TIMEOUT, http.HTTPStatus.TOO_MANY_REQUESTS)


class Identity(msgspec.Struct):
    server: str
    token: str
    code: str  # spent; kept so that running the same command again is harmless
    certificate: str = ""  # the server's own, when the code pinned it
    sensor: str = ""
    key: str = ""  # names this sensor on this server, whatever it is called
    public_key: bytes = b""

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"{protocol.AUTH_SCHEME} {self.token}"}

    def tls(self) -> ssl.SSLContext | None:
        if not self.server.startswith("https:"):
            return None
        context = ssl.create_default_context(cadata=self.certificate or None)
        # A pinned certificate is the whole identity, under whichever address it is reached.
        context.check_hostname = not self.certificate
        return context

    def request(self, path: str, body: bytes | None = None) -> bytes:
        """Raises InputError if the server says no, and OSError if it may be worth a retry."""
        request = urllib.request.Request(
            self.server + path, body, {"Content-Type": "application/json"}
        )
        for name, value in self.headers.items():
            request.add_unredirected_header(name, value)
        try:
            with urllib.request.urlopen(
                request, timeout=TIMEOUT_SECONDS, context=self.tls()
            ) as response:
                content: bytes = response.read(MAX_BUNDLE_BYTES)
                if response.length and len(content) < MAX_BUNDLE_BYTES:
                    raise ConnectionError("the download was cut short")
                return content
        except urllib.error.HTTPError as error:
            if error.code >= 500 or error.code in _BUSY:
                raise
            try:
                detail = msgspec.json.decode(error.read(), type=_Problem).detail
            except http.client.HTTPException:
                raise ConnectionError(f"its answer {error.code} was cut short") from error
            except msgspec.DecodeError:
                detail = f"{request.full_url} answered {error.code} {error.reason}."
            raise InputError(detail) from error
        except http.client.HTTPException as error:
            raise ConnectionError(repr(error)) from error


class _Problem(msgspec.Struct):
    detail: str


class _Welcome(msgspec.Struct):
    sensor: str
    key: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{1,32}\Z")]
    public_key: bytes


def certificate_pin(certificate: str) -> str:
    """120 bits of the certificate's SHA-256: the part of an enrolment code after its dash."""
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).digest()
    return base64.b32encode(digest[:15]).decode()


def normalise_code(code: str) -> str:
    return "".join(code.split()).upper()


def load_or_enrol(state: Path, server: str | None, code: str | None) -> Identity:
    path, draft_path = state / "identity.json", state / "enrolling.json"
    server = server and checked_address(server)
    code = code and normalise_code(code)
    known = load_identity(path)
    if known and (not code or code == known.code):
        if server and server != known.server:
            try:  # it may have begun to speak TLS since, and the code still vouches for it
                known.certificate = pinned_certificate(server, known.code)
            except OSError as error:
                raise InputError(f"Cannot reach the new address {server}: {error}") from error
            known.server = server
            write_atomically(path, msgspec.json.encode(known))
        return known
    server = server or (known.server if known else None)
    if not server or not code:
        raise InputError(f"{state} holds no enrolled sensor yet: give --server and --enrol.")

    # The token is saved before it is sent, so an answer lost on the way does not waste the code.
    draft = load_identity(draft_path)
    token = draft.token if draft and draft.code == code else secrets.token_urlsafe(32)
    identity = Identity(server, token, code)
    write_atomically(draft_path, msgspec.json.encode(identity))
    try:
        identity.certificate = pinned_certificate(server, code)
        answer = identity.request(
            protocol.ENROL_PATH, msgspec.json.encode({"code": code, "token": token})
        )
        welcome = msgspec.json.decode(answer, type=_Welcome)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"Cannot enrol with {server}: {error}") from error
    identity = msgspec.structs.replace(identity, **msgspec.structs.asdict(welcome))
    write_atomically(path, msgspec.json.encode(identity))
    draft_path.unlink()
    return identity


def load_identity(path: Path) -> Identity | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Identity)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and enrol again.") from error


def checked_address(server: str) -> str:
    try:
        parts = urlsplit(server.strip())
        host = (parts.hostname or "").encode("idna")  # as a lookup would, which refuses "a..b"
        if parts.scheme in ("http", "https") and host and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc}"
    except ValueError:
        pass
    raise InputError(f"The server's address must look like https://host:8000, not {server!r}.")


def pinned_certificate(server: str, code: str) -> str:
    """The server's certificate if the code vouches for it. Otherwise public authorities must."""
    parts = urlsplit(server)
    if parts.scheme != "https":
        return ""
    address = (parts.hostname or "", parts.port or 443)
    certificate = ssl.get_server_certificate(address, timeout=TIMEOUT_SECONDS)
    return certificate if code.endswith("-" + certificate_pin(certificate)) else ""
