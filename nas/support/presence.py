"""Which processes are running, on whichever machines."""

import secrets
import shutil
import socket
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from nas.support.models import Process

THIS_PROCESS = secrets.token_hex(4)
ANNOUNCE_SECONDS = 5


def announce(role: str, **figures: Any) -> None:
    disk, now = shutil.disk_usage(settings.DATA_DIR), timezone.now()
    figures |= {"seen_at": now, "free_bytes": disk.free, "disk_bytes": disk.total}
    if not Process.objects.filter(pk=THIS_PROCESS).update(**figures):
        Process.objects.filter(seen_at__lt=now - timedelta(days=1)).delete()
        Process.objects.create(pk=THIS_PROCESS, role=role, host=socket.gethostname(), **figures)


def withdraw() -> None:
    Process.objects.filter(pk=THIS_PROCESS).delete()
