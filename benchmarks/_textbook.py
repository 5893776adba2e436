"""The baseline: a Channels consumer as tutorials write it, on the same database and server."""

import base64
import json
import os
from typing import Any

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "escnas_web.settings"
django.setup()

from channels.db import database_sync_to_async  # noqa: E402
from channels.generic.websocket import AsyncWebsocketConsumer  # noqa: E402
from django.conf import settings  # noqa: E402
from django.db import connection, models  # noqa: E402

settings.CHANNEL_LAYERS = {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}


class TextbookReading(models.Model):
    sensor = models.CharField(max_length=100)
    time = models.FloatField()
    scores = models.BinaryField()
    level_db = models.FloatField()

    class Meta:
        app_label = "benchmarks"

    def __str__(self) -> str:
        return self.sensor


class Consumer(AsyncWebsocketConsumer):
    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        message = json.loads(text_data or "")
        for reading in message.get("readings", ()):
            await database_sync_to_async(TextbookReading._default_manager.create)(
                sensor=self.channel_name,
                time=reading["time"],
                scores=base64.b64decode(reading["scores"]),
                level_db=reading["level_db"],
            )
            await self.channel_layer.group_send("map", {"type": "reading", **reading})
            await self.send(json.dumps({"type": "ack", "id": message["id"]}))


def application() -> Any:
    # It keeps its connection open, as ours does.
    settings.DATABASES["default"]["CONN_MAX_AGE"] = None
    return Consumer.as_asgi()


if __name__ == "__main__":
    import sys

    import uvicorn

    with connection.schema_editor() as editor:
        editor.create_model(TextbookReading)
    uvicorn.run(
        application(),
        port=int(sys.argv[1]),
        lifespan="off",
        log_level="critical",
        timeout_graceful_shutdown=1,
    )
