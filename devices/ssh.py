"""All that speaks SSH. Nothing is sent to a host until its key has matched."""

import contextlib
import io
import shlex
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import paramiko
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from nas.support.keys import private_key
from sensors_agent.errors import InputError

CONNECT_SECONDS = 15
SILENCE_SECONDS = 600  # pip on a Pi is quiet for minutes
COMMAND_SECONDS = 3600
MAX_OUTPUT_BYTES = 2**20


@dataclass(frozen=True)
class Secrets:
    """With a key, the password is only for sudo. With neither, the server's own key signs in."""

    password: str = field(default="", repr=False)
    key: str = field(default="", repr=False)
    passphrase: str = field(default="", repr=False)

    def private_key(self) -> paramiko.PKey:
        text = self.key.strip() or _own_key_text()
        for kind in (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey):
            # What it raises for another kind of key varies.
            with contextlib.suppress(paramiko.SSHException, ValueError, IndexError, TypeError):
                return kind.from_private_key(io.StringIO(text, None), self.passphrase or None)
        raise InputError(
            "The key cannot be read. Give a private key as ssh-keygen writes it, "
            "with its passphrase if it has one."
        )


def own_public_key() -> str:
    key = Secrets().private_key()
    return f"{key.get_name()} {key.get_base64()} escnas"


def _own_key_text() -> str:
    def create() -> bytes:
        return ed25519.Ed25519PrivateKey.generate().private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.OpenSSH,
            serialization.NoEncryption(),
        )

    return private_key("ssh", create).decode()


def fingerprint_of(host: str, port: int) -> str:
    """As `ssh-keygen -l` prints it."""
    with _transport(host, port) as transport:
        return transport.get_remote_server_key().fingerprint


@contextlib.contextmanager
def _transport(host: str, port: int) -> Iterator[paramiko.Transport]:
    try:
        with (
            socket.create_connection((host, port), CONNECT_SECONDS) as link,
            paramiko.Transport(link) as transport,
        ):
            transport.start_client(timeout=CONNECT_SECONDS)
            transport.set_keepalive(CONNECT_SECONDS)
            yield transport
    except (OSError, EOFError, UnicodeError, paramiko.SSHException) as error:
        cause = str(error) or "the connection ended, or timed out"
        raise InputError(f"SSH to {host}, port {port}, failed: {cause}.") from None


@contextlib.contextmanager
def shell(host: str, port: int, fingerprint: str) -> Iterator[Shell]:
    with _transport(host, port) as transport:
        if (found := transport.get_remote_server_key().fingerprint) != fingerprint:
            raise InputError(
                f"The host key of {host} is {found}, not {fingerprint}. Nothing was sent to it. "
                "If you replaced or reflashed the device, forget its old key first."
            )
        yield Shell(transport, host)


class Shell:
    def __init__(self, transport: paramiko.Transport, host: str) -> None:
        self._transport, self._host = transport, host
        self._user = self._password = ""

    def sign_in(self, user: str, secrets: Secrets) -> None:
        self._user, self._password = user, secrets.password
        try:
            if secrets.password and not secrets.key:
                self._transport.auth_password(user, secrets.password)
            else:
                self._transport.auth_publickey(user, secrets.private_key())
        except paramiko.AuthenticationException:
            tried = "key" if secrets.key else "password" if secrets.password else "server's own key"
            raise InputError(f"{self._host} refused the {tried} for {user}.") from None

    def run_python_as_root(
        self, program: bytes, options: list[str], on_line: Callable[[str], None]
    ) -> None:
        lines: list[str] = []
        self._run('f=$(mktemp) && cat > "$f" && echo "$f"', lines.append, program)
        path = "".join(lines[-1:])
        # -I: nothing in the user's folders or environment may stand in for a module.
        command, typed = self._as_root(["python3", "-I", path, *options])
        # The device removes it, so that a failure or a broken link leaves nothing behind.
        tidy = shlex.join(["trap", shlex.join(["rm", "-f", path]), "EXIT"])
        self._run(f"{tidy}; {command}", on_line, typed)

    def run_as_root(self, arguments: list[str], on_line: Callable[[str], None]) -> None:
        command, typed = self._as_root(arguments)
        self._run(command, on_line, typed)

    def _as_root(self, arguments: list[str]) -> tuple[str, bytes]:
        """A password goes on standard input, so that it shows in no process list and no log."""
        if self._user == "root":
            return shlex.join(arguments), b""
        sudo = ["sudo", "-S", "-p", ""] if self._password else ["sudo", "-n"]
        typed = f"{self._password}\n".encode() if self._password else b""
        return shlex.join([*sudo, "--", *arguments]), typed

    def _run(self, command: str, on_line: Callable[[str], None], given: bytes) -> None:
        """Raises InputError, with the last line of output, if it fails."""
        deadline, allowance, last = time.monotonic() + COMMAND_SECONDS, MAX_OUTPUT_BYTES, ""
        with self._transport.open_session(timeout=CONNECT_SECONDS) as channel:
            channel.settimeout(SILENCE_SECONDS)
            channel.set_combine_stderr(True)
            channel.exec_command(command)
            with contextlib.suppress(OSError):  # it may end without reading
                channel.sendall(given)
                channel.shutdown_write()
            output = channel.makefile("rb")
            while line := output.readline(4096):
                if (allowance := allowance - len(line)) < 0 or time.monotonic() > deadline:
                    raise InputError("The command ran past an hour, or past 1 MiB of output.")
                on_line(last := bytes(line).decode(errors="replace").replace("\0", "").rstrip())
            channel.status_event.wait(CONNECT_SECONDS)
            if channel.exit_status < 0:
                raise InputError("The link broke. The sensor finishes by itself; check its page.")
            if channel.exit_status:
                raise InputError(last or f"It ended with status {channel.exit_status}.")
