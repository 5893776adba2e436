"""Private keys. A copy of the database alone does not reveal them."""

import base64
from collections.abc import Callable

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.utils.crypto import salted_hmac

from nas.support.models import Key
from sensors_agent.errors import InputError


def private_key(name: str, create: Callable[[], bytes]) -> bytes:
    """Processes that start together all end up with the same one."""
    key = Key.objects.filter(name=name).first()
    return opened(
        key or Key.objects.get_or_create(name=name, defaults={"sealed": sealed(create())})[0]
    )


def sealed(content: bytes) -> str:
    return _cipher().encrypt(content).decode()


def opened(key: Key) -> bytes:
    try:
        return _cipher().decrypt(key.sealed)
    except InvalidToken:
        raise InputError(
            "This database was made with another secret. Give every process the same "
            f"ESCNAS_SECRET_KEY, or put back {settings.KEYS_DIR / 'secret'}."
        ) from None


def _cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(salted_hmac("keys", "", algorithm="sha256").digest()))
