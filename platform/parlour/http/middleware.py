"""Django middleware for integrity conflicts (409), unavailable plugins (503) and streaming responses under ASGI."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.db import IntegrityError
from django.http import FileResponse, HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from parlour_games.plugins import PluginError

logger = logging.getLogger(__name__)
RequestHandler = Callable[[HttpRequest], HttpResponse]
CONFLICT_MESSAGE = (
    "Another request took that name, or changed something that this one needs, at the same moment. Try again."
)
FILE_BLOCK_BYTES = 2**18
"""Block size of a `FileResponse`. Each block costs a thread switch, and Django's default is 4 KiB."""


class IntegrityConflictMiddleware(MiddlewareMixin):
    """Return 409 for an `IntegrityError`, which occurs when concurrent requests pass the same uniqueness check."""

    async_capable = False

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, IntegrityError):
            return None
        logger.warning("Refused a request to %s: %s", request.resolver_match and request.resolver_match.route, error)
        if request.path.startswith("/api/"):
            return JsonResponse({"detail": CONFLICT_MESSAGE}, status=409)
        return render(request, "409.html", {"reason": CONFLICT_MESSAGE}, status=409)


class PluginErrorMiddleware(MiddlewareMixin):
    """Return 503 for a page that needs a missing or broken plugin. Only staff see an exception's details."""

    async_capable = False

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, PluginError):
            return None
        is_detail_hidden = error.__cause__ is not None and not request.user.is_staff
        reason = "A plugin failed. An admin can see which one." if is_detail_hidden else str(error)
        return render(request, "503.html", {"reason": reason}, status=503)


async def iterate_async(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Yield `chunks`, advancing the iterator in the view's thread, which owns its database connection."""
    read_next_chunk = sync_to_async(lambda: next(chunks, None))
    while (chunk := await read_next_chunk()) is not None:
        yield chunk


def async_streaming_middleware(get_response: RequestHandler) -> RequestHandler:
    """Make streaming responses asynchronous. Under ASGI, Django buffers a synchronous iterator entirely in memory."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if isinstance(request, ASGIRequest) and isinstance(response, StreamingHttpResponse) and not response.is_async:
            if isinstance(response, FileResponse):
                response.block_size = FILE_BLOCK_BYTES
            response.streaming_content = iterate_async(iter(response))
        return response

    return middleware
