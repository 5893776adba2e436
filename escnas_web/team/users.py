from django.contrib.auth import SESSION_KEY
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import transaction

from nas.support.names import choose
from nas.support.roles import ROLES
from nas.support.rows import take_turn
from sensors_agent.errors import InputError

SUSPENDED = "suspended"


@transaction.atomic
def add_user(username: str, role: str) -> User:
    """With no password. A sign-in link lets them choose one."""
    user = User(
        username=username.strip(), password=make_password(None), **choose(ROLES, role, "role")
    )
    try:
        user.full_clean(validate_unique=False)
    except ValidationError as error:
        raise InputError(error.messages[0]) from error
    take_turn("naming a user")
    if User.objects.filter(username__iexact=user.username).exists():
        raise InputError(f"A user called {user.username!r} exists.")
    user.save()
    return user


@transaction.atomic
def set_role(user: User, role: str) -> None:
    """Being suspended ends their sessions and stops their tokens."""
    administrators = User.objects.filter(is_superuser=True, is_active=True)
    if role != "admin" and list(administrators.select_for_update()) == [user]:
        raise InputError(f"{user} is the only administrator. Make another first.")
    fields = {} if role == SUSPENDED else choose(ROLES, role, "role")
    User.objects.filter(pk=user.pk).update(is_active=role != SUSPENDED, **fields)
    if role == SUSPENDED:  # or reinstating them would bring a stolen one back
        for session in Session.objects.all():
            if session.get_decoded().get(SESSION_KEY) == str(user.pk):
                session.delete()
