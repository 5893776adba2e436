"""Signing in. There is no default password: whoever can run `escnas` can ask for a link."""

import unicodedata
from datetime import timedelta
from typing import Any

from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.hashers import make_password
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.models import User
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.contrib.auth.views import LoginView
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django_htmx.http import HttpResponseClientRefresh

from devices.address import server_address
from escnas_web.demo.contents import demo_exists
from escnas_web.team import audit
from nas.support.models import AuditEntry
from nas.support.pages import ActionView
from nas.support.roles import ONLY_OPERATORS, ROLES, can_operate
from nas.support.rows import take_turn
from sensors_agent.errors import InputError

THROTTLE = timedelta(minutes=15)
MAX_FAILURES_BY_NAME, MAX_FAILURES_BY_ADDRESS = 10, 50
SIGN_IN, BY_LINK = "sign in", "signed in by link"
SENT = "sent"
_OWN_AFFAIRS = {"sign-out", "account", "token-revoke"}


class _SignInTokens(PasswordResetTokenGenerator):
    key_salt = "escnas_web.accounts"

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        # Signing in changes last_login, which is what makes a link work only once.
        return f"{user.pk}{user.password}{user.last_login}{timestamp}"


@transaction.atomic
def administrator() -> User:
    """The first administrator. A new installation gets `admin`, with no password."""
    take_turn("naming a user")
    first = User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first()
    if first:
        return first
    if User.objects.filter(username="admin").exists():
        raise InputError("No administrator is active. Make one with `escnas createsuperuser`.")
    return User.objects.create(username="admin", password=make_password(None), **ROLES["admin"])


def sign_in_link(user: User, request: HttpRequest | None = None) -> str:
    return server_address(request) + reverse(
        "sign-in-link", args=[user.pk, _SignInTokens().make_token(user)]
    )


@login_not_required
def follow_link(request: HttpRequest, pk: int, token: str) -> HttpResponse:
    user = User.objects.filter(pk=pk, is_active=True).first()
    if user and _SignInTokens().check_token(user, token):
        # A link that is sent to someone is first opened by a chat's preview or a mail scanner.
        if request.method == "HEAD" or (request.method == "GET" and SENT in request.GET):
            return render(request, "team/invited.html", {"member": user})
        auth.login(request, user)
        audit.note(request, user, SIGN_IN, AuditEntry.Outcome.DONE, "with a link")
        request.session[BY_LINK] = True
        if not (user.has_usable_password() or user.is_superuser):
            messages.success(request, "Choose a password, to sign in with next time.")
            return redirect("account")
    elif not request.user.is_authenticated:
        messages.error(request, "This link has been used, or has expired.")
        return redirect("sign-in")
    return redirect("map" if demo_exists() else "overview")


class SignInView(LoginView):
    template_name = "sign_in.html"

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"label_suffix": ""}

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        name = unicodedata.normalize("NFKC", request.POST.get("username", "").strip())
        # Noted as failed before it is tried, so that guesses sent together all count.
        attempt = audit.note(request, name, SIGN_IN, AuditEntry.Outcome.FAILED)
        failures = AuditEntry.objects.filter(
            action=SIGN_IN, outcome=attempt.outcome, time__gt=timezone.now() - THROTTLE
        )
        if (
            failures.filter(who=attempt.who).count() > MAX_FAILURES_BY_NAME
            or failures.filter(address=attempt.address).count() > MAX_FAILURES_BY_ADDRESS
        ):
            attempt.delete()  # or a flood would fill the log, and keep the door shut for ever
            messages.error(request, "Too many failed attempts. Try again in 15 minutes.")
            return self.render_to_response({"form": self.get_form_class()(request)}, status=429)
        response = super().post(request, *args, **kwargs)
        if response.status_code == 302:
            failures.filter(pk=attempt.pk).update(outcome=AuditEntry.Outcome.DONE)
        return response


class AccessMiddleware(LoginRequiredMiddleware):
    """Pages need a sign-in, and viewers change nothing. The API has permissions of its own."""

    def process_view(self, request: HttpRequest, view_func: Any, *arguments: Any) -> Any:
        if not (getattr(view_func, "login_required", True) and request.user.is_authenticated):
            return super().process_view(request, view_func, *arguments)
        view = getattr(view_func, "view_class", object)
        changes = issubclass(view, ActionView) or request.method not in ("GET", "HEAD")
        name = request.resolver_match and request.resolver_match.url_name
        if changes and name not in _OWN_AFFAIRS and not can_operate(request.user):
            raise PermissionDenied(getattr(view, "permission_denied_message", "") or ONLY_OPERATORS)
        return None

    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        # A polling page would otherwise swap pieces of the sign-in page into itself.
        if getattr(request, "htmx", False):
            return HttpResponseClientRefresh()
        return super().handle_no_permission(request, view_func)
