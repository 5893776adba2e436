"""The settings that an ESP32-S3 is flashed with, as an NVS partition."""

import io
import re
import shlex
from urllib.parse import urlsplit

import msgspec
from django.conf import settings
from django.db import transaction
from django.utils.text import slugify

from devices import address, sensors
from devices.models import Event, Sensor
from nas.support.names import choose
from sensors_agent.enrolment import checked_address
from sensors_agent.errors import InputError
from sensors_agent.esp32 import limits

MAX_ADDRESS_CHARS = 300  # the longest host name, with a scheme and a port
UNTRIED = "The ESP32 firmware has not yet been built with ESP-IDF, or run on a board."


def image_name(sensor: Sensor) -> str:
    return f"{slugify(sensor.name) or 'sensor'}-nvs.bin"


def flash_command(file: str) -> str:
    return shlex.join(["esptool", "--chip", "esp32s3", "write-flash", hex(limits.NVS_OFFSET), file])


@transaction.atomic
def nvs_image(
    sensor: Sensor, who: str, server: str, ssid: str, password: str = "", board: str = "esp32-s3"
) -> bytes:
    """It holds a new enrolment code. The Wi-Fi password is in it, and nowhere else."""
    kind, server = choose(limits.BOARDS, board, "board"), checked_address(server)
    if not server.startswith("https:") or address.is_loopback(urlsplit(server).hostname or ""):
        raise InputError(
            f"A board cannot reach {server}. Serve with --host 0.0.0.0, and give the https address "
            "that this machine has on the board's network."
        )
    if not (server.isprintable() and len(server) <= MAX_ADDRESS_CHARS):
        raise InputError(f"The server's address has at most {MAX_ADDRESS_CHARS} plain characters.")
    if not (ssid.isprintable() and 1 <= len(ssid.encode()) <= 32):
        raise InputError("A Wi-Fi network's name has 1 to 32 bytes.")
    if not re.fullmatch(r"|[ -~]{8,63}|[0-9a-fA-F]{64}", password):
        raise InputError("A Wi-Fi password has 8 to 63 ASCII characters. An open network has none.")
    # So that a rollout is refused with its reason even before the board has connected.
    if not sensor.is_connected:
        Sensor.objects.filter(pk=sensor.pk).update(
            hardware=kind.title, abilities_data=msgspec.to_builtins(kind.abilities)
        )
    Event.objects.create(who=who, what=f"Made an ESP32 image for {sensor}.", sensor=sensor)
    certificate = "" if server == settings.PUBLIC_URL else address.tls_certificate()
    values = (ssid, password, server, sensors.issue_code(sensor), certificate)
    # It is slow to load, and every command that makes an address loads this module.
    from esp_idf_nvs_partition_gen import nvs_partition_gen as nvs

    image = io.BytesIO()
    # The last page stays empty, for NVS to tidy up in.
    with nvs.nvs_open(
        image, limits.NVS_BYTES - limits.SECTOR_BYTES, nvs.Page.VERSION2
    ) as partition:
        nvs.write_entry(partition, limits.NVS_NAMESPACE, "namespace", "", "")
        for key, value in zip(limits.NVS_KEYS, values, strict=True):
            nvs.write_entry(partition, key, "data", "string", value)
    return image.getvalue()
