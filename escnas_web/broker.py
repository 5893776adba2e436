"""Kombu's file transport, except that a message appears whole or not at all.

Its own writes in place, and a worker that picks up the still empty file stops.
"""

import time
import uuid
from pathlib import Path
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps

from sensors_agent.files import write_atomically


class _Channel(filesystem.Channel):
    def _put(self, queue: str, payload: object, **options: Any) -> None:  # type: ignore[override]
        name = f"{time.time_ns()}_{uuid.uuid4()}.{queue}.msg"
        write_atomically(Path(self.data_folder_out, name), dumps(payload).encode())


class Transport(filesystem.Transport):
    Channel = _Channel
