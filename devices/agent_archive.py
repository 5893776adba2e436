"""The agent as this server supplies it: one file, which Python runs to install it."""

import hashlib
import io
import shlex
import tomllib
import zipfile
from datetime import timedelta
from functools import cache
from importlib.metadata import version

from django.core import signing
from django.urls import reverse

from sensors_agent.release import source_files

LINK_LIFETIME = timedelta(days=7)
_RUNTIME = "ai-edge-litert"
_signer = signing.TimestampSigner(salt="agent archive")


@cache
def archive() -> bytes:
    """The same bytes every time, so that a command can carry its digest."""
    files = {f"sensors_agent/{file.name}": file.read_bytes() for file in source_files()}
    files["__main__.py"] = b"from sensors_agent.installer import main\n\nmain()\n"
    files["requirements.txt"] = "\n".join(requirements()).encode()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as packed:
        for name, text in files.items():
            packed.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return content.getvalue()


@cache
def _digest() -> str:
    return hashlib.sha256(archive()).hexdigest()


def requirements() -> list[str]:
    """The runtime is pinned to the server's, because its kernels decide what a model computes."""
    project = tomllib.loads((source_files()[0].parent / "pyproject.toml").read_text())["project"]
    others = [line for line in project["dependencies"] if not line.startswith(_RUNTIME)]
    return [f"{_RUNTIME}=={version(_RUNTIME)}", *others]


def one_liner(server: str, code: str = "") -> str:
    """With no code, it upgrades. The digest vouches for the download, whatever the certificate."""
    address = shlex.quote(server + reverse("agent-archive", args=[_signer.sign("agent")]))
    enrolment = shlex.join(["--server", server, "--enrol", code]) if code else ""
    return (
        f"f=$(mktemp) && curl -fsSk {address} -o $f && "
        f'echo "{_digest()} $f" | sha256sum -c --quiet && '
        f"sudo python3 $f {enrolment}"
    ).strip()


def is_valid_link(ticket: str) -> bool:
    try:
        _signer.unsign(ticket, max_age=LINK_LIFETIME)
    except signing.BadSignature:
        return False
    return True
