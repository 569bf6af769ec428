"""ASGI middleware that limits request body size. Django would spool a whole body to disk before checking its size."""

from typing import Any

from parlour.core import limits
from parlour.http.error_responses import AsgiApplication, is_api_request, send_error_response


class BodyTooLargeError(Exception):
    pass


def limit_body_size(application: AsgiApplication) -> AsgiApplication:
    async def limited_application(scope: Any, receive: Any, send: Any) -> None:
        size = 0

        async def receive_with_limit() -> Any:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > limits.MAX_FORM_BYTES:
                raise BodyTooLargeError
            return message

        try:
            await application(scope, receive_with_limit, send)
        except BodyTooLargeError:
            message = limits.API_TOO_LARGE_MESSAGE if is_api_request(scope) else limits.FORM_TOO_LARGE_MESSAGE
            await send_error_response(scope, send, 400, message)

    return limited_application
