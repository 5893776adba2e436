"""What the API's endpoints share."""

from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

from asgiref.sync import sync_to_async
from django.http import HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework import pagination, views
from rest_framework.relations import SlugRelatedField
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from nas.support.names import find, tidy
from sensors_agent.errors import InputError

_BINARY = "application/octet-stream"
BINARY_RESPONSE = {(200, _BINARY): bytes}


class NewestFirst(pagination.CursorPagination):
    ordering: str | tuple[str, ...] = "-id"
    page_size = 100
    page_size_query_param = "limit"
    max_page_size = 1000

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> Any:
        try:
            return super().paginate_queryset(queryset, request, view)
        except ValueError as error:
            raise InputError("This cursor is not one that the server gave.") from error


class StrictFilters(DjangoFilterBackend):
    """A misspelt filter is refused. Ignoring it would answer with everything."""

    def filter_queryset(self, request: Request, queryset: Any, view: Any) -> Any:
        filters = self.get_filterset_class(view, queryset)
        known = [*(filters.base_filters if filters else ()), "limit", "cursor", "format"]
        _refuse_unknown(request.query_params, known, "parameter")
        return super().filter_queryset(request, queryset, view)

    def get_filterset_kwargs(self, request: Request, queryset: Any, view: Any) -> dict[str, Any]:
        typed = {name: tidy(value) for name, value in request.query_params.dict().items()}
        return {"data": typed, "queryset": queryset, "request": request}


class ByName(SlugRelatedField):
    def __init__(self, **options: Any) -> None:
        super().__init__(slug_field="name", **options)

    def to_internal_value(self, data: Any) -> Any:
        assert self.queryset is not None
        return find(self.queryset.model, str(data))


def _refuse_unknown(given: Iterable[str], known: list[str], what: str) -> None:
    if unknown := sorted(set(given) - {*known, "csrfmiddlewaretoken"}):
        raise InputError(f"Unknown {what} {unknown[0]!r}. Use {', '.join(known)}.")


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, InputError):
        return Response({"detail": str(error)}, status=400)
    return views.exception_handler(error, context)


def validated(serializer_class: type[Serializer], request: Request) -> dict[str, Any]:
    """The request's fields. A misspelt one is refused, not quietly replaced by a default."""
    serializer = serializer_class(data=request.data)
    serializer.is_valid(raise_exception=True)
    _refuse_unknown(request.data, list(serializer.fields), "field")
    return dict(serializer.validated_data)


def asked(serializer_class: type[Serializer], request: Request) -> dict[str, Any]:
    """The same for a query string, in which an empty value counts as none."""
    given = {name: value for name, value in request.query_params.items() if value}
    serializer = serializer_class(data=given)
    _refuse_unknown(given, list(serializer.fields), "parameter")
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


def streamed(pieces: Iterator[bytes], filename: str, content_type: str) -> StreamingHttpResponse:
    """Under ASGI, Django would gather a plain iterator into memory before it sent anything."""

    async def flow() -> AsyncIterator[bytes]:
        while piece := await sync_to_async(lambda: next(pieces, b""))():
            yield piece

    headers = {"Content-Disposition": content_disposition_header(True, filename)}
    return StreamingHttpResponse(flow(), content_type=content_type, headers=headers)


def download(content: bytes, filename: str) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, filename)}
    return HttpResponse(content, content_type=_BINARY, headers=headers)
