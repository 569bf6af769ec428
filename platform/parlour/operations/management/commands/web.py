"""`parlour web`: run one Uvicorn web process."""

from typing import Any

import uvicorn
from django.core.management import CommandParser

from parlour.core import limits
from parlour.core.base_command import ParlourCommand
from parlour.operations.deployment_checks import require_secure_settings
from parlour.operations.ports import raise_open_file_limit


class Command(ParlourCommand):
    help = "Run one web process."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)

    def run(self, **options: Any) -> None:
        require_secure_settings(options["host"])
        raise_open_file_limit()
        uvicorn.run(
            "parlour.asgi:application",
            host=options["host"],
            port=options["port"],
            lifespan="off",
            log_config=None,
            access_log=False,
            ws_per_message_deflate=False,  # Compressing each frame for each socket halves the throughput.
            ws_max_size=limits.MAX_WEBSOCKET_MESSAGE_BYTES,
            http="h11",  # httptools has no limit on header size.
            h11_max_incomplete_event_size=limits.MAX_HEADER_BYTES,
            # Must exceed the proxy's idle timeout (Caddy: 120 s), or it may send a request on a closing connection.
            timeout_keep_alive=150,
            timeout_graceful_shutdown=2,
        )
