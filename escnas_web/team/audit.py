"""Records every request that changes something, or that tried to."""

from collections.abc import Callable, Mapping
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict

from nas.support.models import AuditEntry
from nas.support.names import printable

# Only these are copied. Others may hold a password, a key or a webhook's address.
_TELLING_FIELDS = (
    "name", "username", "role", "change", "edit", "to", "labels", "dropped", "dataset", "model",
    "sensor", "sensors", "groups", "target", "action", "download", "path", "retention_days",
)  # fmt: skip
_READS = ("GET", "HEAD", "OPTIONS")
Outcome = AuditEntry.Outcome


def note(
    request: HttpRequest, who: object, action: str, outcome: str, details: str = ""
) -> AuditEntry:
    return AuditEntry.objects.create(
        who=printable(str(who), 150),
        address=printable(request.META.get("REMOTE_ADDR", ""), 64),
        action=printable(action, 200),
        details=printable(details, 1000),
        outcome=outcome,
    )


def middleware(
    respond: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    def audited(request: HttpRequest) -> HttpResponse:
        if request.method in _READS:
            return respond(request)
        before = request.user if request.user.is_authenticated else None  # it may be signing out
        response = respond(request)
        is_sign_in = request.path.startswith("/sign-in/")  # which makes its own entries
        # The API learns who it is from the token, while it answers.
        user = request.user if request.user.is_authenticated else before
        if user and not is_sign_in:
            sent = _fields(request, response)
            details = ", ".join(f"{name}={sent[name]}" for name in _TELLING_FIELDS if name in sent)
            note(
                request,
                user,
                f"{request.method} {request.path}",
                _outcome(request, response),
                details,
            )
        return response

    return audited


def _fields(request: HttpRequest, response: HttpResponse) -> Mapping[str, Any]:
    """Only what has been parsed already, since a refused body may not be parsable."""
    api_request = getattr(response, "renderer_context", {}).get("request")
    parsed = getattr(api_request, "_full_data", None) or getattr(request, "_post", None)
    if isinstance(parsed, QueryDict):
        return {name: " ".join(map(str, values)) for name, values in parsed.lists()}
    return parsed if isinstance(parsed, Mapping) else {}


def _outcome(request: HttpRequest, response: HttpResponse) -> str:
    if response.status_code in (401, 403):
        return Outcome.REFUSED
    form = (getattr(response, "context_data", None) or {}).get("form")
    told = getattr(messages.get_messages(request), "_queued_messages", ())
    has_errors = (form and form.errors) or any(each.level == messages.ERROR for each in told)
    return Outcome.FAILED if has_errors or response.status_code >= 400 else Outcome.DONE
