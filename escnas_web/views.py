from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import (
    DisallowedHost,
    RequestDataTooBig,
    TooManyFieldsSent,
    TooManyFilesSent,
)
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.views.decorators.http import require_POST
from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.views import APIView

from devices.models import Sensor, Status
from devices.sensors import count_by_status
from escnas_web import monitoring
from escnas_web.demo import contents
from nas.datasets.models import Dataset
from nas.registry.models import ModelVersion, offered
from nas.searches.models import Search
from nas.support.roles import role_of


def overview(request: HttpRequest) -> HttpResponse:
    counts = count_by_status(Sensor.objects.all())
    context = {
        "datasets": Dataset.objects.count(),
        "models": ModelVersion.objects.count(),
        "has_own_model": offered().filter(synthetic=False).exists(),
        "sensors": sum(counts.values()),
        "online": counts[Status.ONLINE],
        "recent_searches": Search.objects.select_related("dataset", "model")[:5],
    }
    return render(request, "overview.html", context)


@require_POST
def remove_demo(request: HttpRequest) -> HttpResponse:
    messages.success(request, contents.describe_removal(contents.remove_demo()))
    return redirect("overview")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    """What Django refuses before any view sees it."""
    reasons: dict[type, str] = {
        TooManyFilesSent: f"Send at most {settings.DATA_UPLOAD_MAX_NUMBER_FILES:,} files.",
        TooManyFieldsSent: f"Send at most {settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} fields.",
        RequestDataTooBig: "Apart from its files, a request holds at most "
        f"{settings.DATA_UPLOAD_MAX_MEMORY_SIZE / 2**20:g} MiB.",
        DisallowedHost: "This is not the site's address. Set ESCNAS_PUBLIC_URL to use it.",
    }
    reason = reasons.get(type(exception), "The request was incomplete or malformed.")
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": reason}, status=400)
    return HttpResponse(render_to_string("400.html", {"reason": reason}), status=400)


def banners(request: HttpRequest) -> dict[str, Any]:
    """Functions, so that only a template that shows a banner pays for its queries."""
    return {
        "demo_exists": contents.demo_exists,
        "demo_training": contents.first_training,
        "troubles": monitoring.troubles,
        "role": lambda: role_of(request.user),
    }


@extend_schema(exclude=True)
class NoSuchEndpoint(APIView):
    """Also catches a missing last slash: Django's redirect would turn a POST into nothing."""

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        raise NotFound("No such endpoint. Every address ends with a slash; see /api/v1/docs/.")
