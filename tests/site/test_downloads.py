"""The ASGI application applies backpressure to streaming responses."""

import asyncio
from io import BytesIO

import pytest
from django.http import FileResponse, StreamingHttpResponse
from django.urls import path

from parlour.asgi import application
from parlour.http.middleware import FILE_BLOCK_BYTES

DATA = bytes(range(256)) * 20_000
urlpatterns = []


def create_streaming_response(file):
    return StreamingHttpResponse(
        chunk for block in iter(lambda: file.read(FILE_BLOCK_BYTES), b"") for chunk in (b"", block)
    )


@pytest.mark.django_db
@pytest.mark.urls(__name__)
@pytest.mark.parametrize("create_response", [FileResponse, create_streaming_response])
def test_download_reads_at_most_one_block_ahead(create_response):
    file, received, read_ahead_sizes = BytesIO(DATA), bytearray(), []
    urlpatterns[:] = [path("", lambda request: create_response(file))]

    async def send(message):
        received.extend(message.get("body", b""))
        read_ahead_sizes.append(file.tell() - len(received))

    (requests := asyncio.Queue()).put_nowait({"type": "http.request"})
    scope = {"type": "http", "method": "GET", "path": "/", "headers": [(b"host", b"localhost")]}
    asyncio.run(application(scope, requests.get, send))
    assert received == DATA
    assert max(read_ahead_sizes) <= FILE_BLOCK_BYTES
    assert file.closed == (create_response is FileResponse)
