import hashlib
import secrets
from datetime import timedelta
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac
from rest_framework import authentication, exceptions

from escnas_web.models import ApiToken
from nas.support.names import checked_name

_NOTED_EVERY = timedelta(minutes=10)


class TokenAuthentication(authentication.TokenAuthentication):
    def authenticate_credentials(self, key: str) -> tuple[Any, Any]:
        if user := owner_of(key):
            return user, None
        raise exceptions.AuthenticationFailed("This token is wrong, or was revoked.")


def owner_of(key: str) -> User | None:
    rows, now = ApiToken.objects.filter(digest=_digest(key), user__is_active=True), timezone.now()
    if (token := rows.select_related("user").first()) is None:
        return None
    if token.used_at is None or now - token.used_at > _NOTED_EVERY:
        rows.update(used_at=now)
    return token.user


def new_token(user: User, name: str) -> str:
    """It cannot be read again."""
    key = secrets.token_hex(20)
    user.api_tokens.create(name=checked_name(name, "token"), digest=_digest(key))
    return key


@transaction.atomic
def command_line_token(user: User, renew: bool) -> str:
    """The same each time, so that a script can ask for it whenever it runs."""
    own = user.api_tokens.exclude(seed="")
    for token in () if renew else own:
        if _digest(key := _from_seed(token.seed)) == token.digest:  # unless the secret has changed
            return key
    if renew:
        own.delete()
    key = _from_seed(seed := secrets.token_hex(16))
    user.api_tokens.create(name="escnas api_token", digest=_digest(key), seed=seed)
    return key


def _from_seed(seed: str) -> str:
    return salted_hmac("api token", seed, algorithm="sha256").hexdigest()[:40]


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
