import os
import threading
from pathlib import Path

from django.conf import settings

from escnas_web.celery import app


def test_a_worker_never_sees_half_a_message():
    folder = Path(settings.CELERY_BROKER_TRANSPORT_OPTIONS["data_folder_out"])
    sender = threading.Thread(
        target=lambda: [app.send_task("none", ["x" * 10**5], queue="test") for _ in range(100)]
    )
    sender.start()
    sizes = []
    while sender.is_alive() or any(folder.glob("*.test.msg")):
        for name in os.listdir(folder):  # noqa: PTH208 (as quick as the worker's own look)
            if name.endswith(".test.msg"):
                sizes.append((folder / name).stat().st_size)
                (folder / name).unlink()
    assert len(sizes) == 100
    assert min(sizes) > 10**5
