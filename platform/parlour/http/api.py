"""REST framework defaults: pagination, JSON parsing, throttling and the exception handler."""

from collections.abc import Mapping
from itertools import islice
from typing import IO, Any

from django.db import DataError
from drf_spectacular.plumbing import force_instance
from pydantic_core import from_json
from rest_framework import exceptions, pagination, parsers, throttling, views
from rest_framework.request import Request
from rest_framework.response import Response

from parlour.core import limits
from parlour.core.errors import LimitExceededError
from parlour.core.rate_limits import API_RATE_LIMIT, get_client_address
from parlour_games.engine import InvalidInputError

MAX_REPORTED_KEYS = 20


class DefaultPagination(pagination.PageNumberPagination):
    page_size = 50
    page_size_query_param = "page_size"
    max_page_size = 200


def count_values(data: object) -> int:
    """Return the number of JSON values in `data`, including containers."""
    children = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return 1 + sum(map(count_values, children))


class BoundedJSONParser(parsers.JSONParser):
    """A JSON parser that limits body size, value count and depth (200 levels, the limit of `from_json`)."""

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping | None = None) -> Any:
        body = stream.read(limits.MAX_API_BODY_BYTES + 1)
        if len(body) > limits.MAX_API_BODY_BYTES:
            raise exceptions.ParseError(limits.API_TOO_LARGE_MESSAGE)
        try:
            data = from_json(body, allow_inf_nan=False)
        except ValueError as error:
            raise exceptions.ParseError(f"The request is not valid JSON: {error}.") from None
        if count_values(data) > limits.MAX_API_JSON_VALUES:
            raise exceptions.ParseError(f"A request can have {limits.MAX_API_JSON_VALUES:,} values at most.")
        return data


class ApiRateThrottle(throttling.BaseThrottle):
    def allow_request(self, request: Request, view: Any) -> bool:
        return API_RATE_LIMIT.try_acquire(request.user.pk or get_client_address(request))


def get_request_keys(view: Any, method: str) -> list[str]:
    """Return the writable fields of the request serializer that the endpoint declares in the OpenAPI schema."""
    handler = getattr(view, method.lower())
    schema = getattr(handler, "kwargs", {}).get("schema", type(view.schema))()  # `extend_schema` sets `kwargs`.
    schema.view, schema.method = view, method
    serializer = schema.get_request_serializer()
    if serializer is None:
        return []
    return [name for name, field in force_instance(serializer).fields.items() if not field.read_only]


class UnknownKeyCheck(throttling.BaseThrottle):
    """Reject a JSON body with a key that its endpoint does not accept, which DRF's serializers would ignore.

    It is a throttle class because that is DRF's only site-wide hook between the permission check and the handler.
    """

    def allow_request(self, request: Request, view: Any) -> bool:
        method = str(request.method)
        has_body = method in ("POST", "PUT", "PATCH") and method in view.allowed_methods
        if (
            has_body
            and request.content_type.startswith(BoundedJSONParser.media_type)
            and isinstance(request.data, dict)
        ):
            accepted_keys = get_request_keys(view, method)
            message = f"Unknown or read-only key. Accepted keys: {', '.join(accepted_keys) or 'none'}."
            if errors := {key: [message] for key in request.data if key not in accepted_keys}:
                raise exceptions.ValidationError(dict(islice(errors.items(), MAX_REPORTED_KEYS)))
        return True


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    """Map `InvalidInputError` and `DataError` to status 400, and `LimitExceededError` to 429."""
    if isinstance(error, InvalidInputError):
        error = exceptions.ValidationError({"detail": str(error)})
    elif isinstance(error, DataError):
        error = exceptions.ParseError("The request has a NUL character, or a value that is too large to store.")
    elif isinstance(error, LimitExceededError):
        error = exceptions.Throttled(detail=str(error))
    return views.exception_handler(error, context)
