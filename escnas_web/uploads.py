"""Django reads a whole request onto the disk before it asks who sent it. This asks first."""

import shutil
from typing import Any

from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.http import JsonResponse

from devices.database import in_database
from devices.live.map_socket import user_of
from escnas_web.team.tokens import owner_of
from nas.datasets.trees import MAX_EXPANDED_BYTES

SMALL_BYTES = 2**20  # that anyone may send
COPIES = 2  # the request, and the file that is taken from it


async def serve_within_limits(site: ASGIHandler, scope: Any, receive: Any, send: Any) -> None:
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    if refusal := await _refusal(scope["raw_path"] + scope["query_string"], headers):
        await site.send_response(JsonResponse({"detail": refusal[1]}, status=refusal[0]), send)
    else:
        await site(scope, receive, send)


async def _refusal(address: bytes, headers: dict[str, str]) -> tuple[int, str] | None:
    if b"%00" in address:  # PostgreSQL would refuse it, in whichever query it reached
        return 400, "An address cannot hold a NUL."
    if "transfer-encoding" in headers:
        return 411, "Send a Content-Length."
    if (size := int(headers.get("content-length", 0))) <= SMALL_BYTES:
        return None
    if not await in_database(_is_known, headers):
        return 401, "Sign in, or send a token, before an upload."
    room = min(MAX_EXPANDED_BYTES, shutil.disk_usage(settings.SCRATCH_DIR).free / COPIES)
    if size > room:
        return (
            413,
            f"The upload is {size / 1e9:,.1f} GB, and the server can take {room / 1e9:,.1f}.",
        )
    return None


def _is_known(headers: dict[str, str]) -> bool:
    key = headers.get("authorization", "").rpartition(" ")[2]
    return bool(owner_of(key) or user_of(headers.get("cookie", "")).is_authenticated)
