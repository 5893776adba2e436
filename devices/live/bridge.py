"""Shares what each web process hears with the others' maps, through Redis.

Nothing that must last goes this way. Without Redis, a map only stops showing the others' sensors.
"""

import asyncio
import hashlib
import logging

import msgspec
from django.conf import settings

from devices.live.hub import Heard, Hub
from nas.support.presence import THIS_PROCESS

SHARE_SECONDS, RETRY_SECONDS, TIMEOUT_SECONDS = 0.1, 1, 5

_News = tuple[str, list[Heard]]  # and the process that it is from

log = logging.getLogger(__name__)


class Bridge:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self.is_connected: bool | None = None
        # Channels ignore Redis's database numbers, so two installations need their own names.
        self._channel = f"escnas:{hashlib.sha256(settings.SECRET_KEY.encode()).hexdigest()[:8]}"

    async def run(self) -> None:
        if not settings.REDIS_URL:
            return
        from redis import RedisError  # an optional extra

        while True:
            try:
                await self._exchange()
            except (RedisError, OSError) as error:
                if self.is_connected is not False:
                    log.warning("Cannot reach Redis (%s). Trying again.", error)
                self.is_connected = False
                await asyncio.sleep(RETRY_SECONDS)

    async def _exchange(self) -> None:
        from redis.asyncio import Redis

        hub, client = self._hub, Redis.from_url(settings.REDIS_URL, socket_timeout=TIMEOUT_SECONDS)
        async with client, client.pubsub(ignore_subscribe_messages=True) as subscription:
            await subscription.subscribe(self._channel)
            while True:
                news, hub.unshared = list(hub.unshared.values()), {}
                # Even when it is empty, which shows that the link is alive.
                await client.publish(self._channel, msgspec.msgpack.encode((THIS_PROCESS, news)))
                self.is_connected = True
                await asyncio.sleep(SHARE_SECONDS)
                while message := await subscription.get_message():
                    sender, news = msgspec.msgpack.decode(message["data"], type=_News)
                    if sender != THIS_PROCESS:
                        hub.learn(news)
