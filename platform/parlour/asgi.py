"""The ASGI application: routes HTTP, static file and WebSocket requests through the connection and body limits."""

import gc
import os
from typing import Any

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import get_resolver, path

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "parlour.settings")
django_application = get_asgi_application()

# These imports require the app registry to be loaded.
from channels.auth import AuthMiddlewareStack  # noqa: E402
from channels.routing import ProtocolTypeRouter, URLRouter  # noqa: E402
from servestatic import ServeStaticASGI  # noqa: E402

from parlour.http.body_limit import limit_body_size  # noqa: E402
from parlour.http.connection_limits import ConnectionLimiter  # noqa: E402
from parlour.live.consumers import MatchConsumer  # noqa: E402

# `autorefresh` looks files up per request, since an upgrade replaces them while the server is running.
static_application = ServeStaticASGI(
    None, settings.ASSETS / "static", settings.STATIC_URL, autorefresh=True, max_age=600
)
connection_limiter = ConnectionLimiter()
page_application = connection_limiter.wrap_application(django_application)
websocket_application = AuthMiddlewareStack(URLRouter([path("ws/matches/<slug:code>/", MatchConsumer.as_asgi())]))


async def route_http_request(scope: Any, receive: Any, send: Any) -> None:
    handler = static_application if scope["path"].startswith(settings.STATIC_URL) else page_application
    await handler(scope, receive, send)


application = ProtocolTypeRouter(
    {
        "http": limit_body_size(route_http_request),
        "websocket": connection_limiter.wrap_application(websocket_application),
    }
)

get_resolver().check()  # Loads every view now, rather than during the first request.
# With thousands of WebSockets open, full garbage collections cause the longest latency spikes.
gc.freeze()
gc.set_threshold(50_000, 20, 100)
