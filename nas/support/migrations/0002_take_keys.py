"""The keys were files in the data folder. Those are left as they are."""

from typing import Any

from django.conf import settings
from django.db import migrations

from nas.support.keys import sealed


def take_keys(apps: Any, editor: Any) -> None:
    for name in ("signing.pem", "tls.pem", "ssh"):
        if (path := settings.KEYS_DIR / name).exists():
            apps.get_model("support", "Key").objects.create(
                name=name, sealed=sealed(path.read_bytes())
            )


class Migration(migrations.Migration):
    dependencies = [("support", "0001_processes")]
    operations = [migrations.RunPython(take_keys)]
