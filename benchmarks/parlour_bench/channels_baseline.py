"""The baseline of `parlour bench fanout`: a standard Channels group consumer on the Redis channel layer."""

import os
from typing import Any

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings

GROUP_NAME = "match"


def build_layer_config(redis_url: str) -> dict[str, Any]:
    # Without this, redis-py 8 times out the layer's blocking read after five idle seconds.
    return {"hosts": [{"address": redis_url, "socket_timeout": None}]}


class BaselineConsumer(AsyncWebsocketConsumer):
    groups = [GROUP_NAME]

    async def frame(self, event: dict[str, str]) -> None:
        await self.send(event["text"])


if url := os.environ.get("STOCK_REDIS_URL"):
    settings.configure(
        CHANNEL_LAYERS={
            "default": {"BACKEND": "channels_redis.core.RedisChannelLayer", "CONFIG": build_layer_config(url)}
        }
    )
application = BaselineConsumer.as_asgi()
